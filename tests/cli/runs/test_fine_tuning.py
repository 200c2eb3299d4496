"""What a fine-tuned classifier is judged and used by."""

import numpy as np
import pytest
from safetensors import safe_open

from support import TWIN, events, write_model, write_pictures


def test_the_best_epoch_is_kept_through_a_resume(main, digits):
    train = ["train", TWIN, "--data", digits, "--validation=0.4", "--lr=0.03", "--schedule=constant", "--batch=5"]
    main(*train, "--epochs=4", "--out", "run")
    main(*train, "--epochs=9", "--out", "run", "--resume")
    scores = [event["validation_accuracy"] for event in events("run", "epoch")]
    with safe_open("run/best.safetensors", "np") as file:
        record = file.metadata()
    assert (int(record["best_epoch"]), float(record["best_value"])) == (np.argmax(scores), max(scores))
    main(*train, f"--epochs={np.argmax(scores) + 1}", "--out", "shorter")
    best, last = (main.json("eval", weights, "--data", digits) for weights in ("run/best.safetensors", "shorter"))
    assert best["loss"] == last["loss"]


def test_predict_lists_the_likeliest_classes_in_order(main):
    write_pictures("pictures", ["a", "b", "c", "d"], count=10)
    main("train", TWIN, "--data", "pictures", "--out", "run")
    found = main.json("predict", "run", "pictures/a/000.png", "--top=3")
    ranked = sorted(found["probabilities"], key=found["probabilities"].get, reverse=True)
    assert [entry["class"] for entry in found["top"]] == ranked[:3]
    assert main("predict", "run", "pictures/a/000.png", "--top=9").stdout.split("\t")[1::2] == ranked


def test_eval_has_rows_only_for_the_classes_that_are_present(main):
    names = [f"kind{number:02}" for number in range(40)]
    write_pictures("all", names, count=2, shape=(40, 10))
    write_pictures("two", names[:2], count=5, shape=(40, 10))
    main("train", write_model(["name: a, type: dense, outputs: classes"]), "--data", "all", "--out", "run")
    assert main("eval", "run", "--data", "two").stdout.count("kind") == 2
    result = main.json("eval", "run", "--data", "two")
    confusion = np.array(result["confusion"])
    for number, row in enumerate(result["by_class"]):
        right = confusion[number, number]
        expected = (right / max(confusion[:, number].sum(), 1), right / 5)
        assert (row["precision"], row["recall"]) == pytest.approx(expected)
    assert [row["class"] for row in result["by_class"]] == names[:2]
