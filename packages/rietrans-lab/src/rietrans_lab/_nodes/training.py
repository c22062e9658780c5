"""Trains any network that gives logits for all nodes of a graph, of which only some have labels."""

from typing import NamedTuple

import torch
from torch import Tensor

from rietrans_lab.training._checkpoint import History
from rietrans_lab.training._fingerprint import DataAndOptions
from rietrans_lab.training._loop import Session, train_network
from rietrans_lab.training._recipe import Recipe
from rietrans_lab.training._runtime import evaluating

_SHARPER = 2  # the factor on the logits that a node is drawn towards
_RAMP = 0.25  # of the epochs, over which that pull sets in


class Known(NamedTuple):
    """Some nodes, and their class indices."""

    nodes: Tensor
    labels: Tensor


def train_nodes(
    network: torch.nn.Module,
    graph: tuple[Tensor, Tensor],
    training: Known,
    weights: Tensor,
    validation: Known | None,
    recipe: Recipe,
    session: Session,
) -> History:
    """`network(*graph)` are the logits, and `weights` has an entry for each class.

    Beside the cross-entropy, the loss draws every node's probabilities under dropout towards a
    sharper form of those without. So nodes without labels train too.
    """
    device = graph[0].device
    nodes, labels, weights = (t.to(device) for t in (*training, weights))
    # A buffer, so that a checkpoint holds it.
    network.register_buffer("steps", steps := torch.zeros((), device=device))

    def settled() -> Tensor:
        with evaluating(network):
            logits: Tensor = network(*graph)
        return logits

    def loss(parallel: torch.nn.Module, batch: Tensor, _: torch.Generator) -> Tensor:
        own, aim = session._team.share(batch), (_SHARPER * settled()).softmax(-1)
        logits = parallel(*graph)
        total = torch.nn.functional.cross_entropy(
            logits[nodes[own]], labels[own], weights, reduction="sum"
        )
        pull = (steps.add_(1) / (_RAMP * recipe.epochs)).clamp_max(1)
        gap: Tensor = (logits.softmax(-1) - aim).square().sum(-1).mean()
        return total / len(batch) + pull * gap / session._team.size

    def accuracy() -> float:
        assert validation is not None
        logits = settled().cpu()[validation.nodes]
        right = int((logits.argmax(-1) == validation.labels).sum())
        return torch.nan if logits.isnan().any() else right / len(logits)

    given: DataAndOptions = {"x": graph[0], "nodes": nodes, "labels": labels, "weights": weights}
    validate = accuracy if validation else None
    history = train_network(network, len(nodes), given, loss, validate, recipe, session)
    del network.steps
    return history
