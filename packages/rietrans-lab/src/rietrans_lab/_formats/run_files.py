"""The files of a saved run: their names, and JSON and tensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from rietrans_lab.files import atomic_write

DESCRIPTION, TENSORS, METRICS = "model.json", "model.safetensors", "metrics.json"
CURVES, CONFUSION = "learning-curves.png", "confusion-matrix.png"
DISK, COORDINATES = "embedding.png", "embedding.csv"
FILTERS, ERRORS = "learned-filters.png", "predicted-against-true.png"
PREDICTIONS = "predictions.csv"
EVERY_RUNS = CURVES, METRICS, TENSORS, DESCRIPTION
DETAILS = {
    "classification": (CONFUSION,),
    "signals": (CONFUSION, FILTERS),
    "regression": (ERRORS,),
    "links": (DISK, COORDINATES),
    "nodes": (CONFUSION, PREDICTIONS),
}
"""The further files of a run, by the task in its description."""
# In the order of publication. The description comes last, since it makes the folder a model.
RESULTS = (*dict.fromkeys(name for names in DETAILS.values() for name in names), *EVERY_RUNS)


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is damaged or cut short ({error})") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} was not written by `rietrans train`")
    return content


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    layout = torch.contiguous_format
    own = {key: t.detach().to("cpu", copy=True, memory_format=layout) for key, t in tensors.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(own))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged or cut short ({error})") from None
