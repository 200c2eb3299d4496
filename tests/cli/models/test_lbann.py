"""Training from LBANN's prototext files."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from prototext import ADAGRAD, GRAPH, INDEXED, ORDERED, TABLES, lbann, needs_libraries, table_text, write_tables
from support import events, notices, write_arrays, write_file

pytestmark = [needs_libraries, pytest.mark.usefixtures("rows")]

AUTOENCODER = """input: {channels: 6}
layers:
  - {name: fully_connected2, type: dense, outputs: 4, activation: selu}
  - {name: fully_connected4, type: dense, outputs: 6, bias: false, activation: sigmoid}
  - {name: loss, type: squared_error, target: input}
train: {epochs: 2, batch: 8, decay: 0, validation: 0.2, init: {dense: START}, RULE}
"""
CLASSIFIER = """model {
  mini_batch_size: 10 num_epochs: 2 data_layout: "data_parallel" block_size: 64
  objective_function { layer_term { layer: "loss" } l2_weight_regularization { scale_factor: 0.01 } }
  metric { layer_metric { name: "hits" layer: "right" unit: "%" } }
  layer { name: "source" children: "pixels answers" input { io_buffer: "partitioned" } }
  layer { name: "pixels" split {} data_layout: "data_parallel" }
  layer { name: "answers" split {} }
  layer { name: "look" parents: "pixels" convolution { num_dims: 2 num_output_channels: 3 has_bias: true
          has_vectors: true conv_dims: "3 2" conv_pads: "1 0" conv_strides: "1 2" } }
  layer { name: "shrink" pooling { num_dims: 2 pool_dims_i: 2 pool_strides_i: 1 pool_mode: "max" } }
  layer { name: "bend" relu {} }
  layer { name: "score" fully_connected { num_neurons: 10 has_bias: true } }
  layer { name: "chances" softmax {} }
  layer { name: "loss" parents: "chances answers" cross_entropy {} }
  layer { name: "right" parents: "chances answers" categorical_accuracy {} }
}
"""
SAME_CLASSIFIER = """input: {channels: 1, height: 12, width: 10}
layers:
  - {name: look, type: conv, filters: 3, size: [3, 2], padding: [1, 0], stride: [1, 2]}
  - {name: shrink, type: maxpool, size: 2, stride: 1}
  - {name: bend, type: relu}
  - {name: score, type: dense, outputs: 10}
  - {name: loss, type: softmax}
train: {epochs: 2, batch: 10, optimizer: adagrad, lr: 0.05, decay: 0.01, validation: 0.2, init: {dense: he-normal}}
"""
DIGITS = """data_reader {
  reader { name: "mnist" role: "train" shuffle: true data_filedir: "digits" validation_percent: 0.2
           data_filename: "train-images-idx3-ubyte" label_filename: "train-labels-idx1-ubyte"
           image_preprocessor { normalizer { scale: true } noiser { disable: true factor: 0.5 } } }
  reader { name: "mnist" role: "test" data_filedir: "digits" image_preprocessor { scale: true }
           data_filename: "t10k-images-idx3-ubyte" label_filename: "t10k-labels-idx1-ubyte" }
}
"""


@pytest.fixture
def rows():
    return write_tables()


def weights(program, *arguments, out="run"):
    program(*arguments, "--out", out, "--overwrite")
    return {name: values.tobytes() for name, values in load_file(f"{out}/model.safetensors").items()}


def with_lines(model, *lines):
    return model.rstrip().removesuffix("}") + "\n".join([*lines, "}"])


def figures(done, split):
    """Each epoch's objective, and what stands between it and the time."""
    found = re.findall(rf"^epoch \d+/\d+ {split} +objective (\d+\.\d+)(.*), \d+\.\d+ s$", done.stdout, re.MULTILINE)
    return [(float(objective), metrics) for objective, metrics in found]


