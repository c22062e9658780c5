"""For front ends: fills in what a covariance lacks, against the training data."""

import warnings
from typing import Any

import torch
from torch import Tensor

from rietrans.kernels.numerics import symmetric
from rietrans.linalg import eigh, powm, sqrtm

_MARGIN = 30  # an odd but sound trial can be ten times quieter than a few dozen others
_ROUNDING = 1e-7  # of float32 data
_AT_ONCE = 1 << 20  # entries, since a decomposition takes several copies
_FLAWED = 0.02  # the share of training samples that may have lost a direction themselves


def _quietness(x: Tensor, typical: Tensor, ridge: Tensor | float) -> tuple[Tensor, Tensor]:
    """The axes of x, and its variance along each against that of `typical` at its level."""
    values, axes = eigh(x)
    usual = (axes * (typical @ axes)).sum(-2)
    # Where the mean has little but its ridge, as along an average reference, nothing is lost.
    known = usual > 3 * torch.as_tensor(ridge).unsqueeze(-1)
    return axes, (values / usual / _level(x)).where(known, torch.inf)


def _level(x: Tensor) -> Tensor:
    level = x.diagonal(0, -2, -1).median(-1, keepdim=True).values
    return level.where(level > 0, 1)


def _units(typical: Tensor) -> Tensor:
    spread = typical.diagonal(0, -2, -1).sqrt().unsqueeze(-1)
    return spread * spread.mT


class GapFilling(torch.nn.Module):
    """Fills in the directions that a covariance has lost, and warns.

    A dead or interpolated channel, or a new reference, takes a direction out of a signal, and its
    logarithm would swamp all else. A direction counts as lost if it is 30 times quieter than any
    in training, against their mean. It is then taken to follow the rest as it typically does.
    Call it as `layer(x, typical, ridge)`, in float64.

    Args:
        x: The training covariances.
        typical: Their mean, which is positive definite. Each channel may have its own units.
        ridge: The share of each variance that was added for that mean, but not to `x`; [C].

    Shape:
        `x` [N, C, n, n] to the same. `typical` broadcasts with it.

    Examples:
        >>> import warnings
        >>> typical = torch.tensor([[1, 0.5], [0.5, 1]], dtype=torch.float64)
        >>> fill = rietrans.plugins.GapFilling(typical[None, None], typical)
        >>> with warnings.catch_warnings(action="ignore"):
        ...     fill(torch.tensor([[[[4.0, 0], [0, 0]]]], dtype=torch.float64), typical).float()
        tensor([[[[4., 2.],
                  [2., 4.]]]])
    """

    cutoff: Tensor

    def __init__(self, x: Tensor, typical: Tensor, ridge: Tensor | float = 0.0) -> None:
        super().__init__()
        count, quietest = max(1, _AT_ONCE // x[0].numel()), []
        for part, mean in zip(x.split(count), typical.expand_as(x).split(count), strict=True):
            units = _units(mean)
            quietest.append(_quietness(part / units, mean / units, ridge)[1].amin(-1))
        each = torch.cat(quietest).clamp_max(1)
        flawed = each <= _ROUNDING
        least = each.where(~flawed | (flawed.double().mean(0) > _FLAWED), 1).amin(0)
        self.register_buffer("cutoff", least / _MARGIN * (least > _ROUNDING))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        state_dict.setdefault(f"{prefix}cutoff", 0 * self.cutoff)  # formats 1 and 2 fill nothing
        super()._load_from_state_dict(state_dict, prefix, *args)

    def forward(self, x: Tensor, typical: Tensor, ridge: Tensor | float = 0.0) -> Tensor:
        given, units, cutoff = x, _units(typical), self.cutoff.unsqueeze(-1)
        x, typical = x / units, typical / units
        # Most lack nothing, which is cheap to tell.
        if not torch.linalg.cholesky_ex(x - (cutoff * _level(x))[..., None] * typical).info.any():
            return given
        axes, quietness = _quietness(x, typical, ridge)
        if not (lacking := (quietness < cutoff) & (cutoff > 0)).any():
            return given
        warnings.warn(
            "some covariances lack a direction that the training data had, as after a channel is "
            "lost, interpolated or re-referenced; it is filled in from the training mean",
            stacklevel=2,
        )
        # A reference is taken out in the given units. The clamp keeps out channels of other kinds.
        lost, variances = axes * lacking.unsqueeze(-2), units.diagonal(0, -2, -1).unsqueeze(-1)
        touched = lost.square().sum(-1, keepdim=True) > 1e-3
        factors = (variances * touched).amax(-2, keepdim=True) / variances
        # Where `typical` is the identity, what is left of the signal is an orthogonal projection.
        whiten, root = powm(typical, -0.5), sqrtm(typical)
        lost = whiten @ (lost * factors.clamp(1e-3, 1e3).where(touched, 1))
        gap = lost @ torch.linalg.inv_ex(lost.mT @ lost + (~lacking).diag_embed())[0] @ lost.mT
        kept = whiten - gap @ whiten
        rest, count = kept @ x @ kept.mT, (~lacking).sum(-1).clamp_min(1)
        # The gap gets the geometric mean of the other eigenvalues.
        level = ((rest + gap).slogdet()[1] / count).exp()[..., None, None]
        filled = symmetric(root @ (rest + level * gap) @ root) * units
        return torch.where(lacking.any(-1)[..., None, None], filled, given)
