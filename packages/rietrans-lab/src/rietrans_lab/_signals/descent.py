"""Trains the learned filters, and copies of them that have not seen some trials."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.centring import Centring, centring_layer
from rietrans_lab._estimator.domains import numbered
from rietrans_lab._estimator.rows import TrainingRows
from rietrans_lab._signals.bands import start_at_telling_bands
from rietrans_lab._signals.learned import Layers, Learned
from rietrans_lab.training import History, Recipe, Session
from rietrans_lab.training._fingerprint import DataAndOptions
from rietrans_lab.training._loop import train_network
from rietrans_lab.training._runtime import evaluating, outputs

_SMOOTHING = 0.1
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 40, 100, 400


class Plan(NamedTuple):
    epochs: int | None
    learning_rate: float
    batch_size: int
    seed: int
    device: torch.device


Parts = list[tuple[Array, Array]]


class _Classifier(torch.nn.Module):
    """A member's layers, with the centring that training needs between them."""

    def __init__(self, layers: Layers, domains: int) -> None:
        super().__init__()
        self.layers = layers
        self.centring = centring_layer(layers.head.source, domains, 1).float() if domains else None

    def forward(self, inputs: Trials, domain: Tensor) -> Tensor:
        points = self.layers(inputs)
        logits: Tensor = self.layers.head(
            self.centring(points, domain) if self.centring else points
        )
        return logits


def _descend(
    layers: Layers,
    inputs: Trials,
    training: TrainingRows,
    rows: Array,
    plan: Plan,
    session: Session,
) -> History:
    names, index = numbered(training.domains or [None] * len(inputs.x))
    answers, domain = training.answers.to(plan.device), torch.tensor(index, device=plan.device)
    start_at_telling_bands(layers.filters, inputs.at(rows), answers[rows])
    model = _Classifier(layers, len(names) if training.domains else 0).to(plan.device)
    places, weights = torch.tensor(rows), training.weights / training.weights[rows].mean()

    def loss(model: torch.nn.Module, batch: Tensor, _: torch.Generator) -> Tensor:
        own = places[batch]
        logits = model(inputs.at(own), domain[own])
        each = torch.nn.functional.cross_entropy(
            logits, answers[own], reduction="none", label_smoothing=_SMOOTHING
        )
        return each @ weights[own].to(each) / len(own)

    batches = math.ceil(len(rows) / plan.batch_size)
    steps = min(max(_EPOCHS * batches, _FEWEST_STEPS), _MOST_STEPS)
    recipe = Recipe(
        plan.epochs or max(3, math.ceil(steps / batches)),
        plan.learning_rate,
        batch_size=plan.batch_size,
        cosine=True,
        seed=plan.seed,
    )
    given: DataAndOptions = {"x": inputs.x, "rows": places, "labels": answers, "domains": domain}
    return train_network(
        model, len(rows), given | {"weights": weights}, loss, None, recipe, session
    )


def learn(
    member: Learned,
    trials: Trials,
    training: TrainingRows,
    parts: Parts,
    plan: Plan,
    session: Session,
) -> tuple[list[Array], History]:
    """Also gives the logits for each part's held-out trials."""
    x, lengths = member.inputs(trials)
    inputs, held_out = Trials(x.float().to(plan.device), lengths), []
    del x
    member.layers.float().requires_grad_()
    for number, (rest, held) in enumerate(parts):
        twin = copy.deepcopy(member.layers)
        _descend(twin, inputs, training, rest, plan, session._part(f"rhythms-{number}"))
        with evaluating(twin):
            points = torch.cat(list(map(twin, inputs.parts())))
        if training.domains:
            centring = Centring([twin.head.source])
            (points,) = centring.centred([points.double().cpu()], training.domains)
        held_out.append(outputs(twin.head, points[held].float()).numpy())
    rows = np.arange(len(trials.x))
    history = _descend(member.layers, inputs, training, rows, plan, session._part("rhythms"))
    member.cpu().double().requires_grad_(False)
    return held_out, history
