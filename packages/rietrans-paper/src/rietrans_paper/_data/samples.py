"""Reads labelled samples, and splits them into training, validation and test."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from torch import Tensor

from rietrans_paper._data.files import Array, load_arrays

TRAINING, VALIDATION, TEST = range(3)

_EMG_ONSET, _EMG_WINDOW = 500, 1000  # samples: 2 s for the hand to settle, and 4 s


class Samples(NamedTuple):
    items: list[Tensor] | Tensor
    """Clips [time, joints, 3], signals [time, channels] or complex echoes [time]; or ready
    matrices [N, C, n, n]."""
    labels: Array
    split: Array


def _tensor(x: Array) -> Tensor:
    """In single precision, unless that would round the file's numbers."""
    single, double = (np.complex64, np.complex128) if np.iscomplexobj(x) else (np.float32, float)
    return torch.from_numpy(x.astype(single if np.can_cast(x.dtype, single) else double))


def _clips(arrays: dict[str, Array]) -> list[Tensor]:
    """Without the frames where the sensor lost the skeleton, which are all zero."""
    x, offsets = _tensor(arrays["x"]), arrays["offsets"]
    if offsets.ndim != 1 or offsets.dtype.kind not in "iuf" or (offsets != offsets.round()).any():
        raise ValueError("offsets must be one row of whole numbers")
    offsets = offsets.astype(np.int64)
    if len(offsets) < 2 or offsets[0] or offsets[-1] != len(x) or (np.diff(offsets) < 0).any():
        raise ValueError(f"offsets must rise from 0 to {len(x)}, the number of frames")
    clips = [x[start:end] for start, end in itertools.pairwise(offsets)]
    return [clip[clip.flatten(1).any(1)] for clip in clips]


def _hdm05_11(path: Path) -> Samples:
    a = load_arrays(path, "x", "offsets", "y", "actor")
    trains, validates = np.isin(a["actor"], ["bd", "mm"]), a["actor"] == "bk"
    return Samples(_clips(a), a["y"], np.select([trains, validates], [TRAINING, VALIDATION], TEST))


def _msr_action3d(path: Path) -> Samples:
    a = load_arrays(path, "x", "offsets", "y", "subject", "in_cvpr12")
    subject, used = a["subject"], a["in_cvpr12"]
    split = np.select([subject % 2 == 0, subject == 9], [TEST, VALIDATION], TRAINING)
    return Samples(list(itertools.compress(_clips(a), used)), a["y"][used], split[used])


def _emg(path: Path) -> Samples:
    """Each person's first recording trains; of the second, a third validates and the rest tests."""
    a = load_arrays(path, "x", "y", "session")
    x, y, session = _tensor(a["x"]), a["y"], a["session"]
    changes = np.flatnonzero((y[1:] != y[:-1]) | (session[1:] != session[:-1])) + 1
    starts = np.array(
        [
            start
            for begin, end in itertools.pairwise([0, *changes, len(y)])
            for start in range(begin + _EMG_ONSET, end - _EMG_WINDOW + 1, _EMG_WINDOW)
        ]
    )
    split = np.full(len(starts), TRAINING)
    for recording, sign in itertools.product(np.unique(session)[1::2], np.unique(y)):
        places = np.flatnonzero((session[starts] == recording) & (y[starts] == sign))
        split[places] = np.where(np.arange(len(places)) < len(places) // 3, VALIDATION, TEST)
    return Samples([x[start : start + _EMG_WINDOW] for start in starts], y[starts], split)


def _users_own(path: Path) -> Samples:
    a = load_arrays(path, "x", "y")
    x, y = a["x"], a["y"]
    if x.dtype.kind not in "iufc" or not np.isfinite(x).all():
        raise ValueError("x must hold finite real numbers, or complex ones if it is radar echoes")
    items: list[Tensor] | Tensor
    if np.iscomplexobj(x):
        if x.ndim != 2 or "offsets" in a:
            raise ValueError(
                f"a complex x must be echoes [N, time], without `offsets`; got {list(x.shape)}"
            )
        items = list(_tensor(x))
    elif "offsets" in a and x.shape[2:] == (3,):
        items = _clips(a)
    elif "offsets" not in a and x.ndim in (3, 4) and x.shape[-2] == x.shape[-1]:
        # Nothing has shrunk them, so whitening in float32 could make an eigenvalue negative.
        items = _tensor(x if x.ndim == 4 else x[:, None]).double()
    elif "offsets" not in a and x.ndim == 3:
        items = list(_tensor(x).mT)
        if x.shape[1] > x.shape[2]:
            raise ValueError(
                f"x has {x.shape[1]} channels of {x.shape[2]} time steps; if it is [N, time, "
                "channels], swap its last two axes, and otherwise give the covariances"
            )
    else:
        raise ValueError(
            "x must be matrices [N, (C), n, n], signals [N, channels, time], complex echoes "
            f"[N, time], or with `offsets` frames [frames, joints, 3]; got {list(x.shape)}"
        )
    if "split" not in a and (unused := sorted(a.keys() - {"x", "y", "offsets"})):
        # It may be a misspelt split, or subjects, whom a drawn split would divide.
        raise ValueError(f"there is no `split`, but `{unused[0]}`; add the one or remove the other")
    split = a.get("split", np.full(len(items), TRAINING))
    for name, array in (("y", y), ("split", split)):
        if array.shape != (len(items),):
            raise ValueError(f"{name} must be [{len(items)}], got {list(array.shape)}")
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise ValueError(f"sample {np.isnan(y).argmax()} has the label NaN")
    if len(np.unique(y)) < 2:
        raise ValueError("y must hold at least two classes")
    if split.dtype == bool or not np.isin(split, [TRAINING, VALIDATION, TEST]).all():
        raise ValueError("split must be 0 (training), 1 (validation) or 2 (test)")
    split = split.astype(np.int64)
    if TRAINING not in split:
        raise ValueError("no sample is for training")
    for part, share in ((TEST, 0.5), (VALIDATION, 0.2)):
        if part not in split:
            rest = np.flatnonzero(split == TRAINING)
            _, chosen = train_test_split(rest, test_size=share, stratify=y[rest], random_state=0)
            split[chosen] = part
    return Samples(items, y, split)


_READERS = {"hdm05_11": _hdm05_11, "msr_action3d": _msr_action3d, "emg": _emg}


def read_samples(folder: Path) -> Samples:
    return _READERS.get(folder.name, _users_own)(folder / f"{folder.name}.npz")


def holds_echoes(folder: Path) -> bool:
    """Whether the folder has a readable set of complex signals."""
    try:
        return bool(np.iscomplexobj(load_arrays(folder / f"{folder.name}.npz", "x")["x"]))
    except (ValueError, OSError):
        return False
