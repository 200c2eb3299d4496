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


@pytest.mark.parametrize("data", ["table.csv.gz", "arrays.npz"])
def test_a_compressed_file_sorted_by_class_is_shuffled_as_in_memory(main, data):
    x, y = make_digits(43, (12, 10))
    x, y = x[np.argsort(y)], np.sort(y)
    np.savetxt("table.csv.gz", np.column_stack([y, x.reshape(43, -1)]), "%d", ",")
    np.savez_compressed("arrays.npz", x, y)
    train = [main, write_model(DENSE), data, "--label", "first", "--epochs", 2]
    assert learnt(*train, "--stream") == learnt(*train)
    assert "set TMPDIR" in main.error("train", *train[1:2], "--data", *train[2:], "--stream", env={"TMPDIR": "none"})


def jpeg_with_a_gap():
    Image.fromarray(np.random.RandomState(0).randint(0, 256, (64, 64), np.uint8)).save("whole.jpg")
    return Path("whole.jpg").read_bytes()[:-90] + b"\xff\xd9"


@pytest.mark.parametrize("content", [lambda: b"\x89PNG", jpeg_with_a_gap])
def test_a_bad_picture_gets_the_error_or_the_skip_that_it_gets_in_memory(main, content):
    write_pictures("data", "ab", 20)
    write_file("data/a/002.png", content())
    model = write_model(DENSE)
    error = main.error("train", model, "--data", "data")
    assert "data/a/002.png" in error and main.error("train", model, "--data", "data", "--stream") == error
    assert learnt(main, model, "data", "--skip-bad-images", "--stream") == learnt(
        main, model, "data", "--skip-bad-images"
    )


def test_a_bad_number_stops_a_streamed_run_before_it_starts(main):
    x = np.random.RandomState(0).rand(900, 12, 10)
    x[[500, 899], 3, 3] = np.nan
    train = ["train", write_model(DENSE), "--data", write_arrays("data", x, np.arange(900) % 10), "--out", "run"]
    assert main.error(*train, "--stream") == main.error(*train) and not Path("run").exists()


@pytest.mark.parametrize("data", ["arrays", "pictures"])
@pytest.mark.parametrize(("first", "second"), [(["--stream"], ["--stream"]), ([], ["--stream"]), (["--stream"], [])])
def test_a_resumed_run_notices_a_change_in_its_last_sample(main, data, first, second):
    x, y = make_digits(40, (12, 10))
    write_arrays("arrays", x, y)
    for split in ("train", "test"):
        write_pictures(f"pictures/{split}", "ab", 20)
    train = ["train", write_model(DENSE), "--data", data, "--out", "run", "--resume"]
    main(*train, *first)
    main(*train, *second, "--epochs", 2)
    x[-1, -1, -1] += 1
    write_arrays("arrays", x, y)
    Image.fromarray(x[-1]).save("pictures/train/b/039.png")
    assert "the training set's checksum is" in main.error(*train, *second, "--epochs", 3)


def inputs_seen(main, image, recipe, crop):
    """An autoencoder that always answers 0 has the mean square of each step's input for its loss."""
    height, width = image.shape
    write_file(
        "model.yaml",
        f"""
input: {{channels: 1, height: {crop}, width: {crop}, resize: {width}, scale: 1}}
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
    train = ["train", "smallnet", "--data", "photos", "--epochs", 20, "--no-augment"]
    assert "IMG_1.HEIC is in a format that can't be decoded" in main.error(*train)
    Path("photos/cats/2.JPG").rename("photos/cats/IMG_1.jpg")
    done = main(*train)
    assert notices(done, "held out") and "test accuracy: 100.00% (2 of 2)" in done.stdout
