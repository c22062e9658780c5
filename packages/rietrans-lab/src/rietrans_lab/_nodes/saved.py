"""A `NodeModel` as plain data and tensors, and back."""

from rietrans_lab._data.preparation import Preparation
from rietrans_lab._data.samples import check_size
from rietrans_lab._data.units import Units
from rietrans_lab._nodes.model import NodeModel
from rietrans_lab._nodes.network import NodeNetwork
from rietrans_lab._tasks.descriptions import (
    Description,
    Tensors,
    classes_in,
    describe_classes,
    manifold_in,
)
from rietrans_lab.training._runtime import seeded


def describe(model: NodeModel) -> tuple[Description, Tensors]:
    return {
        "task": "nodes",
        "manifold": model.manifold.spec._asdict(),
        "features": model._features,
        "columns": model.columns,
        **describe_classes(model.classes),
        "preparation": model._preparation._asdict(),
        "units": model._units and model._units._asdict(),
    }, dict(model._network.state_dict())


def rebuild(description: Description, tensors: Tensors) -> NodeModel:
    classes, manifold = classes_in(description), manifold_in(description["manifold"])
    check_size("the first layer", (manifold.dim, description["features"]))
    with seeded(0):
        network = NodeNetwork(description["features"], manifold, len(classes)).double()
    network.load_state_dict(tensors)
    preparation = Preparation(**description["preparation"])
    units = Units(**description["units"]) if description.get("units") else None
    return NodeModel._trained(network, classes, description["columns"], preparation, units)