@pytest.mark.parametrize(
    ("model", "start", "method", "rule"),
    [
        (INDEXED, "glorot-uniform", "adagrad { learn_rate: 0.1 eps: 0.01 }", "optimizer: adagrad, epsilon: 0.01"),
        (ORDERED, "he-normal", "sgd { learn_rate: 0.1 }", "momentum: 0"),
        (ORDERED, "he-normal", "sgd { learn_rate: 0.1 momentum: 0.9 nesterov: true }", "optimizer: nesterov"),
        (GRAPH, "he-normal", "rmsprop { learn_rate: 0.1 decay_rate: 0.8 eps: 1e-8 }", "optimizer: rmsprop, beta2: 0.8"),
        (
            GRAPH,
            "he-normal",
            "adam { learn_rate: 0.1 beta1: 0.7 beta2: 0.8 eps: 1e-8 }",
            "optimizer: adam, momentum: 0.7, beta2: 0.8",
        ),
    ],
    ids=["indexed-adagrad", "ordered-sgd", "ordered-nesterov", "graph-rmsprop", "graph-adam"],
)
def test_each_syntax_and_optimizer_trains_as_the_same_yaml_does(main, rows, model, start, method, rule):
    same = write_file("same.yaml", AUTOENCODER.replace("START", start).replace("RULE", f"lr: 0.1, {rule}"))
    data = write_arrays("arrays", rows[:40, 1:], np.zeros(40))
    expected = weights(main, "train", same, "--data", data, "--timers=off")
    assert weights(main, *lbann(model, optimizer=f"optimizer {{ {method} }}")) == expected


def test_a_convolutional_classifier_trains_as_the_same_yaml_does(main, digits):
    expected = weights(main, "train", write_file("same.yaml", SAME_CLASSIFIER), "--data", digits, "--timers=off")
    assert weights(main, *lbann(CLASSIFIER, DIGITS)) == expected


def test_each_epoch_prints_three_objectives_with_the_penalty_and_placement_gets_one_notice(main, digits):
    done = main(*lbann(CLASSIFIER, DIGITS), "--out", "run")
    assert [len(figures(done, split)) for split in ("training", "validation", "test")] == [2, 2, 2]
    penalty = 0.01 / 2 * sum(np.square(values).sum() for values in load_file("run/model.safetensors").values())
    test = main.json("eval", "run", "--data", digits)
    objective, metrics = figures(done, "test")[-1]
    assert objective == pytest.approx(test["loss"] + penalty, abs=1e-5)
    assert metrics == f", hits {100 * test['accuracy']:.2f}%"
    assert events("run", "epoch")[-1]["test_loss"] == pytest.approx(test["loss"])
    (notice,) = notices(done, "ignored")
    assert set(notice.split("ignored: ")[1].split(", ")) == {"data_layout", "block_size", "io_buffer"}


def test_pearsons_r_is_the_same_as_a_metric_and_as_layers_and_in_eval(main):
    built = with_lines(
        GRAPH,
        'metric { layer_metric { layer: "r" } }',
        'layer { name: "xy" parents: "copy rows" covariance {} }',
        'layer { name: "xx" parents: "rows" variance {} } layer { name: "yy" parents: "copy" variance {} }',
        'layer { name: "both" parents: "xx yy" multiply {} } layer { name: "root" sqrt {} }',
        'layer { name: "r" parents: "xy root" divide {} }',
    )
    named = figures(main(*lbann(with_lines(ORDERED, "metric { pearson_correlation {} }"))), "test")
    layered = figures(main(*lbann(built), "--out", "run"), "test")
    r = main.json("eval", "run", "--data", "second.txt")["pearson"]
    assert (named[-1][1], layered[-1][1]) == (f", Pearson's r {r:.6f}", f", r {r:.6f}")
    assert "metric of the layer 'r' is not supported" in main.error(*lbann(built.replace("xx yy", "xx xx")))


def test_the_oldest_syntax_honours_each_layers_initialiser(main):
    wide = INDEXED.replace("num_neurons: 4", 'num_neurons: 2000 weight_initialization: "uniform"')
    wide = wide.replace("fully_connected {}", 'fully_connected { weight_initialization: "he_uniform" }')
    main(*lbann(wide), "--lr", 0, "--out", "run")
    start = load_file("run/model.safetensors")
    assert start["fully_connected2.weight"].var() == pytest.approx(1 / 3, rel=0.05)
    assert start["fully_connected4.weight"].var() == pytest.approx(1 / 2000, rel=0.05)


