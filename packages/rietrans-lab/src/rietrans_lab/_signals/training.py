"""Trains the members of a `SignalNetwork`, and weighs them on held-out trials."""

import copy
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.centring import Centring, centring_layer
from rietrans_lab._estimator.domains import numbered
from rietrans_lab._estimator.held_out import thirds
from rietrans_lab._estimator.objectives import usual_recipe
from rietrans_lab._estimator.rows import TrainingRows
from rietrans_lab._signals.bands import start_at_telling_bands
from rietrans_lab._signals.network import Layers, Learned, SignalNetwork, covariances_of
from rietrans_lab.training import History, Recipe, Session, train_classifier
from rietrans_lab.training._fingerprint import DataAndOptions
from rietrans_lab.training._loop import train_network
from rietrans_lab.training._runtime import AT_ONCE, evaluating, outputs

_ENOUGH_HELD_OUT = 100
_LEAST = 1e-3  # of a weight, so that there always is a prediction
_SMOOTHING = 0.1
_PRIOR = 2.0  # how strongly the weights are drawn to 1/3 each, against the summed loss


class Plan(NamedTuple):
    epochs: int | None
    learning_rate: float
    batch_size: int
    seed: int
    device: torch.device


Trainer = Callable[[Array, Session, bool], tuple[Tensor, History]]
"""Trains a member on these rows, itself or else a copy, and gives its logits for all trials."""


def _covariance(
    network: SignalNetwork, trials: Trials, training: TrainingRows, plan: Plan
) -> Trainer:
    member, data = network.covariance, covariances_of(trials).numpy()
    inputs = member.inputs(data, member.centring(data, training.domains), training.domains)
    gains = member.scale_weights(inputs)

    def train(rows: Array, session: Session, itself: bool) -> tuple[Tensor, History]:
        layers = (member.layers if itself else copy.deepcopy(member.layers)).to(plan.device)
        weights, answers = training.weights[rows], training.answers[rows]
        rate = member.pace * plan.learning_rate
        recipe = usual_recipe(weights, 1.0, gains, plan.seed, plan.epochs, rate, plan.batch_size)
        history = train_classifier(
            layers, inputs[rows], answers, recipe, session=session, sample_weights=weights
        )
        return outputs(layers, inputs), history

    return train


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


def _learned(member: Learned, trials: Trials, training: TrainingRows, plan: Plan) -> Trainer:
    member.measure(trials)
    x, lengths = member.inputs(trials)
    inputs, view = Trials(x.float().to(plan.device), lengths), member.view
    names, index = numbered(training.domains or [None] * len(x))
    answers, domain = training.answers.to(plan.device), torch.tensor(index, device=plan.device)

    def train(rows: Array, session: Session, itself: bool) -> tuple[Tensor, History]:
        layers = member.layers if itself else copy.deepcopy(member.layers)
        if not view.cosines:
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
        steps = min(max(view.epochs * batches, view.steps[0]), view.steps[1])
        recipe = Recipe(
            plan.epochs or max(3, math.ceil(steps / batches)),
            plan.learning_rate,
            batch_size=plan.batch_size,
            cosine=True,
            seed=plan.seed,
        )
        given: DataAndOptions = {
            "x": inputs.x,
            "rows": places,
            "labels": answers,
            "domains": domain,
        }
        history = train_network(
            model, len(rows), given | {"weights": weights}, loss, None, recipe, session
        )
        with evaluating(layers):
            points = torch.cat([layers(part) for part in inputs.parts(AT_ONCE)])
        if training.domains:
            (points,) = Centring([layers.head.source]).centred(
                [points.double().cpu()], training.domains
            )
        return outputs(layers.head, points.float()), history

    return train


def member_weights(logits: Tensor, answers: Tensor, weights: Tensor) -> Tensor:
    """Those under which the sum of held-out logits [N, classes, members] is most likely.

    The first member stays alone, unless that sum gets more answers right.
    """
    even = np.full(logits.shape[-1], 1 / logits.shape[-1])
    right = logits[torch.arange(len(answers)), answers]

    def cost(at: Array) -> tuple[float, Array]:
        summed = logits @ torch.tensor(at)
        loss = weights @ (summed.logsumexp(-1) - right @ torch.tensor(at))
        slope = weights @ ((summed.softmax(-1).unsqueeze(-1) * logits).sum(1) - right)
        away = at - even
        return float(loss) + _PRIOR * (away @ away), slope.numpy() + 2 * _PRIOR * away

    def fitted(most: float | None) -> Tensor:
        bounds = [(_LEAST, None)] + [(_LEAST, most)] * (len(even) - 1)
        return torch.tensor(scipy.optimize.minimize(cost, even, jac=True, bounds=bounds).x)

    def right_answers(at: Tensor) -> float:
        return float(weights @ ((logits @ at).argmax(-1) == answers).double())

    # Learned filters have more ways to go wrong on another day, so they must earn their vote.
    return max(fitted(_LEAST), fitted(None), key=right_answers)


def train_signal_network(
    network: SignalNetwork, trials: Trials, training: TrainingRows, plan: Plan, session: Session
) -> History:
    """Gives the history of the member with the largest weight."""
    prepare = {"covariance": functools.partial(_covariance, network)}
    prepare |= {name: functools.partial(_learned, m) for name, m in network.learned.items()}
    parts = list(thirds(training.answers.numpy(), training.groups, _ENOUGH_HELD_OUT))
    logits, histories = [], []
    for name, trainer in prepare.items():
        train = trainer(trials, training, plan)
        logits.append(
            [
                train(rest, session._part(f"{name}-{number}"), False)[0][held]
                for number, (rest, held) in enumerate(parts)
            ]
        )
        histories.append(train(np.arange(len(trials.x)), session._part(name), True)[1])
    if parts:
        held = np.concatenate([rows for _, rows in parts])
        stacked = torch.stack(list(map(torch.cat, logits)), -1).double()
        network.weights.copy_(
            member_weights(stacked, training.answers[held], training.weights[held])
        )
    return histories[int(network.weights.argmax())]
