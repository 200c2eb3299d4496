"""bf16 on the host. The emulations run the same tiles as the real units, on any processor."""

import pytest

from support import TWIN, events

EMULATIONS = ["emulated-amx", "emulated-avx512"]


@pytest.mark.parametrize("unit", EMULATIONS)
def test_a_unit_passes_check(main, monkeypatch, unit):
    monkeypatch.setenv("PRAGMANET_BF16", unit)
    printed = main("check", "--on=cpu", "--precision=bf16", "--backend=tuned").stdout
    assert f"bf16 on {unit})" in printed and printed.endswith(" 0 failed\n")


def test_training_rounds_and_still_follows_fp32(main, monkeypatch, digits):
    monkeypatch.setenv("PRAGMANET_BF16", "emulated-amx")
    for precision in ("fp32", "bf16"):
        main("train", TWIN, "--data", digits, "--on=cpu", "--precision", precision, "--out", precision)
    exact, rounded = (events(run, "epoch")[-1]["loss"] for run in ("fp32", "bf16"))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.02)


def test_a_unit_that_is_not_there_is_refused(main, monkeypatch):
    monkeypatch.setenv("PRAGMANET_BF16", "abacus")
    assert "runs only: " in main.error("bench", "pmam23", "--on=cpu", "--precision=bf16")
