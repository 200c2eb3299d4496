"""The built-in models in PyTorch, written from their descriptions and not from our model files.

Each takes the arguments that `--set` does, and its state_dict is that of model.safetensors.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from peer.agreement import Data

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def chain(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def relu(layer: nn.Module) -> nn.Module:
    """The layer with a ReLU of its own, so that its weights keep their names."""
    return followed_by(layer, torch.relu_)


def followed_by(layer: nn.Module, activation: Callable[[Tensor], Tensor]) -> nn.Module:
    layer.register_forward_hook(lambda _, __, y: activation(y))
    return layer


def narrowed(narrow: int) -> Callable[[int], int]:
    return lambda width: -(-width // narrow)


class Network(nn.Sequential):
    """Returns scores, without any softmax. Dense layers are lazy: they learn their width from a sample."""

    def __init__(
        self,
        data: Data,
        layers: nn.Sequential,
        statistics: tuple[Any, Any] = (0.0, 1.0),
        optimizer: Callable[..., torch.optim.Optimizer] | None = None,
        decayed: Callable[[str], bool] = lambda _: True,
    ) -> None:
        super().__init__(OrderedDict(layers.named_children()))
        self.data, self.statistics, self.decayed = data, statistics, decayed
        self.optimizer = optimizer or partial(torch.optim.SGD, momentum=0.9, fused=True)
        self.eval()(self.prepare(torch.zeros(1, *data.shape, dtype=getattr(torch, data.element))))
        self.train()

    def prepare(self, stored: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """From samples as a data set has them, with their channels last."""
        if self.data.element == "int64":
            return stored
        x = {"uint8": lambda x: x / 255, "int16": torch.log1p, "float32": lambda x: x}[self.data.element](
            stored.double()
        )
        mean, deviation = (torch.tensor(values, dtype=torch.float64) for values in self.statistics)
        return ((x - mean) / deviation).movedim(-1, 1).to(dtype).clone(memory_format=torch.contiguous_format)

    def loss(self, x: Tensor, truth: Tensor) -> Tensor:
        if self.data.task == "classification":
            return functional.cross_entropy(self(x), truth)
        return functional.mse_loss(self(x), x if self.data.task == "reconstruction" else truth.to(x.dtype))

    def has_batch_norm(self) -> bool:
        return any(isinstance(module, nn.BatchNorm2d) for module in self.modules())

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(tensor.shape) for name, tensor in self.state_dict().items() if tensor.is_floating_point()}


def pictures(height: int, width: int, channels: int, classes: int) -> Data:
    return Data((height, width, channels), "uint8", 256, "classification", classes)


def paper(height: int, width: int, widths: tuple[int, int, int, int]) -> Network:
    layers = chain(
        conv1=relu(nn.Conv2d(1, widths[0], 3, padding=1)),
        pool1=nn.MaxPool2d(2, 2, 1),
        conv2=relu(nn.Conv2d(widths[0], widths[1], 3, padding=1)),
        pool2=nn.MaxPool2d(2, 2, 1),
        flatten=nn.Flatten(),
        connect1=relu(nn.LazyLinear(widths[2])),
        connect2=relu(nn.LazyLinear(widths[3])),
        connect3=nn.LazyLinear(10),
    )
    return Network(pictures(height, width, 1, 10), layers, (0.1307, 0.3081))


def smallnet(size: int = 32, channels: int = 3, narrow: int = 1) -> Network:
    n = narrowed(narrow)
    layers = chain(
        conv1=relu(nn.Conv2d(channels, n(32), 5, padding=2)),
        pool1=nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        conv2=relu(nn.Conv2d(n(32), n(32), 5, padding=2)),
        pool2=nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        conv3=relu(nn.Conv2d(n(32), n(64), 3, padding=1)),
        pool3=nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        flatten=nn.Flatten(),
        fc1=relu(nn.LazyLinear(n(64))),
        fc2=nn.LazyLinear(10),
    )
    return Network(pictures(size, size, channels, 10), layers, (0.47, 0.25))


def alexnet(size: int = 227, narrow: int = 1, dropout: float = 0.5, classes: int = 1000) -> Network:
    n = narrowed(narrow)
    layers = chain(
        conv1=relu(nn.Conv2d(3, n(96), 11, 4, 1)),
        norm1=nn.LocalResponseNorm(5, 1e-4, 0.75, 1),
        pool1=nn.MaxPool2d(3, 2, ceil_mode=True),
        conv2=relu(nn.Conv2d(n(96), n(256), 5, padding=2)),
        norm2=nn.LocalResponseNorm(5, 1e-4, 0.75, 1),
        pool2=nn.MaxPool2d(3, 2, ceil_mode=True),
        conv3=relu(nn.Conv2d(n(256), n(384), 3, padding=1)),
        conv4=relu(nn.Conv2d(n(384), n(384), 3, padding=1)),
        conv5=relu(nn.Conv2d(n(384), n(256), 3, padding=1)),
        pool5=nn.MaxPool2d(3, 2, ceil_mode=True),
        flatten=nn.Flatten(),
        fc6=relu(nn.LazyLinear(n(4096))),
        drop6=nn.Dropout(dropout),
        fc7=relu(nn.LazyLinear(n(4096))),
        drop7=nn.Dropout(dropout),
        fc8=nn.LazyLinear(classes),
    )
    return Network(pictures(size, size, 3, classes), layers, IMAGENET)


class Inception(nn.Module):
    def __init__(self, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
        super().__init__()
        self.one = relu(nn.LazyConv2d(a, 1))
        self.before_three, self.three = relu(nn.LazyConv2d(b, 1)), relu(nn.Conv2d(b, c, 3, padding=1))
        self.before_five, self.five = relu(nn.LazyConv2d(d, 1)), relu(nn.Conv2d(d, e, 5, padding=2))
        self.pooled = relu(nn.LazyConv2d(f, 1))

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.pooled(functional.max_pool2d(x, 3, 1, 1))
        return torch.cat([self.one(x), self.three(self.before_three(x)), self.five(self.before_five(x)), pooled], 1)


def googlenet(size: int = 224, narrow: int = 1, dropout: float = 0.4, classes: int = 1000) -> Network:
    n = narrowed(narrow)

    def inception(*widths: int) -> Inception:
        return Inception(*map(n, widths))

    layers = chain(
        conv1=relu(nn.Conv2d(3, n(64), 7, 2, 3)),
        pool1=nn.MaxPool2d(3, 2, ceil_mode=True),
        conv2=relu(nn.Conv2d(n(64), n(64), 1)),
        conv3=relu(nn.Conv2d(n(64), n(192), 3, padding=1)),
        pool2=nn.MaxPool2d(3, 2, ceil_mode=True),
        inception3a=inception(64, 96, 128, 16, 32, 32),
        inception3b=inception(128, 128, 192, 32, 96, 64),
        pool3=nn.MaxPool2d(3, 2, ceil_mode=True),
        inception4a=inception(192, 96, 208, 16, 48, 64),
        inception4b=inception(160, 112, 224, 24, 64, 64),
        inception4c=inception(128, 128, 256, 24, 64, 64),
        inception4d=inception(112, 144, 288, 32, 64, 64),
        inception4e=inception(256, 160, 320, 32, 128, 128),
        pool4=nn.MaxPool2d(3, 2, ceil_mode=True),
        inception5a=inception(256, 160, 320, 32, 128, 128),
        inception5b=inception(384, 192, 384, 48, 128, 128),
        pool5=nn.AdaptiveAvgPool2d(1),
        drop=nn.Dropout(dropout),
        flatten=nn.Flatten(),
        fc=nn.LazyLinear(classes),
    )
    return Network(pictures(size, size, 3, classes), layers, IMAGENET)


class PeepholeLstm(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.zeros(4 * width, inputs))
        self.weight_hh = nn.Parameter(torch.zeros(4 * width, width))
        self.bias = nn.Parameter(torch.zeros(4 * width))
        self.peephole = nn.Parameter(torch.zeros(3 * width))

    def forward(self, x: Tensor) -> Tensor:
        to_input, to_forget, to_output = self.peephole.chunk(3)
        hidden = cell = x.new_zeros(len(x), len(to_input))
        outputs = []
        for step in x.unbind(1):
            i, f, g, o = (step @ self.weight_ih.T + hidden @ self.weight_hh.T + self.bias).chunk(4, 1)
            cell = (f + to_forget * cell).sigmoid() * cell + (i + to_input * cell).sigmoid() * g.tanh()
            hidden = (o + to_output * cell).sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1)


def lstm(
    width: int = 256, length: int = 100, vocabulary: int = 30000, embedding: int = 128, built_in: bool = False
) -> Network:
    """PyTorch's `built_in` LSTM, which is the one to time, has no peepholes and so less to do."""

    def layer(inputs: int, keep: Any) -> nn.Module:
        if built_in:
            return followed_by(nn.LSTM(inputs, width, batch_first=True), lambda y: y[0][:, keep])
        return followed_by(PeepholeLstm(inputs, width), lambda y: y[:, keep])

    layers = chain(
        embedding=nn.Embedding(vocabulary, embedding),
        lstm1=layer(embedding, slice(None)),
        lstm2=layer(width, -1),
        fc=nn.Linear(width, 2),
    )
    data = Data((length,), "int64", vocabulary, "classification", 2)
    return Network(data, layers, optimizer=partial(torch.optim.Adam, fused=True))


