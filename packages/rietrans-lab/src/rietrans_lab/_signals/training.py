"""Trains the members of a `SignalNetwork`, and weighs them on held-out trials."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.centring import Centring, centring_layer
from rietrans_lab._estimator.domains import numbered
from rietrans_lab._estimator.held_out import thirds
from rietrans_lab._estimator.rows import TrainingRows
from rietrans_lab._signals.bands import start_at_telling_bands
from rietrans_lab._signals.learned import Layers, Learned
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.ridge import Ridge
from rietrans_lab._signals.views import Covariance, Moments
from rietrans_lab._signals.vote import HeldOut, log_shares
from rietrans_lab.training import History, Recipe, Session
from rietrans_lab.training._fingerprint import DataAndOptions
from rietrans_lab.training._loop import train_network
from rietrans_lab.training._runtime import AT_ONCE, evaluating, outputs

_HELD_OUT_OF_DESCENT, _HELD_OUT = 100, 600  # trials that are enough
_SMOOTHING = 0.1
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 40, 100, 400


class Plan(NamedTuple):
    epochs: int | None
    learning_rate: float
    batch_size: int
    seed: int
    device: torch.device


Parts = list[tuple[Array, Array]]


class Trained(NamedTuple):
    held_out: list[Array]
    """For each part, the evidence from a copy of the member that was trained without it."""
    offset: Array
    """From the member's logits to its evidence, which leaves out the classes' shares."""


def _coordinates(member: Covariance | Moments, trials: Trials, training: TrainingRows) -> Array:
    m = member.front_end.manifold if isinstance(member, Covariance) else member.head.source
    points: Iterator[Tensor] = map(member, trials.parts())
    if training.domains:
        centring = Centring([member.manifold_for_domains])
        points = iter(
            centring.centred([torch.cat(list(points))], training.domains)[0].split(AT_ONCE)
        )
    out, done = np.empty((len(trials.x), member.head.weight[0].numel()), np.float32), 0
    for part in points:
        out[done : (done := done + len(part))] = m.log0(part).flatten(1).numpy()
    return out


def _solve(
    member: Covariance | Moments, trials: Trials, training: TrainingRows, parts: Parts
) -> Trained:
    """With γ = 0 an `MLR` is linear in the coordinates, on every geometry."""
    coordinates = _coordinates(member, trials, training)
    ridge = Ridge(coordinates, training.answers.numpy(), training.weights.numpy(), training.groups)
    held_out = [ridge.solve(rest)[2][held] for rest, held in parts]
    weight, offset, _ = ridge.solve(np.arange(len(coordinates)))
    member.head.weight.copy_(torch.tensor(weight).view_as(member.head.weight))
    return Trained(held_out, offset)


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


def _learn(
    member: Learned,
    trials: Trials,
    training: TrainingRows,
    parts: Parts,
    plan: Plan,
    session: Session,
) -> tuple[Trained, History]:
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
    offset = -log_shares(np.bincount(training.answers.numpy()))
    return Trained([logits + offset for logits in held_out], offset), history


def train_signal_network(
    network: SignalNetwork, trials: Trials, training: TrainingRows, plan: Plan, session: Session
) -> tuple[History, dict[str, float]]:
    """Gives the history of the learned filters, and the members' held-out scores."""
    answers, given = training.answers.numpy(), training.weights.numpy()
    # A ridge that fits nearly every trial would ignore a class's weight. So the members get only
    # the weights within each class, and those of the classes shift the logits at the end.
    counts, totals = np.bincount(answers), np.bincount(answers, given)
    usual = (totals / counts)[answers]
    weights = np.divide(given, usual, out=np.ones_like(given), where=usual > 0)
    training = training._replace(weights=torch.tensor(weights))
    few = list(thirds(answers, training.groups, _HELD_OUT_OF_DESCENT))
    parts = list(thirds(answers, training.groups, _HELD_OUT))
    learned, history = _learn(network.rhythms, trials, training, few, plan, session)
    trained = {
        name: learned if isinstance(member, Learned) else _solve(member, x, training, parts)
        for (name, member), x in zip(network.members.items(), network.inputs(trials), strict=True)
    }
    prior, offset, scores = log_shares(counts), log_shares(totals), {}
    if parts:
        rows = np.concatenate([held for _, held in parts])
        held_out = HeldOut(prior, answers[rows], weights[rows])
        evidence = {name: np.concatenate(member.held_out) for name, member in trained.items()}
        solved = {name: own for name, own in evidence.items() if name != "rhythms"}
        vote = held_out.vote(list(solved.values()), evidence["rhythms"])
        by_name = dict(zip(solved, vote.solved, strict=True), rhythms=vote.learned)
        offset += vote.prior * prior
        network.weights.copy_(torch.tensor([by_name[name] for name in trained]))
        common = len(evidence["rhythms"])
        each = ((name, held_out.score(own[:common])) for name, own in evidence.items())
        scores = {name: score for name, score in each if score is not None}
    offsets = torch.tensor(np.stack([member.offset for member in trained.values()], -1))
    network.offset.copy_(offsets @ network.weights + torch.tensor(offset))
    return history, scores
