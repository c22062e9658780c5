"""Classifiers of one layer.

Assumed for all: the classifier is a linear layer on the entries of the outputs' projectors.
"""

import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans_grassmann import GrassmannONB
from rietrans_paper._parts.classifier import Classifier
from rietrans_paper.grassmann._layers import FRMap, GrTrans, ReOrth, Scaling, View

Shape = tuple[int, ...]


class _Projector(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x @ x.mT


def _view(geometry: str, n: int, p: int) -> View:
    view = rietrans.manifold(geometry, n, p)
    if not isinstance(view, View):
        raise ValueError(f"geometry must be 'grassmann-onb' or 'grassmann-pp', got {geometry!r}")
    return view


class _OneLayer(Classifier):
    def __init__(
        self, shape: Shape, num_classes: int, layer: torch.nn.Module, view: View, channels: int
    ) -> None:
        # The projectors come before the layer in that view, and after it in the other.
        order = [layer, _Projector()] if isinstance(view, GrassmannONB) else [_Projector(), layer]
        head = torch.nn.Linear(channels * view.n**2, num_classes)
        super().__init__(shape, *order, torch.nn.Flatten(), head)


class GrNet(_OneLayer):
    """`FRMap` into `size` dimensions and `ReOrth` (Huang et al. 2018).

    Args:
        shape: A sample's, (C, n, p): C orthonormal bases.
        num_classes: The number of logits.
        size: The dimension of the space in which the layer's output is a subspace.

    Shape:
        [B, C, n, p] to [B, num_classes].

    Examples:
        >>> from rietrans_paper.grassmann import GrNet
        >>> x = rietrans.manifold("grassmann-onb", 6, 2).random(8, 3)
        >>> GrNet((3, 6, 2), num_classes=5, size=4)(x).shape
        torch.Size([8, 5])
    """

    def __init__(self, shape: Shape, num_classes: int, size: int = 16) -> None:
        channels, n, p = shape
        layer = torch.nn.Sequential(FRMap(n, size, channels), ReOrth())
        super().__init__(shape, num_classes, layer, GrassmannONB(size, p), channels)


class GyroGr(_OneLayer):
    """A classifier whose one layer is `GrTrans` (Nguyen and Yang 2023).

    Args:
        shape: A sample's, (C, n, p): C orthonormal bases.
        num_classes: The number of logits.
        geometry: The view in which the layer works, `"grassmann-onb"` or `"grassmann-pp"`.

    Shape:
        [B, C, n, p] to [B, num_classes].

    Examples:
        >>> from rietrans_paper.grassmann import GyroGr
        >>> x = rietrans.manifold("grassmann-onb", 6, 2).random(8, 3)
        >>> GyroGr((3, 6, 2), num_classes=5)(x).shape
        torch.Size([8, 5])
    """

    def __init__(self, shape: Shape, num_classes: int, geometry: str = "grassmann-onb") -> None:
        view = _view(geometry, *shape[1:])
        super().__init__(shape, num_classes, GrTrans(view, shape[0]), view, shape[0])


class GyroGrScaling(_OneLayer):
    """A classifier whose one layer is `Scaling` (Nguyen and Yang 2023).

    Args:
        shape: A sample's, (C, n, p): C orthonormal bases.
        num_classes: The number of logits.
        geometry: The view in which the layer works, `"grassmann-onb"` or `"grassmann-pp"`.

    Shape:
        [B, C, n, p] to [B, num_classes].

    Examples:
        >>> from rietrans_paper.grassmann import GyroGrScaling
        >>> x = rietrans.manifold("grassmann-onb", 6, 2).random(8, 3)
        >>> GyroGrScaling((3, 6, 2), num_classes=5)(x).shape
        torch.Size([8, 5])
    """

    def __init__(self, shape: Shape, num_classes: int, geometry: str = "grassmann-onb") -> None:
        view = _view(geometry, *shape[1:])
        super().__init__(shape, num_classes, Scaling(view, shape[0]), view, shape[0])


class GrNN(_OneLayer):
    """`rietrans.nn.Linear` over all channels, to one subspace of `rank` in `size` dimensions.

    The layer's `max_norm`, which the paper doesn't have, is 0.95 of the radius. No response follows
    it, so it needs no lower one.

    Args:
        shape: A sample's, (C, n, p): C orthonormal bases.
        num_classes: The number of logits.
        geometry: The view in which the layer works, `"grassmann-onb"` or `"grassmann-pp"`.
        size: The dimension of the space in which the layer's output is a subspace.
        rank: That subspace's dimension. None is the input's.
        bias: Whether the layer learns γ. Without it, it is linear in the tangent space.

    Shape:
        [B, C, n, p] to [B, num_classes].

    Examples:
        >>> from rietrans_paper.grassmann import GrNN
        >>> x = rietrans.manifold("grassmann-onb", 6, 2).random(8, 3)
        >>> GrNN((3, 6, 2), num_classes=5, size=4)(x).shape
        torch.Size([8, 5])
    """

    def __init__(
        self,
        shape: Shape,
        num_classes: int,
        geometry: str = "grassmann-onb",
        size: int = 16,
        rank: int | None = None,
        *,
        bias: bool = True,
    ) -> None:
        source, target = _view(geometry, *shape[1:]), _view(geometry, size, rank or shape[-1])
        layer = nn.Linear(source, target, shape[0], bias=bias, max_norm=0.95 * target.radius)
        super().__init__(shape, num_classes, layer, target, 1)
