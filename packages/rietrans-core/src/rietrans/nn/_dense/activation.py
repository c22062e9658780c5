"""Ordinary activations and dropout, applied to a point's coordinates."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rietrans._geometry.manifold import Manifold
from rietrans._torch.internals import is_hooked
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_probability
from rietrans.nn._base.layer import Device
from rietrans.nn._base.limits import Limit, Limited, MaxNorm, capped, closed_limit
from rietrans.nn._base.points import Points

# These have |f(t)| ≤ |t|, so coordinates that lie within a manifold's radius stay within it.
_SHRINKING_MODULES = (torch.nn.ReLU, torch.nn.Tanh, torch.nn.GELU, torch.nn.SiLU, torch.nn.Identity)
_SHRINKING_FUNCTIONS = (torch.relu, torch.tanh, torch.nn.functional.relu)


class Activation(Limited):
    """An ordinary activation on the coordinates: `exp0(function(log0(x)))`.

    Args:
        manifold: Where the points lie.
        function: A module or any callable that keeps the shape of coordinates [..., dim].
        max_norm: As for `Dropout`, if the function may lengthen coordinates.
        device: Where to move a module's parameters.
        dtype: And to which dtype.

    Shape:
        [..., *point] to the same.

    Examples:
        >>> m = rietrans.manifold("poincare", 2)
        >>> rietrans.nn.Activation(m, torch.nn.ReLU())(torch.tensor([0.5, 0.0]))
        tensor([0.5000, 0.0000])
    """

    _takes_sparse = True

    def __init__(
        self,
        manifold: Manifold,
        function: Callable[[Tensor], Tensor],
        *,
        max_norm: MaxNorm = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        if isinstance(function, type) or not callable(function):
            raise TypeError(
                f"function must be a callable such as torch.nn.ReLU(); got {function!r}"
            )
        self.function = function
        self._set_max_norm(max_norm, closed_limit(manifold))
        if isinstance(function, torch.nn.Module):
            function.to(device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Reset the function's parameters, if it has any."""
        if reset := getattr(self.function, "reset_parameters", None):
            reset()

    def forward_points(self, x: Tensor | Points) -> Points:
        x = self.take_points(x, self.manifold)
        c, f = x.coords(), self.function
        with full_precision(c):
            out = f(c.clone() if getattr(f, "inplace", False) else c)
        if out.shape != c.shape:
            raise ValueError(
                f"{self}: the function turned shape {list(c.shape)} into {list(out.shape)}"
            )
        if type(f) not in _SHRINKING_MODULES and f not in _SHRINKING_FUNCTIONS:
            return _lengthened(x, c, out, self.max_norm, math.inf)
        return x._with_tensor(out) if x._inside else Points.from_coords(x.manifold, out, x.bound)

    def extra_repr(self) -> str:
        return f"{self.manifold}, {getattr(self.function, '__name__', self.function)}"


def is_relu(layer: object) -> bool:
    """Whether it is an `Activation` that does nothing but ReLU."""
    if type(layer) is not Activation:
        return False
    if type(f := layer.function) is torch.nn.ReLU:
        return not is_hooked(f) and "forward" not in vars(f)
    return f is torch.relu or f is functional.relu


class Dropout(Limited):
    """`torch.nn.Dropout` on the coordinates. Outside training it returns its input.

    Args:
        manifold: Where the points lie.
        p: The probability of zeroing a coordinate. The rest are scaled by 1 / (1 − p).
        max_norm: No point is lengthened beyond this. `"auto"` is the limit of `Linear` on a closed
            manifold, around which it would wrap, and no limit elsewhere.

    Shape:
        [..., *point] to the same.

    Examples:
        >>> m = rietrans.manifold("spd-lem", 3)
        >>> rietrans.nn.Dropout(m, 0.2)(m.random(32)).shape
        torch.Size([32, 3, 3])
    """

    _takes_sparse = True

    def __init__(self, manifold: Manifold, p: float = 0.5, *, max_norm: MaxNorm = "auto") -> None:
        super().__init__(manifold)
        self.p = as_probability("p", p)
        self._set_max_norm(max_norm, closed_limit(manifold))

    def forward_points(self, x: Tensor | Points) -> Points:
        x = self.take_points(x, self.manifold)
        if not self.training or self.p == 0:
            return x
        c, bound = x.coords(), x.bound / (1 - self.p) if self.p < 1 else x.bound
        return _lengthened(x, c, functional.dropout(c, self.p), self.max_norm, bound)

    def extra_repr(self) -> str:
        return f"{self.manifold}, p={self.p}"


def _lengthened(x: Points, before: Tensor, after: Tensor, limit: Limit, bound: float) -> Points:
    """The points that `x` becomes, with new coordinates up to `bound` long."""
    if isinstance(limit, float):
        bound = min(bound, max(x.bound, limit))
    return Points.from_coords(x.manifold, capped(x.manifold, after, before, limit), bound)
