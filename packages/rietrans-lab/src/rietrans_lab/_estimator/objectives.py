"""What a `Network` is trained to predict, and by which recipe."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from rietrans_lab._data.samples import Array
from rietrans_lab.training import History, Recipe, Session, train_classifier
from rietrans_lab.training._regression import train_regressor

# These and the estimators' defaults were chosen by cross-validation within training parts.
_FEWEST_EPOCHS = 20
_FEWEST_STEPS = 300

_HeldOut = tuple[Tensor, Tensor] | None


def usual_recipe(
    weights: Tensor,
    alpha: float,
    gains: dict[str, float],
    seed: int,
    epochs: int | None,
    learning_rate: float,
    batch_size: int,
) -> Recipe:
    """For samples with these weights."""
    enough = math.ceil(_FEWEST_STEPS / math.ceil(len(weights) / batch_size))
    return Recipe(
        epochs or max(_FEWEST_EPOCHS, enough),
        learning_rate,
        batch_size=batch_size,
        weight_decay=alpha / float(f"{weights.sum():.12g}"),  # as a checkpoint has it, for a count
        gains=gains,
        amsgrad=True,
        cosine=True,
        seed=seed,
    )


class Classes(NamedTuple):
    """One of these labels."""

    labels: Array

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def answers(self, y: Array) -> Tensor:
        if not (known := np.isin(y, self.labels)).all():
            raise ValueError(f"the validation label {y[~known].tolist()[0]!r} is not in training")
        return torch.tensor(self.labels.searchsorted(y))

    def strata(self, answers: Tensor) -> Array:
        return answers.numpy()

    def losses(self, outputs: Tensor, answers: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(outputs, answers, reduction="none")

    def train(
        self,
        layers: Module,
        x: Tensor,
        answers: Tensor,
        weights: Tensor,
        recipe: Recipe,
        held_out: _HeldOut,
        session: Session,
    ) -> History:
        return train_classifier(
            layers, x, answers, recipe, validation=held_out, session=session, sample_weights=weights
        )


class Number(NamedTuple):
    """A number, which the network gives in standard units."""

    centre: float
    spread: float

    @property
    def outputs(self) -> int:
        return 1

    def answers(self, y: Array) -> Tensor:
        return torch.tensor((y - self.centre) / (self.spread or 1))

    def strata(self, answers: Tensor) -> Array:
        return np.zeros(len(answers), int)

    def losses(self, outputs: Tensor, answers: Tensor) -> Tensor:
        return (outputs[:, 0] - answers).square()

    def train(
        self,
        layers: Module,
        x: Tensor,
        answers: Tensor,
        weights: Tensor,
        recipe: Recipe,
        held_out: _HeldOut,
        session: Session,
    ) -> History:
        history = train_regressor(
            layers, x, answers, recipe, validation=held_out, sample_weights=weights, session=session
        )
        return History(history.loss, [self.spread * error for error in history.validation])


Objective = Classes | Number
