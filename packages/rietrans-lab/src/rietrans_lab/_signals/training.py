"""Trains the members of a `SignalNetwork`, and weighs them on held-out trials."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials
from rietrans_lab._estimator.centring import Centring
from rietrans_lab._estimator.held_out import thirds
from rietrans_lab._estimator.rows import TrainingRows
from rietrans_lab._signals.descent import Parts, Plan, learn
from rietrans_lab._signals.learned import Learned
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.ridge import Ridge
from rietrans_lab._signals.views import Covariance, Moments
from rietrans_lab._signals.vote import HeldOut, log_shares
from rietrans_lab.training import History, Session
from rietrans_lab.training._runtime import AT_ONCE

_HELD_OUT_OF_DESCENT, _HELD_OUT = 100, 600  # trials that are enough


class Trained(NamedTuple):
    held_out: list[Array]
    """For each part, the evidence from a copy of the member that was trained without it."""
    offset: Array
    """From the member's logits to its evidence, which leaves out the classes' shares."""


def _coordinates(member: Covariance | Moments, trials: Trials, training: TrainingRows) -> Array:
    m = member.front_end.manifold if isinstance(member, Covariance) else member.head.source
    parts: Iterable[Tensor] = map(member, trials.parts())
    if training.domains:
        centring = Centring([member.manifold_for_domains])
        (points,) = centring.centred([torch.cat(list(parts))], training.domains)
        parts = points.split(AT_ONCE)
    return torch.cat([m.log0(part).flatten(1).float() for part in parts]).numpy()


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
    prior, offset, scores = log_shares(counts), log_shares(totals), {}
    logits, history = learn(network.rhythms, trials, training, few, plan, session)
    learned = Trained([part - prior for part in logits], -prior)
    trained = {
        name: learned if isinstance(member, Learned) else _solve(member, x, training, parts)
        for (name, member), x in zip(network.members.items(), network.inputs(trials), strict=True)
    }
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
