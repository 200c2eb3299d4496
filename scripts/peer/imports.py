"""torchvision's networks, exported and then run here, against PyTorch."""

import copy
import json
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from peer import agreement, exporting
from peer.agreement import Array, Result
from peer.program import output_of

NAMES = ["alexnet", "vgg11", "resnet18", "resnet50", "googlenet", "squeezenet1_1", "densenet121", "mobilenet_v2"]
SIDE, BATCH, STEPS = 224, 2, 2
LOGITS_BOUND = 1e-4


def make_module(name: str, seed: int) -> torch.nn.Module:
    """With random weights and no dropout. Its statistics are those of some noise, so that its logits have a size."""
    from torchvision import models

    torch.manual_seed(seed)
    module = models.get_model(name, **({"aux_logits": False, "init_weights": False} if name == "googlenet" else {}))
    for part in module.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        if isinstance(part, torch.nn.BatchNorm2d):
            # At 1 and 0 they would hide their faults, and make a deep network so chaotic that fp32 itself is 50% off.
            torch.nn.init.uniform_(part.weight, 0.2, 0.5)
            torch.nn.init.uniform_(part.bias, 0.2, 0.6)
    torch.optim.swa_utils.update_bn([torch.rand(4, 3, SIDE, SIDE)], module)
    return module


def ours(module: torch.nn.Module, x: torch.Tensor, path: Path) -> None:
    exporting.export(exporting.Source(module, list(x.shape[1:])), path)


def default(dynamo: bool) -> Callable[[torch.nn.Module, torch.Tensor, Path], None]:
    def export(module: torch.nn.Module, x: torch.Tensor, path: Path) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(module.eval(), (x[:1],), path, dynamo=dynamo, verbose=False)

    return export


EXPORTERS = {"dynamo": default(True), "TorchScript": default(False), "export_onnx.py": ours}


def logits_of(program: list[str], model: Path, samples: Path) -> Array:
    """With a loss that is no softmax, `predict` prints them as they are."""
    printed = output_of([*program, "predict", model, samples, "--set=loss=squared_error", "--json"])
    return np.array([json.loads(line)["outputs"] for line in printed.splitlines()])


def their_steps(module: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, dtype: torch.dtype) -> Result:
    trained = copy.deepcopy(module).to(dtype).train()
    optimizer = torch.optim.SGD(trained.parameters(), agreement.RATE, agreement.MOMENTUM, weight_decay=agreement.DECAY)
    losses = []
    for inputs, truth in zip(x.to(dtype).split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(trained(inputs), truth)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    first, last = module.state_dict(), trained.state_dict()
    changes = {name: (last[name].double() - first[name]).numpy() for name in first if first[name].is_floating_point()}
    return Result(np.array(losses), np.zeros(1), changes)


def our_steps(program: list[str], module: torch.nn.Module, model: Path, folder: Path) -> Result:
    command = [*program, "train", str(model), f"--data={folder}/data", f"--out={folder}/run", "--no-shuffle"]
    command += [f"--batch={BATCH}", f"--lr={agreement.RATE}", f"--decay={agreement.DECAY}", "--timers=off"]
    output_of(command)
    last = agreement.load_checkpoint(folder / "run")
    first = {
        name: values.double().numpy() for name, values in module.state_dict().items() if values.is_floating_point()
    }
    return Result(agreement.losses_of(folder / "run"), np.zeros(1), {name: last[name] - first[name] for name in first})


def agrees(arguments: Namespace, name: str, seed: int) -> bool:
    module = make_module(name, seed)
    x, labels = torch.rand(STEPS * BATCH, 3, SIDE, SIDE), torch.randint(1000, (STEPS * BATCH,))
    expected = copy.deepcopy(module).double().eval()(x.double()).detach().numpy()
    with tempfile.TemporaryDirectory() as place:
        folder, model = Path(place), Path(place) / "model.onnx"
        (folder / "data").mkdir()
        for split in ("train", "test"):
            np.save(folder / f"data/x_{split}.npy", x.numpy())
            np.save(folder / f"data/y_{split}.npy", labels.numpy())
        apart = []
        for export in EXPORTERS.values():
            export(module, x, model)
            apart.append(np.abs(logits_of(arguments.program, model, folder / "data/x_test.npy") - expected).max())
        found = our_steps(arguments.program, module, model, folder)
    exact, rounded = (their_steps(module, x, labels, dtype) for dtype in (torch.float64, torch.float32))
    errors, theirs = agreement.errors(found, exact), agreement.errors(rounded, exact)
    excesses = [] if all(gap <= LOGITS_BOUND for gap in apart) else ["logits"]  # max() could pass over a NaN.
    excesses += agreement.excesses(errors, theirs)
    figures = [*apart, errors["loss"], errors["all weights"], theirs["all weights"]]
    print(
        f"{name:14}{seed:5}{''.join(f'{x:15.1e}' for x in figures)}  {'; '.join(excesses[:3]) or 'agrees'}", flush=True
    )
    return not excesses


def check_imports(arguments: Namespace) -> list[str]:
    """Returns the networks that disagree on every seed."""
    print(f"\nlogits from each exporter's file, and {STEPS} steps from the last, against PyTorch in fp64")
    print(f"{'':14} seed{''.join(f'{x:>15}' for x in [*EXPORTERS, 'loss', 'all weights', 'its own fp32'])}")
    return [
        name
        for name in arguments.imports or NAMES
        if not any(agrees(arguments, name, seed) for seed in agreement.SEEDS)
    ]
