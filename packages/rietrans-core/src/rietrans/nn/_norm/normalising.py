"""What the two kinds of batch norm share."""

from typing import Any

import torch
from torch import Tensor

from rietrans._geometry.arithmetic import Arithmetic, Mean, as_mean
from rietrans._geometry.manifold import Manifold
from rietrans.kernels.checks import as_count, as_real
from rietrans.nn._base.layer import (
    Device,
    in_dtype_of,
    new_parameter,
    spread_of,
)
from rietrans.nn._base.limits import (
    Fade,
    Limit,
    Limited,
    MaxNorm,
    closed_limit,
    is_auto,
    shortened,
    step_within,
)
from rietrans.nn._norm.stand_in import StandIn


class Normalising(Limited):
    """A layer that scales the steps from a mean, and takes them from a learned point."""

    _max_sum: Limit
    fade: bool
    weight: torch.nn.Parameter | None
    bias: torch.nn.Parameter | None
    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        manifold: Manifold,
        num_channels: int | None,
        eps: float,
        momentum: float | None,
        affine: bool,
        *,
        max_norm: MaxNorm,
        fade: Fade,
        device: Device,
        dtype: torch.dtype | None,
        mean: Mean,
    ) -> None:
        super().__init__(manifold)
        self._mean = as_mean(mean)
        self.num_channels = None if num_channels is None else as_count("num_channels", num_channels)
        self.eps, self.momentum, self.affine = as_real("eps", eps), momentum, affine
        if eps < 0 or not (momentum is None or 0 <= as_real("momentum", momentum) <= 1):
            raise ValueError(f"eps must be ≥ 0 and momentum in [0, 1]; got {eps} and {momentum}")
        self._limit_output(max_norm, manifold)
        self._set_limit(
            "_max_sum", "auto" if is_auto(max_norm) else None, closed_limit(manifold), None
        )
        self._set_fade(fade, manifold)
        self._spread = spread_of(manifold)
        shapes = (self.num_channels or 1,), (self.num_channels or 1, manifold.dim)
        weight, bias = (new_parameter(self, shape, device, dtype) for shape in shapes)
        self.register_parameter("weight", weight if affine else None)
        self.register_parameter("bias", bias if affine else None)
        self._stand_in = StandIn(self)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        """As torch's. By this call, `convert_sync_batchnorm` asks for shared statistics."""
        if name == "_stand_in" and isinstance(module, torch.nn.SyncBatchNorm):
            self._share(module.process_group or True)
        else:
            super().add_module(name, module)

    def _share(self, sync: Any) -> None:
        raise NotImplementedError(
            f"{self} can't share its statistics among processes. Give convert_sync_batchnorm the "
            "other parts of the model, and after training call adapt() on each domain's data"
        )

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """Reset the running statistics, the weight and the bias."""
        self.reset_running_stats()
        if self.weight is not None:
            torch.nn.init.constant_(self.weight, self._spread)
        if self.bias is not None:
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
        if (own := self.bias if self.affine else self.running_var) is not None:
            in_dtype_of(self, own, x)

    def _channels_last(self, a: Arithmetic, x: Tensor) -> Tensor:
        axis = x.ndim - len(a.shape)
        return x.movedim(1, axis - 1) if self.num_channels else x.unsqueeze(axis)

    def _channels_back(self, a: Arithmetic, x: Tensor) -> Tensor:
        axis = x.ndim - len(a.shape) - 1
        return x.movedim(axis, 1) if self.num_channels else x.squeeze(axis)

    def _scale(self, variance: Tensor) -> Tensor:
        spread = self._spread if self.weight is None else self.weight
        return (variance + self.eps).rsqrt() * spread

    def _centre(self, a: Arithmetic, bias: Tensor) -> Tensor:
        return a.exp0(shortened(self.manifold, bias.to(a.dtype), self.max_norm))

    def _faded(self, steps: Tensor) -> Tensor:
        """The steps from a mean, which would jump at its cut locus."""
        return self.manifold.fade_step(steps) if self.fade and self.manifold._fades else steps

    def _take(self, a: Arithmetic, steps: Tensor) -> Tensor:
        """The ends of these steps from the learned point."""
        steps = shortened(self.manifold, steps, self.max_norm)
        if self.bias is None:
            return a.exp0(steps.to(a.dtype))
        return step_within(a, self._centre(a, self.bias), steps, self._max_sum)

    def _settings(self, *switches: str) -> list[str]:
        channels = [] if self.num_channels is None else [f"num_channels={self.num_channels}"]
        off = [f"{key}=False" for key in ("affine", *switches) if not getattr(self, key)]
        kind = [] if self._mean == "frechet" else [f"mean={self._mean!r}"]
        return [*channels, f"eps={self.eps}", f"momentum={self.momentum}", *off, *kind]
