"""Layers that add points: x ⊕ y follows from x the step that leads from the origin to y."""

import math
from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, Limits
from rietrans._geometry.identity import same_manifold
from rietrans._geometry.manifold import Manifold
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_floating
from rietrans.nn._base.layer import (
    Device,
    ends_of,
    expect_same_points,
    in_dtype_of,
    moved,
    new_parameter,
)
from rietrans.nn._base.limits import (
    Limit,
    Limited,
    MaxNorm,
    block_step,
    closed_limit,
    residual_limit,
    step_within,
)
from rietrans.nn._base.points import Points, as_tensor, hand_to, takes_points


class Translation(Limited):
    """The learned x ⊕ b = exp(x, transport(E, x, from_coords(bias))).

    It is Möbius addition in the Poincaré ball, and x^½ b x^½ for the affine-invariant metric.

    Args:
        manifold: Where the points lie.
        max_norm: The sum of the bias and the coordinates of x may not grow beyond this. `"auto"` is
            the limit of `Linear` on a closed manifold, and no limit elsewhere.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [..., *point] to the same.

    Attributes:
        bias: The coordinates of b, [dim], which start at zero.

    Examples:
        >>> m = rietrans.manifold("poincare", 2)
        >>> rietrans.nn.Translation(m)(torch.tensor([0.3, 0.4])).detach()
        tensor([0.3000, 0.4000])
    """

    def __init__(
        self,
        manifold: Manifold,
        *,
        max_norm: MaxNorm = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        self._set_max_norm(max_norm, closed_limit(manifold))
        self.bias = new_parameter(self, (manifold.dim,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Make the layer the identity."""
        torch.nn.init.zeros_(self.bias)

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        super()._check_input(x, item)
        in_dtype_of(self, self.bias, x)

    def forward_points(self, x: Tensor | Points) -> Points:
        return moved(self.take_points(x, self.manifold), self._move)

    def _move(self, a: Arithmetic, x: Tensor) -> Tensor:
        return step_within(a, x, self.bias.to(a.dtype), self.max_norm)


class Residual(Limited):
    """x ⊕ block(x). Further arguments of the call go to the block, such as a `GraphConv`'s edges.

    Args:
        manifold: Where the output lies, and without a `shortcut` the input too.
        block: A module that gives points of that manifold, in the shape of x.
        shortcut: With it the result is shortcut(x) ⊕ block(x). Both may then change the shape,
            and come from another manifold.
        max_norm: The block's coordinates are cut to a fifth of this, and their sum with those of x
            may not grow beyond it. `"auto"` is 0.6 of the `radius` of a closed manifold, around
            which the sum would wrap, and no limit elsewhere. None gives the exact ⊕.

    Shape:
        [..., *point] to the same, or to what the shortcut gives.

    Examples:
        >>> m, wide = rietrans.manifold("hyperboloid", 8), rietrans.manifold("hyperboloid", 16)
        >>> rietrans.nn.Residual(m, rietrans.nn.Linear(m, m))(m.random(32)).shape
        torch.Size([32, 9])
        >>> block, shortcut = rietrans.nn.Linear(m, wide), rietrans.nn.Linear(m, wide, bias=False)
        >>> rietrans.nn.Residual(wide, block, shortcut)(m.random(32)).shape
        torch.Size([32, 17])
    """

    def __init__(
        self,
        manifold: Manifold,
        block: torch.nn.Module,
        shortcut: torch.nn.Module | None = None,
        *,
        max_norm: MaxNorm = "auto",
    ) -> None:
        super().__init__(manifold)
        self._set_max_norm(max_norm, residual_limit(manifold))
        parts = {"block": block} | ({} if shortcut is None else {"shortcut": shortcut})
        for name, part in parts.items():
            if not isinstance(part, torch.nn.Module):
                raise TypeError(f"{name} must be a torch.nn.Module, got {part!r}")
            _expect(f"the {name} gives", ends_of(part)[1], manifold)
        source = manifold if shortcut is None else ends_of(shortcut)[0]
        _expect("the block takes", ends_of(block)[0], source)
        self.block, self.shortcut = block, shortcut

    def reset_parameters(self) -> None:
        """Reset the parameters of the layers in the block and the shortcut."""
        parts = [self.block] if self.shortcut is None else [self.block, self.shortcut]
        for module in torch.nn.ModuleList(parts).modules():
            if reset := getattr(module, "reset_parameters", None):
                reset()

    def _ends(self) -> tuple[Manifold | None, Manifold]:
        source = self.manifold if self.shortcut is None else ends_of(self.shortcut)[0]
        return source, self.manifold

    def forward_points(self, x: Tensor | Points, *args: Any, **kwargs: Any) -> Points:
        return added(self.manifold, *self._terms(x, args, kwargs), self.max_norm)

    def _before_relu(self, x: Tensor | Points) -> Points:
        return added(self.manifold, *self._terms(x, (), {}), self.max_norm, relu=True)

    def _terms(self, x: Tensor | Points, args: Any, kwargs: Any) -> tuple[Points, Points]:
        m = self.manifold
        if self.shortcut is not None:
            start, wanted = self._result(hand_to(self.shortcut, x))
        else:
            x = start = in_coords(self.take_points(x, m), self.block)
            wanted = [*x._batch, *m.point_shape]
        step, got = self._result(hand_to(self.block, x, *args, **kwargs))
        if got != wanted:
            goal = "keep the input's" if self.shortcut is None else "give the shortcut's"
            raise ValueError(
                f"Residual({m}): the block must {goal} shape {wanted}, but gives {got}"
            )
        return start, step

    def _result(self, out: Any) -> tuple[Points, list[int]]:
        """What a part gave, as points of the manifold, and the shape that these have."""
        m = self.manifold
        if isinstance(out, Points) and same_manifold(out.manifold, m):
            return out, [*out._batch, *m.point_shape]
        if isinstance(out, Points):
            expect_same_points("the block or shortcut gives", out.manifold, m)
        points = as_floating(f"Residual({m})", "what the block or shortcut gives", as_tensor(out))
        return Points(m, points), [*points.shape]

    def extra_repr(self) -> str:
        shortcut = "" if self.shortcut is None else f", shortcut={self.shortcut}"
        return f"{self.manifold}, {self.block}{shortcut}"


def in_coords(x: Points, block: torch.nn.Module) -> Points:
    """Where the sum and the block would each find the coordinates, they are found once."""
    moves = getattr(x.manifold.arithmetic, "moves", None)
    if moves is None or not moves.holds_coords or x._has_coords() or not takes_points(block):
        return x
    return Points.from_coords(x.manifold, x.coords()) if x.manifold.radius == math.inf else x


def added(m: Manifold, x: Points, y: Points, limit: Limit, relu: bool = False) -> Points:
    """x ⊕ y, for the output y of a residual block. With `relu`, it may do a ReLU's work too."""
    a: Any = m.arithmetic(m, x.dtype)
    with full_precision(x._tensor):
        start, c = x.held(a), y.coords()
        if not a._fuses(start, Limits(total=limit)):
            return Points.from_held(a, step_within(a, start, block_step(m, c, limit), limit))
        out = a._sum(start, c, limit, relu)
        return Points._from_relu(a, out) if relu else Points.from_held(a, out)


def _expect(what: str, got: Manifold | None, wanted: Manifold | None) -> None:
    if got is not None and wanted is not None and got.point_shape != wanted.point_shape:
        raise ValueError(f"{what} points of {got}, not of {wanted}")
    expect_same_points(what, got, wanted)
