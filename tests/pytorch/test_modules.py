"""`from_torch` and `accelerate`. These need PyTorch, so `make test-full` runs them in a Python of their own."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

import pragmanet
from peer import agreement
from peer.networks import NETWORKS


def resnet18():
    return torchvision.models.resnet18(num_classes=10)


def small():
    layers = [nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.Tanh(), nn.Conv2d(5, 4, 3), nn.BatchNorm2d(4), nn.Tanh()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * 3 * 2, 10))


def batches(shape, seed=0, count=3, size=8):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, size, *shape, generator=generator), torch.randint(10, (count, size), generator=generator)


def train(module, xs, ys):
    optimizer, losses = torch.optim.SGD(module.parameters(), 0.01, 0.9, weight_decay=1e-4), []
    for x, y in zip(xs, ys, strict=True):
        optimizer.zero_grad()
        losses.append(functional.cross_entropy(module(x), y))
        losses[-1].backward()
        optimizer.step()
    return [loss.item() for loss in losses]


def by_fit(module, xs, ys):
    net = pragmanet.from_torch(module, xs[0])
    history = net.fit(xs.flatten(0, 1), ys.flatten(), batch=xs.shape[1], lr=0.01, shuffle=False)
    module.load_state_dict(net.state_dict())
    return [row["loss"] for row in history.steps]


def by_loader(module, xs, ys):
    net, data = pragmanet.from_torch(module, xs[0]), torch.utils.data.TensorDataset(xs.flatten(0, 1), ys.flatten())
    history = pickle.loads(pickle.dumps(net)).fit(torch.utils.data.DataLoader(data, xs.shape[1]), lr=0.01)
    for x, y in zip(xs, ys, strict=True):
        net.step(x, y, lr=0.01)
    module.load_state_dict(net.state_dict())
    return [row["loss"] for row in history.steps]


def by_accelerate(module, xs, ys):
    return train(pragmanet.torch.accelerate(module, xs[0]), xs, ys)


def result(first, way, xs, ys, dtype=torch.float32):
    module = copy.deepcopy(first).to(dtype)
    losses, old = way(module, xs.to(dtype), ys), first.state_dict()
    new = {name: it for name, it in module.state_dict().items() if it.is_floating_point()}
    changes = {name: (it.double() - old[name].double()).numpy() for name, it in new.items()}
    return agreement.Result(np.array(losses), module.eval()(xs[0].to(dtype)).detach().softmax(1).numpy(), changes)


@pytest.mark.parametrize("way", [by_fit, by_loader, by_accelerate])
@pytest.mark.parametrize(("make", "shape"), [(NETWORKS["pmam23"], (1, 28, 28)), (resnet18, (3, 64, 64))])
def test_three_steps_agree_with_pytorch(make, shape, way):
    faults = []
    for seed in agreement.SEEDS:
        torch.manual_seed(seed)
        module, data = make(), batches(shape, seed)
        exact = result(module, train, *data, torch.float64)
        own_errors = agreement.errors(result(module, train, *data), exact)
        faults.append(agreement.excesses(agreement.errors(result(module, way, *data), exact), own_errors))
        if not faults[-1]:
            return
    pytest.fail(f"every seed disagrees: {faults}")


def assert_same_state(one, other):
    for name, values in one.state_dict().items():
        if values.is_floating_point():
            torch.testing.assert_close(values, other.state_dict()[name], atol=2e-6, rtol=1e-5, msg=name)


@pytest.mark.parametrize("way", [by_fit, by_accelerate])
def test_what_is_frozen_or_at_rest_stays_so(way):
    torch.manual_seed(0)
    module, data = small(), batches((3, 7, 6))
    module[0].weight.requires_grad_(False)
    module[1].requires_grad_(False)
    module[4].requires_grad_(False).eval()
    twin = copy.deepcopy(module)
    assert way(module, *data) == pytest.approx(train(twin, *data), rel=1e-5)
    assert_same_state(module, twin)


def test_from_torch_leaves_the_module_and_the_random_numbers_alone():
    module, x = small().eval(), torch.ones(1, 3, 7, 6)
    twin, state = copy.deepcopy(module), torch.get_rng_state()
    net = pragmanet.from_torch(module, x)
    np.testing.assert_allclose(net.predict(x.byte()), module(x).softmax(1).detach(), atol=1e-6)
    net.fit(*(it[0] for it in batches((3, 7, 6))))
    assert_same_state(module, twin)
    assert torch.equal(state, torch.get_rng_state()) and not any(part.training for part in module.modules())


class Odd(nn.Module):
    """A square matrix that is not transposed, a part with two names, one that is unused, and a last log-softmax."""

    def __init__(self):
        super().__init__()
        self.embedding, self.unused, self.norm = nn.Embedding(7, 6), nn.Linear(2, 2), nn.LayerNorm(6)
        self.matrix, self.head = nn.Parameter(torch.eye(6)), nn.Linear(6, 10)
        self.alias = self.head

    def forward(self, tokens):
        return self.head(self.norm(self.embedding(tokens).mean(1) @ self.matrix)).log_softmax(1)


@pytest.mark.parametrize("way", [by_fit, by_accelerate])
def test_tensors_go_back_under_all_their_names_and_in_their_own_layout(way):
    torch.manual_seed(0)
    module, data = Odd(), (torch.randint(7, (3, 8, 5)), torch.randint(10, (3, 8)))
    twin = copy.deepcopy(module)
    assert way(module, *data) == pytest.approx(train(twin, *data), rel=1e-5)
    assert_same_state(module, twin)


def test_accelerate_serves_two_passes_before_one_backward_and_other_shapes():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=None), nn.GELU(), nn.Conv2d(4, 2, 1))
    twin, gradients = copy.deepcopy(module), []
    fast = pragmanet.torch.accelerate(module, torch.ones(1, 3, 7, 6))
    inputs = [torch.randn(size, 3, side, 6, requires_grad=True) for size, side in ((5, 7), (2, 7), (3, 9))]
    for each in (fast, twin):
        loss = sum(each(x).mul_(2).sin().sum() for x in inputs)
        gradients.append(torch.autograd.grad(loss, [*inputs, *each.parameters()]))
        with torch.no_grad():
            each(inputs[0])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(fast.state_dict(), twin.state_dict())
    with torch.no_grad():
        torch.testing.assert_close(copy.deepcopy(fast).eval()(inputs[0]), twin.eval()(inputs[0]))
    with pytest.warns(UserWarning, match="outside torch.no_grad"):
        assert fast.eval()(inputs[0]).requires_grad


def test_dropout_drops_in_training_only_and_follows_the_seed():
    fast = pragmanet.torch.accelerate(nn.Sequential(nn.Linear(3, 500), nn.Dropout(0.25)), x := torch.ones(8, 3))
    outputs = [(torch.manual_seed(seed), fast(x))[1] for seed in (1, 1, 2)]
    assert torch.equal(outputs[0], outputs[1]) and not torch.equal(outputs[0], outputs[2])
    outputs[0].sum().backward()
    torch.testing.assert_close(fast.state_dict(keep_vars=True)["0.bias"].grad, (outputs[0] != 0).sum(0) / 0.75)
    assert (outputs[0] == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    with torch.no_grad():
        assert fast.eval()(x).all()


class Outside(nn.Linear):
    def forward(self, x):
        return super().forward(x) + (9 if self.training else 0)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.Sequential(nn.Linear(4, 4), nn.Softsign(), nn.Hardshrink()), "^Sequential: these nodes are not supported"),
        (nn.Sequential(shared := nn.Linear(4, 4), nn.Tanh(), shared), "shares its weights"),
        (nn.Sequential(Outside(4, 4), nn.Tanh()), "other outputs"),
    ],
)
def test_a_module_that_would_not_come_over_whole_is_refused(module, words):
    with pytest.raises(pragmanet.Error, match=words):
        pragmanet.from_torch(module, torch.ones(2, 4))


@pytest.mark.parametrize("first", ["import torch; torch.randn(999, 999).sum()", "pragmanet.load('pmam23').step(x, y)"])
def test_both_runtimes_work_in_either_order(first):
    script = f"""import numpy, pragmanet
