"""torchvision's and timm's networks, exported and then run here, against PyTorch."""

import copy
import json
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from peer import agreement, exporting
from peer.agreement import Array, Result
from peer.program import output_of

SMALL: dict[str, object] = {"img_size": 64}
# One of each family, with a side that it takes and any options.
FAMILIES: dict[str, tuple[int, dict[str, object]]] = {
    "torchvision/alexnet": (224, {}),
    "torchvision/convnext_tiny": (64, {}),
    "torchvision/densenet121": (64, {}),
    "torchvision/efficientnet_b0": (64, {}),
    "torchvision/googlenet": (64, {"aux_logits": False, "init_weights": False}),
    "torchvision/inception_v3": (107, {"aux_logits": False, "init_weights": False}),
    "torchvision/maxvit_t": (224, {}),
    "torchvision/mnasnet0_5": (64, {}),
    "torchvision/mobilenet_v2": (64, {}),
    "torchvision/mobilenet_v3_small": (64, {}),
    "torchvision/regnet_y_400mf": (64, {}),
    "torchvision/resnet18": (64, {}),
    "torchvision/shufflenet_v2_x0_5": (64, {}),
    "torchvision/squeezenet1_1": (64, {}),
    "torchvision/swin_t": (64, {}),
    "torchvision/vgg11": (224, {}),
    "torchvision/vit_b_32": (64, {"image_size": 64}),
    "timm/beit_base_patch16_224": (64, SMALL),
    "timm/convnext_atto": (64, {}),
    "timm/convnextv2_atto": (64, {}),
    "timm/deit_tiny_patch16_224": (64, SMALL),
    "timm/densenet121": (64, {}),
    "timm/edgenext_xx_small": (64, {}),
    "timm/eva02_tiny_patch14_224": (56, {"img_size": 56}),
    "timm/ghostnet_050": (64, {}),
    "timm/inception_v3": (107, {}),
    "timm/maxvit_pico_rw_256": (64, SMALL),
    "timm/mixer_s32_224": (64, SMALL),
    "timm/mobilenetv3_small_100": (64, {}),
    "timm/mobilenetv4_conv_small": (64, {}),
    "timm/mobilevit_xxs": (64, {}),
    "timm/regnety_002": (64, {}),
    "timm/resnet18d": (64, {}),
    "timm/rexnet_100": (64, {}),
    "timm/swin_tiny_patch4_window7_224": (64, {**SMALL, "window_size": 4}),
    "timm/tf_efficientnetv2_b0": (64, {}),
    "timm/vit_tiny_patch16_224": (64, SMALL),
}
REFUSED = {"timm/edgenext_xx_small": "use their constants"}  # With words of the error. docs/onnx.md says why.
# As these start, three steps leave PyTorch's own fp32 several per cent off. Larger filters before each batch norm
# compute the same, and move less.
CHAOTIC = {"torchvision/googlenet", "torchvision/inception_v3", "timm/inception_v3"}
BATCH, STEPS, CLASSES = 4, 3, 100
LOGITS_BOUND = 1e-4


def make_module(name: str, seed: int) -> torch.nn.Module:
    """With random weights and no dropout. Its statistics are those of some noise, so that its logits have a size."""
    import timm
    from torchvision import models

    torch.manual_seed(seed)
    library, _, own = name.partition("/")
    side, options = FAMILIES[name]
    module = (timm.create_model if library == "timm" else models.get_model)(own, **options)
    for parameter in module.parameters():
        if parameter.abs().max() < 1e-4:  # A layer scale or a head that starts at nothing would hide what comes before.
            torch.nn.init.normal_(parameter, 0, 0.1 if parameter.numel() < 5000 else 0.02)
    for part in module.modules():
        if isinstance(part, torch.nn.Dropout) or type(part).__name__ == "StochasticDepth":
            part.p = 0.0
        for rate in ("drop_prob", "drop_rate"):
            if hasattr(part, rate):
                setattr(part, rate, 0.0)
        if isinstance(part, torch.nn.BatchNorm2d):
            # At 1 and 0 they would hide their faults, and make a deep network so chaotic that fp32 itself is 50% off.
            torch.nn.init.uniform_(part.weight, 0.2, 0.5)
            torch.nn.init.uniform_(part.bias, 0.2, 0.6)
        if isinstance(part, torch.nn.Conv2d) and name in CHAOTIC:
            part.weight.data *= 4
    torch.optim.swa_utils.update_bn([torch.rand(4, 3, side, side)], module)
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
    changes = {name: last[name] - first[name] for name in first if name in last}
    trained = dict(module.named_parameters())
    changes |= {name: 0 * first[name] for name in first if name not in last and name not in trained}
    return Result(agreement.losses_of(folder / "run"), np.zeros(1), changes)


