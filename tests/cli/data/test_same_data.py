"""However a set is saved, it trains to the same weights."""

from pathlib import Path

import numpy as np
import pytest

from savers import SAVERS
from support import events, learnt, write_model


@pytest.mark.parametrize(("seed", "shape"), [(1, (7, 5)), (2, (32, 32, 3))])
@pytest.mark.slow
def test_every_format_type_and_layout_trains_to_the_same_weights(main, seed, shape):
    random = np.random.RandomState(seed)
    brightest = random.randint(20, 256)
    splits = {
        split: (random.randint(0, brightest, (count, *shape), np.uint8), np.sort(np.arange(count) % 3))
        for split, count in (("train", random.randint(9, 14)), ("test", random.randint(3, 6)))
    }
    model = write_model(["name: fc, type: dense, outputs: classes"], ((*shape, 1)[2], *shape[:2]))
    results = {}
    for number, (name, save) in enumerate(SAVERS.items()):
        if name.startswith("cifar") and shape != (32, 32, 3):
            continue
        Path(f"set{number}").mkdir()
        data = save(f"set{number}", splits)
        for stream in ([], ["--stream"]):
            weights = learnt(main, model, *data, "--timers", "off", *stream)
            results[" ".join([name, *stream])] = weights, events("learnt", "test")
    assert len(results) > 100
    assert [name for name, result in results.items() if result != results["npy: u1"]] == []
