"""Turns what `fit` is given into the rows that train, with their weights, domains and groups."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_array
from torch import Tensor

from rietrans_lab._data.repeats import copies
from rietrans_lab._data.samples import Array, refuse_masked
from rietrans_lab._estimator.domains import Domains, as_domains, numbered


class FitArguments(NamedTuple):
    """The samples and what is said of each, unchecked."""

    x: Any
    y: Any
    weights: Any
    domains: Any
    groups: Any


class TrainingRows(NamedTuple):
    """The samples that train."""

    rows: Array | slice
    answers: Tensor
    weights: Tensor
    """Their own times their classes'. They sum to the number of samples that they stand for."""
    domains: Domains | None
    groups: Array | None
    """What an inner split must not divide: the user's groups, or else equal samples."""


def _as_weights(given: Any, count: int) -> Array:
    if given is None or np.isscalar(given):
        given = np.full(count, 1 if given is None else given)
    refuse_masked("sample_weight", given)
    weights: Array = check_array(given, dtype=np.float64, ensure_2d=False, ensure_all_finite=False)
    if weights.shape != (count,):
        raise ValueError(
            f"x has {count} samples, but sample_weight has shape {list(weights.shape)}"
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight[{bad.argmax()}] is {weights[bad.argmax()]}, but weights must be finite "
            "and not negative"
        )
    if not weights.any():
        raise ValueError("every sample_weight is zero; at least one must be above zero")
    return weights


def _distinct_rows(x: Array, tags: Iterable[object], weights: Array) -> tuple[Array, Array]:
    """The rows to train on and their weights, if samples with equal `x` and `tags` are one.

    A row of weight 0 is left out. With repeats or whole weights, the content sets the order.
    """
    rows = np.flatnonzero(weights)
    if (weights % 1).any():
        return rows, weights[rows]
    digests = np.array(
        [
            hashlib.sha256(sample.tobytes() + repr(tag).encode()).digest()
            for sample, tag in zip(x, tags, strict=True)
        ]
    )
    _, first, places = np.unique(digests[rows], return_index=True, return_inverse=True)
    summed = np.bincount(places, weights[rows])
    return (rows, summed) if (summed == 1).all() else (rows[first], summed)


def training_rows(data: Array, y: Array, answers: Array, given: FitArguments) -> TrainingRows:
    """Without the samples of weight 0, and with repeats as one. `answers` are `y` as numbers."""
    count = len(data)
    domains, named = as_domains(given.domains, count), as_domains(given.groups, count, "groups")
    tags = zip(y.tolist(), domains or [None] * count, strict=True)
    kept, weights = _distinct_rows(data, tags, _as_weights(given.weights, count))
    rows = slice(None) if np.array_equal(kept, np.arange(count)) else kept
    groups = np.array(numbered(named)[1])[rows] if named else copies(data[rows])
    domains = domains and [domains[row] for row in kept]
    return TrainingRows(rows, torch.tensor(answers[rows]), torch.tensor(weights), domains, groups)


def validation_parts(validation: Any, with_domains: bool) -> tuple[Any, Any, Any]:
    """Its samples, answers and domains."""
    parts = [part for part in validation if part is not None] if type(validation) is tuple else []
    if len(parts) != 2 + with_domains:
        raise ValueError("validation must be (X, y), or in a fit with domains (X, y, domains)")
    return parts[0], parts[1], parts[2] if with_domains else None