def test_what_has_no_effect_gets_a_notice(main):
    model = ORDERED.replace("num_neurons: 4", 'num_neurons: 4 weight_initialization: "uniform"')
    reader = TABLES.replace('role: "test"', 'role: "test" validation_percent: 1')
    done = main(*lbann(with_lines(model, "callback { summary {} }"), reader))
    for word in ("weight_initialization", "summary", "validation_percent", "column 0"):
        assert len(notices(done, word)) == 1
    assert notices(main(*lbann(INDEXED.replace("parent: 3", "parent: 9"))), "model.prototext:6: 'parent: 9'")


def test_a_plateau_lowers_the_rate_and_is_remembered_by_a_checkpoint(main):
    # So small a rate leaves the weights as they are, and with no shuffle the objective too.
    arguments = lbann(
        with_lines(GRAPH, "callback { adaptive_learning_rate { patience: 1 amt: 0.5 } }"),
        TABLES.replace("shuffle: true", ""),
        "optimizer { sgd { learn_rate: 1e-20 } }",
    )
    main(*arguments, "--num_epochs=4", "--out", "run")
    main(*arguments, "--num_epochs=6", "--out", "run", "--resume")
    rates = {step["epoch"]: step["lr"] / 1e-20 for step in events("run", "step")}
    assert list(rates.values()) == [1, 1, 1, 0.5, 0.5, 0.25]


def test_options_override_the_files(main):
    main(*lbann(), "--num_epochs=3", "--mini_batch_size", 5, "--seed", 7, "--devices", 2, "--out", "run")
    (run,) = events("run", "run")
    assert (run["epochs"], run["batch"], run["seed"]) == (3, 5, 7)
    assert "--data_filedir" in main.error(*lbann(), "--data", "first.txt", status=2)
    assert "--optimizer is required" in main.error(*lbann()[:2], status=2)
    assert "the nearest is --num_epochs" in main.error(*lbann(), "--num_epoch=1", status=2)


def test_data_that_has_moved_is_found_through_the_overrides(main):
    expected = weights(main, *lbann())
    write_file("moved/first.txt.gz", gzip.compress(Path("first.txt").read_bytes()))
    write_file("other/renamed", Path("second.txt").read_bytes())
    arguments = lbann(reader=TABLES.replace('"first', '"/nowhere/first'))
    assert "reader.prototext:2: there is no file /nowhere/first.txt" in main.error(*arguments)
    overrides = ["--data_filedir=moved", "--data_filedir_test=other", "--data_filename_test=renamed"]
    assert weights(main, *arguments, *overrides) == expected


def test_a_tables_layout_is_the_readers(main, rows):
    expected = weights(main, *lbann())
    for name, part in (("first.txt", rows[:40]), ("second.txt", rows[40:])):
        write_file(name, "1;2\n" + table_text([range(8), *(["id", *row[1:], row[0]] for row in part)], ";"))
    layout = "';' skip_rows: 1 has_header: true skip_cols: 1 response_col: -1"
    assert weights(main, *lbann(reader=TABLES.replace("'\\t'", layout))) == expected
    assert "first.txt:1 has 1 column when it is cut at" in main.error(*lbann())


@pytest.mark.parametrize(
    ("loss", "last", "columns", "score"),
    [
        ("cross_entropy", "2 } } layer { softmax {} }", "label_col: -1 disable_responses: true", "accuracy"),
        ("mean_squared_error", "1 } }", "response_col: 2 disable_labels: true", "mae"),
    ],
)
def test_a_column_can_be_the_answer(main, loss, last, columns, score):
    inputs = np.random.RandomState(0).choice([0, 1], (50, 2))
    write_file("first.txt", table_text([(a, b, b) for a, b in inputs], ","))
    model = f"""model {{ objective_function {{ {loss} {{}} }} mini_batch_size: 2 num_epochs: 4 layer {{ input {{}} }}
        layer {{ fully_connected {{ has_bias: true num_neurons: {last} layer {{ target {{}} }} }}"""
    reader = f'data_reader {{ reader {{ name: "csv" role: "train" data_filename: "first.txt" {columns} }} }}'
    done = main(*lbann(model, reader, "optimizer { sgd { learn_rate: 0.2 } }"), "--out", "run")
    assert notices(done, "a tenth")
    assert events("run", "test")[0][score] == pytest.approx(float(score == "accuracy"), abs=0.01)


