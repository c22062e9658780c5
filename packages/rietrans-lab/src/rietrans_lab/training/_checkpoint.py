"""Everything that training needs to go on from the end of an epoch."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.run_files import read_tensors, write_tensors
from rietrans_lab.files import digest
from rietrans_lab.training._fingerprint import check_same

_CHECKSUM = "checksum/sha256"
_PARTS = {"fingerprint", "history", "network", "best", "optimiser", "generator"}


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    parts: list[str | Array] = []
    for key, tensor in sorted(tensors.items()):
        content = tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        parts += f"{key} {tensor.dtype} {list(tensor.shape)}", content
    return torch.tensor(list(bytes.fromhex(digest(parts))), dtype=torch.uint8)


def read_parts(path: Path) -> dict[str, dict[str, Tensor]]:
    """A checkpoint's tensors by part. Those that version 0.1.0 wrote have no checksum."""
    advice = "delete it to start that training again"
    try:
        tensors = read_tensors(path)
    except ValueError as error:
        raise ValueError(f"{error}; if it was a checkpoint, {advice}") from None
    stored = tensors.pop(_CHECKSUM, None)
    parts: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        name, _, inner = key.partition("/")
        parts[name][inner] = tensor
    if stored is None and "fingerprint" not in parts:
        raise ValueError(f"{path} is not a checkpoint of training; choose another file")
    # An unknown part may be the checksum, with its name damaged.
    if not (parts.keys() <= _PARTS if stored is None else stored.equal(_checksum(tensors))):
        raise ValueError(f"{path} is damaged: its checksum is wrong; {advice}")
    return parts


@dataclass
class History:
    """The course of a training, with one entry per epoch.

    Args:
        loss: The mean training loss.
        validation: The validation score; empty without validation data.

    Examples:
        >>> from rietrans_lab.training import Recipe, train_classifier
        >>> x, labels = torch.randn(20, 3), torch.arange(20) % 2
        >>> history = train_classifier(torch.nn.Linear(3, 2), x, labels, Recipe(epochs=4))
        >>> len(history.loss), history.validation
        (4, [])
    """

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
    generators: dict[str, Tensor]
    """The states of torch's own, by the kind of device."""

    def write(self, path: Path) -> None:
        curves = {k: torch.tensor(v, dtype=torch.float64) for k, v in vars(self.history).items()}
        parts = {
            "fingerprint": self.fingerprint,
            "history": curves,
            "network": self.network,
            "best": self.best,
            "optimiser": {f"{n}/{k}": t for n, s in self.optimiser.items() for k, t in s.items()},
            "generator": self.generators,
        }
        tensors = {f"{n}/{k}": t for n, part in parts.items() for k, t in part.items()}
        write_tensors(path, tensors | {_CHECKSUM: _checksum(tensors)})

    @classmethod
    def read(cls, path: Path, fingerprint: dict[str, Tensor]) -> "Checkpoint | None":
        if not path.exists():
            return None
        parts = read_parts(path)
        check_same(path, parts["fingerprint"], fingerprint)
        history = History(**{name: curve.tolist() for name, curve in parts["history"].items()})
        optimiser: dict[str, dict[str, Tensor]] = {}
        for key, tensor in parts["optimiser"].items():
            name, _, inner = key.rpartition("/")
            optimiser.setdefault(name, {})[inner] = tensor
        networks = parts["network"], parts["best"]
        return cls(fingerprint, history, *networks, optimiser, parts["generator"])
