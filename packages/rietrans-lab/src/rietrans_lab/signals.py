"""The layers that come before an SPD network on raw signals, as in `SignalClassifier`."""

import math

import scipy.fft
import torch
from torch import Tensor

from rietrans.kernels.checks import as_count, as_dense, as_real, expect_device
from rietrans.kernels.numerics import full_precision
from rietrans_lab._data.trials import Trials

__all__ = ["LearnedFilters", "SecondMoments"]

_Device = torch.device | str | None
_MOMENTUM = 0.1


def _signals(layer: torch.nn.Module, x: Tensor, channels: int, own: Tensor) -> Tensor:
    x = as_dense(type(layer).__name__, "the input", x)
    if x.ndim != 3 or x.shape[1] != channels or x.shape[2] == 0:
        raise ValueError(
            f"{layer}: the input must have shape [batch, {channels}, time], got {list(x.shape)}"
        )
    if x.dtype != own.dtype:
        raise TypeError(
            f"{layer}: the input is {x.dtype} but the layer is {own.dtype}; convert the input "
            f"with .to({own.dtype}), or the layer with .to({x.dtype})"
        )
    expect_device(layer, "the input", x, "the layer", own)
    return x


class LearnedFilters(torch.nn.Module):
    """Filters that each mix the channels, and then convolve that mixture over time.

    So each has one place and one frequency response. They start as band passes from slow to fast,
    closer together at the slow end. Outside a trial, the signal counts as zero.

    Args:
        channels: Of the input, which should have a variance near 1.
        filters: The channels of the output.
        taps: The length of a filter in time steps.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [B, channels, time] to [B, filters, time].

    Attributes:
        spatial: [filters, channels].
        temporal: [filters, taps].

    Examples:
        >>> from rietrans_lab.signals import LearnedFilters
        >>> LearnedFilters(8, 16, taps=33)(torch.randn(32, 8, 250)).shape
        torch.Size([32, 16, 250])
    """

    def __init__(
        self,
        channels: int,
        filters: int,
        taps: int,
        *,
        device: _Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels, self.filters = as_count("channels", channels), as_count("filters", filters)
        self.taps = as_count("taps", taps)
        self.spatial, self.temporal = (
            torch.nn.Parameter(torch.empty(filters, size, device=device, dtype=dtype))
            for size in (channels, taps)
        )
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the mixtures, and spread the bands up to 0.35 cycles a time step."""
        self.spatial.normal_(std=self.channels**-0.5)
        places = (torch.arange(self.filters) + 0.5) / self.filters
        self.temporal.copy_(self._band_passes(0.35 * places**2))

    def _band_passes(self, frequencies: Tensor) -> Tensor:
        time = torch.arange(self.taps) - self.taps // 2
        window = torch.hann_window(self.taps + 2, periodic=False)[1:-1]
        waves = window * torch.cos(2 * math.pi * frequencies[:, None] * time)
        return torch.nn.functional.normalize(waves)

    def forward(self, x: Tensor) -> Tensor:
        x = _signals(self, x, self.channels, self.spatial)
        with full_precision(x):
            return self._convolved(self.spatial @ x, self.temporal)

    def _convolved(self, x: Tensor, temporal: Tensor) -> Tensor:
        start, length = self.taps // 2, x.shape[-1]
        # A multiple of 16, since torch takes twice as long for a size such as 375.
        size = 16 * scipy.fft.next_fast_len(-(-max(length + start, self.taps) // 16), real=True)
        spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(temporal, size)
        out: Tensor = torch.fft.irfft(spectrum, size)
        return out[..., start : start + length]

    def extra_repr(self) -> str:
        return f"{self.channels}, {self.filters}, taps={self.taps}"


class SecondMoments(torch.nn.Module):
    """Pools signals into SPD matrices near the identity, which suit every SPD geometry.

    A matrix is the average of z zᵀ over time. z holds the channels, each scaled to a mean power of
    1 over the batch (in `eval()`, over earlier batches), and then `cosines` slow cosines over the
    trial, the first of them constant. Their products with the channels tell level and timing.

    Args:
        channels: Of the input.
        cosines: How many rows to add.
        shrinkage: Each diagonal entry is raised by this share of itself.
        ridge: And then by this much.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        [B, channels, time] to [B, n, n], with n = channels + cosines. For padded trials, the call
        also takes their `lengths` [B].

    Examples:
        >>> from rietrans_lab.signals import LearnedFilters, SecondMoments
        >>> head = rietrans.nn.MLR(rietrans.manifold("spd-lem", 16 + 4), num_classes=3)
        >>> model = torch.nn.Sequential(LearnedFilters(8, 16, 33), SecondMoments(16, 4), head)
        >>> model(torch.randn(32, 8, 250)).shape
        torch.Size([32, 3])
    """

    running_power: Tensor

    def __init__(
        self,
        channels: int,
        cosines: int = 0,
        *,
        shrinkage: float = 0.2,
        ridge: float = 0.05,
        device: _Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels, self.cosines = (
            as_count("channels", channels),
            as_count("cosines", cosines, 0),
        )
        self.shrinkage, self.ridge = as_real("shrinkage", shrinkage), as_real("ridge", ridge)
        if min(shrinkage, ridge) < 0:
            raise ValueError(f"shrinkage and ridge must be ≥ 0, got {shrinkage} and {ridge}")
        self.register_buffer("running_power", torch.ones(channels, device=device, dtype=dtype))

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = _signals(self, x, self.channels, self.running_power)
        with full_precision(x):
            moments = self._moments(x, lengths)
            power = self.running_power
            if self.training:
                power = moments.diagonal(0, 1, 2)[:, : self.channels].mean(0)
                self.running_power.lerp_(power.detach(), _MOMENTUM)
            scale = torch.nn.functional.pad((power + 1e-8).rsqrt(), (0, self.cosines), value=1.0)
            raised = torch.eye(len(scale), dtype=x.dtype, device=x.device)
            factors = scale[:, None] * scale * (1 + self.shrinkage * raised)
            return torch.addcmul(self.ridge * raised, moments, factors)

    def _moments(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        time = x.shape[-1]
        if lengths is not None and (
            lengths.shape != x.shape[:1] or lengths.min() < 1 or lengths.max() > time
        ):
            raise ValueError(f"{self}: lengths must be {len(x)} numbers from 1 to {time}")
        return Trials(x, lengths).like(x).moments(self.cosines)

    def extra_repr(self) -> str:
        return f"{self.channels}, {self.cosines}, shrinkage={self.shrinkage}, ridge={self.ridge}"
