"""A sliding window over the spatial axes of [batch, channels, *spatial, ...]."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans._torch.internals import traced, transformed
from rietrans.kernels.checks import as_count

_MODES = ("origin", "reflect", "replicate", "circular")
_KEPT_ENTRIES = 1 << 20

Sizes = int | Sequence[int]


def per_axis(name: str, value: Sizes, axes: int, least: int = 1) -> tuple[int, ...]:
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) not in (1, axes):
        raise ValueError(f"{name} must be a number or {axes} numbers, got {value!r}")
    return tuple(as_count(name, one, least) for one in values) * (axes // len(values))


class Window:
    """The size, stride, dilation and padding of a window, given as `torch.nn.Conv2d` takes them."""

    def __init__(
        self,
        axes: int,
        size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        mode: str,
    ) -> None:
        if mode not in _MODES:
            raise ValueError(f"padding_mode must be one of {', '.join(_MODES)}; got {mode!r}")
        self.mode = mode
        self.size = per_axis("kernel_size", size, axes)
        self.stride = per_axis("stride", stride, axes)
        self.dilation = per_axis("dilation", dilation, axes)
        self.spans = [d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True)]
        self.padding: str | tuple[int, ...]
        if not isinstance(padding, str):
            self.padding = per_axis("padding", padding, axes, 0)
            self.margins = [(p, p) for p in self.padding]
        elif padding == "valid":
            self.padding, self.margins = padding, [(0, 0)] * axes
        elif padding == "same" and max(self.stride) == 1:
            self.padding, self.margins = padding, [((s - 1) // 2, s // 2) for s in self.spans]
        else:
            raise ValueError(
                f"padding must be a number, 'valid' or, with stride 1, 'same'; got {padding!r} "
                f"with stride {self.stride}"
            )

    def spatial(
        self, owner: object, x: Tensor, channels: int | None, item: tuple[int, ...]
    ) -> torch.Size:
        """The spatial sizes of `x`, if it is [(batch), channels, *spatial, *item]."""
        axes = len(self.size)
        first = x.ndim - len(item) - axes  # the first spatial axis
        spatial, tail = x.shape[first : first + axes], x.shape[first + axes :]
        if first not in (1, 2) or tail != item or (channels and x.shape[first - 1] != channels):
            names = ["depth", "height", "width"][-axes:] if axes > 1 else ["length"]
            wanted = ", ".join(map(str, ["batch", channels or "channels", *names, *item]))
            raise ValueError(f"{owner}: the input must have shape [{wanted}], got {list(x.shape)}")
        return spatial

    def check(self, owner: object, x: Tensor, channels: int | None, item: tuple[int, ...]) -> None:
        """Raise unless `x` has that shape, and the window fits it."""
        spatial = self.spatial(owner, x, channels, item)
        for length, span, margin in zip(spatial, self.spans, self.margins, strict=True):
            if length == 0 or length + sum(margin) < span:
                raise ValueError(
                    f"{owner}: the window spans {self.spans}, which is larger than the input's "
                    f"spatial size {list(spatial)} with its padding; pad more or use a smaller one"
                )
            if max(margin) > {"reflect": length - 1, "circular": length}.get(
                self.mode, max(margin)
            ):
                raise ValueError(
                    f"{owner}: the input's spatial size {list(spatial)} is too small for this much "
                    f"{self.mode} padding; pad less or use padding_mode='origin'"
                )

    def even_zero_padding(self) -> tuple[int, ...] | None:
        """The padding as torch's convolutions take it, if they can do it themselves."""
        if self.mode == "origin" and all(before == after for before, after in self.margins):
            return tuple(before for before, _ in self.margins)
        return None

    def pad(
        self, x: Tensor, origin: Tensor | None, margins: Sequence[tuple[int, int]] | None = None
    ) -> Tensor:
        """Pad the spatial axes, by default by the window's margins; `origin` is one point, or 0."""
        if origin is None and self.mode == "origin":  # in one pass, which compiles to vector code
            ends = [side for pair in reversed(margins or self.margins) for side in pair]
            inner = [0, 0] * (x.ndim - 2 - len(self.size))
            return torch.nn.functional.pad(x, [*inner, *ends]) if any(ends) else x
        for axis, (before, after) in enumerate(margins or self.margins, 2):
            if before + after == 0:
                continue
            if origin is not None and self.mode == "origin":
                head, tail = x.shape[:axis], x.shape[axis + 1 :]
                sides = [origin.expand(*head, length, *tail) for length in (before, after)]
                x = torch.cat([sides[0], x, sides[1]], axis)
            else:
                x = x.index_select(axis, self._sources(x.shape[axis], before, after, x.device))
        return x

    def _sources(self, length: int, before: int, after: int, device: torch.device) -> Tensor:
        at, last = torch.arange(-before, length + after, device=device), length - 1
        if self.mode == "reflect":
            return last - (last - at.abs()).abs()
        return at.clamp(0, last) if self.mode == "replicate" else at % length

    def views(self, padded: Tensor) -> Tensor:
        """A view of [B, C, *spatial, ...] as [B, C, *positions, ..., *taps]."""
        for axis, span in enumerate(self.spans):
            padded = padded.unfold(axis + 2, span, self.stride[axis])[..., :: self.dilation[axis]]
        return padded

    def fields(self, padded: Tensor) -> Tensor:
        """Scalars [B, C, *spatial] as each window sees them, [B, *positions, C · taps]."""
        return self.views(padded).movedim(1, len(self.size) + 1).flatten(len(self.size) + 1)

    def table(self, grid: Sequence[int], channels: int, like: Tensor, pads: bool) -> Tensor:
        """The `fields` of the numbers of points [B, *spatial, C], where `grid` is [B, *spatial].

        If it `pads` them, it does so with −1.
        """
        margins = (*self.margins,) if pads else ((0, 0),) * len(self.size)
        key = self.size, self.stride, self.dilation, margins, (*grid,), channels, like.device
        if traced() or transformed() or (like.is_cuda and torch.cuda.is_current_stream_capturing()):
            return _table(*key)
        if math.prod(grid) * channels * math.prod(self.size) > _KEPT_ENTRIES:
            return _table(*key)
        return _kept_table(torch.cuda.current_stream(like.device) if like.is_cuda else None, *key)

    def __str__(self) -> str:
        parts = [f"kernel_size={self.size}", f"stride={self.stride}"]
        if any(map(sum, self.margins)):
            parts += [f"padding={self.padding!r}", f"padding_mode={self.mode!r}"]
        if max(self.dilation) > 1:
            parts.append(f"dilation={self.dilation}")
        return ", ".join(parts)


def _table(size: Any, stride: Any, dilation: Any, margins: Any, *shape: Any) -> Tensor:
    grid, channels, device = shape
    numbers = torch.arange(math.prod(grid) * channels, device=device).view(*grid, channels)
    if any(ends := [side for pair in reversed(margins) for side in pair]):
        numbers = torch.nn.functional.pad(numbers, [0, 0, *ends], value=-1)
    return Window(len(size), size, stride, 0, dilation, "origin").fields(numbers.movedim(-1, 1))


@functools.lru_cache(16)
def _kept_table(stream: Any, *key: Any) -> Tensor:
    """Layers of one shape share it, from step to step."""
    with torch.inference_mode(False):
        return _table(*key)
