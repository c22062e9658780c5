"""What torch's helpers for batch norm find in place of ours."""

from typing import Any

import torch

from rietrans._torch.internals import TorchBatchNorm

_SHARED = {"weight", "bias", "eps", "affine", "momentum", "track_running_stats"}
_SHARED |= {"running_mean", "running_var", "num_batches_tracked"}


class StandIn(TorchBatchNorm):  # type: ignore[misc]
    """A child of a norm, which passes on to it all that is done to torch's own kind.

    The norm can't be of that kind itself: `convert_sync_batchnorm` would replace it by torch's.
    """

    def __init__(self, norm: Any) -> None:
        torch.nn.Module.__init__(self)
        object.__setattr__(self, "norm", norm)  # its parent, so no child
        self.num_features = norm.num_channels or 1

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self.norm, name, None)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SHARED:
            setattr(self.norm, name, value)
        else:
            super().__setattr__(name, value)

    def train(self, mode: bool = True) -> "StandIn":
        self.training = self.norm.training = mode
        return self

    def reset_running_stats(self) -> None:
        self.norm.reset_running_stats()

    def reset_parameters(self) -> None:
        self.norm.reset_parameters()

    def extra_repr(self) -> str:
        return ""

    def _load_from_state_dict(self, *args: Any) -> None:
        """It has no entries, where torch's would add a missing count."""
