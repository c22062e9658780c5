"""Reproducible test inputs, and comparisons whose failures say what was compared."""

import copy
import math

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold

BATCH = 5
EXACT = 1e-7
SINGLE = 1e-4


class Sample:
    """Draws float64 inputs near enough to the origin for geodesics between them to be unique."""

    def __init__(self, manifold: Manifold) -> None:
        self.manifold = manifold
        self.length = min(0.8 * manifold.unit, 0.3 * manifold.radius)
        self._generator = torch.Generator().manual_seed(0)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=torch.float64)

    def coords(self, *batch: int) -> Tensor:
        batch = batch or (BATCH,)
        unit = torch.nn.functional.normalize(self.normal(*batch, self.manifold.dim), dim=-1)
        return unit * self.length * (0.6 + 0.4 * self.normal(*batch, 1).tanh())

    def entries(self) -> Tensor:
        """Tensors of a point's shape: ±1 in all entries, or in one of some."""
        return _axes(self.manifold.point_shape)

    def directions(self) -> Tensor:
        """Unit coordinates: random ones, and those where an edge tends to be nearest."""
        m, origin = self.manifold, self.origin()
        towards = m.log0(m.project(origin + 1e-4 * self.length * self.entries())).detach()
        towards = towards[towards.norm(dim=-1) > 1e-7 * self.length]
        every = torch.cat([self.coords(2 * BATCH), _axes((m.dim,)), towards])
        return torch.nn.functional.normalize(every, dim=-1)

    def points(self, *batch: int) -> Tensor:
        return self.manifold.exp0(self.coords(*batch))

    def tangent(self, p: Tensor) -> Tensor:
        """A tangent vector at `p`, made without `transport` so that it can test it."""
        batch = p.shape[: p.ndim - len(self.manifold.point_shape)]
        return self.manifold.log(p, self.points(*batch))

    def weights(self, outputs: int = 3, channels: int = 2) -> tuple[Tensor, Tensor]:
        weight = self.normal(outputs, channels, self.manifold.dim)
        return weight, self.length * self.normal(outputs, channels).tanh()

    def origin(self) -> Tensor:
        return self.manifold.origin(dtype=torch.float64)

    def seeded(self, module: torch.nn.Module) -> torch.nn.Module:
        """A float64 copy of a network, with small weights and biases drawn from this sample."""
        module = copy.deepcopy(module).double()
        for name, parameter in module.named_parameters():
            if name.rpartition(".")[2] in ("weight", "bias"):
                drawn = self.normal(*parameter.shape) * self.length / 2
                parameter.data = drawn / max(parameter.shape[0], parameter.shape[-1]) ** 0.5
        return module


def _axes(shape: tuple[int, ...]) -> Tensor:
    size = math.prod(shape)
    some = torch.nn.functional.one_hot(torch.linspace(0, size - 1, 8).long().unique(), size)
    axes = torch.cat([some, torch.ones(1, size)]).double()
    return torch.cat([axes, -axes]).reshape(-1, *shape)


def trained(network: torch.nn.Module) -> list[Tensor]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def expect(condition: object, message: str) -> None:
    """`assert`, but `python -O` can't switch it off."""
    if not condition:
        raise AssertionError(message)


def expect_close(what: str, got: Tensor, wanted: Tensor, tolerance: float = EXACT) -> None:
    """Relative error, in norm over the batch."""
    expect(got.shape == wanted.shape, f"{what}: shape {list(got.shape)}, not {list(wanted.shape)}")
    error, size = (got.detach() - wanted.detach()).norm().item(), wanted.detach().norm().item()
    message = f"{what}: off by {error:.1e} in a norm of {size:.1e} (tolerance {tolerance:g})"
    expect(error <= tolerance * size, message)


def expect_same_points(what: str, sample: Sample, x: Tensor, y: Tensor) -> None:
    """By distance, since a point may have several representations."""
    gap = sample.manifold.dist(x, y).max().item()
    expect(gap <= EXACT * sample.length, f"{what}: the points are {gap:.1e} apart")
