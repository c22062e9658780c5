"""A `LinkModel` as plain data and tensors, and back."""

import torch

from rietrans_lab._links.model import LinkModel
from rietrans_lab._tasks.descriptions import Description, Tensors, manifold_in


def describe(model: LinkModel) -> tuple[Description, Tensors]:
    content = {"task": "links", "manifold": model.manifold.spec._asdict(), "nodes": model.nodes}
    return content, {"coordinates": torch.from_numpy(model.coordinates)}


def rebuild(description: Description, tensors: Tensors) -> LinkModel:
    manifold, nodes = manifold_in(description["manifold"]), description["nodes"]
    if tensors["coordinates"].shape != (len(nodes), manifold.dim):
        raise KeyError("nodes")
    return LinkModel(manifold, nodes, tensors["coordinates"].numpy())
