"""Pictures and volumes with masks."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from onnx_files import in_runtime, needs_onnx
from support import events, write_arrays, write_file

UNET = ["unet", "--size=16", "--set=width=4", "--set=channels=1"]
PIXELWISE = """input: {channels: 1, height: 6, width: 5}
classes: 2
layers:
  - {name: scores, type: conv, filters: classes, size: 1}
  - {name: loss, type: segmentation, dice: 0.5}
"""


def scenes(count, sides):
    """Dark ground, with a grey block and a bright one. One pixel of each mask is ignored."""
    random = np.random.RandomState(0)
    masks = np.zeros((count, *sides), np.uint8)
    for mask in masks:
        for label in (1, 2):
            mask[tuple(slice(start := random.randint(side // 2), start + side // 2) for side in sides)] = label
    pictures = (masks * 100 + random.randint(30, size=masks.shape)).astype(np.uint8)
    masks.reshape(count, -1)[:, 0] = 255
    return pictures, masks


def write_pairs(folder, pictures, masks, save=lambda mask, path: Image.fromarray(mask).save(f"{path}.png")):
    for part in ("images", "masks"):
        Path(folder, part).mkdir(parents=True)
    for number, (picture, mask) in enumerate(zip(pictures, masks, strict=True)):
        Image.fromarray(picture).save(f"{folder}/images/{number:02}.png")
        save(mask, f"{folder}/masks/{number:02}")
    return folder


def with_palette(mask, path):
    image = Image.frombytes("P", mask.shape[::-1], mask.tobytes())
    image.putpalette(np.random.RandomState(1).bytes(768))
    image.save(f"{path}.png", transparency=0)


SAVERS = {
    "palette": with_palette,
    "grey as colour": lambda mask, path: Image.fromarray(mask).convert("RGB").save(f"{path}_mask.png"),
    "16 bits": lambda mask, path: Image.fromarray(mask.astype(np.uint16)).save(f"{path}.png"),
    "twice the size": lambda mask, path: Image.fromarray(mask.repeat(2, 0).repeat(2, 1)).save(f"{path}.tif"),
}


def test_unet_learns_masks_and_writes_them_at_each_pictures_size(main):
    pictures, masks = scenes(40, (32, 48))
    main("train", *UNET, "--data", write_pairs("data", pictures, masks), "--epochs=25", "--lr=0.02", "--out", "run")
    assert events("run", "test")[0]["mean_iou"] > 0.8
    assert "IoU" in main("eval", "run", "--data", "data").stdout
    assert "--out" in main.error("predict", "run", "data/images", status=2)
    main("predict", "run", "data/images", "--out", "found")
    found = np.array([Image.open(path) for path in sorted(Path("found").iterdir())])
    assert found.shape == masks.shape and (found == masks).mean() > 0.85
    assert "--overwrite" in main.error("predict", "run", "data/images", "--out", "found")
    assert "would replace it" in main.error("predict", "run", "data/images", "--out", "data/images", "--overwrite")


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_a_mask_gives_its_arrays_result_however_it_was_saved(main, saver, options):
    pictures, masks = scenes(6, (6, 5))
    for split in ("train", "test"):
        write_pairs(f"data/{split}", pictures, masks, SAVERS[saver])
    model = write_file("model.yaml", PIXELWISE)
    for data in ("data", write_arrays("arrays", pictures, np.asfortranarray(masks))):
        main("train", model, "--data", data, "--lr=0.1", *options, "--out", f"of {data}")
    assert events("of data", "test")[0]["loss"] == events("of arrays", "test")[0]["loss"]


@needs_onnx
def test_the_loss_and_the_metrics_follow_from_the_exported_scores(main):
    pictures, masks = scenes(6, (6, 5))
    data = write_arrays("data", pictures, masks)
    main("train", write_file("model.yaml", PIXELWISE), "--data", data, "--lr=1", "--epochs=9", "--out", "run")
    main("export", "run", "run.onnx")
    powers = np.exp(in_runtime("run.onnx", pictures[:, None].astype("f") / 255).reshape(6, 3, -1)[..., 1:])
    chances, truth = powers / powers.sum(1, keepdims=True), masks.reshape(6, 1, -1)[..., 1:] == np.arange(3)[:, None]
    dice = (2 * (chances * truth).sum(2) + 1) / ((chances + truth).sum(2) + 1)
    loss = -(np.log(chances) * truth).sum(1).mean() + 0.5 * (1 - dice.mean())
    found = chances.argmax(1)[:, None] == np.arange(3)[:, None]
    iou = ((found & truth).sum((0, 2)) / (found | truth).sum((0, 2))).mean()
    for weights in ("run", "run.onnx"):
        result = main.json("eval", weights, "--data", data)
        assert (result["loss"], result["mean_iou"]) == pytest.approx((loss, iou), abs=1e-5)


def test_volumes_come_as_arrays_and_so_do_their_masks(main):
    volumes, masks = scenes(4, (16, 16, 16))
    data = write_arrays("data", volumes[:, None], masks)
    main("train", "unet-3d", "--size=16", "--set=width=4", "--data", data, "--epochs=40", "--lr=0.03", "--out", "run")
    main("predict", "run", "data/x_test.npy", "--out", "found")
    found = np.load("found/x_test.npy")
    assert (found == masks).mean() > 0.9
    assert (found == masks)[masks != 255].mean() == pytest.approx(events("run", "test")[0]["pixel_accuracy"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "03.png has no mask"),
        (lambda path: Image.new("RGB", (5, 6), "red").save(path), "03.png has colours"),
        (lambda path: Image.new("L", (5, 6)).save(path, "JPEG"), "03.png is a JPEG"),
    ],
)
def test_a_bad_mask_is_named(main, spoil, cause):
    spoil(Path(write_pairs("data", *scenes(6, (6, 5))), "masks/03.png"))
    assert cause in main.error("train", write_file("model.yaml", PIXELWISE), "--data", "data")


def test_objects_that_have_the_ignored_label_are_an_error(main):
    pictures, masks = scenes(6, (6, 5))
    data = write_pairs("data", pictures, np.where(masks > 0, 255, 0).astype(np.uint8))
    assert "only the class 0" in main.error("train", write_file("model.yaml", PIXELWISE), "--data", data)


@pytest.mark.parametrize("options", [["--flip"], ["--pad=2", "--flip", "--stream"], ["--zoom=0.5", "--backend=loops"]])
def test_a_mask_is_cropped_and_flipped_with_its_picture(main, options):
    """The network knows the answer, so the loss stays low only while the two agree. Padding would look like class 0."""
    masks = np.random.RandomState(0).randint(2, size=(20, 6, 5)).astype(np.uint8)
    if "--zoom=0.5" in options:
        masks = np.sort(masks[:, :1], axis=2).repeat(6, 1)  # With straight edges, the nearest pixel is the stronger.
    weights = {"scores.weight": np.float32([[[[0]]], [[[4000]]]]), "scores.bias": np.float32([0, -2000])}
    save_file(weights, "knowing.safetensors")
    model = write_file("model.yaml", PIXELWISE.replace("dice: 0.5", "dice: 0"))
    data = ["--data", write_arrays("data", masks * 255, masks), "--init", "knowing.safetensors"]
    main("train", model, *data, "--lr=0", "--epochs=3", *options, "--out", "run")
    assert max(step["loss"] for step in events("run", "step")) < 0.05
