"""Sets that don't stay in memory, crops and flips, and ImageNet's layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    events,
    learnt,
    make_digits,
    notices,
    peak_megabytes,
    write_arrays,
    write_file,
    write_model,
    write_pictures,
)

DENSE = ["name: fc, type: dense, outputs: classes"]


def with_lines(model, lines):
    return write_file(model, Path(model).read_text() + lines + "\n")


@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize("data", ["digits", "arrays", "pictures"])
def test_streaming_changes_no_bit(main, digits, data, devices):
    write_arrays("arrays", *make_digits(23, (12, 10)))
    for split in ("train", "test"):
        write_pictures(f"pictures/{split}", "abc", 7)
    model = with_lines(write_model(DENSE), "train: {epochs: 2, validation: 0.2, augment: {pad: 2, flip: true}}")
    assert learnt(main, model, data, "--devices", devices, "--stream") == learnt(
        main, model, data, "--devices", devices
    )


def test_a_streamed_set_ten_times_as_large_takes_the_same_memory(main):
    model = write_model(["name: pool, type: maxpool, size: 50", *DENSE], (1, 200, 200))
    peaks = []
    for count in (150, 1500):
        write_arrays("data", np.zeros((count, 200, 200), np.uint8), np.arange(count) % 10)
        peaks.append(peak_megabytes(main, "train", model, "--data", "data", "--stream", "--batch", 20))
    assert peaks[1] < peaks[0] + 10  # The larger set has 120 MB.


def test_a_bad_picture_ends_a_streamed_run_with_its_name(main):
    write_pictures("data", "ab", 20)
    write_file("data/a/002.png", b"\x89PNG")
    train = ["train", write_model(DENSE), "--data", "data", "--stream"]
    assert "data/a/002.png" in main.error(*train)
    assert notices(main(*train, "--skip-bad-images"), "data/a/002.png")


def inputs_seen(main, image, recipe, crop):
    """An autoencoder that always answers 0 has the mean square of each step's input for its loss."""
    height, width = image.shape
    write_file(
        "model.yaml",
        f"""
input: {{channels: 1, height: {crop}, width: {crop}, resize: {width}}}
layers: [{{name: zero, type: conv, filters: 1, size: 1}}, {{name: loss, type: squared_error, target: input}}]
train: {{batch: 1, lr: 0, init: {{conv: 1e-30}}, {recipe}}}""",
    )
    write_arrays("data", np.broadcast_to(np.float32(image), (200, height, width)), np.zeros(200))
    main("train", "model.yaml", "--data", "data", "--out", "run")
    return {round(step["loss"], 3) for step in events("run", "step")}, round(events("run", "test")[0]["loss"], 3)


def test_training_crops_anywhere_and_testing_takes_the_middle(main):
    image = np.arange(1, 10).reshape(3, 3)
    assert inputs_seen(main, image, "augment: {}", 1) == ({n * n for n in range(1, 10)}, 25)


def test_a_padded_crop_reaches_over_the_edge(main):
    assert inputs_seen(main, np.full((2, 2), 2), "augment: {pad: 1}", 2) == ({1, 2, 4}, 4)


def test_a_zoomed_crop_stays_inside_the_image(main):
    seen, _ = inputs_seen(main, np.repeat([[1, 1, 1, 2, 2, 2]], 6, 0), "augment: {zoom: 0.1}", 4)
    assert len(seen) > 3 and (min(seen), max(seen)) == (1, 4)


def test_flips_make_mirror_images_alike(main):
    images = np.zeros((200, 12, 10), np.uint8)
    images[::2, :, 0] = images[1::2, :, -1] = 255
    model = with_lines(write_model(DENSE), "train: {epochs: 5, lr: 0.05, augment: {flip: true}}")
    write_arrays("data", images, np.arange(200) % 2)
    main("train", model, "--data", "data", "--out", "flipped")
    main("train", model, "--data", "data", "--out", "plain", "--no-augment")
    assert events("plain", "epoch")[-1]["loss"] < 0.1 and events("flipped", "epoch")[-1]["loss"] > 0.6


@pytest.mark.parametrize(
    ("name", "line"),
    [("LOC_val_solution.csv", "{stem},{label} 1 2 30 40"), ("val/val_annotations.txt", "{stem}.png\t{label}\t0\t0")],
)
def test_a_flat_validation_folder_takes_its_labels_from_a_list(main, name, line):
    for split in ("train", "val"):
        write_pictures(f"tree/{split}", ["n01", "n02", "n03"])
    shutil.copytree("tree/train", "flat/train")
    lines = ["ImageId,PredictionString"] if name.endswith("csv") else []
    for picture in sorted(Path("tree/val").glob("*/*"), reverse=True):
        write_file(f"flat/val/{picture.name}", picture.read_bytes())
        lines.append(line.format(stem=picture.stem, label=picture.parent.name))
    write_file(f"flat/{name}", "\r\n".join(lines))
    main("train", write_model(DENSE), "--data", "flat", "--out", "run")
    flat, tree = (main.json("eval", "run", "--data", data) for data in ("flat", "tree"))
    assert (flat["loss"], flat["confusion"]) == (tree["loss"], tree["confusion"])
    write_file(f"flat/{name}", "\n".join(lines[:-1]))
    assert "has no label for 1 picture" in main.error("eval", "run", "--data", "flat")


def test_someones_own_photos_just_work(main):
    for name, colour in (("cats", "red"), ("dogs", "blue")):
        file = Path(write_file(f"photos/{name}/0.JPG", b""))
        Image.new("RGB", (4000, 3000), colour).save(file)
        for number in (1, 2):
            shutil.copy(file, file.with_stem(str(number)))
    write_file("photos/cats/IMG_1.HEIC", b"\0\0\0\x18ftypheic")
    done = main("train", "smallnet", "--data", "photos", "--epochs", 20, "--no-augment")
    assert (
        notices(done, "held out") and notices(done, "IMG_1.HEIC") and "test accuracy: 100.00% (2 of 2)" in done.stdout
    )
