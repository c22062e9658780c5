"""Checks samples, and names the first bad one."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from torch import Tensor

from rietrans.kernels import SLACK
from rietrans.plugins import Kind

Array = NDArray[Any]

MOST_NUMBERS = 1 << 28
MOST_CHANNELS = 1024
_LARGEST = 1e60  # fourth powers stay finite
SHAPES = (
    "vectors [N, d], covariances [N, n, n] or [N, C, n, n], "
    "or signals [N, channels, time] or [N, C, channels, time]"
)


def within_limit(what: str, shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_NUMBERS:
        raise ValueError(
            f"{what} would hold {math.prod(shape):,} numbers (shape {list(shape)}), beyond the "
            f"limit of {MOST_NUMBERS:,}; use fewer or smaller samples"
        )


def _first(bad: Array) -> list[int]:
    return [int(i) for i in np.unravel_index(bad.argmax(), bad.shape)]


def refuse_masked(name: str, values: object) -> None:
    """A conversion would drop the mask, and uncover whatever lies beneath it."""
    if isinstance(values, np.ma.MaskedArray) and (mask := np.ma.getmaskarray(values)).any():
        raise ValueError(f"{name}{_first(mask)} is masked; drop that sample or fill in the value")


def as_numbers(x: Any) -> Array:
    """Finite float64 numbers, with the samples along the first axis."""
    refuse_masked("x", x)
    if isinstance(x, Tensor):
        within_limit("x", x.shape)
        x = x.detach().cpu().numpy()
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim and x.dtype == object):
        for index, sample in enumerate(x):
            refuse_masked(f"x[{index}]", sample)
            if np.shape(sample) != np.shape(x[0]):
                raise ValueError(
                    f"x is ragged: x[{index}] has shape {list(np.shape(sample))}, but x[0] has "
                    f"{list(np.shape(x[0]))}; cut signals to one length, or pass their covariances"
                )
        x = list(x)
    within_limit("x", getattr(x, "shape", ()))
    # In C order, since torch refuses the negative strides that SciPy's filters leave.
    numbers: Array = check_array(
        x, dtype=np.float64, order="C", allow_nd=True, ensure_all_finite=False
    )
    within_limit("x", numbers.shape)
    if numbers.ndim > 4 or not numbers.size:
        raise ValueError(f"x has shape {list(numbers.shape)}, but must be {SHAPES}")
    if (bad := ~((numbers < _LARGEST) & (numbers > -_LARGEST))).any():
        place = _first(bad)
        value = "NaN" if np.isnan(numbers[*place]) else numbers[*place]
        raise ValueError(
            f"x{place} is {value}, not a finite number below {_LARGEST:g}; "
            "drop that sample or fill in the value"
        )
    return numbers


def kind_of(x: Array, kind: Kind | Literal["auto"]) -> Kind:
    if kind != "auto":
        return kind
    return "vectors" if x.ndim == 2 else "covariances" if x.shape[-1] == x.shape[-2] else "signals"


def channelled(x: Array, kind: Kind) -> Array:
    """[N, 1, d] or [N, C, rows, columns], as front ends take it."""
    if kind == "vectors":
        return x.reshape(len(x), 1, -1)
    if x.ndim == 2 or (kind == "covariances" and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"x has shape {list(x.shape)}, so it is not {kind}; x must be {SHAPES}")
    if kind == "signals" and x.shape[-1] < 2:
        raise ValueError(f"x has shape {list(x.shape)}, but signals need at least 2 time steps")
    if (channels := x.shape[-2]) > MOST_CHANNELS:
        raise ValueError(
            f"x has {channels:,} channels (shape {list(x.shape)}), beyond the limit of "
            f"{MOST_CHANNELS:,}; x must be {SHAPES}"
        )
    within_limit("the covariances", (*x.shape[:-1], channels))
    return x if x.ndim == 4 else x[:, None]


def _asymmetric(x: Array) -> Array:
    return np.asarray(abs(x - x.swapaxes(-2, -1)).max((-2, -1)) > SLACK * abs(x).max((-2, -1)))


def _check_covariances(x: Array) -> None:
    """Singular matrices pass: the front ends shrink them."""
    if (bad := _asymmetric(x)).any():
        raise ValueError(
            f"the matrix x{_first(bad)} is not symmetric, so it is no covariance; if the samples "
            'are signals or images, say kind="signals" or "vectors" (--kind in the command)'
        )
    values = torch.linalg.eigvalsh(torch.tensor(x)).numpy()
    if (bad := (values[..., 0] < -SLACK * values[..., -1]) | ~x.any((-2, -1))).any():
        index = _first(bad)
        raise ValueError(
            f"the matrix x{index} is not positive definite: its eigenvalues run from "
            f"{values[*index, 0]:.3g} to {values[*index, -1]:.3g}; drop it, or check how it was "
            "made (a correlation matrix needs its ones on the diagonal)"
        )


def checked(x: Array, kind: Kind) -> Array:
    """`channelled`, if the samples are valid ones of their kind."""
    data = channelled(x, kind)
    if kind == "covariances":
        _check_covariances(x)
    return data


def check_like(x: Array, kind: Kind, shape: tuple[int, ...]) -> None:
    """Refuse samples unlike the training data's, which had `shape`. Signals may be longer."""
    if kind == "vectors":
        if (features := math.prod(x.shape[1:])) != shape[-1]:
            raise ValueError(
                f"X has {features} features, but RiemannianClassifier is expecting {shape[-1]} "
                "features as input"
            )
        return
    given = (1, *x.shape[1:]) if x.ndim == 3 else x.shape[1:]
    if len(given) != 3 or given[:2] != shape[:2] or (kind == "covariances" and given != shape):
        sizes = [*(shape[:1] if shape[0] > 1 else ()), shape[1]]
        wanted = ", ".join(map(str, [*sizes, "time" if kind == "signals" else shape[2]]))
        raise ValueError(
            f"the model takes {kind} of {shape[1]} channels, with shape [N, {wanted}], but x has "
            f"shape {list(x.shape)}; give it the channels that it was trained on, and a first axis "
            "even for one sample"
        )
    if kind == "signals" and given[2] == given[1] != shape[2] and not _asymmetric(x).any():
        raise ValueError("the model was trained on signals, but x holds covariances; give signals")