def gap_after_export(program: list[str], folder: Path, x: torch.Tensor) -> float:
    """Between the logarithms of the run's probabilities, and those of its ONNX file in ONNX Runtime and here again."""
    output_of([*program, "export", folder / "run", folder / "again.onnx"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    logits = onnxruntime.InferenceSession(folder / "again.onnx", options).run(None, {"input": x.numpy()})[0]
    found = []
    for weights in ("run", "again.onnx"):
        printed = output_of([*program, "predict", folder / weights, folder / "data/x_test.npy", "--json"])
        found.append([list(json.loads(line)["probabilities"].values()) for line in printed.splitlines()])
    return float(np.abs(np.log(found) - torch.from_numpy(logits).log_softmax(1).numpy()).max())


def agrees(arguments: Namespace, name: str, seed: int) -> bool:
    module = make_module(name, seed)
    side = FAMILIES[name][0]
    x, labels = torch.rand(STEPS * BATCH, 3, side, side), torch.randint(CLASSES, (STEPS * BATCH,))
    expected = copy.deepcopy(module).double().eval()(x.double()).detach().numpy()
    with tempfile.TemporaryDirectory() as place:
        folder, model = Path(place), Path(place) / "model.onnx"
        (folder / "data").mkdir()
        for split in ("train", "test"):
            np.save(folder / f"data/x_{split}.npy", x.numpy())
            np.save(folder / f"data/y_{split}.npy", labels.numpy())
        apart = []
        for exporter in arguments.exporters:
            try:
                EXPORTERS[exporter](module, x, model)
            except (TypeError, torch.onnx.OnnxExporterError):
                print(f"{name:36}PyTorch itself cannot export it with {exporter}")
                continue
            apart.append(np.abs(logits_of(arguments.program, model, folder / "data/x_test.npy") - expected).max())
        ours(module, x, model)
        found = our_steps(arguments.program, module, model, folder)
        apart.append(gap_after_export(arguments.program, folder, x))
    exact, rounded = (their_steps(module, x, labels, dtype) for dtype in (torch.float64, torch.float32))
    errors, theirs = agreement.errors(found, exact), agreement.errors(rounded, exact)
    excesses = [] if all(gap <= LOGITS_BOUND for gap in apart) else ["logits"]  # max() could pass over a NaN.
    excesses += agreement.excesses(errors, theirs)
    if not theirs["all weights"] <= 0.01:
        excesses.append("PyTorch's own fp32 is too far off to judge by")
    figures = [*apart, errors["loss"], errors["all weights"], theirs["all weights"]]
    print(
        f"{name:36}{seed:5}{''.join(f'{x:15.1e}' for x in figures)}  {'; '.join(excesses[:3]) or 'agrees'}", flush=True
    )
    return not excesses


def check_imports(arguments: Namespace) -> list[str]:
    """Returns the networks that disagree on every seed."""
    print(f"\nlogits from each exporter's file, and {STEPS} steps from ours, against PyTorch in fp64")
    headings = [*arguments.exporters, "exported", "loss", "all weights", "its own fp32"]
    print(f"{'':36} seed{''.join(f'{x:>15}' for x in headings)}")
    failed = []
    for name in arguments.imports or FAMILIES:
        try:
            if not any(agrees(arguments, name, seed) for seed in agreement.SEEDS):
                failed.append(name)
        except RuntimeError as error:
            print(f"{name:36}{str(error)[:600]}", flush=True)
            failed += [name] * (name not in REFUSED or REFUSED[name] not in str(error))
    return failed
