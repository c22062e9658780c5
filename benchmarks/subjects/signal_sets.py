"""The public sets of raw signals in docs/accuracy.md, with their splits."""

import functools
import itertools

import numpy as np

from benchmarks.subjects.public_sets import Problem, folder, parted


def _arrays(name: str) -> dict[str, np.ndarray]:
    return dict(np.load(folder(name) / f"{name}.npz"))


def _ragged(trials) -> np.ndarray:
    """An array of trials of several lengths, which can be indexed as a stack can."""
    return np.fromiter(trials, object)


def _by_person(x, data, testing) -> list[Problem]:
    people = (data["subject"] == person for person in np.unique(data["subject"]))
    return [parted(x, data["y"], own & ~testing, own & testing, data["session"]) for own in people]


def _uea(name: str, stem: str) -> list[Problem]:
    parts = [
        (folder(name) / f"{stem}_{part}.ts").read_text("utf-8").partition("@data")[2].split()
        for part in ("TRAIN", "TEST")
    ]
    rows = [line.split(":") for line in itertools.chain(*parts)]
    trials = [np.array([channel.split(",") for channel in row[:-1]], float) for row in rows]
    x = np.stack(trials) if len({trial.shape for trial in trials}) == 1 else _ragged(trials)
    first = np.arange(len(rows)) < len(parts[0])
    return [parted(x, [row[-1] for row in rows], first, ~first)]


def mamem() -> list[Problem]:
    data = _arrays("mamem")
    return _by_person(data["x"] * 0.25, data, data["session"] == 5)


def bci4_2b() -> list[Problem]:
    data = _arrays("bci4_2b")
    return _by_person(data["x"] * 0.1, data, data["session"] > 3)


def ssvep_exo() -> list[Problem]:
    data = _arrays("ssvep_exo")
    last = [data["session"][data["subject"] == person].max() for person in data["subject"]]
    return _by_person(data["x"][..., 64:].astype(float), data, data["session"] == last)


def emg() -> list[Problem]:
    data = _arrays("emg")
    changes = np.flatnonzero((np.diff(data["y"]) != 0) | (np.diff(data["session"]) != 0)) + 1
    runs = itertools.pairwise([0, *changes, len(data["y"])])
    starts = [start for begin, end in runs for start in range(begin + 500, end - 249, 250)]
    x = np.stack([data["x"][start : start + 250].T for start in starts]).astype(float)
    y, session = data["y"][starts], data["session"][starts]
    return [parted(x, y, session == first, session == first + 1, session) for first in (0, 2)]


def natops() -> list[Problem]:
    data = _arrays("natops")
    return [parted(data["x"].astype(float), data["y"], data["train"], ~data["train"])]


def racket_sports() -> list[Problem]:
    return _uea("racket_sports", "RacketSports")


def japanese_vowels() -> list[Problem]:
    return _uea("japanese_vowels", "JapaneseVowels")


def msr_action3d() -> list[Problem]:
    data = _arrays("msr_action3d")
    clips = np.split(data["x"].reshape(-1, 60).astype(float), data["offsets"][1:-1])
    x, odd, used = (
        _ragged(c[c.any(1)].T for c in clips),
        data["subject"] % 2 == 1,
        data["in_cvpr12"],
    )
    return [parted(x, data["y"], odd & used, ~odd & used)]


def hdm05_11() -> list[Problem]:
    data = _arrays("hdm05_11")
    frames = (data["x"][:, 1:] - data["x"][:, :1]).reshape(-1, 90).astype(float)
    x = _ragged(clip.T for clip in np.split(frames, data["offsets"][1:-1]))
    training = np.isin(data["actor"], ["bd", "mm"])
    return [parted(x, data["y"], training, ~training)]


def _with_own_split(name: str) -> list[Problem]:
    """Where there are sessions, each is a problem."""
    data = _arrays(name)
    x, y, first = data["x"] * np.float64(data.get("step", 1)), data["y"], data["train"]
    session = 10 * data["subject"] + data["session"] if "session" in data else 0 * y
    each = (session == number for number in np.unique(session))
    return [parted(x, y, own & first, own & ~first) for own in each]


def across_people(problems: list[Problem]) -> list[Problem]:
    """Leave one person out. The groups are the people."""
    x, y = problems[0][:2]
    people = np.zeros(len(y), int)
    for person, problem in enumerate(problems):
        people[[*problem.training, *problem.testing]] = person
    return [parted(x, y, people != p, people == p, people) for p in range(len(problems))]


SIGNAL_SETS = {
    read.__name__: read
    for read in (
        *(mamem, bci4_2b, ssvep_exo, emg),
        *(natops, racket_sports, japanese_vowels, msr_action3d, hdm05_11),
    )
}
SIGNAL_SETS |= {
    name: functools.partial(_with_own_split, name)
    for name in ("epilepsy", "finger_movements", "handwriting", "libras", "lsst", "p300")
}
SCORED_BY_AUC = {"p300"}  # since few trials are targets