class Residual(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        stride = 1 if inputs == filters else 2
        self.conv1, self.bn1 = nn.Conv2d(inputs, filters, 3, stride, 1, bias=False), relu(nn.BatchNorm2d(filters))
        self.conv2, self.bn2 = nn.Conv2d(filters, filters, 3, 1, 1, bias=False), nn.BatchNorm2d(filters)
        shortcut = [nn.Conv2d(inputs, filters, 1, 2, bias=False), nn.BatchNorm2d(filters)]
        self.downsample = nn.Sequential(*(shortcut if stride == 2 else []))

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)))).add_(self.downsample(x)).relu_()


def resnet18(width: int = 64, size: int = 224, channels: int = 3, classes: int = 1000) -> Network:
    def stage(inputs: int, filters: int) -> nn.Module:
        return nn.Sequential(Residual(inputs, filters), Residual(filters, filters))

    layers = chain(
        conv1=nn.Conv2d(channels, width, 7, 2, 3, bias=False),
        bn1=relu(nn.BatchNorm2d(width)),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=stage(width, width),
        layer2=stage(width, 2 * width),
        layer3=stage(2 * width, 4 * width),
        layer4=stage(4 * width, 8 * width),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.LazyLinear(classes),
    )
    return Network(pictures(size, size, channels, classes), layers, (0.449, 0.226))


