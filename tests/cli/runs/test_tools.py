"""`bench`, `check`, `info`, and the choice of device."""

import os
import re
from pathlib import Path

import pytest

from onnx_files import needs_onnx
from support import ROOT, TWIN, events, learnt, notices, weights_bytes


def test_bench_prints_one_object_with_the_promised_keys(main):
    result = main.json("bench", TWIN, "--batch", 5, "--steps", 4, "--fuse", "off")
    assert (result["parameters"], result["batch"], result["steps"], result["data"]) == (5229, 5, 4, "synthetic noise")
    assert result["ms_min"] <= result["ms_per_batch"] <= result["ms_max"]
    layers = {layer["name"]: layer for layer in result["layers"]}
    assert {"conv1", "pool1", "conv2", "pool2", "connect1", "connect2", "connect3", "softmax"} <= layers.keys()
    assert layers["conv1"]["data_gradient_ms"] == 0 < layers["conv2"]["data_gradient_ms"]


def test_bench_names_real_data_and_can_time_whole_steps_only(main, digits):
    result = main.json("bench", TWIN, "--data", digits, "--timers", "off")
    assert (result["data"], result["layers"]) == ("IDX files in digits", [])
    assert re.search(r"\nconv2 +loops (.|\n)* ms per batch of 10", main("bench", TWIN, "--backend", "loops").stdout)


def test_check_covers_every_tile_and_can_be_narrowed(main):
    printed = main("check", "--only", "dense").stdout
    assert all(f" {backend} " in printed for backend in ("loops", "tuned (portable)"))
    assert re.search(r"back ends: loops, (.*)", main("info").stdout)[1] in printed
    assert " conv " not in printed and printed.endswith(" 0 failed\n")
    assert "nothing was checked" in main.error("check", "--only", "pad", "--backend", "tuned")


@pytest.mark.parametrize(("threads", "seed"), [(1, 1), (3, 1001), (8, 2001)])
@pytest.mark.slow
def test_random_networks_agree_with_double_precision(main, threads, seed):
    settings = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    assert main("check", "--networks", 60, "--seed", seed, env=settings).stdout.endswith("\n60 passed, 0 failed\n")


def test_the_tile_can_be_chosen(main):
    assert "tuned (portable)" in main("info", env={"PRAGMANET_ISA": "portable"}).stdout
    assert "runs only" in main.error("bench", TWIN, env={"PRAGMANET_ISA": "avx9"})


@pytest.mark.parametrize("command", ["train", "eval", "predict", "bench", "check", "info"])
def test_every_command_has_help(main, command):
    assert f" {command} " in main("--help").stdout
    assert f"{command} [OPTIONS]" in main(command, "--help").stdout


def test_version(main):
    assert re.fullmatch(r"PragmaNet \d+\.\d+\.\d+\n", main("--version").stdout)


def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_host(main):
    assert "built for the host only" in main.error("bench", TWIN, "--on", "gpu")
    assert "MANDATORY" in main.error("bench", TWIN, env={"OMP_TARGET_OFFLOAD": "MANDATORY"})
    assert main("bench", TWIN).stderr.count("running on the host") == 1
    assert main("bench", TWIN, "--on", "cpu").stderr == ""


def test_an_empty_number_of_threads_means_all(main):
    def threads(**env):
        return re.search(r"threads: +(\d+)", main("info", env=env).stdout)[1]

    assert threads(OMP_NUM_THREADS="") == threads(OMP_NUM_THREADS=" ") == str(len(os.sched_getaffinity(0)))
    assert threads(OMP_NUM_THREADS="3,1") == "3"


@pytest.mark.parametrize(
    "setting",
    [
        *(f"OMP_NUM_THREADS={value}" for value in ("abc", "-1", "2.0", "0", "2,", "+2", "99999999999")),
        "OMP_NUM_TEAMS=all",
        "OMP_TARGET_OFFLOAD=mandatroy",
    ],
)
def test_a_malformed_openmp_variable_is_refused_by_name(main, setting):
    name, value = setting.split("=")
    error = main.attempt("info", env={name: value})
    assert error.returncode == 1 and f"error: {name} must be" in error.stderr and f"not '{value}'" in error.stderr


def test_a_models_yaml_trains_as_the_model_does(main):
    assert main("info", "pmam23", "--yaml").stdout == (ROOT / "models/pmam23.yaml").read_text()
    Path("mine.yaml").write_text(main("info", "smallnet", "--set=narrow=6", "--size=14", "--yaml").stdout)
    built_in = ["smallnet", "--set=narrow=6", "--size=14"]
    for name, model in (("a", built_in), ("b", ["mine.yaml"])):
        main("train", *model, "--data=synthetic", "--epochs=1", "--out", name)
    assert weights_bytes("a") == weights_bytes("b")
    assert main("info", "a", "--yaml").stdout == Path("mine.yaml").read_text()


def test_info_says_what_a_run_holds(main, digits):
    main("train", TWIN, "--data", digits, "--epochs=3", "--lr=0.02", "--out", "run")
    printed = main("info", "run").stdout
    assert all(file.name in printed for file in Path("run").glob("[!.]*"))
    assert "trained:    3 epochs" in printed and "rate: 0.02" in printed and "conv2" in printed
    assert "classes:    0, 1" in main("info", "run/model.safetensors").stdout
    assert "model.safetensors" in main.error("info", digits)


@needs_onnx
def test_init_takes_an_onnx_file(main, digits):
    main("train", TWIN, "--data", digits, "--lr=0.02", "--out", "first")
    main("export", "first", "first.onnx")
    assert learnt(main, TWIN, digits, "--init", "first.onnx") == learnt(main, TWIN, digits, "--init", "first")


def test_the_experiment_takes_another_model_and_explains_a_short_run(main, digits):
    done = main(60, 20, 3, 1, 1, "--model", TWIN, "--data", digits, "--out", "run")
    assert events("run", "run")[0]["model"] == "twin" and "learning rate: 0.000100" in done.stdout
    assert notices(done, "guessing gives 10%") and notices(done, "are in run (")
    assert "ends in softmax" in main.error(60, 20, 3, 1, 1, "--model=unet", status=2)
