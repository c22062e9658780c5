"""Batch normalisation."""

from typing import Any

import torch
from torch import Tensor, distributed

from rietrans._arguments import count, real
from rietrans._arithmetic import Arithmetic
from rietrans._manifold import Manifold
from rietrans._numerics import bend
from rietrans._processes import total
from rietrans._transforms import traced
from rietrans.nn._layer import Device, MaxNorm, MovingLayer, resolve_max_norm


class BatchNorm(MovingLayer):
    """Centres each channel at its Fréchet mean, scales its spread, and moves it to a learned point.

    The input is [B, C, *spatial, *point], or without `num_channels` [B, ..., *point], where all
    points share one mean. The step from the mean to each point is carried to the origin, scaled
    by weight / √(variance + eps), carried on to exp0(bias) and taken from there. The variance is
    the mean squared distance from the mean. `eps`, `momentum`, `affine` and `track_running_stats`
    are as for `torch.nn.BatchNorm1d`, but torch's helpers such as `update_bn` pass over this layer.

    Args:
        max_norm: Bends the scaled steps and the bias, as `Linear` bends its output.
        sync: True shares the statistics in training across all processes of `torch.distributed`,
            and a process group across that group.

    Attributes:
        weight: [C], the output's root mean squared distance from its mean. It starts at the
            manifold's `unit`, or at a quarter of its `radius` if that is less.
        bias: Coordinates, [C, dim].
        running_mean: Coordinates, [C, dim].
        running_var: [C].
    """

    weight: torch.nn.Parameter | None
    bias: torch.nn.Parameter | None
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self,
        manifold: Manifold,
        num_channels: int | None = None,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        max_norm: MaxNorm = "auto",
        sync: Any = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(manifold)
        self.num_channels = None if num_channels is None else count("num_channels", num_channels)
        self.eps, self.momentum = real("eps", eps), momentum
        if eps < 0 or not (momentum is None or 0 <= real("momentum", momentum) <= 1):
            raise ValueError(f"eps must be ≥ 0 and momentum in [0, 1]; got {eps} and {momentum}")
        if not (isinstance(sync, bool) or hasattr(sync, "group_name")):
            raise TypeError(f"sync must be True, False or a process group, got {sync!r}")
        self._group = {True: "", False: None}[sync] if isinstance(sync, bool) else sync.group_name
        self.affine, self.track_running_stats = affine, track_running_stats
        self.max_norm = resolve_max_norm(max_norm, manifold)
        self._spread = min(manifold.unit, manifold.radius / 4)
        shapes = (self.num_channels or 1,), (self.num_channels or 1, manifold.dim)
        weight, bias = (self._new_parameter(shape, device, dtype) for shape in shapes)
        self.register_parameter("weight", weight if affine else None)
        self.register_parameter("bias", bias if affine else None)
        for name, buffer in (
            ("running_mean", torch.empty_like(bias.data)),
            ("running_var", torch.empty_like(weight.data)),
            ("num_batches_tracked", torch.zeros((), dtype=torch.int64, device=device)),
        ):
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Reset the running statistics, the weight and the bias."""
        self.reset_running_stats()
        if self.weight is not None and self.bias is not None:
            torch.nn.init.constant_(self.weight, self._spread)
            torch.nn.init.zeros_(self.bias)

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        last, channels = x.ndim - len(item), self.num_channels
        if (
            x.shape[max(last, 0) :] != item
            or last < 1 + bool(channels)
            or (channels and x.shape[1] != channels)
        ):
            middle = [channels, "*spatial"] if channels else ["..."]
            wanted = ", ".join(map(str, ["batch", *middle, *item]))
            raise ValueError(f"{self}: the input must have shape [{wanted}], got {list(x.shape)}")
        if (own := self.weight if self.affine else self.running_var) is not None:
            self._matching(own, x)

    def _move(self, a: Arithmetic, x: Tensor) -> Tensor:
        axis = x.ndim - len(a.shape)
        x = x.movedim(1, axis - 1) if self.num_channels else x.unsqueeze(axis)
        rows = x.flatten(0, x.ndim - len(a.shape) - 2)
        if self.training or not self.track_running_stats:
            offsets, variance = self._centre(a, rows)
        else:
            mean = a.from_coords(self.running_mean.to(a.dtype))
            offsets, variance = a.offset(mean, rows), self.running_var.to(a.dtype)
        scale = (variance + self.eps).rsqrt() * (
            self._spread if self.weight is None else self.weight
        )
        steps = bend(offsets * scale.unsqueeze(-1), self.max_norm)
        if self.bias is None:
            moved = a.from_coords(steps.to(a.dtype))
        else:
            moved = a.shift(a.from_coords(bend(self.bias.to(a.dtype), self.max_norm)), steps)
        moved = moved.reshape(x.shape)
        return moved.movedim(axis - 1, 1) if self.num_channels else moved.squeeze(axis)

    def _centre(self, a: Arithmetic, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The steps from the batch's mean to the points [N, C, ...], and their variance."""
        shared = self._group is not None and self.training and distributed.is_initialized()
        group, weights = self._group if shared else None, rows.new_ones(rows.shape[0], 1)
        number = total(weights.sum(), group)
        if rows.shape[0] < 2 if group is None else not traced() and number < 2:
            raise ValueError(
                f"{self}: batch statistics need more than one sample for each channel, got "
                f"{rows.shape[0]}; use a larger batch, drop the last one, or call eval()"
            )
        mean = a.mean(rows, weights / number, group)
        offsets = a.offset(mean, rows)
        variance = total((offsets * offsets).sum(0).sum(-1), group) / number
        if self.training and self.track_running_stats:
            with torch.no_grad():
                self._track(a, mean.detach(), variance.detach() * number / (number - 1))
        return offsets, variance

    def _track(self, a: Arithmetic, mean: Tensor, variance: Tensor) -> None:
        self.num_batches_tracked.add_(1)
        share: Any = self.momentum
        if share is None:
            share = 1 / self.num_batches_tracked.to(a.dtype)
        running = a.from_coords(self.running_mean.to(a.dtype))
        moved = a.shift(running, share * a.offset(running, mean))
        self.running_mean.copy_(a.to_coords(moved).detach())
        self.running_var.add_(share * (variance.to(a.dtype) - self.running_var))

    def extra_repr(self) -> str:
        channels = [] if self.num_channels is None else [f"num_channels={self.num_channels}"]
        off = [
            f"{key}=False" for key in ("affine", "track_running_stats") if not getattr(self, key)
        ]
        settings = [f"eps={self.eps}", f"momentum={self.momentum}", *off]
        shared = [] if self._group is None else ["sync=True"]
        return ", ".join([str(self.manifold), *channels, *settings, *shared])