x, y = numpy.random.RandomState(0).rand(64, 1, 28, 28), numpy.arange(64) % 10
{first}
import torch
net = pragmanet.load('pmam23')
for _ in range(3):
    loss, total = net.step(x, y), (torch.ones(500, 500) @ torch.ones(500, 500)).tanh().sum()
print(loss, total.item())"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(pragmanet.__file__).parents[1])
    net, x = pragmanet.load("pmam23"), np.random.RandomState(0).rand(64, 1, 28, 28)
    assert list(map(float, printed.split())) == [[net.step(x, np.arange(64) % 10) for _ in range(3)][-1], 250000]


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, dy: -dy)


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(4, 4), nn.Linear(4, 3), function

    def forward(self, x):
        return self.last(self.function(self.first, x))


@pytest.mark.parametrize(
    "function",
    [
        lambda part, x: part(x).detach() + part.bias,
        lambda part, x: part(x).data,
        lambda part, x: torch.no_grad()(part)(x),
        lambda part, x: Reversed.apply(part(x)),
    ],
)
def test_a_module_that_changes_its_gradients_is_refused(function):
    with pytest.raises(pragmanet.Error, match="changes a gradient"):
        pragmanet.torch.accelerate(Around(function), torch.ones(2, 4))


def test_a_padding_row_is_not_trained_in_silence():
    module = nn.Sequential(nn.Embedding(5, 3, padding_idx=0), nn.Flatten(), nn.Linear(12, 2))
    with pytest.raises(pragmanet.Error, match="padding_idx"):
        pragmanet.from_torch(module, torch.ones(2, 4, dtype=torch.long))


def test_a_last_sigmoid_or_softmax_of_pixels_becomes_the_loss():
    x = torch.randn(2, 3, 4, 5)
    for loss, layers in [
        ("binary_cross_entropy", [nn.Flatten(), nn.Linear(60, 3), nn.Sigmoid()]),
        ("segmentation", [nn.Conv2d(3, 2, 1), nn.Softmax(1)]),
    ]:
        module = nn.Sequential(*layers)
        np.testing.assert_allclose(pragmanet.from_torch(module, x, loss=loss).predict(x), module(x).detach(), atol=1e-6)


def test_accelerate_sees_a_buffer_change():
    module, x = Around(lambda part, x: part(x - part.centre)), torch.ones(2, 4)
    module.first.register_buffer("centre", torch.ones(4), persistent=False)
    fast = pragmanet.torch.accelerate(module, x)
    module.first.centre.fill_(5)
    torch.testing.assert_close(fast(x), module(x))


@pytest.mark.parametrize("name", ["convnext_tiny", "efficientnet_b0", "shufflenet_v2_x0_5", "swin_t"])
def test_other_families_come_over(name):
    module, x = torchvision.models.get_model(name, num_classes=5).eval(), torch.randn(2, 3, 64, 64)
    np.testing.assert_allclose(pragmanet.from_torch(module, x).predict(x), module(x).softmax(1).detach(), atol=1e-5)
