"""Everything that training needs to go on from the end of an epoch."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from rietrans_lab._files import read_tensors, write_tensors
from rietrans_lab._fingerprint import check_same


@dataclass
class History:
    """One entry per epoch: the mean training loss, and the validation score if there is one."""

    loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)


@dataclass
class Checkpoint:
    fingerprint: dict[str, Tensor]
    history: History
    network: dict[str, Tensor]
    best: dict[str, Tensor]
    """The network at its best validation score, if training stops early."""
    optimiser: dict[str, dict[str, Tensor]]
    """Adam's state by the parameter's name. Empty once training has ended."""
    generator: Tensor = field(default_factory=torch.get_rng_state)

    def write(self, path: Path) -> None:
        curves = {k: torch.tensor(v, dtype=torch.float64) for k, v in vars(self.history).items()}
        parts = {
            "fingerprint": self.fingerprint,
            "history": curves,
            "network": self.network,
            "best": self.best,
            "optimiser": {f"{n}/{k}": t for n, s in self.optimiser.items() for k, t in s.items()},
            "generator": {"cpu": self.generator},
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tensors(path, {f"{n}/{k}": t for n, part in parts.items() for k, t in part.items()})

    @classmethod
    def read(cls, path: Path, fingerprint: dict[str, Tensor]) -> "Checkpoint | None":
        if not path.exists():
            return None
        parts: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in read_tensors(path).items():
            name, _, inner = key.partition("/")
            parts[name][inner] = tensor
        if "fingerprint" not in parts:
            raise ValueError(f"{path} is not a checkpoint of training; choose another file")
        check_same(path, parts["fingerprint"], fingerprint)
        history = History(**{name: curve.tolist() for name, curve in parts["history"].items()})
        optimiser: dict[str, dict[str, Tensor]] = {}
        for key, tensor in parts["optimiser"].items():
            name, _, inner = key.rpartition("/")
            optimiser.setdefault(name, {})[inner] = tensor
        networks = parts["network"], parts["best"]
        return cls(fingerprint, history, *networks, optimiser, parts["generator"]["cpu"])
