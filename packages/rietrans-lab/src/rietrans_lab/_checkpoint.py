"""Everything that training needs to go on from the end of an epoch."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from rietrans_lab._files import read_tensors, write_tensors
from rietrans_lab._recipe import Recipe


@dataclass
class History:
    """One entry per epoch: the mean training loss, and the validation score if there is one."""

    loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)


def settings_of(recipe: Recipe, count: int) -> dict[str, float]:
    """What a resumed training must share with its checkpoint. Whatever is unset is left out."""
    gains = {f"gains[{name!r}]": gain for name, gain in recipe.gains.items()}
    settings = vars(recipe) | {"gains": None, "samples": count} | gains
    return {name: float(value) for name, value in settings.items() if value}


def _check_same(path: Path, saved: dict[str, float], settings: dict[str, float]) -> None:
    for name in saved | settings:
        before, now = saved.get(name, 0), settings.get(name, 0)
        # Gains are often computed from the data, which another machine rounds differently.
        if not math.isclose(before, now, rel_tol=1e-3 * name.startswith("gains")):
            raise ValueError(
                f"{path} is from a training with {name} = {before:.15g}, not {now:.15g}; repeat "
                "that training to resume it, or delete the file"
            )


@dataclass
class Checkpoint:
    settings: dict[str, float]
    history: History
    network: dict[str, Tensor]
    best: dict[str, Tensor]
    """The network at its best validation score, if training stops early."""
    optimiser: dict[int, dict[str, Tensor]]
    """Empty once training has ended."""
    generator: Tensor = field(default_factory=torch.get_rng_state)

    def write(self, path: Path) -> None:
        parts = {
            name: {key: torch.tensor(value, dtype=torch.float64) for key, value in numbers.items()}
            for name, numbers in (("settings", self.settings), ("history", vars(self.history)))
        }
        parts |= {"network": self.network, "best": self.best, "generator": {"cpu": self.generator}}
        parts |= {str(index): state for index, state in self.optimiser.items()}
        write_tensors(path, {f"{n}/{k}": t for n, part in parts.items() for k, t in part.items()})

    @classmethod
    def read(cls, path: Path, settings: dict[str, float]) -> "Checkpoint | None":
        if not path.exists():
            return None
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in read_tensors(path).items():
            name, _, inner = key.partition("/")
            parts.setdefault(name, {})[inner] = tensor
        if "settings" not in parts:
            raise ValueError(f"{path} is not a checkpoint of training; choose another file")
        _check_same(path, {name: t.item() for name, t in parts.pop("settings").items()}, settings)
        history = History(**{name: curve.tolist() for name, curve in parts.pop("history").items()})
        network, best = parts.pop("network"), parts.pop("best", {})
        generator = parts.pop("generator")["cpu"]
        optimiser = {int(index): part for index, part in parts.items()}
        return cls(settings, history, network, best, optimiser, generator)
