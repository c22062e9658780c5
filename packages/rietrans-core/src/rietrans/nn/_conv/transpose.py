"""Transposed convolutions: each point adds its responses to a field of the output."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rietrans._geometry.manifold import Manifold
from rietrans._geometry.staged import is_affine, respond_for, stage_for
from rietrans._torch.precision import full_precision
from rietrans.nn._base.layer import Device
from rietrans.nn._base.limits import Fade, MaxNorm
from rietrans.nn._base.points import Points
from rietrans.nn._conv.conv import Convolution
from rietrans.nn._conv.window import Sizes, per_axis


class _ConvTranspose(Convolution):
    def __init__(
        self,
        source: Manifold,
        target: Manifold,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        *,
        dilation: Sizes = 1,
        bias: bool = True,
        max_norm: MaxNorm = "auto",
        fade: Fade = "auto",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if isinstance(padding, str):
            raise ValueError(f"a transposed convolution's padding is in numbers, got {padding!r}")
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(
            source,
            target,
            *sizes,
            bias=bias,
            max_norm=max_norm,
            fade=fade,
            device=device,
            dtype=dtype,
        )
        self.output_padding = per_axis("output_padding", output_padding, self._axes, 0)
        if not self._can_add(self.output_padding):
            raise ValueError(
                f"output_padding={output_padding} must be less than the stride or the dilation"
            )

    def reset_parameters(self) -> None:
        """As `Conv2d` does, for the taps / ∏ stride inputs that reach one place."""
        super().reset_parameters()
        with torch.no_grad():
            self.weight.mul_(math.prod(map(min, self.kernel_size, self.stride)) ** 0.5)

    def _can_add(self, extra: Sequence[int]) -> bool:
        return all(
            0 <= n < max(s, d) for n, s, d in zip(extra, self.stride, self.dilation, strict=True)
        )

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        self._window.spatial(self, x, self.in_channels, item)

    def forward_points(
        self, x: Tensor | Points, output_size: Sequence[int] | None = None
    ) -> Points:
        x = self.take_points(x, self.source)
        spatial, alone = x._batch[-self._axes :], len(x._batch) == 1 + self._axes
        window = self._window
        reached = [
            (n - 1) * s + span
            for n, s, span in zip(spatial, self.stride, window.spans, strict=True)
        ]
        sizes = self._output_sizes(spatial, reached, output_size)
        with full_precision(x._tensor):
            responses = self._tap_responses(x, alone)
            return self._points_on_grid(self._overlapped(responses, reached, sizes), alone)

    def _output_sizes(
        self, spatial: Sequence[int], reached: Sequence[int], wanted: Sequence[int] | None
    ) -> list[int]:
        least = [n - sum(margin) for n, margin in zip(reached, self._window.margins, strict=True)]
        extra = list(self.output_padding)
        if wanted is not None:
            extra = [n - low for n, low in zip(wanted, least, strict=False)]
            if len(wanted) != self._axes or not self._can_add(extra):
                raise ValueError(
                    f"{self}: output_size must be the spatial size {least}, plus less than the "
                    f"stride on each axis; got {list(wanted)}"
                )
        sizes = [low + n for low, n in zip(least, extra, strict=True)]
        if any(n < 1 for n in (*spatial, *sizes)):
            raise ValueError(
                f"{self}: the input's spatial size {list(spatial)} leaves no output; pad less"
            )
        return sizes

    def _tap_responses(self, x: Points, alone: bool) -> Tensor:
        """[B, places · taps, K]: each tap is a `Linear` on the channels of one place."""
        (weight, bias), m = self._weights(x), self.source
        linear = bias is None or is_affine(m)
        given = self._steps(x) if linear else x._tensor
        given = (given.unsqueeze(0) if alone else given).flatten(2, 1 + self._axes).movedim(1, 2)
        taps, outputs = math.prod(self.kernel_size), weight.shape[0] // self.groups
        weights = weight.flatten(2, -2).chunk(self.groups)
        biases = [None] * self.groups if bias is None else bias.flatten(2).chunk(self.groups)
        parts = []
        for group, own, gamma in zip(given.chunk(self.groups, 2), weights, biases, strict=True):
            z, rows = own.movedim(2, 0).flatten(0, 1), group.flatten(0, 2)
            if gamma is None:
                out = torch.nn.functional.linear(group.flatten(2), z.flatten(1))
            else:
                stage = stage_for(m, rows, linear or x._has_coords())
                gammas = gamma.movedim(2, 0).flatten(0, 1)
                out = respond_for(m, stage, None, z, gammas, self.fade)
            parts.append(out.reshape(given.shape[0], given.shape[1] * taps, outputs))
        return parts[0] if self.groups == 1 else torch.cat(parts, -1)

    def _overlapped(
        self, responses: Tensor, reached: Sequence[int], sizes: Sequence[int]
    ) -> Tensor:
        """Add the responses up where their taps land, giving [B, *sizes, K]."""
        starts = [before for before, _ in self._window.margins]
        room = [max(n, start + size) for n, start, size in zip(reached, starts, sizes, strict=True)]
        samples, places = responses.shape[0], math.prod(room)
        grid = torch.arange(samples * places, device=responses.device).view(samples, 1, *room)
        fields = self._window.fields(grid[:, :, *[slice(n) for n in reached]])
        # Along the first axis, index_add moves whole rows.
        sums = responses.new_zeros(samples * places, responses.shape[-1])
        sums = sums.index_add(0, fields.flatten(), responses.flatten(0, 1))
        crop = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
        return sums.view(samples, *room, responses.shape[-1])[:, *crop]

    def extra_repr(self) -> str:
        options = {"padding": 0, "output_padding": 0, "dilation": 1}
        given = [
            f"{k}={getattr(self, k)}"
            for k, plain in options.items()
            if max(getattr(self, k)) > plain
        ]
        return self._describe_with(
            ", ".join([f"kernel_size={self.kernel_size}, stride={self.stride}", *given])
        )


class ConvTranspose1d(_ConvTranspose):
    """A transposed convolution over one axis, which enlarges a grid of points.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: This and the rest are as for `ConvTranspose2d`.

    Shape:
        [(B), C, length, *point] to [(B), O, length′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.ConvTranspose1d(m, m, 2, 4, 2, stride=2)(m.random(8, 2, 10)).shape
        torch.Size([8, 4, 20, 6])
    """

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """A transposed convolution over two axes, which enlarges a grid of points.

    The input at place i adds its responses for tap t to the output's coordinates at place
    i · stride + t · dilation − padding. A place that gets none is the origin.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: C, the input's points at each place.
        out_channels: O, the output's.
        kernel_size: As in torch, and so are `stride`, `padding`, `output_padding`, `groups`,
            `dilation`, and the call's `output_size`, which holds the spatial sizes.
        bias: Whether to learn γ. Without it the layer is linear in the tangent space at the origin.
        max_norm: As for `Linear`, and so is `fade`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [(B), C, height, width, *point] to [(B), O, height′, width′, *point].

    Attributes:
        weight: [O · target.dim, C / groups, *kernel_size, source.dim], as for `Conv2d`.
        bias: γ, of the same shape without the last axis.

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.ConvTranspose2d(m, m, 2, 4, 2, stride=2)(m.random(8, 2, 5, 5)).shape
        torch.Size([8, 4, 10, 10, 6])
    """

    _axes = 2


class ConvTranspose3d(_ConvTranspose):
    """A transposed convolution over three axes, which enlarges a grid of points.

    Args:
        source: The input's manifold.
        target: The output's manifold, which may be of another geometry.
        in_channels: This and the rest are as for `ConvTranspose2d`.

    Shape:
        [(B), C, depth, height, width, *point] to [(B), O, depth′, height′, width′, *point].

    Examples:
        >>> m = rietrans.manifold("poincare", 6)
        >>> rietrans.nn.ConvTranspose3d(m, m, 2, 4, 2, stride=2)(m.random(8, 2, 3, 3, 3)).shape
        torch.Size([8, 4, 6, 6, 6, 6])
    """

    _axes = 3
