"""Running the programs as a user would, and making their inputs."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from peer import agreement, catalogue, idx, recording

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests/data"
TWIN = DATA / "twin.yaml"
PROMISED = dict(line.split(": ") for line in (DATA / "interface.txt").read_text().splitlines())
FASHION = Path("/usr/share/datasets/fashion-mnist")

needs_fashion = pytest.mark.skipif(not FASHION.is_dir(), reason="dataset-fashion-mnist is not installed")


class Program:
    def __init__(self, *command):
        self.command = [str(word) for word in command]

    def attempt(self, *arguments, env=None, **options):
        command = [*self.command, *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        options = {"stdout": subprocess.PIPE, "timeout": 900, **options}
        return subprocess.run(
            command, stderr=subprocess.PIPE, errors="replace", env=environment, check=False, **options
        )

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, f"{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        """The one line with which it fails."""
        done = self.attempt(*arguments, **options)
        lines = [line for line in done.stderr.splitlines() if not line.startswith(("notice: ", "step "))]
        assert done.returncode == status, done.stderr
        assert len(lines) == 1 and lines[0].startswith("error: "), done.stderr
        return lines[0]


def quick_if(quick, *values):
    """A case of a test, which is marked as slow unless it is `quick`."""
    return pytest.param(*values, marks=[] if quick else [pytest.mark.slow])


def notices(done, word):
    return [line for line in done.stderr.splitlines() if line.startswith("notice: ") and word in line]


def events(run, kind):
    records = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == kind]


def weights_bytes(run):
    return (Path(run) / "model.safetensors").read_bytes()


def probed(probe, name, build="default"):
    """What one of the build's probes found."""
    found = re.search(rf"^{name} := (.*)$", (ROOT / f"build/{build}/{probe}.mk").read_text(), re.MULTILINE)
    return found[1] if found else ""


def simulator():
    if not (ROOT / "build/gpusim/libcuda.so").exists():
        pytest.skip("the GPU simulator is not built, since it needs x86-64 and a compiler that offloads to GPUs")
    return ROOT / "tests/gpusim/gpusim"


def make_digits(count, shape, seed=0, classes=10):
    """Noise, with a bright row whose place is the class."""
    labels = (np.arange(count) % classes).astype(np.uint8)
    images = np.random.RandomState(seed).randint(0, 60, (count, *shape)).astype(np.uint8)
    images[np.arange(count), labels] = 255
    return images, labels


def write_digits(folder, shape, train=60, test=20, classes=10):
    folder = Path(folder)
    idx.write_split(folder, "train", *make_digits(train, shape, classes=classes))
    idx.write_split(folder, "t10k", *make_digits(test, shape, seed=1, classes=classes))
    return folder


def write_pictures(folder, classes, count=3, shape=(12, 10)):
    images, labels = make_digits(count * len(classes), shape, classes=len(classes))
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        place = Path(folder) / classes[label]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(place / f"{number:03}.png")


def write_model(layers, shape=(1, 12, 10), name="model.yaml", classes=10):
    channels, height, width = shape
    lines = [
        f"input: {{channels: {channels}, height: {height}, width: {width}}}",
        *[f"classes: {classes}"] * bool(classes),
        "layers:",
    ]
    lines += [f"  - {{{layer}}}" for layer in [*layers, "name: loss, type: softmax"]]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


AWKWARD_NAMES = ['=SUM(A1),"x"', "<b>&$x$\\", "'é; y"]


def awkward_model():
    return write_model([f"name: {json.dumps(name)}, type: dense, outputs: 10" for name in AWKWARD_NAMES])


def assert_agrees_with_pytorch(program, *options, model="twin"):
    faults = []
    arguments = catalogue.model_arguments(model, catalogue.FOR_TESTS[model])
    for reference in recording.load(DATA / f"pytorch/{model}.safetensors"):
        folder = Path(f"seed-{reference.seed}")
        found = agreement.run_program(program.command, list(map(str, options)), arguments, reference.problem, folder)
        faults.append(agreement.excesses(agreement.errors(found, reference.exact), reference.fp32_errors))
        if not faults[-1]:
            return
    pytest.fail(f"every seed disagrees: {faults}")


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_arrays(folder, x, y):
    """The same samples for training and testing, in the format to which the others are held."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        np.save(f"{folder}/x_{split}.npy", x)
        np.save(f"{folder}/y_{split}.npy", y)
    return folder


def learnt(program, model, data, *options):
    """The weights after an epoch, which any difference in a sample, a label or their order would change."""
    program("train", model, "--data", data, "--batch", 5, "--lr", 0.01, "--out", "learnt", "--overwrite", *options)
    return {name: values.tobytes() for name, values in load_file("learnt/model.safetensors").items()}


def peak_megabytes(program, *arguments):
    child = subprocess.Popen([*program.command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return usage.ru_maxrss / 1000