class Crescendo(nn.Module):
    """With no drop-path."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        for length in range(1, 5):
            units = [
                chain(conv=relu(nn.LazyConv2d(filters, 3, padding=1)), norm=nn.BatchNorm2d(filters))
                for _ in range(length)
            ]
            self.add_module(f"path{length}", nn.Sequential(*units))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (path(x) for path in self.children())
        return functional.max_pool2d(sum(others, first) / 4, 2)


def crescendonet(
    width: int = 128, head: int = 384, size: int = 32, channels: int = 3, dropout: float = 0.5, drop_path: float = 0
) -> Network:
    if drop_path:
        raise ValueError("this twin drops no paths")
    layers = chain(
        block1=Crescendo(width),
        block2=Crescendo(2 * width),
        block3=Crescendo(4 * width),
        flatten=nn.Flatten(),
        fc1=relu(nn.LazyLinear(head)),
        drop1=nn.Dropout(dropout),
        fc2=relu(nn.LazyLinear(head // 2)),
        drop2=nn.Dropout(dropout),
        fc3=nn.LazyLinear(10),
    )
    nesterov = partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True)
    data = pictures(size, size, channels, 10)
    return Network(data, layers, (0.47, 0.25), nesterov, lambda name: name.startswith("fc") and "weight" in name)


def cosmoflow(size: int = 128, width: int = 32, head: int = 128, dropout: float = 0.5) -> Network:
    def leaky(layer: nn.Module) -> nn.Module:
        return followed_by(layer, lambda y: functional.leaky_relu_(y, 0.3))

    stages = {
        f"stage{i + 1}": chain(
            conv=leaky(nn.LazyConv3d(width << i, 3, padding=1)), pool=nn.MaxPool3d(2, ceil_mode=True)
        )
        for i in range(5)
    }
    layers = chain(
        **stages,
        flatten=nn.Flatten(),
        fc1=leaky(nn.LazyLinear(head)),
        drop1=nn.Dropout(dropout),
        fc2=leaky(nn.LazyLinear(head // 2)),
        drop2=nn.Dropout(dropout),
        fc3=followed_by(nn.LazyLinear(4), lambda y: 1.2 * y.tanh()),
    )
    return Network(Data((size, size, size, 4), "int16", 4, "regression", 4), layers)


def autoencoder(features: int = 1023, narrow: int = 1, activation: str = "sigmoid") -> Network:
    n = narrowed(narrow)
    widths = {"encode1": 2000, "encode2": 500, "encode3": 100, "decode3": 500, "decode2": 2000}
    inner = {name: followed_by(nn.LazyLinear(n(width)), getattr(torch, activation)) for name, width in widths.items()}
    layers = chain(**inner, decode1=followed_by(nn.LazyLinear(features), torch.sigmoid))
    adagrad = partial(torch.optim.Adagrad, eps=1e-8, fused=True)
    return Network(Data((features,), "float32", 1, "reconstruction", features), layers, optimizer=adagrad)


NETWORKS: dict[str, Callable[..., Network]] = {
    "pmam23": partial(paper, 28, 28, (32, 64, 1024, 84)),
    "twin": partial(paper, 12, 10, (8, 12, 20, 13)),  # tests/data/twin.yaml
    "smallnet": smallnet,
    "alexnet": alexnet,
    "googlenet": googlenet,
    "lstm": lstm,
    "resnet18": resnet18,
    "crescendonet": crescendonet,
    "cosmoflow": cosmoflow,
    "candle-autoencoder": autoencoder,
}
