"""Batch normalisation."""

from typing import Any

import torch
from torch import Tensor, distributed

from rietrans._geometry.arithmetic import (
    Arithmetic,
    Limits,
    Mean,
    mean_and_variance,
    mean_for_layers,
)
from rietrans._geometry.average import Average
from rietrans._geometry.manifold import Manifold
from rietrans._geometry.rows import RowArithmetic
from rietrans._torch.internals import traced
from rietrans._torch.precision import full_precision
from rietrans.kernels.formulas.formula import formula
from rietrans.kernels.formulas.tracing import dot
from rietrans.kernels.numerics import widest_dtype
from rietrans.kernels.processes import sum_over_processes
from rietrans.nn._base.layer import Device
from rietrans.nn._base.limits import Fade, MaxNorm
from rietrans.nn._base.points import Points
from rietrans.nn._norm.normalising import Normalising


@formula(
    "start_of_mean", "n, 1", example=lambda mean, variance, least: [mean, 2 * least * variance]
)
def _if_wide(mean: Tensor, variance: Tensor, least: float) -> Tensor:
    """Infinite, unless the points spread so widely that their centroid would be a worse start."""
    usable = (variance > least) & (dot(mean, mean) < 1e30)
    return torch.where(usable, mean, torch.inf)


class BatchNorm(Normalising):
    """Centres each channel at its Fréchet mean, scales its spread, and moves it to a learned point.

    The step from the mean to each point is carried to the origin, scaled by weight / √(variance +
    eps), carried on to exp0(bias) and taken from there. The variance is the mean squared distance
    from the mean.

    Args:
        manifold: Where the points lie.
        num_channels: C. Without it, all points share one mean.
        eps: As for `torch.nn.BatchNorm1d`, and so are `momentum`, `affine` and
            `track_running_stats`.
        max_norm: Shortens the scaled steps and the bias, as `Linear` does its output. With
            `"auto"`, their sum can't wrap around a closed manifold either.
        fade: Fades the steps near the mean's cut locus, as `Linear` does its responses.
        sync: True shares the statistics in training across all processes of `torch.distributed`,
            and a process group across that group.
        device: As in torch.
        dtype: float32 or float64.
        mean: `"centroid"` takes the manifold's `centroid`, which needs no search.

    Shape:
        [B, C, *spatial, *point], or without `num_channels` [B, ..., *point], to the same.

    Attributes:
        weight: [C], the output's root mean squared distance from its mean. It starts at the
            manifold's `unit`, or at a quarter of its `radius` if that is less.
        bias: Coordinates, [C, dim].
        running_mean: Coordinates, [C, dim].
        running_var: [C].

    Examples:
        >>> m = rietrans.manifold("spd-aim", 3)
        >>> out = rietrans.nn.BatchNorm(m)(1000 * m.random(32))
        >>> torch.allclose(m.mean(out), m.origin(), atol=1e-4)
        True
    """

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
        fade: Fade = "auto",
        sync: Any = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
        mean: Mean = "frechet",
    ) -> None:
        super().__init__(
            manifold,
            num_channels,
            eps,
            momentum,
            affine,
            max_norm=max_norm,
            fade=fade,
            device=device,
            dtype=dtype,
            mean=mean,
        )
        self._share(sync)
        self.track_running_stats, channels = track_running_stats, self.num_channels or 1
        for name, buffer in (
            ("running_mean", torch.empty(channels, manifold.dim, device=device, dtype=dtype)),
            ("running_var", torch.empty(channels, device=device, dtype=dtype)),
            ("num_batches_tracked", torch.zeros((), dtype=torch.int64, device=device)),
        ):
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def _share(self, sync: Any) -> None:
        if not (isinstance(sync, bool) or hasattr(sync, "group_name")):
            raise TypeError(f"sync must be True, False or a process group, got {sync!r}")
        self._group = {True: "", False: None}[sync] if isinstance(sync, bool) else sync.group_name

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def forward_points(self, x: Tensor | Points) -> Points:
        return self._normalised(x, False)

    def _before_relu(self, x: Tensor | Points) -> Points:
        return self._normalised(x, True)

    def _normalised(self, given: Tensor | Points, relu: bool) -> Points:
        m, x = self.manifold, self.take_points(given, self.manifold)
        a: Any = m.arithmetic(m, x.dtype)
        total = None if self.bias is None else self._max_sum
        limits = Limits(self.fade and m._fades, self.max_norm, total)
        with full_precision(x._tensor):
            held = self._channels_last(a, x.held(a))
            batch, fused = held.shape[: held.ndim - len(a.shape)], a._fuses(held, limits)
            rows = held.flatten(0, len(batch) - 2)
            # A kernel makes the steps from the mean anew in each pass. Otherwise they are kept.
            keeps = not (fused or (a._rescales and not any(limits)))
            if self.training or not self.track_running_stats:
                mean, offsets, variance = self._statistics(a, rows, keeps)
            else:
                # A training step may change the buffers before this one's backward pass.
                buffers = self.running_mean, self.running_var
                c, variance = (t.to(a.dtype, copy=True) for t in buffers)
                mean = a.exp0(c)
                offsets = a.offset(mean, rows) if keeps else None
            if offsets is not None:
                out = self._take(a, self._faded(offsets) * self._scale(variance).unsqueeze(-1))
            else:
                bias = variance.new_zeros(len(variance), m.dim) if self.bias is None else self.bias
                centre, own = self._centre(a, bias), self.weight
                if fused:
                    weight = torch.full_like(variance, self._spread) if own is None else own
                    out = a._norm(mean, rows, (variance, weight, self.eps), centre, limits, relu)
                else:
                    out = a.rescale(mean, rows, self._scale(variance), centre)
            out = self._channels_back(a, out.reshape(*batch, *out.shape[2:]))
        return Points._from_relu(a, out) if fused and relu else Points.from_held(a, out)

    def _statistics(
        self, a: Arithmetic, rows: Tensor, keeps: bool
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The mean of the points [N, C, ...], the steps to them if it `keeps` those, and σ²."""
        shared = self._group is not None and self.training and distributed.is_initialized()
        number: Any
        group, number = self._group if shared else None, rows.shape[0]
        if group is not None:
            number = sum_over_processes(rows.new_full((), number), group)
        if (group is None or not traced()) and number < 2:
            advice = "keep running statistics and " * (not self.track_running_stats) + "call eval()"
            raise ValueError(
                f"{self}: batch statistics need more than one sample for each channel, got "
                f"{rows.shape[0]}; use a larger batch, drop the last one, or {advice}"
            )
        weights, offsets = rows.new_ones(rows.shape[0], 1) / number, None
        average = Average(weights, processes=group, positive=True)
        if keeps:
            offsets = a.offset(mean := mean_for_layers(a, rows, average, self._mean), rows)
            variance = sum_over_processes((offsets * offsets).sum(0).sum(-1), group) / number
        else:
            mean, variance = mean_and_variance(a, rows, average, self._mean, self._near(a))
        if self.training and self.track_running_stats:
            with torch.no_grad():
                self._track(a, mean.detach(), variance.detach(), number)
        return mean, offsets, variance

    def _near(self, a: Any) -> Tensor | None:
        """Where a search may start. Only a unique mean is the same from any start."""
        unique = isinstance(a, RowArithmetic) and a.moves.holds_coords and (a.curvature or 0) < 0
        if not (unique and self.track_running_stats and self._mean == "frechet"):
            return None
        given = self.running_mean, self.running_var.unsqueeze(-1), (4 * self.manifold.unit) ** 2
        return _if_wide(*given, dtype=widest_dtype(self.running_mean))

    def _track(self, a: Arithmetic, mean: Tensor, variance: Tensor, number: Any) -> None:
        self.num_batches_tracked.add_(1)
        share: Any = self.momentum
        if share is None:
            share = 1 / self.num_batches_tracked.to(a.dtype)
        kept = 1 - share
        self.running_var.mul_(kept).add_(variance * (share * number / (number - 1)))
        start, end = a.exp0(self.running_mean.to(a.dtype)), mean
        if self.momentum is not None and share > kept:  # a step from the farther end would cancel
            start, end, share = end, start, kept
        moved = a.shift(start, share * a.offset(start, end))
        self.running_mean.copy_(a.log0(moved).detach())

    def extra_repr(self) -> str:
        shared = [] if self._group is None else ["sync=True"]
        return ", ".join([str(self.manifold), *self._settings("track_running_stats"), *shared])
