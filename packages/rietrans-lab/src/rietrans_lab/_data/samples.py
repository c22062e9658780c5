"""Checks samples, and names the first bad one."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from torch import Tensor

from rietrans.kernels.checks import COMPLEX_ADVICE, SLACK
from rietrans.plugins import Kind

Array = NDArray[Any]

MOST_NUMBERS = 1 << 28
MOST_CHANNELS = 1024
LARGEST = 1e60  # fourth powers stay finite
SHAPES = (
    "vectors [N, d], covariances [N, n, n] or [N, C, n, n], "
    "or signals [N, channels, time] or [N, C, channels, time]"
)


def check_size(what: str, shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_NUMBERS:
        raise ValueError(
            f"{what} would hold {math.prod(shape):,} numbers (shape {list(shape)}), beyond the "
            f"limit of {MOST_NUMBERS:,}; use fewer or smaller samples"
        )


def _first_true(bad: Array) -> list[int]:
    return [int(i) for i in np.unravel_index(bad.argmax(), bad.shape)]


def refuse_masked(name: str, values: object) -> None:
    """A conversion would drop the mask, and uncover whatever lies beneath it."""
    if isinstance(values, np.ma.MaskedArray) and (mask := np.ma.getmaskarray(values)).any():
        raise ValueError(
            f"{name}{_first_true(mask)} is masked; drop that sample or fill in the value"
        )


def as_list_of_arrays(arrays: Sequence[Array]) -> Array:
    """Samples of different shapes, as one axis of objects."""
    return np.fromiter(arrays, object, len(arrays))


def is_ragged(x: Any) -> bool:
    listed = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)
    return listed and len(set(map(np.shape, x))) > 1


def from_tensor(x: Tensor) -> Array:
    """NumPy has no bfloat16, which a network gives under autocast."""
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)


def as_numbers(x: Any, allow_nan: bool = False) -> Array:
    """Finite float64 numbers, with the samples along the first axis."""
    refuse_masked("x", x)
    if isinstance(x, Tensor):
        check_size("x", x.shape)
        x = from_tensor(x)
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim and x.dtype == object):
        x = [from_tensor(sample) if isinstance(sample, Tensor) else sample for sample in x]
        for index, sample in enumerate(x):
            refuse_masked(f"x[{index}]", sample)
            if np.shape(sample) != np.shape(x[0]):
                raise ValueError(
                    f"x is ragged: x[{index}] has shape {list(np.shape(sample))}, but x[0] has "
                    f"{list(np.shape(x[0]))}; cut signals to one length, or pass their covariances"
                )
    check_size("x", getattr(x, "shape", ()))
    if np.iscomplexobj(x[0] if isinstance(x, list) and x else x if hasattr(x, "dtype") else 0):
        raise ValueError(f"Complex data not supported: {COMPLEX_ADVICE}")
    # In C order, since torch refuses the negative strides that SciPy's filters leave.
    numbers: Array = check_array(
        x, dtype=np.float64, order="C", allow_nd=True, ensure_all_finite=False
    )
    check_size("x", numbers.shape)
    if numbers.ndim > 4 or not numbers.size:
        raise ValueError(f"x has shape {list(numbers.shape)}, but must be {SHAPES}")
    bad = ~((numbers < LARGEST) & (numbers > -LARGEST))
    if (bad := bad & ~np.isnan(numbers) if allow_nan else bad).any():
        place = _first_true(bad)
        value = "NaN" if np.isnan(numbers[*place]) else numbers[*place]
        raise ValueError(
            f"x{place} is {value}, not a finite number below {LARGEST:g}; "
            "drop that sample or fill in the value"
        )
    return numbers


def time_first(shape: Sequence[int]) -> ValueError:
    return ValueError(
        f"x has shape {list(shape)}, so {shape[-2]} channels of {shape[-1]} time steps; if it is "
        "[N, time, channels], swap the last two axes (--channels-last in the command), and if it "
        'holds short signals or sets, say kind="signals" (--kind signals)'
    )


def finite(out: Tensor) -> Tensor:
    """A model's outputs for each sample, if they are all finite."""
    if len(bad := (~out.isfinite()).nonzero()):
        raise ValueError(
            f"x[{int(bad[0, 0])}] is so unlike the training data that it has no prediction; "
            "check its units"
        )
    return out


def _bands_last(x: Array) -> bool:
    if x.ndim != 4 or x.shape[1] != x.shape[2] or x.shape[1] < 2:
        return False
    in_place = x.shape[2] == x.shape[3] and not asymmetric(x).any()
    return not in_place and not asymmetric(np.moveaxis(x, -1, 1)).any()


def kind_of(x: Array, kind: Kind | Literal["auto"]) -> Kind:
    """A user who names the kind as signals has settled what the axes are."""
    if kind in ("auto", "covariances") and _bands_last(x):
        raise ValueError(
            f"x has shape {list(x.shape)} and looks like covariances with the bands last, "
            "[N, n, n, C]; make it [N, C, n, n] with numpy.moveaxis(x, -1, 1), or say "
            'kind="signals" (--kind in the command)'
        )
    if kind != "auto":
        return kind
    if x.ndim > 2 and x.shape[-1] < x.shape[-2] <= MOST_CHANNELS:  # more are refused
        raise time_first(x.shape)
    return "vectors" if x.ndim == 2 else "covariances" if x.shape[-1] == x.shape[-2] else "signals"


def with_channel_axis(x: Array, kind: Kind) -> Array:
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
            f"{MOST_CHANNELS:,}; is it [N, time, channels]? x must be {SHAPES}"
        )
    check_size("the covariances", (*x.shape[:-1], channels))
    return x if x.ndim == 4 else x[:, None]


def asymmetric(x: Array) -> Array:
    return np.asarray(abs(x - x.swapaxes(-2, -1)).max((-2, -1)) > SLACK * abs(x).max((-2, -1)))


def _check_covariances(x: Array) -> None:
    """Singular matrices pass: the front ends shrink them."""
    if (bad := asymmetric(x)).any():
        raise ValueError(
            f"the matrix x{_first_true(bad)} is not symmetric, so it is no covariance; if the "
            'samples are signals or images, say kind="signals" or "vectors" (--kind in the command)'
        )
    values = torch.linalg.eigvalsh(torch.tensor(x)).numpy()
    if (bad := (values[..., 0] < -SLACK * values[..., -1]) | ~x.any((-2, -1))).any():
        index = _first_true(bad)
        raise ValueError(
            f"the matrix x{index} is not positive definite: its eigenvalues run from "
            f"{values[*index, 0]:.3g} to {values[*index, -1]:.3g}; drop it, or check how it was "
            "made (a correlation matrix needs its ones on the diagonal)"
        )


def as_kind(x: Array, kind: Kind) -> Array:
    """`with_channel_axis`, if the samples are valid ones of their kind."""
    data = with_channel_axis(x, kind)
    if kind == "covariances":
        _check_covariances(x)
    return data


def check_like(x: Array, kind: Kind, shape: tuple[int, ...], estimator: str) -> None:
    """Refuse samples unlike the training data's, which had `shape`. Signals may be longer."""
    if kind == "vectors":
        if (features := math.prod(x.shape[1:])) != shape[-1]:
            raise ValueError(
                f"X has {features} features, but {estimator} is expecting {shape[-1]} "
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
    if kind == "signals" and given[2] == given[1] != shape[2] and not asymmetric(x).any():
        raise ValueError("the model was trained on signals, but x holds covariances; give signals")


def some(count: int, most: int) -> Array:
    """A fixed sample of rows, in order. Evenly spaced ones might miss a class that alternates."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
