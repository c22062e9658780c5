"""Takes the measured channels from MNE's `Epochs`, without importing MNE."""

import itertools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rietrans_lab._data.samples import Array, check_size

_NOT_MEASURED = "stim", "syst", "chpi", "exci", "ias"
_SIDE = {"eog", "ecg"}
_TRIGGER = re.compile(r"(sti|stim|status|trig|trigger|marker|event)s?[ _-]?\d*", re.IGNORECASE)
_STEPS = 0.9  # of its time steps at which a marker stays as it was

Events = set[tuple[str, int]]
"""The entries of `event_id`."""


@dataclass
class Recording:
    """Signals [N, channels, time] with the names of their channels."""

    signals: Array
    channels: list[str]
    rate: float


def _parts(x: Any) -> list[Any]:
    """`Epochs` as a list. scikit-learn's splits make one of single epochs."""
    parts = list(x) if isinstance(x, list | tuple) else [x]
    return parts if parts and hasattr(parts[0], "ch_names") else []


def has_channels(x: Any) -> bool:
    return isinstance(x, Recording) or bool(_parts(x))


def event_labels(x: Any, known: Events) -> tuple[Array | None, Events | None]:
    """The codes of the events, if `x` is `Epochs`, and what they and the `known` ones stand for."""
    if not (parts := _parts(x)):
        return None, None
    events = known.union(*(part.event_id.items() for part in parts))
    # MNE numbers each recording's annotations by itself.
    for one, other in itertools.combinations(sorted(events), 2):
        if one[0] == other[0] or one[1] == other[1]:
            raise ValueError(
                f"the epochs' event_id has both {dict([one])} and {dict([other])}; cut all "
                "recordings with the same event_id, or give the labels as y"
            )
    return np.concatenate([part.drop_bad(verbose="error").events[:, 2] for part in parts]), events


def _places(given: list[str], wanted: list[str]) -> list[int]:
    places = {name.casefold(): i for i, name in enumerate(given)}
    exact = {name: i for i, name in enumerate(given)}
    if absent := [name for name in wanted if name.casefold() not in places]:
        raise ValueError(
            f"x has no channel {absent[0]!r}; give it the channels of training, under their names"
        )
    return [exact.get(name, places[name.casefold()]) for name in wanted]


def with_channels(x: Any, wanted: list[str]) -> Recording:
    """Of `Epochs` or a `Recording`, in this order, and even if they are marked bad."""
    if isinstance(x, Recording):
        same = x.channels == wanted
        return x if same else Recording(x.signals[:, _places(x.channels, wanted)], wanted, x.rate)
    parts = _parts(x)
    check_size("x", (sum(len(part.events) for part in parts), len(wanted), len(parts[0].times)))
    if len({(len(part.times), part.info["sfreq"]) for part in parts}) > 1:
        raise ValueError("the epochs in x differ in length or rate; crop or resample them")
    # By place, since MNE would take a name such as 'eeg' for a type.
    signals = [part.get_data(_places(part.ch_names, wanted), verbose="error") for part in parts]
    joined = np.concatenate(signals) if len(parts) > 1 else signals[0]
    return Recording(joined, wanted, float(parts[0].info["sfreq"]))


def _holds_steps(series: Array) -> bool:
    stays = series[:, 1:] == series[:, :-1]
    return bool(stays.size and stays.mean() >= _STEPS and np.ptp(series))


def measured(x: Any) -> Recording:
    """`Epochs` without bad channels, and without those that may hold the label itself.

    Those are triggers by their type, name or steps, and `misc` channels beside typed data.
    """
    if isinstance(x, Recording):
        return x
    parts = _parts(x)
    types = dict(zip(parts[0].ch_names, parts[0].get_channel_types(), strict=True))
    types = {n: t for n, t in types.items() if t not in _NOT_MEASURED and not _TRIGGER.fullmatch(n)}
    if {*types.values()} - {"misc", *_SIDE}:
        types = {name: kind for name, kind in types.items() if kind != "misc"}
    bads = {name for part in parts for name in part.info["bads"]}
    if not (names := [name for name in types if name not in bads]):
        raise ValueError("every channel of x is a trigger or marked bad")
    found = with_channels(x, names)
    each = zip(names, found.signals.swapaxes(0, 1), strict=True)
    smooth = [name for name, series in each if not _holds_steps(series)]
    return with_channels(found, smooth or names)


class Montage(NamedTuple):
    """The channels that a model takes. All is None after a fit on plain arrays."""

    channels: list[str] | None = None
    rate: float | None = None
    recorded: list[str] | None = None
    """All that the training data had."""

    @classmethod
    def of(cls, x: Any, y: Any) -> tuple["Montage", Any]:
        """That of training data, and its samples."""
        if not has_channels(x):
            return cls(), x
        parts = _parts(x)
        before, found = sum(len(part.events) for part in parts), measured(x)
        if np.shape(y)[:1] == (before,) and before > len(found.signals):
            raise ValueError(
                f"MNE dropped {before - len(found.signals)} of {before} epochs as it loaded them, "
                "so the labels no longer match; call epochs.drop_bad() before you take the labels"
            )
        recorded = list(parts[0].ch_names) if parts else None
        return cls(found.channels, found.rate, recorded), found.signals

    def pick(self, x: Any) -> tuple[Any, float | None]:
        """New samples with these channels, and their rate if they tell it."""
        if has_channels(x):
            found = with_channels(x, self.channels) if self.channels else measured(x)
            return found.signals, found.rate
        if self.channels and self.recorded and self.channels != self.recorded:
            whole = getattr(x, "ndim", 0) == 3 and x.shape[1] == len(self.recorded)
            return x[:, _places(self.recorded, self.channels)] if whole else x, None
        return x, None
