import pytest

from support import TWIN, assert_agrees_with_pytorch


@pytest.mark.parametrize("sm", [80, 90])
def test_check_passes(gpu, sm):
    printed = gpu(sm=sm)("check", "--on", "gpu", "--quick").stdout
    assert printed.startswith("GPU 0 (") and printed.endswith(" 0 failed\n")


@pytest.mark.parametrize("devices", [1, 2])
def test_three_steps_agree_with_pytorch(gpu, devices):
    assert_agrees_with_pytorch(gpu(devices), "--on", "gpu", "--backend", "loops", "--devices", devices)


def test_more_gpus_than_exist_is_an_error(gpu):
    assert "1000 devices were asked for" in gpu().error("bench", TWIN, "--batch", 1000, "--devices", 1000)
