"""Each estimator as plain data and tensors, and back."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

import rietrans
from rietrans.plugins import FrontEnd, Kind, PluginError, front_ends
from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.recordings import Montage
from rietrans_lab._data.samples import check_size
from rietrans_lab._data.units import Units
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.network import Layout, Network
from rietrans_lab._estimator.objectives import Classes, Number, Objective
from rietrans_lab._samples.classifier import RiemannianClassifier
from rietrans_lab._samples.fitted import FittedNetwork
from rietrans_lab._samples.regressor import RiemannianRegressor
from rietrans_lab._signals.classifier import SignalClassifier
from rietrans_lab._signals.fitted import FittedSignals
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.patterns import Patterns
from rietrans_lab._signals.sizes import Sizes
from rietrans_lab._tasks.descriptions import (
    Description,
    Tensors,
    classes_in,
    describe_classes,
    manifold_in,
)
from rietrans_lab.training import History
from rietrans_lab.training._runtime import seeded

SampleModel = RiemannianClassifier | RiemannianRegressor | SignalClassifier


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


def _stand_in(shape: list[int], kind: Kind) -> Tensor:
    """A front end is built from data. What it fits to this is replaced by the saved tensors."""
    check_size("a sample", shape)
    data = torch.rand(2, *shape, dtype=torch.float64)
    return torch.diag_embed(1 + data[..., 0]) if kind == "covariances" else data


def describe(model: SampleModel) -> tuple[Description, Tensors]:
    fitted, columns = model._fitted, getattr(model, "feature_names_in_", None)
    tensors = dict(fitted.network.state_dict())
    description: Description = {"parameters": model.get_params()}
    if isinstance(model, RiemannianRegressor):
        description |= {"task": "regression", "target": model._target._asdict()}
    else:
        description |= {"task": "classification", **describe_classes(model.classes_)}
    description |= {
        "kind": fitted.kind,
        "columns": None if columns is None else columns.tolist(),
        "channels": fitted.montage.channels,
        "rate": fitted.montage.rate,
        "n_features_in": model.n_features_in_,
        "loss_curve": model.loss_curve_,
        "preparation": fitted.preparation._asdict(),
        "units": fitted.units and fitted.units._asdict(),
    }
    if fitted.centring:
        description["domains"] = names = list(fitted.centring.means)
        description["domain_units"] = [fitted.domain_units[name]._asdict() for name in names]
        for view, means in enumerate(zip(*fitted.centring.means.values(), strict=True)):
            tensors[f"domain_means.{view}"] = torch.stack(means)
    if isinstance(fitted, FittedSignals):
        tensors |= {f"patterns.{key}": value for key, value in fitted.patterns._asdict().items()}
        return description | {
            "task": "signals",
            "front_end": _package(fitted.network.covariance.layout.front_end),
            "shape": fitted.shape,
            "sizes": fitted.network.sizes._asdict(),
            "held_out_scores": fitted.scores,
        }, tensors
    return description | {
        "front_end": _package(fitted.network.layout.front_end),
        "shape": fitted.network.shape,
        "hidden": fitted.network.hidden.spec._asdict(),
        "dead_channels": None if fitted.dead is None else np.flatnonzero(fitted.dead).tolist(),
        "alpha": getattr(model, "alpha_", None),
    }, tensors


def _shared(
    description: Description, tensors: Tensors, manifolds: list[rietrans.Manifold]
) -> dict[str, Any]:
    """The fields of any `Fitted`. Takes the domains' means from the tensors."""
    centring, names, units = None, description.get("domains", []), description.get("units")
    if names:
        views = [tensors.pop(f"domain_means.{view}") for view in range(len(manifolds))]
        centring = Centring(
            manifolds, dict(zip(names, map(list, zip(*views, strict=True)), strict=True))
        )
        # Format 2 measured features before their domains' offsets were taken away.
        if "domain_units" not in description and description["parameters"].get("kind") == "vectors":
            units = None
    own_units = zip(names, description.get("domain_units", ()), strict=False)
    return {
        "history": History(description["loss_curve"]),
        "montage": Montage(description.get("channels"), description.get("rate")),
        "preparation": Preparation(**description.get("preparation", {})),
        "centring": centring,
        "units": Units(**units) if units else None,
        "domain_units": {name: Units(**fields) for name, fields in own_units},
    }


def _on_network(description: Description, tensors: Tensors) -> SampleModel:
    model: Any
    objective: Objective
    if description["task"] == "regression":
        model, objective = RiemannianRegressor, Number(**description["target"])
    else:
        model, objective = RiemannianClassifier, Classes(classes_in(description))
    model = model(**description["parameters"])
    model._check_parameters()
    if (kind := description.get("kind", model.kind)) == "auto" or model.depth > len(tensors):
        raise KeyError("parameters")
    front_end = _front_end(model.geometry, kind, description["front_end"])
    layout = Layout(
        model.geometry, kind, front_end, objective.outputs, model.depth, model.batch_norm
    )
    with seeded(0):
        data = _stand_in(description["shape"], kind)
        network = Network(layout, data, manifold_in(description["hidden"]))
    shared = _shared(description, tensors, [network.manifold_for_domains])
    network.load_state_dict(tensors)
    dead = None
    if (places := description.get("dead_channels")) is not None:
        dead = np.zeros(network.shape[:2], bool)
        dead.flat[places] = True
    features = description["n_features_in"]
    fitted = FittedNetwork(network=network, features=features, dead=dead, **shared)
    model._set_fitted(fitted, description.get("alpha", model.alpha))
    model._set_objective(objective)
    return cast(SampleModel, model)


def _on_signals(description: Description, tensors: Tensors) -> SampleModel:
    model, sizes = SignalClassifier(**description["parameters"]), Sizes(**description["sizes"])
    model._check_parameters()
    front_end = _front_end(sizes.geometry, "covariances", description["front_end"])
    with seeded(0):
        data = _stand_in([1, sizes.channels, sizes.channels], "covariances")
        network = SignalNetwork(sizes, front_end, data, description["format_version"] == 2)
    shared = _shared(description, tensors, network.manifolds_for_domains())
    patterns = Patterns(*(tensors.pop(f"patterns.{key}") for key in Patterns._fields))
    network.load_state_dict(tensors)
    shape, scores = tuple(description["shape"]), description.get("held_out_scores", {})
    fitted = FittedSignals(network=network, shape=shape, patterns=patterns, scores=scores, **shared)
    model._set_fitted(fitted, classes_in(description))
    return model


def rebuild(description: Description, tensors: Tensors) -> SampleModel:
    model = (_on_signals if description["task"] == "signals" else _on_network)(description, tensors)
    if description["columns"]:
        model.feature_names_in_ = np.array(description["columns"], dtype=object)
    if model._fitted.preparation.medians is not None:
        model.missing = "median"
    return model
