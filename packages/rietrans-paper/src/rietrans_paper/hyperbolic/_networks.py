"""Encoders that turn each node's features into a point, at curvature −1."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import rietrans
from rietrans import Manifold, nn
from rietrans_hyperbolic import Hyperboloid, PoincareBall
from rietrans_paper.hyperbolic._blocks import CentroidAggregation, HorosphereResidual
from rietrans_paper.hyperbolic._layers import HFC

Layer = Callable[[Any, Any], torch.nn.Module]
"""Builds a layer from its source and its target."""


class _WeightDropout(torch.nn.Module):
    """Dropout on every `weight` within a module, which leaves the points on their manifold."""

    def __init__(self, module: torch.nn.Module, p: float) -> None:
        super().__init__()
        self.module, self.dropout = module, torch.nn.Dropout(p)

    def forward(self, x: Tensor) -> Any:
        if not (self.training and self.dropout.p):
            return self.module(x)
        named = self.module.named_parameters()
        thinned = {name: self.dropout(w) for name, w in named if name.endswith("weight")}
        return torch.func.functional_call(self.module, thinned, x)


def _transform(
    layer: Layer, source: Manifold, target: Manifold, translate: bool, unit: bool
) -> list[torch.nn.Module]:
    normalise = functools.partial(torch.nn.functional.normalize, dim=-1)
    return [
        layer(source, target),
        *([nn.Activation(target, normalise)] if unit else []),
        *([nn.Translation(target)] if translate else []),
    ]


def _rectifier(manifold: Manifold, relu: bool) -> list[torch.nn.Module]:
    return [nn.Activation(manifold, torch.nn.ReLU())] if relu else []


class HNN(torch.nn.Module):
    """exp0, and then twice a layer, a translation and ReLU.

    Args:
        in_features: The number of a node's features.
        geometry: `"poincare"`, `"klein"` or `"hyperboloid"`.
        layer: Called as `layer(source, target)`.
        dim: The dimension of the hidden points and the outputs.
        translate: Whether x ⊕ b follows each layer.
        unit: Whether each layer's output is moved to distance 1 from the origin, as in HFC-H.
        relu: Whether ReLU is applied, to the points' coordinates.
        dropout: The share of each `weight` that a training step leaves out.

    Attributes:
        manifold: Where the outputs lie.

    Shape:
        [..., in_features] to [..., *point].

    Examples:
        >>> from rietrans_paper.hyperbolic import HNN, TangentLinear
        >>> HNN(10, "klein", TangentLinear, dim=4)(torch.rand(8, 10)).shape
        torch.Size([8, 4])
    """

    def __init__(
        self,
        in_features: int,
        geometry: str = "poincare",
        layer: Layer = HFC,
        *,
        dim: int = 16,
        translate: bool = True,
        unit: bool = False,
        relu: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        source, hidden = rietrans.manifold(geometry, in_features), rietrans.manifold(geometry, dim)
        layers: list[torch.nn.Module] = [nn.Exp0(source, None)]
        for start in (source, hidden):
            layers += _transform(layer, start, hidden, translate, unit) + _rectifier(hidden, relu)
        self.manifold, self.layers = hidden, _WeightDropout(nn.Sequential(*layers), dropout)

    def forward(self, features: Tensor) -> Any:
        return self.layers(features)


class RResNet(torch.nn.Module):
    """One layer into the Poincaré ball and two `HorosphereResidual` blocks (Katsman et al. 2023).

    Args:
        in_features: The number of a node's features.
        layer: Called as `layer(source, target)`. Without one, it is Euclidean: exp0(A x + b).
        dim: The dimension of the hidden points and the outputs.
        horospheres: Their number in each block.

    Attributes:
        manifold: Where the outputs lie.

    Shape:
        [..., in_features] to [..., dim].

    Examples:
        >>> from rietrans_paper.hyperbolic import HFC, RResNet
        >>> RResNet(10, HFC, dim=4)(torch.rand(8, 10)).shape
        torch.Size([8, 4])
    """

    def __init__(
        self, in_features: int, layer: Layer | None = None, *, dim: int = 16, horospheres: int = 50
    ) -> None:
        super().__init__()
        self.manifold = ball = PoincareBall(dim)
        source = PoincareBall(in_features) if layer else rietrans.Euclidean(in_features)
        blocks = [HorosphereResidual(ball, horospheres) for _ in range(2)]
        self.layers = nn.Sequential(nn.Exp0(source, None), (layer or HFC)(source, ball), *blocks)

    def forward(self, features: Tensor) -> Any:
        return self.layers(features)


class NHGCN(torch.nn.Module):
    """Twice a layer, `CentroidAggregation` and ReLU on the hyperboloid (Fan et al. 2022).

    Assumed: all neighbours have the same weight.

    Args:
        in_features: The number of a node's features.
        layer: Called as `layer(source, target)`.
        dim: The dimension of the hidden points and the outputs.
        translate: Whether x ⊕ b follows each layer.
        unit: Whether each layer's output is moved to distance 1 from the origin, as in HFC-H.
        relu: Whether ReLU is applied, to the points' coordinates.
        dropout: The share of each `weight` that a training step leaves out.

    Attributes:
        manifold: Where the outputs lie.

    Shape:
        `features` [nodes, in_features] and `edge_index` [2, edges] to [nodes, dim + 1].

    Examples:
        >>> from rietrans_paper.hyperbolic import NHGCN
        >>> NHGCN(10, dim=4)(torch.rand(8, 10), torch.tensor([[0, 1], [1, 0]])).shape
        torch.Size([8, 5])
    """

    def __init__(
        self,
        in_features: int,
        layer: Layer = HFC,
        *,
        dim: int = 15,
        translate: bool = True,
        unit: bool = False,
        relu: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        source, hidden = Hyperboloid(in_features), Hyperboloid(dim)
        first, second = (_transform(layer, m, hidden, translate, unit) for m in (source, hidden))
        parts = [nn.Exp0(source, None), *first], [*_rectifier(hidden, relu), *second]
        self.transforms = torch.nn.ModuleList(
            _WeightDropout(nn.Sequential(*part), dropout) for part in parts
        )
        self.aggregate = CentroidAggregation(hidden)
        self.manifold, self.last = hidden, nn.Sequential(*_rectifier(hidden, relu))

    def forward(self, features: Tensor, edge_index: Tensor) -> Any:
        """`features` is [nodes, in_features], and `edge_index` lists each edge both ways."""
        x = features
        for transform in self.transforms:
            x = self.aggregate(transform(x), edge_index)
        return self.last(x)
