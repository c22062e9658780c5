"""The fully connected layer, the classifier, and what all layers made of responses share."""

import math
from typing import cast

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._geometry.staged import is_affine, respond_for, stage_for
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_count, expect_shape
from rietrans.kernels.vectors import flat_offset
from rietrans.nn._base.layer import (
    Device,
    as_manifold,
    in_dtype_of,
    new_parameter,
)
from rietrans.nn._base.limits import Fade, Limited, MaxNorm, points_within, shortened
from rietrans.nn._base.points import Points


class ResponseLayer(Limited):
    """A layer with one response per output coordinate, or per class if there is no target."""

    weight: torch.nn.Parameter
    bias: torch.nn.Parameter | None
    fade: bool

    def __init__(
        self, source: Manifold, target: Manifold | None, max_norm: MaxNorm, fade: Fade
    ) -> None:
        super().__init__()
        self.source, self.target = as_manifold("source", source), target
        self._limit_output(max_norm, source if target is None else target)
        self._set_fade(fade, source)

    def _create_parameters(
        self,
        shape: tuple[int, ...],
        bias: bool,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        self.weight = weight = new_parameter(self, (*shape, self.source.dim), device, dtype)
        self.register_parameter(
            "bias", torch.nn.Parameter(weight.new_empty(shape)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw orthogonal weights that keep a point's distance from the origin, and set γ = 0.

        A layer into fewer dimensions keeps the size of each coordinate instead.
        """
        rows, columns = len(self.weight), self.weight[0].numel()
        widest = max(self.source.dim, self.target.dim if self.target else 1)
        variance = self.source.dim / (columns * widest)
        torch.nn.init.orthogonal_(self.weight, math.sqrt(variance * max(rows, columns)))
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def _ends(self) -> tuple[Manifold, Manifold | None]:
        return self.source, self.target

    def _output(self, c: Tensor) -> Points:
        """The target's points that have these responses as their coordinates."""
        target = cast(Manifold, self.target)
        return points_within(target, shortened(target, c, self.max_norm), self.max_norm)

    def _steps(self, x: Points) -> Tensor:
        """The steps from the origin, in which the responses are linear if γ = 0."""
        return self.source.fade_step(x.coords()) if self.fade and self.source._fades else x.coords()

    def _weights(self, x: Points) -> tuple[Tensor, Tensor | None]:
        weight, bias = in_dtype_of(self, self.weight, x), self.bias
        return weight, bias if bias is None or bias.dtype == weight.dtype else bias.to(x.dtype)

    def _describe(self, *parts: str) -> str:
        exact = ["fade=False"] if self.source._fades and not self.fade else []
        return ", ".join([*parts, f"bias={self.bias is not None}", *self._shown_limit(), *exact])


def _optional_count(name: str, value: int | None) -> int | None:
    return None if value is None else as_count(name, value)


class Dense(ResponseLayer):
    """Responses to whole points, with or without a channel axis."""

    in_channels: int | None

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        channels = () if self.in_channels is None else (self.in_channels,)
        expect_shape(self, "the input", x, (*channels, *item))

    def _responses(self, x: Points) -> Tensor:
        """[..., K]: each output's responses to the channels, summed."""
        (weight, bias), source = self._weights(x), x.manifold
        with full_precision(x._tensor):
            if bias is None or is_affine(source):
                c = self._steps(x) if self.in_channels is None else self._steps(x).flatten(-2)
                offset = None if bias is None else flat_offset(weight, bias)
                return torch.nn.functional.linear(c, weight.flatten(1), offset)
            # Each view is a node of autograd, so those that would change nothing are left out.
            given = x._batch
            rows = x._tensor if len(given) == 1 else x._tensor.unsqueeze(0).flatten(0, len(given))
            stage = stage_for(source, rows, x._has_coords())
            out = respond_for(source, stage, None, weight, bias, self.fade)
            batch = given if self.in_channels is None else given[:-1]
            return out if len(batch) == 1 else out.reshape(*batch, weight.shape[0])

    def _channels(self) -> list[str]:
        counts = {name: getattr(self, name, None) for name in ("in_channels", "out_channels")}
        return [f"{name}={value}" for name, value in counts.items() if value is not None]


class Linear(Dense):
    """A fully connected layer: one response per coordinate of `target`, then `target.exp0`.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: C, if the input has a channel axis. The responses to the channels add.
        out_channels: O, if the output is to have one.
        bias: Whether to learn γ. Without it the layer is linear in the tangent space at the origin.
        max_norm: Shortens each output's coordinates smoothly, to less than this. `"auto"` is the
            target's `radius_share` of its `radius`, so no limit on most geometries; None is none.
        fade: On rotations and the sphere, a response fades to zero over the last quarter of the way
            to P's cut locus, where it would jump. False gives the exact response.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [..., (C), *source.point_shape] to [..., (O), *target.point_shape].

    Attributes:
        weight: [O · target.dim, C, source.dim], the output channel varying slowest.
        bias: γ, [O · target.dim, C].

    Examples:
        >>> spd, ball = rietrans.manifold("spd-aim", 5), rietrans.manifold("poincare", 8)
        >>> rietrans.nn.Linear(spd, ball, in_channels=3)(spd.random(32, 3)).shape
        torch.Size([32, 8])
    """

    target: Manifold

    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        in_channels: int | None = None,
        out_channels: int | None = None,
        *,
        bias: bool = True,
        max_norm: MaxNorm = "auto",
        fade: Fade = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(source, as_manifold("target", target), max_norm, fade)
        self.in_channels = _optional_count("in_channels", in_channels)
        self.out_channels = _optional_count("out_channels", out_channels)
        shape = ((self.out_channels or 1) * target.dim, self.in_channels or 1)
        self._create_parameters(shape, bias, device, dtype)

    def forward_points(self, x: Tensor | Points) -> Points:
        c = self._responses(self.take_points(x, self.source))
        if self.out_channels is not None:
            c = c.unflatten(-1, (self.out_channels, self.target.dim))
        return self._output(c)

    def extra_repr(self) -> str:
        return self._describe(f"{self.source} -> {self.target}", *self._channels())


class MLR(Dense):
    """Multinomial logistic regression: one response per class, used as its logit.

    Args:
        source: The input's manifold.
        num_classes: The number of logits.
        in_channels: C, if the input has a channel axis. The responses to the channels add.
        bias: Whether to learn γ. Without it the layer is linear in the tangent space at the origin.
        fade: As for `Linear`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [..., (C), *source.point_shape] to [..., num_classes].

    Attributes:
        weight: [num_classes, C, source.dim].
        bias: γ, [num_classes, C].

    Examples:
        >>> m = rietrans.manifold("grassmann-onb", 10, 3)
        >>> rietrans.nn.MLR(m, num_classes=4)(m.random(32)).shape
        torch.Size([32, 4])
    """

    def __init__(
        self,
        source: Manifold,
        num_classes: int,
        in_channels: int | None = None,
        *,
        bias: bool = True,
        fade: Fade = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(source, None, None, fade)
        self.num_classes = as_count("num_classes", num_classes)
        self.in_channels = _optional_count("in_channels", in_channels)
        self._create_parameters((self.num_classes, self.in_channels or 1), bias, device, dtype)

    def forward_points(self, x: Tensor | Points) -> Tensor:
        return self._responses(self.take_points(x, self.source))

    def extra_repr(self) -> str:
        return self._describe(f"{self.source}, num_classes={self.num_classes}", *self._channels())
