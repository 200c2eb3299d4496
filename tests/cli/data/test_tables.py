"""CSV and TSV as people save them."""

import gzip
import json

import numpy as np
import pytest

from support import events, learnt, notices, write_arrays, write_file, write_model

X = np.random.RandomState(0).randint(-999, 999, (11, 4)) / 100
Y = np.arange(11) % 3
HEADER = ["a", "b", "c", "d", "label"]
ROWS = [[*map(str, x), str(y)] for x, y in zip(X, Y, strict=True)]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


CLEAN = text([HEADER, *ROWS])


@pytest.fixture
def model():
    layers = "[{name: fc, type: dense, outputs: classes}, {name: loss, type: softmax}]"
    return write_file("model.yaml", f"input: {{channels: 4}}\nclasses: 3\nlayers: {layers}\n")


def tables(content, extension="csv"):
    for split in ("train", "test"):
        write_file(f"tables/{split}.{extension}", content)
    return "tables"


SAVED = {
    "clean": CLEAN,
    "tabs": text([HEADER, *ROWS], "\t"),
    "semicolons": text([HEADER, *ROWS], ";"),
    "decimal commas": text([HEADER, *ROWS], ";").replace(".", ","),
    "decimal commas in quotes": text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in [HEADER, *ROWS]]),
    "a column of ids": text([["PassengerId", *HEADER], *([str(900 + n), *row] for n, row in enumerate(ROWS))]),
    "ids that are text": text([[*HEADER, "image_id"], *([*row, f"p{n}"] for n, row in enumerate(ROWS))]),
    "coordinates": CLEAN.replace("a,b", "x,y", 1),
    "spaces after commas": text([HEADER, *ROWS], ", "),
    "aligned with spaces": text([HEADER, *ROWS], "   "),
    "BOM and CRLF": "\ufeff" + text([HEADER, *ROWS, []], end="\r\n"),
    "carriage returns": text([HEADER, *ROWS], end="\r"),
    "no last line end": CLEAN.rstrip(),
    "quoted": text([[f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]]),
    "empty rows": text([[], HEADER, [], *ROWS[:3], [""] * 5, *ROWS[3:], [""] * 5]),
    "title": text([["Measurements of 2024", "", "", "", ""], [], HEADER, *ROWS]),
    "capitals": CLEAN.upper(),
    "empty last column": text([[*row, ""] for row in [HEADER, *ROWS]]),
    "pandas' index": text([["", *HEADER], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "label first": text([[row[-1], *row[:-1]] for row in [HEADER, *ROWS]]),
    "labels as reals": text([HEADER, *([*row[:-1], row[-1] + ".0"] for row in ROWS)]),
    "named classes": text([HEADER, *([*row[:-1], ["ant", '"bee, queen"', "é"][int(row[-1])]] for row in ROWS)]),
    "line break in a heading": CLEAN.replace("a,", '"a\n(mm)",', 1),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_however_saved_gives_the_arrays_result(main, model, way):
    assert learnt(main, model, tables(SAVED[way])) == learnt(main, model, write_arrays("arrays", X, Y))


@pytest.mark.parametrize("label", ["last", "5"])
def test_without_a_header_the_label_must_be_pointed_out(main, model, label):
    assert "--label" in main.error("train", model, "--data", tables(text(ROWS)))
    assert learnt(main, model, "tables", "--label", label) == learnt(main, model, write_arrays("arrays", X, Y))


def with_line_4(*cells, separator=","):
    return text([HEADER, *ROWS[:2], cells, *ROWS[2:]], separator)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_line_4("1", "0,5", "3", "4", "0", separator=";"), "has '0,5' in line 4 and '-3.15' in line 2"),
        (text([HEADER, *(["1,250", "2", "3", "4", label] for label in "012")], "\t"), "may group thousands"),
        (CLEAN.replace("a,", "class,", 1), "could be the answer (label, class)"),
        (CLEAN.replace("c,d,label", "x,z,y", 1), "no column named label"),
        (with_line_4("1", "", "3", "4", "0"), ":4: column 2 ('b') is empty"),
        (with_line_4("1", "2", "NA", "4", "0"), ":4: column 3 ('c') has 'NA'"),
        (with_line_4("1", "2", "1e99", "4", "0"), ":4: column 3 ('c') has the value"),
        (with_line_4("1", "2", "3", "0"), ":4: this row has 4 cells, but the table has 5"),
        (with_line_4("1", "2", "3", "4", "5", "0"), ":4: this row has 6 cells"),
        (with_line_4("1", "2", "3", "4", ""), ":4: the label is empty"),
        (with_line_4("1", '"2', "3", "4", "0"), ":4: a quote that opens here"),
        (text([HEADER, ["mm", "mm", "g", "g", ""], *ROWS]), ":2: this row lies under the header"),
        (text([HEADER, ["NA", "NA", "NA", "NA", "0"], *ROWS]), ":2: this row lies under the header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (text([HEADER]), "no row of numbers"),
        (text([row[1:] for row in [HEADER, *ROWS]]), "samples of 3 numbers, but the model takes 4"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_an_ambiguous_table_gets_its_cause_and_line(main, model, content, cause):
    assert cause in main.error("train", model, "--data", tables(content))


def with_columns(*order):
    return text([[row[column] for column in order] for row in [HEADER, *ROWS]])


def probabilities(main, weights, *arguments):
    lines = main("predict", weights, *arguments, "--json").stdout.splitlines()
    return [json.loads(line)["probabilities"] for line in lines]


@pytest.mark.parametrize("label", [[], ["--label", "last"]])
def test_columns_are_matched_by_their_headings(main, model, label):
    tables(CLEAN)
    write_file("tables/test.csv", with_columns(3, 4, 0, 2, 1))
    done = main("train", model, "--data", "tables", "--out", "run", *label)
    assert "input: the columns a, b, c, d, unscaled; answer: label" in done.stdout
    loss, expected = events("run", "test")[0]["loss"], probabilities(main, "run", "tables/train.csv")
    for file in ("tables/train.csv", "tables/test.csv"):
        assert main.json("eval", "run", "--data", file)["loss"] == loss
    for content in (with_columns(4, 2, 1, 0, 3), with_columns(1, 0, 3, 2), text([row[:-1] for row in ROWS])):
        assert probabilities(main, "run", write_file("new.csv", content)) == expected
    write_file("new.csv", CLEAN.replace("b,", "width,", 1))
    assert "lacks 1 column that the model is trained on: 'b'" in main.error("predict", "run", "new.csv")
    assert probabilities(main, "run", "new.csv", "--feature", "a,width,c,d") == expected


def test_the_inputs_can_be_named(main, model):
    wide = text([["name", *HEADER], *(["Ada", *row] for row in ROWS)])
    assert "samples of 5 numbers" in main.error("train", model, "--data", tables(wide))
    named = learnt(main, model, "tables", "--feature", "a,b,c,d")
    assert named == learnt(main, model, write_arrays("arrays", X, Y))


def test_a_test_table_without_answers_is_left_for_predict(main, model):
    write_file("kaggle/train.csv", text([["Id", *HEADER], *([str(n), *row] for n, row in enumerate(3 * ROWS))]))
    write_file("kaggle/test.csv", text([["Id", *HEADER[:-1]], *(["7", *row[:-1]] for row in ROWS)]))
    write_file("kaggle/sample_submission.csv", "Id,label\n7,0\n")
    done = main("train", model, "--data", "kaggle", "--out", "run")
    assert notices(done, "kaggle/test.csv has no answers, so a tenth") and notices(done, "'Id'")
    assert main.json("eval", "run", "--data", "kaggle")["loss"] == events("run", "test")[0]["loss"]
    assert probabilities(main, "run", "kaggle/test.csv") == probabilities(main, "run", "kaggle/train.csv")[:11]
    assert "no column named label" in main.error("eval", "run", "--data", "kaggle/test.csv")


def test_numbers_are_not_taken_for_named_classes(main, model):
    main("train", model, "--data", tables(SAVED["named classes"]), "--out", "run")
    assert "the classes are: ant" in main.error("eval", "run", "--data", tables(CLEAN))
    scores = main.json("eval", "run", "--data", "tables", "--label-offset", 0)
    assert scores["loss"] == events("run", "test")[0]["loss"]


def test_the_autoencoder_takes_its_width_from_a_lone_table(main):
    write_file("molecules.tsv", text([row[:-1] for row in 3 * ROWS], "\t"))
    done = main("train", "candle-autoencoder", "--set", "narrow=50", "--data", "molecules.tsv")
    assert "4 outputs, 27 training, 3 validation and 3 test samples" in done.stdout and "Pearson's r" in done.stdout
    assert notices(done, "held out")


@pytest.mark.parametrize(
    ("label", "news"), [("CAT", "'CAT' and 'cat'"), ("cat.", "totals: 'cat.'"), ("Total", "totals: 'Total'")]
)
def test_a_label_that_makes_a_class_of_its_own_is_pointed_out(main, label, news):
    model = write_model(["name: a, type: dense, outputs: classes"], (2, 1, 1))
    rows = "label,a,b\n" + "cat,1,2\ndog,3,4\n" * 7
    assert not notices(main("train", model, "--data", write_file("clean.csv", rows)), "classes")
    assert notices(main("train", model, "--data", write_file("odd.csv", f"{rows}{label},5,6\n")), news)
