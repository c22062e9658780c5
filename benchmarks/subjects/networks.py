"""The steps of whole networks by geometry, each beside its twin from `torch.nn`."""

import copy
import functools
import importlib.util

import torch

import rietrans
from benchmarks.subjects import models
from benchmarks.subjects.cases import Step, cycling

GEOMETRIES = "euclidean", "poincare", "klein", "hyperboloid"
_BATCHES = 4


def _copied(x: torch.Tensor, **layout) -> torch.Tensor:
    return x.detach().clone(**layout).requires_grad_(x.requires_grad)


def _twins(twin: torch.nn.Module, batches: list[torch.Tensor]) -> dict[str, Step]:
    last = {"memory_format": torch.channels_last}
    other = copy.deepcopy(twin).to(**last), [_copied(x, **last) for x in batches]
    return {"twin": cycling(twin, batches), "channels_last": cycling(*other)}


def resnet(mean: str = "frechet") -> dict[str, Step]:
    images = list(torch.randn(_BATCHES, 32, 3, 32, 32))
    steps = _twins(models.resnet_twin(), images)
    for name in GEOMETRIES:
        model = models.with_drawn_biases(models.resnet(name, mean))
        steps[name] = cycling(model, list(map(models.as_points, images)))
    if importlib.util.find_spec("hypll"):
        from benchmarks.subjects import hypll_networks

        steps["hypll"] = cycling(hypll_networks.ResNet(midpoint=mean == "centroid"), images)
    return steps


def trained() -> dict[str, Step]:
    """After 300 Adam steps on digits, which take minutes for each geometry."""
    from sklearn.datasets import load_digits

    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = torch.nn.functional.interpolate(pixels.float().view(-1, 1, 8, 8), 32, mode="bilinear")
    images = ((images - images.mean()) / images.std()).expand(-1, 3, -1, -1)
    rows = torch.randint(len(labels), (300 + _BATCHES, 32))

    def fitted(model, x):
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        for batch in rows[_BATCHES:]:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x[batch]), labels[batch]).backward()
            optimiser.step()
        return model, list(x[rows[:_BATCHES]])

    return _twins(*fitted(models.resnet_twin(), images.contiguous())) | {
        name: cycling(*fitted(models.resnet(name), models.as_points(images))) for name in GEOMETRIES
    }


def block_step(m: rietrans.Manifold, side: int, channels: int = 1) -> Step:
    """One residual block on 32 images of points about one unit out, with the input's gradient."""
    model = models.with_drawn_biases(models.block(m, m, channels=channels))
    c = torch.randn(_BATCHES, 32, channels, side, side, m.dim) / m.dim**0.5
    return cycling(model, [m.exp0(part).requires_grad_() for part in c])


def block(width: int, side: int) -> dict[str, Step]:
    batches = [torch.randn(32, width, side, side, requires_grad=True) for _ in range(_BATCHES)]
    ours = {name: block_step(rietrans.manifold(name, width), side) for name in GEOMETRIES}
    return _twins(models.BlockTwin(width, width), batches) | ours


def _heads() -> dict[str, torch.nn.Module]:
    ours = {name: models.with_drawn_biases(models.head(name)) for name in GEOMETRIES}
    return {"twin": models.head_twin(), **ours}


def head() -> dict[str, Step]:
    x = torch.randn(256, 128) / 128**0.5
    steps = {name: cycling(model, [x]) for name, model in _heads().items()}
    if importlib.util.find_spec("hypll"):
        from benchmarks.subjects import hypll_networks

        steps["hypll"] = cycling(hypll_networks.Head(), [x])
    return steps


def one_sample() -> dict[str, Step]:
    x = torch.randn(1, 128) / 128**0.5
    return {name: functools.partial(model.eval(), x) for name, model in _heads().items()}


def cdist() -> dict[str, Step]:
    c, grad = torch.randn(2, 1024, 128) / 128**0.5, torch.randn(1024, 1024)

    def step(function, points):
        x, y = (t.clone().requires_grad_() for t in points)
        return lambda: torch.autograd.grad(function(x, y), (x, y), grad)

    spaces = {name: rietrans.manifold(name, 128) for name in GEOMETRIES}
    return {"twin": step(torch.cdist, c)} | {
        name: step(m.cdist, m.exp0(c)) for name, m in spaces.items()
    }


def transformer() -> dict[str, Step]:
    c = torch.randn(16, 128, 128) / 128**0.5
    twin = torch.nn.TransformerEncoderLayer(128, 4, 256, 0.0, batch_first=True, norm_first=True)
    steps = {"twin": cycling(twin, [c])}
    for name in GEOMETRIES:
        m = rietrans.manifold(name, 128)
        layer = models.with_drawn_biases(rietrans.nn.TransformerEncoderLayer(m, 4, 256, 0.0))
        steps[name] = cycling(layer, [m.exp0(c)])
    return steps


CASES = {
    "resnet": resnet,
    "centroid": lambda: resnet("centroid"),
    "trained": trained,
    "block-128": lambda: block(128, 16),
    "block-256": lambda: block(256, 8),
    "head": head,
    "one-sample": one_sample,
    "cdist": cdist,
    "transformer": transformer,
}
