"""Batch normalisation with statistics for each domain, such as a session or a person."""

import math

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, Mean, mean_for_layers
from rietrans._geometry.average import Average
from rietrans._geometry.manifold import Manifold
from rietrans._torch.precision import full_precision
from rietrans._torch.transforms import may_branch
from rietrans.kernels.checks import as_count
from rietrans.nn._base.indices import as_indices
from rietrans.nn._base.layer import Device
from rietrans.nn._base.limits import Fade, MaxNorm
from rietrans.nn._base.points import Points
from rietrans.nn._norm.normalising import Normalising


class DomainBatchNorm(Normalising):
    """`BatchNorm` with a mean and a variance for each domain, and one weight and bias for all.

    A domain has few samples in a batch. So training, too, normalises by a running estimate, which
    each batch updates first (Kobler et al. 2022). Call it as `layer(x, domain)`.

    Args:
        manifold: Where the points lie.
        num_domains: How many there are, with those that `adapt` will fill later.
        num_channels: C. Without it, all points of a domain share one mean.
        eps: As for `BatchNorm`, and so are `affine`, `max_norm`, `fade`, `device`, `dtype` and
            `mean`.
        momentum: The least share of a batch in its domains' estimates. The first batches get
            more, so that all points so far count alike; with None they always do.
        rescale: False only centres. The layer then has no weight.

    Shape:
        [B, C, *spatial, *point], or without `num_channels` [B, ..., *point], to the same. `domain`
        is [B], with numbers from 0.

    Attributes:
        running_mean: Coordinates, [domains, C, dim].
        running_var: [domains, C].
        num_points_tracked: [domains], for each channel.

    Examples:
        >>> m, domain = rietrans.manifold("spd-aim", 3), torch.arange(32) % 2
        >>> layer = rietrans.nn.DomainBatchNorm(m, num_domains=3)
        >>> layer(m.random(32), domain).shape
        torch.Size([32, 3, 3])
        >>> new = 1000 * m.random(20)
        >>> out = layer.adapt(new, 2).eval()(new, torch.full((20,), 2))
        >>> torch.allclose(m.mean(out), m.origin(), atol=1e-4)
        True
    """

    num_points_tracked: Tensor

    def __init__(
        self,
        manifold: Manifold,
        num_domains: int,
        num_channels: int | None = None,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        *,
        rescale: bool = True,
        max_norm: MaxNorm = "auto",
        fade: Fade = "auto",
        mean: Mean = "frechet",
        device: Device = None,
        dtype: torch.dtype | None = None,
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
        self.num_domains, self.rescale = as_count("num_domains", num_domains), rescale
        if not rescale:
            self.weight = None
        shape = self.num_domains, self.num_channels or 1
        for name, buffer in (
            ("running_mean", torch.empty(*shape, manifold.dim, device=device, dtype=dtype)),
            ("running_var", torch.empty(shape, device=device, dtype=dtype)),
            ("num_points_tracked", torch.empty(shape[0], device=device, dtype=torch.int64)),
        ):
            self.register_buffer(name, buffer)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget all domains."""
        self.running_mean.zero_()
        self.running_var.fill_(1)
        self.num_points_tracked.zero_()

    def forward_points(self, x: Tensor | Points, domain: Tensor) -> Points:
        x, name = self.take_points(x, self.manifold), "DomainBatchNorm: domain"
        domain = as_indices(domain, self.num_domains, name, "domain", x._tensor)
        if domain.shape != x._batch[:1]:
            raise ValueError(
                f"{name} must have a number for each sample, [{x._batch[0]}], "
                f"got {list(domain.shape)}"
            )
        a = self.manifold.arithmetic(self.manifold, x.dtype)
        with full_precision(x._tensor):
            held = self._channels_last(a, x.held(a))
            last = held.ndim - len(a.shape) - 2
            rows = held.flatten(0, last)
            domain = domain[:, None].expand(-1, math.prod(held.shape[1 : last + 1])).flatten()
            steps, variance = (self._updated if self.training else self._stored)(a, rows, domain)
            steps = self._faded(steps)
            if self.rescale:
                steps = steps * self._scale(variance).index_select(0, domain).unsqueeze(-1)
            moved = self._take(a, steps).reshape(held.shape)
            return Points.from_held(a, self._channels_back(a, moved))

    @torch.no_grad()
    def adapt(self, x: Tensor, domain: int) -> "DomainBatchNorm":
        """Estimate one domain's statistics anew, from inputs of this layer. Returns the layer."""
        if as_count("domain", domain, 0) >= self.num_domains:
            raise ValueError(f"{self}: domain must be below {self.num_domains}, got {domain}")
        points = self.take_points(x, self.manifold)
        a = self.manifold.arithmetic(self.manifold, points.dtype)
        with full_precision(points._tensor):
            held = self._channels_last(a, points.held(a))
            rows = held.flatten(0, held.ndim - len(a.shape) - 2)
            if len(rows) < 2:
                raise ValueError(f"{self}: adapt needs at least two samples, got {len(rows)}")
            if len(bad := (~a.log0(held).isfinite()).nonzero()):
                raise ValueError(f"{self}: x[{int(bad[0, 0])}] is not a valid point; leave it out")
            weights = rows.new_ones(len(rows), 1) / len(rows)
            mean = mean_for_layers(a, rows, Average(weights, positive=True), self._mean)
            self.running_mean[domain] = a.log0(mean)
            self.running_var[domain] = a.sum_offsets(mean, rows, weights)[1]
            self.num_points_tracked[domain] = len(rows)
        return self

    def _stored(self, a: Arithmetic, rows: Tensor, domain: Tensor) -> tuple[Tensor, Tensor]:
        """The steps to the points [N, C] from their domains' means, and all domains' variances."""
        unseen = self.num_points_tracked.index_select(0, domain) == 0
        if may_branch(rows) and unseen.any():
            number = int(domain[unseen][0])
            raise ValueError(
                f"{self}: domain {number} has no statistics; train it, or call adapt(x, {number})"
            )
        means = a.exp0(self.running_mean.to(a.dtype)).index_select(0, domain)
        steps = a.offset(means, rows).masked_fill(unseen[:, None, None], torch.nan)
        return steps, self.running_var.to(a.dtype)

    def _updated(self, a: Arithmetic, rows: Tensor, domain: Tensor) -> tuple[Tensor, Tensor]:
        """The same, once the estimates have taken in these points."""
        tracked = self.num_points_tracked
        counts = torch.zeros_like(tracked).index_add(0, domain, torch.ones_like(domain))
        number = counts.to(rows.dtype).unsqueeze(-1)
        share = number / (number + tracked.unsqueeze(-1)).clamp_min(1)
        share = share.clamp_min(self.momentum or 0) * (number > 0)
        average = Average(1 / number.index_select(0, domain), domain, self.num_domains)
        # From the batch's mean back, so that a first batch gives exactly its own.
        own = mean_for_layers(a, rows, average, self._mean)
        back = a.offset(own, a.exp0(self.running_mean.to(a.dtype, copy=True)))
        mean = a.shift(own, (1 - share).unsqueeze(-1) * back)
        steps = a.offset(average.spread(mean), rows)
        earlier = self.running_var + share**2 * (back * back).sum(-1)  # about the new mean
        variance = (1 - share) * earlier + share * average.of((steps * steps).sum(-1))
        with torch.no_grad():
            present = (counts > 0)[:, None, None]
            self.running_mean.copy_(a.log0(mean.detach()).where(present, self.running_mean))
            self.running_var.copy_(variance.detach())
            tracked.add_(counts)
        return steps, variance

    def extra_repr(self) -> str:
        domains = f"num_domains={self.num_domains}"
        return ", ".join([str(self.manifold), domains, *self._settings("rescale")])
