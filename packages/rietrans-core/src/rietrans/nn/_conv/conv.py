"""Convolutions: the fully connected layer on each receptive field, with shared weights."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from rietrans._geometry.manifold import Manifold
from rietrans._geometry.staged import is_affine, reads_origin, respond_for, stage_for
from rietrans._torch.internals import traced
from rietrans._torch.precision import allows_tf32, full_precision
from rietrans.kernels.checks import as_count
from rietrans.kernels.vectors import flat_offset
from rietrans.nn._base.layer import Device, as_manifold
from rietrans.nn._base.limits import Fade, MaxNorm
from rietrans.nn._base.points import Points
from rietrans.nn._conv.window import Sizes, Window
from rietrans.nn._dense.linear import ResponseLayer


class Convolution(ResponseLayer):
    """The arguments and weights that plain and transposed convolutions share."""

    _axes: ClassVar[int]
    target: Manifold

    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "origin",
        max_norm: MaxNorm = "auto",
        fade: Fade = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(source, as_manifold("target", target), max_norm, fade)
        self.in_channels = as_count("in_channels", in_channels)
        self.out_channels = as_count("out_channels", out_channels)
        self.groups = as_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        self._window = window = Window(
            self._axes, kernel_size, stride, padding, dilation, padding_mode
        )
        self.kernel_size, self.stride, self.dilation = window.size, window.stride, window.dilation
        self.padding, self.padding_mode = window.padding, window.mode
        shape = (out_channels * target.dim, in_channels // groups, *window.size)
        self._create_parameters(shape, bias, device, dtype)

    def _points_on_grid(self, responses: Tensor, alone: bool) -> Points:
        """The output from responses [B, *spatial, K]; `alone` says that the input had no batch."""
        out = responses.unflatten(-1, (self.out_channels, self.target.dim)).movedim(-2, 1)
        return self._output(out.squeeze(0) if alone else out)

    def _describe_with(self, window: str) -> str:
        sizes = f"{self.source} -> {self.target}, {self.in_channels}, {self.out_channels}"
        groups = [f"groups={self.groups}"] if self.groups > 1 else []
        return self._describe(sizes, window, *groups)


class _Conv(Convolution):
    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        self._window.check(self, x, self.in_channels, item)

    def forward_points(self, x: Tensor | Points) -> Points:
        x = self.take_points(x, self.source)
        (weight, bias), alone = self._weights(x), len(x._batch) == 1 + self._axes
        affine = bias is None or is_affine(self.source)
        whole = not affine and reads_origin(self.source) and self.source.radius == math.inf
        given = self._steps(x) if affine else x.coords() if whole else x._tensor
        given = given.unsqueeze(0) if alone else given
        with full_precision(given):
            if bias is None or affine:
                out = self._convolve_coords(given, weight, bias)
            else:
                out = self._convolve_points(given, whole or x._has_coords(), weight, bias)
        return self._points_on_grid(out, alone)

    def _convolve_coords(self, c: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """An ordinary convolution with the coordinates as channels, giving [B, *spatial, K]."""
        window, padding = self._window, self._window.even_zero_padding()
        # torch.compile can't read the setting for TF32, and matrix products follow it anyway.
        if not (c.is_cpu or c.dtype == torch.float64 or (not traced() and allows_tf32())):
            return self._convolve_by_product(window.pad(c, None), weight, bias)
        if padding is None:
            c = window.pad(c, None)
        planes = c.movedim(-1, 2).flatten(1, 2)
        if not is_affine(self.target):  # whose kernels want each point's coordinates together
            planes = planes.movedim(1, -1).contiguous().movedim(-1, 1)
        out: Tensor = getattr(functional, f"conv{self._axes}d")(
            planes,
            weight.movedim(-1, 2).flatten(1, 2),
            None if bias is None else flat_offset(weight, bias),
            window.stride,
            padding or 0,
            window.dilation,
            self.groups,
        )
        return out.movedim(1, -1)

    def _convolve_by_product(self, c: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """The same by a matrix product, since cuDNN would round to TF32 without being asked."""
        windows = self._window.views(c).unflatten(1, (self.groups, -1))
        weights, taps = weight.unflatten(0, (self.groups, -1)), "xyz"[: self._axes]
        out = torch.einsum(f"bgc...d{taps},gkc{taps}d->b...gk", windows, weights)
        return out.flatten(-2) if bias is None else out.flatten(-2) + flat_offset(weight, bias)

    def _convolve_points(self, x: Tensor, coords: bool, weight: Tensor, bias: Tensor) -> Tensor:
        """Responses to fields that are given as indices of points, giving [B, *spatial, K]."""
        origin = None if coords else self.source.origin(dtype=x.dtype, device=x.device)
        window, axes, channels = self._window, self._axes, x.shape[1]
        # The channels of one place stay together, as the last layer has left them.
        x, single = x.movedim(1, 1 + axes), max(window.size) == self.groups == 1
        later = coords and reads_origin(self.source) and window.mode == "origin" and not single
        x = x if later else window.pad(x.unsqueeze(1), origin).squeeze(1)
        if single:  # where a stride passes over most points
            x = x[:, *(slice(None, None, stride) for stride in window.stride)]
            rows = stage_for(self.source, x.flatten(0, 1 + axes), coords)
            out = respond_for(
                self.source, rows, None, weight.flatten(1, -2), bias.flatten(1), self.fade
            )
            return out.reshape(*x.shape[: 1 + axes], weight.shape[0])
        rows = stage_for(self.source, x.flatten(0, 1 + axes), coords)
        fields = window.table(x.shape[: 1 + axes], channels, x, later)
        weights = weight.flatten(1, -2).chunk(self.groups)
        biases = bias.flatten(1).chunk(self.groups)
        parts = [
            respond_for(self.source, rows, group.flatten(0, -2), z, gamma, self.fade)
            for group, z, gamma in zip(fields.chunk(self.groups, -1), weights, biases, strict=True)
        ]
        out = parts[0] if self.groups == 1 else torch.cat(parts, -1)
        return out.reshape(*fields.shape[:-1], weight.shape[0])

    def extra_repr(self) -> str:
        return self._describe_with(str(self._window))


class Conv1d(_Conv):
    """A convolution over one axis: `Linear` on each receptive field, with shared weights.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: This and the rest are as for `Conv2d`.

    Shape:
        [(B), C, length, *point] to [(B), O, length′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.Conv1d(m, m, 2, 4, kernel_size=3)(m.random(8, 2, 20)).shape
        torch.Size([8, 4, 18, 6])
    """

    _axes = 1


class Conv2d(_Conv):
    """A convolution over two axes: `Linear` on each receptive field, with shared weights.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: C, the input's points at each place.
        out_channels: O, the output's.
        kernel_size: As in torch, and so are `stride`, `padding`, `dilation` and `groups`.
        bias: Whether to learn γ. Without it the layer is linear in the tangent space at the origin.
        padding_mode: `"origin"` where torch has `"zeros"`, or `"reflect"`, `"replicate"` or
            `"circular"`.
        max_norm: As for `Linear`, and so is `fade`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [(B), C, height, width, *point] to [(B), O, height′, width′, *point].

    Attributes:
        weight: [O · target.dim, C / groups, *kernel_size, source.dim].
        bias: γ, of the same shape without the last axis.

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.Conv2d(m, m, 2, 4, kernel_size=3)(m.random(8, 2, 9, 9)).shape
        torch.Size([8, 4, 7, 7, 6])
    """

    _axes = 2


class Conv3d(_Conv):
    """A convolution over three axes: `Linear` on each receptive field, with shared weights.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: This and the rest are as for `Conv2d`.

    Shape:
        [(B), C, depth, height, width, *point] to [(B), O, depth′, height′, width′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.Conv3d(m, m, 2, 4, kernel_size=3)(m.random(8, 2, 5, 5, 5)).shape
        torch.Size([8, 4, 3, 3, 3, 6])
    """

    _axes = 3
