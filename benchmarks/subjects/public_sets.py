"""The public sets of docs/accuracy.md, as inputs with their splits."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
import scipy.signal
from sklearn.model_selection import StratifiedKFold, train_test_split


class Problem(NamedTuple):
    """One model's data. A set's score is the mean over its problems."""

    x: np.ndarray
    y: np.ndarray
    training: np.ndarray
    testing: np.ndarray
    groups: np.ndarray | None = None
    """What validation inside the training part must keep together."""


def folder(name: str) -> Path:
    return Path(os.environ["RIETRANS_DATA"]) / name


def ridged(matrix: np.ndarray) -> np.ndarray:
    return matrix + 1e-3 * matrix.trace() / len(matrix) * np.eye(len(matrix))


def covariances(series) -> np.ndarray:
    return np.stack([ridged(np.cov(np.asarray(one, float))) for one in series])


def parted(x, y, training, testing, groups=None) -> Problem:
    return Problem(x, np.asarray(y), np.flatnonzero(training), np.flatnonzero(testing), groups)


def in_folds(x, y) -> list[Problem]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(x, y)
    return [Problem(x, y, *fold) for fold in folds]


def bci4_2a_a09() -> list[Problem]:
    data = scipy.io.loadmat(folder("bci4_2a_a09") / "MotorImagery.mat", simplify_cells=True)["data"]
    first = np.arange(576) < 288
    return [parted(data["data"].transpose(2, 0, 1), data["labels"].astype(int), first, ~first)]


def ssvep_exo() -> list[Problem]:
    data = dict(np.load(folder("ssvep_exo") / "ssvep_exo.npz"))
    bands = [
        scipy.signal.butter(4, (f - 1, f + 1), "bandpass", fs=64, output="sos")
        for f in (13, 17, 21)
    ]
    filtered = np.concatenate([scipy.signal.sosfiltfilt(band, data["x"]) for band in bands], 1)
    x, problems = covariances(filtered[..., 64:]), []
    for subject in np.unique(data["subject"]):
        own = data["subject"] == subject
        last = data["session"] == data["session"][own].max()
        problems.append(parted(x, data["y"], own & ~last, last))
    return problems


def emg() -> list[Problem]:
    data = dict(np.load(folder("emg") / "emg.npz"))
    changes = np.flatnonzero((np.diff(data["y"]) != 0) | (np.diff(data["session"]) != 0)) + 1
    starts, runs = np.array(
        [
            (start, run)
            for run, (begin, end) in enumerate(itertools.pairwise([0, *changes, len(data["y"])]))
            for start in range(begin + 500, end - 249, 250)
        ]
    ).T
    x = covariances(data["x"][start : start + 250].T for start in starts)
    y, session = data["y"][starts], data["session"][starts]
    return [parted(x, y, session == first, session == first + 1, runs) for first in (0, 2)]


def connectomes() -> list[Problem]:
    values, labels = (
        np.loadtxt(folder("connectomes") / f"train_{part}.csv", delimiter=",", skiprows=1)[:, 1:]
        for part in ("FNC", "labels")
    )
    x, y = np.zeros((len(values), 28, 28)), labels[:, 0].astype(int)
    x[:, *np.triu_indices(28, 1)] = values
    x = x + x.transpose(0, 2, 1) + np.eye(28)
    return in_folds(x, y)


def abide() -> list[Problem]:
    data = np.load(folder("abide") / "abide.npz")
    return in_folds(data["x"].astype(float), data["y"])


def japanese_vowels() -> list[Problem]:
    x, y = [], []
    for part in ("TRAIN", "TEST"):
        text = (folder("japanese_vowels") / f"JapaneseVowels_{part}.ts").read_text("utf-8")
        for line in text.partition("@data")[2].split():
            *channels, label = line.split(":")
            series = np.array([channel.split(",") for channel in channels], float)
            x.append(ridged(series @ series.T / series.shape[1]))
            y.append(label)
    first = np.arange(len(y)) < 270
    return [parted(np.stack(x), y, first, ~first)]


def hdm05_11() -> list[Problem]:
    data = dict(np.load(folder("hdm05_11") / "hdm05_11.npz"))
    frames = (data["x"][:, 1:] - data["x"][:, :1]).reshape(-1, 90)
    x = covariances(clip.T for clip in np.split(frames, data["offsets"][1:-1]))
    training = np.isin(data["actor"], ["bd", "mm"])
    return [parted(x, data["y"], training, ~training, data["actor"])]


def msr_action3d() -> list[Problem]:
    data = dict(np.load(folder("msr_action3d") / "msr_action3d.npz"))
    clips, used = np.split(data["x"].reshape(-1, 60), data["offsets"][1:-1]), data["in_cvpr12"]
    x = covariances(clip[clip.any(1)].T for clip in itertools.compress(clips, used))
    subject = data["subject"][used]
    return [parted(x, data["y"][used], subject % 2 == 1, subject % 2 == 0, subject)]


def eth80() -> list[Problem]:
    data = dict(np.load(folder("eth80") / "eth80.npz"))
    x, y = data["x"].reshape(80, 41, 1024).transpose(0, 2, 1).astype(float), data["y"]
    everything = np.arange(80)
    return [
        Problem(x, y, *train_test_split(everything, test_size=0.5, stratify=y, random_state=seed))
        for seed in range(10)
    ]


COVARIANCE_SETS: dict[str, Callable[[], list[Problem]]] = {
    read.__name__: read
    for read in (bci4_2a_a09, ssvep_exo, emg, connectomes, japanese_vowels, hdm05_11, msr_action3d)
}
