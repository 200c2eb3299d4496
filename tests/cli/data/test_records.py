"""TFRecords and token sequences."""

import gzip
import io
import pickle
import sys

import numpy as np
import pytest
from PIL import Image

from support import ROOT, Program, learnt, make_digits, write_arrays, write_file, write_model
from tfrecord import frame, record

DENSE = ["name: fc, type: dense, outputs: classes"]
IMAGES, LABELS = make_digits(13, (12, 10))
RECORDS = [record(image=image.tobytes(), label=label) for image, label in zip(IMAGES, LABELS, strict=True)]


def splits(content, extension="tfrecord"):
    for split in ("train", "test"):
        write_file(f"data/{split}.{extension}", content)
    return "data"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_raw_records_give_the_arrays_result(main, pack):
    model = write_model(DENSE)
    assert learnt(main, model, splits(pack(b"".join(RECORDS)))) == learnt(
        main, model, write_arrays("a", IMAGES, LABELS)
    )


def test_shards_need_no_extension(main):
    for number, part in enumerate((RECORDS[:5], [], RECORDS[5:])):
        write_file(f"data/train-0000{number}-of-00003", b"".join(part))
    write_file("data/validation-00000-of-00001", RECORDS[0])
    model = write_model(DENSE)
    assert learnt(main, model, "data") == learnt(main, model, write_arrays("a", IMAGES, LABELS))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_pictures_in_named_features_are_decoded(main, kind):
    files = [io.BytesIO() for _ in IMAGES]
    for image, file in zip(IMAGES, files, strict=True):
        Image.fromarray(image).save(file, kind)
    splits(b"".join(record(photo=file.getvalue(), kind=label) for file, label in zip(files, LABELS, strict=True)))
    model = write_model(DENSE)
    assert "it has: kind, photo" in main.error("train", model, "--data", "data")
    decoded = write_arrays("a", np.array([Image.open(file) for file in files]), LABELS)
    assert learnt(main, model, "data", "--feature", "photo", "--label", "kind") == learnt(main, model, decoded)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (flipped(RECORDS[2], 60), "has a wrong checksum on its data"),
        (flipped(RECORDS[2], 1), "has a wrong checksum on its length"),
        (RECORDS[2][:-1], "was cut short"),
        (RECORDS[2][:7], "was cut short"),
        (frame(b"\xff\xff\xff"), "is not a tf.train.Example"),
        (record(image=bytes(119), label=1), "has 119 numbers in its input, but the model takes 1 x 12 x 10"),
        (record(image=bytes(120), label=[1, 2]), "has 2 values in its label"),
    ],
    ids=["data", "length", "cut in data", "cut in length", "no example", "short input", "two labels"],
)
def test_a_bad_record_is_named_before_training(main, pack, third, cause):
    splits(RECORDS[0])
    write_file("data/train.tfrecord", pack(b"".join(RECORDS[:2]) + third))
    assert f"data/train.tfrecord, record 3, {cause}" in main.error("train", write_model(DENSE), "--data", "data")


def test_gzip_cut_short_is_named(main):
    error = main.error("train", write_model(DENSE), "--data", splits(gzip.compress(b"".join(RECORDS))[:-30]))
    assert "train.tfrecord, record " in error and "cut short" in error


@pytest.mark.parametrize(("test_folder", "options"), [("val", []), ("validation", ["--stream"])])
@pytest.mark.slow
def test_cosmoflows_layout_is_read_as_counts(main, test_folder, options):
    random = np.random.RandomState(0)
    counts, targets = random.randint(0, 30000, (7, 5, 5, 5, 4)).astype("<i2"), random.uniform(-1, 1, (7, 4))
    for folder in ("train", test_folder):
        for n, (x, y) in enumerate(zip(counts, targets, strict=True)):
            write_file(f"data/{folder}/univ_ics_{n:03}.tfrecord", gzip.compress(record(x=x.tobytes(), y=y)))
    small = ["--set=size=5", "--set=width=2", "--set=head=6"]
    arrays = write_arrays("a", counts, targets)
    assert learnt(main, "cosmoflow", "data", *small, *options) == learnt(main, "cosmoflow", arrays, *small)


SMALL_LSTM = ["--set=width=3", "--set=length=4", "--set=vocabulary=9", "--set=embedding=2"]
LINES = "1\t3 8 2 5 7 7\n0\t4\n1\t2 2 6 1\n"
PADDED = np.array([[3, 8, 2, 5], [4, 0, 0, 0], [2, 2, 6, 1]]), np.array([1, 0, 1])


@pytest.mark.parametrize("lines", [LINES, "\ufeff" + LINES.replace("\n", " \r\n\r\n")], ids=["plain", "Windows"])
def test_sequences_are_cut_or_padded_at_their_end(main, lines):
    arrays = write_arrays("a", *PADDED)
    assert learnt(main, "lstm", splits(lines, "tokens"), *SMALL_LSTM) == learnt(main, "lstm", arrays, *SMALL_LSTM)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0\t1 9", "has the token 9, but the model's vocabulary runs from 0 to 8"),
        ("0\t-1", "has the token -1"),
        ("0\tthe film", "has 'the' where a token's number should be"),
        ("0 1 2", "should be UTF-8 text: a label, a tab"),
    ],
)
def test_a_bad_sequence_is_named_with_its_line(main, line, cause):
    error = main.error("train", "lstm", *SMALL_LSTM, "--data", splits(LINES + line, "tokens"))
    assert f"data/train.tokens:4 {cause}" in error


def test_a_token_out_of_range_is_caught_in_an_array_too(main):
    error = main.error("train", "lstm", *SMALL_LSTM, "--data", write_arrays("a", PADDED[0] + 1, PADDED[1]))
    assert "sample 0, has the token 9" in error


CONVERT = Program(sys.executable, ROOT / "scripts/imdb_to_tokens.py")


def test_the_converter_turns_rare_words_into_1(main):
    write_file("imdb.pkl", 2 * pickle.dumps(([[3, 8, 2, 5, 7], [4], [2, 2, 6, 9]], [1, 0, 1]), 2))
    CONVERT("imdb.pkl", "data", "--vocabulary", 9)
    assert learnt(main, "lstm", "data", *SMALL_LSTM) == learnt(main, "lstm", write_arrays("a", *PADDED), *SMALL_LSTM)


@pytest.mark.parametrize("content", [b"", pickle.dumps(([[1]], [0])), pickle.dumps(range(3)), pickle.dumps(7)])
def test_the_converter_takes_only_lists_of_numbers(content):
    assert "imdb.pkl is not two pickles" in CONVERT.error(write_file("imdb.pkl", content), "data")
