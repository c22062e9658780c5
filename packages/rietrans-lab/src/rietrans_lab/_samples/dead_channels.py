"""Makes a channel that is constant over time count as one of zeros.

Centring leaves rounding noise in it, which a front end would scale up like any faint channel.
"""

import numpy as np

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array

_CONSTANT = 1e-12  # of a signal's level
_FAINT = 1e-8  # of the largest variance
_UNCORRELATED = 1e-3


def _constant(signals: Array) -> Array:
    return np.asarray(np.ptp(signals, axis=-1) <= _CONSTANT * abs(signals[..., 0]))


def _faint(covariances: Array) -> Array:
    variances = covariances.diagonal(0, -2, -1)
    return np.asarray(variances <= _FAINT * variances.max(-1, keepdims=True))


def _dead_in_covariances(x: Array) -> Array:
    """A channel in small units is faint too, but only a constant never correlates with others."""
    faint, spreads = _faint(x), np.sqrt(abs(x.diagonal(0, -2, -1)))
    alive, rounded = np.zeros((2, *x.shape[1:3]), bool)
    for index in np.flatnonzero(faint.any((1, 2))):
        across = abs(x[index]) * (faint[index, :, :, None] & ~faint[index, :, None])
        scale = spreads[index, :, :, None] * spreads[index, :, None]
        alive |= ((across > _UNCORRELATED * scale) & (scale > 0)).any(-1)
        # Exact zeros beside a variance are by design, as in a diagonal matrix.
        rounded |= across.any(-1) | (spreads[index] == 0)
    return np.asarray(rounded & ~alive)


def dead_channels(data: Array, kind: Kind) -> Array:
    """Which are dead in this training data, [C, channels]."""
    if kind == "vectors":
        return np.zeros(data.shape[1:], bool)
    return np.asarray(_constant(data).all(0)) if kind == "signals" else _dead_in_covariances(data)


def zero_dead_channels(data: Array, kind: Kind, dead: Array) -> Array:
    """With zeros in the `dead` channels, except in the samples where they have come to life."""
    if kind == "covariances" and dead.any():
        quiet = dead & _faint(data)
        return np.where(quiet[..., None] | quiet[..., None, :], 0, data)
    if kind != "signals" or not (constant := _constant(data)).any():
        return data
    # With few columns, a row that is only sometimes flat may be a pixel of an image set, whose
    # level matters. Cut to 24 bits, that level has an exact mean, and so centres to zeros.
    dead = dead | (data.shape[-1] > data.shape[-2])
    fraction, exponent = np.frexp(data[..., 0])
    level = np.where(dead, 0, np.ldexp(fraction.astype(np.float32).astype(float), exponent))
    return np.where(constant[..., None], level[..., None], data)
