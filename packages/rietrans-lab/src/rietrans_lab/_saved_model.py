"""A model as two files: tensors in safetensors, and a description in JSON. Neither holds code."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rietrans
from rietrans.plugins import FrontEnd, Kind, PluginError, front_ends
from rietrans_lab._estimator import RiemannianClassifier
from rietrans_lab._files import read_json, read_tensors, write_json, write_tensors
from rietrans_lab._link_model import LinkModel
from rietrans_lab._network import Layout, Network
from rietrans_lab._runtime import seeded
from rietrans_lab._samples import within_limit

Model = RiemannianClassifier | LinkModel

FORMAT = 1
DESCRIPTION, TENSORS = "model.json", "model.safetensors"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _manifold(spec: dict[str, Any]) -> rietrans.Manifold:
    return rietrans.manifold(spec["name"], *spec["sizes"], **spec["options"])


def _package(front_end: type[FrontEnd] | None) -> str | None:
    """Its class may be private, and renamed in the next version."""
    return None if front_end is None else front_end.__module__.partition(".")[0]


def _front_end(geometry: str, kind: Kind, package: str | None) -> type[FrontEnd] | None:
    """The one that a model was trained with, whatever has been installed since."""
    if package is None:
        return None
    if (found := front_ends(geometry, package=package).get(kind)) is None:
        raise PluginError(
            f"the model takes its {kind} to {geometry} with a front end from {package}; install "
            "that package"
        )
    return found


def _describe_classifier(model: RiemannianClassifier) -> dict[str, Any]:
    network, columns = model._network, getattr(model, "feature_names_in_", None)
    return {
        "task": "classification",
        "parameters": model.get_params(),
        "classes": model.classes_.tolist(),
        "classes_dtype": model.classes_.dtype.str,
        "columns": None if columns is None else columns.tolist(),
        "front_end": _package(network.layout.front_end),
        "shape": network.shape,
        "n_features_in": model.n_features_in_,
        "hidden": network.hidden.spec._asdict(),
        "loss_curve": model.loss_curve_,
    }


def _classifier(description: dict[str, Any], tensors: dict[str, Tensor]) -> RiemannianClassifier:
    model = RiemannianClassifier(**description["parameters"])
    model._check_parameters()
    classes = np.array(description["classes"], description["classes_dtype"])
    if model.kind == "auto" or model.depth > len(tensors):
        raise KeyError("parameters")
    within_limit("a sample", description["shape"])
    front_end = _front_end(model.geometry, model.kind, description["front_end"])
    layout = Layout(
        model.geometry, model.kind, front_end, len(classes), model.depth, model.batch_norm
    )
    with seeded(0):
        # A front end is built from data. What it fits to this stand-in is replaced below.
        data = torch.rand(2, *description["shape"], dtype=torch.float64)
        if model.kind == "covariances":
            data = torch.diag_embed(1 + data[..., 0])
        network = Network(layout, data, _manifold(description["hidden"]))
    network.load_state_dict(tensors)
    model._adopt(network, classes, description["n_features_in"], description["loss_curve"])
    if description["columns"]:
        model.feature_names_in_ = np.array(description["columns"], dtype=object)
    return model


def _link_model(description: dict[str, Any], tensors: dict[str, Tensor]) -> LinkModel:
    manifold, nodes = _manifold(description["manifold"]), description["nodes"]
    if tensors["coordinates"].shape != (len(nodes), manifold.dim):
        raise KeyError("nodes")
    return LinkModel(manifold, nodes, tensors["coordinates"].numpy())


_BUILDERS: dict[str, Callable[[dict[str, Any], dict[str, Tensor]], Model]] = {
    "classification": _classifier,
    "links": _link_model,
}


def save(model: Model, folder: Path) -> None:
    if isinstance(model, LinkModel):
        tensors = {"coordinates": torch.from_numpy(model.coordinates)}
        content = {"task": "links", "manifold": model.manifold.spec._asdict(), "nodes": model.nodes}
    else:
        tensors, content = model._network.state_dict(), _describe_classifier(model)
    write_tensors(folder / TENSORS, tensors)
    head = {"format_version": FORMAT, "sha256": _checksum(folder / TENSORS)}
    write_json(folder / DESCRIPTION, head | content)


def load(folder: str | os.PathLike[str]) -> Model:
    """The model that `rietrans train --out folder` saved. Nothing in its files is executed.

    It is a fitted `RiemannianClassifier`, or for a graph a `LinkModel`.
    """
    path, weights = Path(folder) / DESCRIPTION, Path(folder) / TENSORS
    if not path.is_file():
        raise FileNotFoundError(
            f"{folder} holds no {DESCRIPTION}; `rietrans train DATA --out {folder}` writes one, "
            "and finishes an interrupted run with --resume"
        )
    description = read_json(path)
    if "format_version" not in description:
        raise ValueError(f"{path} was not written by `rietrans train`")
    if (version := description["format_version"]) != FORMAT:
        raise ValueError(
            f"{path} has the format version {version!r}, but this rietrans-lab reads {FORMAT}; "
            "upgrade it"
        )
    if not weights.is_file():
        raise FileNotFoundError(f"{folder} holds no {TENSORS}; copy it along with {DESCRIPTION}")
    if _checksum(weights) != description.get("sha256"):
        raise ValueError(f"{weights} is damaged, cut short or from another run than {path}")
    try:
        return _BUILDERS[description["task"]](description, read_tensors(weights))
    except PluginError:
        raise
    except (KeyError, TypeError, IndexError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ValueError(f"{path} does not describe its model ({reason}); was it edited?") from None
