"""An LSTM that skips the padding of sequences of different lengths."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from onnx_files import in_runtime, needs_onnx, predictions, softmax
from support import events, write_arrays, write_file

SMALL = ["lstm", "--set=width=9", "--set=vocabulary=23", "--set=embedding=5", "--set=padding=skip"]
LENGTHS = [7, 1, 4, 4, 2, 7, 3, 0, 5]
TOKENS = np.random.RandomState(0).randint(1, 23, (9, 7)) * (np.arange(7) < np.array(LENGTHS)[:, None])
TOKENS[0, 2] = 0  # Inside a sequence, it is a token like any other.


def write_reviews():
    lines = [
        f"{n % 2}\t{' '.join(map(str, row[:length]))}\n"
        for n, (row, length) in enumerate(zip(TOKENS, LENGTHS, strict=True))
    ]
    for split in ("train", "test"):
        write_file(f"reviews/{split}.tokens", "".join(lines))
    return "reviews"


@pytest.mark.parametrize("backend", ["loops", "tuned"])
def test_a_batch_learns_what_its_sequences_would_alone_at_their_own_lengths(main, backend):
    recipe = ["--optimizer=sgd", "--epochs=1", "--decay=0", "--backend", backend]
    main("train", *SMALL, "--set=length=7", "--data", write_reviews(), *recipe, "--lr=0", "--out", "first")
    recipe += ["--lr=1", "--init", "first"]
    main("train", *SMALL, "--set=length=7", "--data", "reviews", *recipe, "--out", "together")
    alone = []
    for number, (row, length) in enumerate(zip(TOKENS, np.maximum(LENGTHS, 1), strict=True)):
        # A second sample gives the data its other class. The time is up before its step.
        write_file("one/train.tokens", f"{number % 2}\t{' '.join(map(str, row))}\n" + f"{1 - number % 2}\t1\n")
        write_file("one/test.tokens", "0\t1\n")
        options = ["--set=padding=compute", f"--set=length={length}", "--batch=1", "--no-shuffle", "--max-time=0.001"]
        main("train", *SMALL, *options, "--data", "one", *recipe, "--out", number)
        assert len(events(str(number), "step")) == 1
        alone.append(load_file(f"{number}/model.safetensors"))
    for name, values in load_file("together/model.safetensors").items():
        np.testing.assert_allclose(values, np.mean([each[name] for each in alone], axis=0), atol=2e-6)


def test_the_table_says_that_padding_was_skipped(main):
    assert "unpadded" in main("bench", *SMALL, "--set=length=7", "--data", write_reviews(), "--batch=9").stdout


@needs_onnx
def test_the_lengths_go_out_to_onnx_runtime_and_come_back(main):
    main("train", *SMALL, "--set=length=7", "--data", write_arrays("d", TOKENS, np.arange(9) % 2), "--out", "run")
    main("export", "run", "out.onnx")
    ours = predictions(main("predict", "run", "d/x_test.npy", "--json"))
    np.testing.assert_allclose(ours, softmax(in_runtime("out.onnx", TOKENS)), atol=1e-6)
    np.testing.assert_allclose(ours, predictions(main("predict", "out.onnx", "d/x_test.npy", "--json")), atol=1e-6)
