"""CSV and TSV as people save them."""

import gzip

import numpy as np
import pytest

from support import learnt, notices, write_arrays, write_file, write_model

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
        (with_line_4("1", "0,5", "3", "4", "0", separator=";"), ":4: column 2 ('b') has '0,5'"),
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


def test_columns_in_another_order_for_testing_are_refused(main, model):
    tables(CLEAN)
    write_file("tables/test.csv", CLEAN.replace("a,b", "b,a", 1))
    assert "the column 'b' where the training table has 'a'" in main.error("train", model, "--data", "tables")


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