@pytest.mark.parametrize(
    ("part", "count"), [("percent_of_data_to_use: 0.5", 20), ("absolute_sample_count: 10", 10), ("firstN: true", 40)]
)
def test_a_reader_may_take_part_of_its_file(main, part, count):
    main(*lbann(reader=TABLES.replace("validation_percent: 0.2", part)), "--out", "run")
    assert events("run", "run")[0]["train_images"] == count


def test_files_however_saved_give_the_same_run(main):
    expected = weights(main, *lbann())
    for start, end in (("\ufeff", "\r\n"), ("", "\r")):
        texts = [f"{start}# Größe\n{text}".replace("\n", end) for text in (GRAPH, TABLES, ADAGRAD)]
        assert weights(main, *lbann(*texts)) == expected
    whole = write_file("whole.txt", GRAPH + TABLES + ADAGRAD)
    assert weights(main, "--model", whole, "--reader", whole, "--optimizer", whole, "--timers=off") == expected
    assert "not UTF-8" in main.error(*lbann(GRAPH.encode("utf-16")))


@pytest.mark.parametrize(
    ("file", "old", "new", "line", "cause"),
    [
        ("model", '"copy rows"', '"copy2 rows"', 10, "'copy2', but there is no such layer; the nearest name is 'copy'"),
        ("model", "rows spare", "rows spar", 3, "the nearest name is 'spare'"),
        ("model", "selu", "elu", 8, "'elu' is not supported"),
        ("model", "selu {}", "selu { alpha: 2 }", 8, "'alpha' is not supported"),
        ("model", "selu {}", "selu {} relu {}", 8, "takes one type"),
        ("model", "selu", "softmax", 8, "a softmax layer is not supported on the way"),
        ("model", "dummy", "relu", 4, "neither the objective nor a metric uses the layer 'spare'"),
        ("model", 'name: "spare"', 'name: "rows"', 5, "also named 'rows'"),
        ("model", 'parents: "rows"', 'parents: "bend"', 8, "cycle"),
        ("model", 'parents: "rows"', 'parents: "rows copy"', 7, "has 2 parents"),
        ("model", "rows spare", "spare rows", 10, "mean_squared_error of labels"),
        ("model", '"error" }', '"error" scale_factor: 2 }', 2, "'scale_factor' of 2"),
        ("model", "num_neurons: 4", "", 7, "'num_neurons' must be"),
        ("model", "num_epochs: 2", "", 1, "'num_epochs' must be"),
        ("model", "num_neurons_from_data_reader: true fully_connected {}", "tanh {}", 10, "its reconstruction is 4"),
        ("model", '"bend" parents', '"bend parents', 8, "not valid prototext"),
        ("model", "model {", "optimizer {} model {", 1, "would not be read"),
        ("reader", '"csv" role: "train"', '"numpy" role: "train"', 2, "'numpy' is not supported"),
        ("reader", '"test"', '"validate"', 4, "'validate' is not supported"),
        ("reader", "shuffle: true", "image_preprocessor { z_score: true }", 2, "'z_score' is not supported"),
        ("optimizer", "adagrad", "hypergradient_adam", 1, "'hypergradient_adam' is not supported"),
    ],
)
def test_a_fault_gets_its_file_line_and_cause(main, file, old, new, line, cause):
    texts = {"model": GRAPH, "reader": TABLES, "optimizer": ADAGRAD}
    texts[file] = texts[file].replace(old, new)
    message = main.error(*lbann(**texts))
    assert message.startswith(f"error: {file}.prototext:{line}: ") and cause in message


def test_a_fault_in_an_old_file_is_not_blamed_on_its_syntax(main):
    message = main.error(*lbann(INDEXED.replace("original_layer: 1", "original_layer: 1 weight: 2")))
    assert "model.prototext:8: 'weight' is not supported" in message
