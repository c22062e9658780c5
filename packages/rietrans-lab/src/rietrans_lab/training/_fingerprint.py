"""Tells one training from another, so that a checkpoint is taken up only by its own."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rietrans_lab.training._recipe import Recipe

DataAndOptions = dict[str, Tensor | float | None]
"""A task's data and the options of its loss, by name."""

_ENTRIES = 1024
_ROUNDING = 1e-3  # inputs and gains are computed from the data, which machines round differently
_OTHER_RELEASE = ". If nothing has changed, another release prepared or split the data differently"


class ForeignCheckpoint(ValueError):
    """The checkpoint is intact, but belongs to another training."""


def _some_entries(data: Tensor) -> Tensor:
    """The same few entries in every release, since NumPy keeps the stream of this generator."""
    places = np.random.RandomState(0).randint(data.numel(), size=_ENTRIES, dtype=np.int64)
    return data.detach().take(torch.tensor(places, device=data.device)).cpu().nan_to_num()


def fingerprint(recipe: Recipe, given: DataAndOptions) -> dict[str, Tensor]:
    """Whatever is unset or zero is left out, so that a release can add options."""
    gains = {f"gains[{name!r}]": gain for name, gain in recipe.gains.items()}
    settings = {**vars(recipe), "gains": None, **gains, **given}
    return {
        name: _some_entries(v)
        if isinstance(v, Tensor)
        else torch.tensor(float(v), dtype=torch.float64)
        for name, v in settings.items()
        if isinstance(v, Tensor) or v
    }


def check_same(path: Path, saved: dict[str, Tensor], own: dict[str, Tensor]) -> None:
    for name in own | saved:
        before, now = (side.get(name, torch.tensor(0)) for side in (saved, own))
        rounded = name.startswith("gains") or (now.ndim > 0 and now.is_floating_point())
        before, now = before.double(), now.double()
        if (before - now).norm() > rounded * _ROUNDING * now.norm():
            difference = (
                f"other {name}"
                if before.ndim or now.ndim
                else f"{name} = {before.item():.15g}, not {now.item():.15g}"
            )
            raise ForeignCheckpoint(
                f"{path} is from a training with {difference}; repeat that training to resume it, "
                f"or delete the file{_OTHER_RELEASE}"
            )
