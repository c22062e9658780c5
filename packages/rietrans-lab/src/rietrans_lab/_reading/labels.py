"""Reads what is said of each sample or node: its class, group or domain, and its part."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from rietrans_lab._data.labelled import Part
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import MISSING, as_text, as_whole, name_key
from rietrans_lab._formats.source import Note, Source
from rietrans_lab._reading.wanted import Wanted

Place = Callable[[int], str]
"""Says where the entry with an index stands."""

_PARTS = {
    **dict.fromkeys(map(str.lower, MISSING), Part.NONE),
    **dict.fromkeys(("train", "training"), Part.TRAINING),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


def checked_entries(
    flag: str, values: Array, place: Place, wanted: Wanted, source: Source
) -> Array:
    """A split as its parts. Other entries stay, and only nodes and `--missing` allow empty ones."""
    words = list(map(as_text, values.tolist()))
    if flag == "split":
        if odd := [index for index, word in enumerate(words) if word.lower() not in _PARTS]:
            raise ValueError(
                f"{place(odd[0])} is {words[odd[0]][:40]!r}, but --split takes train, validation, "
                "test, or nothing for none of them"
            )
        return np.array([_PARTS[word.lower()] for word in words], np.int64)
    if "" in words and not (source.missing or wanted.answers == "node classes"):
        advice = ", or say --missing drop" * bool(wanted.answers)
        raise ValueError(f"{place(words.index(''))} is empty; fill it in or delete the row{advice}")
    return values


def note_lookalikes(what: str, names: Iterable[str], note: Note) -> None:
    """Names are kept as they are, but two that differ only in how they were typed may be one."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if (first := spellings.setdefault(as_whole(name_key(name).rstrip(".")), name)) != name:
            note(f"{first!r} and {name!r} count as two {what}; if they are one, spell them alike")
            return


def _sentinels(what: str, words: set[str]) -> set[str]:
    """The numbers that may stand for no class. Among samples, -1 is often a sign or a rating."""
    others = words - {"-1", "-100"}
    signed = others <= {"0", "1"} or any(word.startswith("-") for word in others)
    is_class = others == {"1"} or (signed and what == "classes")
    return words & {"-100", *["-1"] * (not is_class)} if "classes" in what else set()


def missing_names(what: str, values: Array, source: Source, note: Note) -> Array:
    """Marks the answers, groups or domains that are none. One that may be none stops."""
    places, distinct = pd.factorize(values, use_na_sentinel=False)
    words, answers = list(map(as_text, distinct.tolist())), what not in ("groups", "domains")
    plain, keep = list(map(as_whole, words)), set(map(as_whole, source.keep))
    dropped = {
        "",
        *map(as_whole, source.drop_label * answers),
        *(MISSING - keep if source.missing else ()),
    }
    left = {*plain} - dropped
    if word := min((left & MISSING | _sentinels(what, left - MISSING)) - keep, default=None):
        ways = ["--missing drop"] * (word in MISSING) + [f"--drop-label {word!r}"] * answers
        raise ValueError(
            f"{word!r} is among the {what}; say {' or '.join(ways)} if it marks a missing one, or "
            f"--keep {word!r} if it is one of them"
        )
    if what != "targets":
        pointed = {whole: word for whole, word in zip(plain, words, strict=True) if whole != word}
        if word := min(pointed.keys() & {*words} & left - keep, default=None):
            raise ValueError(
                f"{word!r} and {pointed[word]!r} are both among the {what}; spell them alike, or "
                f"if they are two, say --keep {word!r}"
            )
        note_lookalikes(what, words, note)
    return np.asarray(np.array([word in dropped for word in plain], bool)[places])


def refuse_targets_as_classes(source: Source, name: str, wanted: Wanted) -> None:
    """For labels that the file itself declares to be quantities."""
    if wanted.answers == "classes" and name not in source.keep:
        raise ValueError(
            f"{source.path} declares {name!r} to be a number, not a class; say --regress, or to "
            f"take its values for classes, --keep {name!r}"
        )
