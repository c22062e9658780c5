"""Ridge regression of the classes on coordinates, which gives an `MLR` its weights."""

import numpy as np
import scipy.linalg

from rietrans_lab._data.samples import Array, some
from rietrans_lab._estimator.held_out import shuffled_thirds

_PENALTIES = np.logspace(-3, 3, 13)  # in units of a trial's mean squared distance from the centre
_ENOUGH_HELD_OUT = 600
_MOST_SEARCHED = 400  # a penalty against the summed loss hardly depends on the number of trials
_LEAST_SHARE = 1e-5  # of the trace: a penalty that outweighs the rounding of float32 products
_LEAST_SIZE = 1e-6  # or the rounding of constant coordinates would pass for a signal
_TARGET = 8.0  # for one of equally common classes, which gives answers about the size of logits


class Ridge:
    """For float32 `coordinates` [N, dim], which it centres in place. It chooses its own penalty."""

    def __init__(
        self, coordinates: Array, answers: Array, weights: Array, groups: Array | None
    ) -> None:
        self._centre = coordinates.mean(0, float).astype(np.float32)
        self._x = np.subtract(coordinates, self._centre, out=coordinates)
        # All targets vary alike, or a rare class would be shrunk away beside the common ones.
        totals = np.bincount(answers, weights)
        sizes = _TARGET * np.sqrt(totals.mean() / totals)
        self._targets, self._weights = np.diag(sizes)[answers], weights
        self._size = max(np.einsum("nd,nd->n", self._x, self._x).mean(dtype=float), _LEAST_SIZE)
        # One class alone would ask for the model that never names another.
        parts = shuffled_thirds(answers, groups, _ENOUGH_HELD_OUT, seed=0)
        errors = [self._errors(rest, held) for rest, held in parts if np.ptp(answers[held])]
        self._penalty = _PENALTIES[np.sum(errors, 0).argmin()] if errors else 1.0

    def _problem(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Centred and weighted inputs and targets, and the two centres."""
        x, targets, weights = self._x[rows], self._targets[rows], self._weights[rows]
        shares = weights / (weights.sum() or 1)
        centre, prior = shares.astype(np.float32) @ x, shares @ targets
        x -= centre
        x *= (roots := np.sqrt(weights, dtype=np.float32)[:, None])
        return x, roots * (targets - prior), centre, prior

    def _errors(self, rest: Array, held: Array) -> Array:
        """For each penalty."""
        rest, held = (rows[some(len(rows), _MOST_SEARCHED)] for rows in (rest, held))
        x, targets, centre, prior = self._problem(rest)
        values, vectors = np.linalg.eigh((x @ x.T).astype(float))
        left, right = (self._x[held] - centre) @ x.T @ vectors, vectors.T @ targets
        divisors = values.clip(0) + self._size * _PENALTIES[:, None, None]
        errors = left / divisors @ right + prior - self._targets[held]
        errors = errors[..., self._targets[held].any(0)]
        return np.asarray(np.square(errors).sum(-1) @ self._weights[held])

    def solve(self, rows: Array) -> tuple[Array, Array, Array]:
        """From these rows: the weights [classes, dim], their offsets, and all trials' answers."""
        x, targets, centre, _ = self._problem(rows)
        wide = x.shape[1] > len(x)
        gram, targets = x @ x.T if wide else x.T @ x, targets.astype(np.float32)
        gram.flat[:: len(gram) + 1] += max(self._size * self._penalty, _LEAST_SHARE * gram.trace())
        factor = scipy.linalg.cho_factor(gram.T, lower=True, overwrite_a=True)
        solved = scipy.linalg.cho_solve(factor, targets if wide else x.T @ targets).T
        weight = solved @ x if wide else solved
        offset = -weight @ centre.astype(float)
        return weight, offset - weight @ self._centre.astype(float), self._x @ weight.T + offset
