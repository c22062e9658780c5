"""Reads what is said of each sample or node: its class, group or domain, and its part."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from rietrans_lab._data.labelled import Part
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.cells import MISSING, as_text, as_whole, name_key
from rietrans_lab._formats.source import Note, Source

_PARTS = {
    **dict.fromkeys(MISSING, Part.NONE),
    **dict.fromkeys(("train", "training"), Part.TRAINING),
    **dict.fromkeys(("val", "valid", "validation", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


def as_parts(words: Iterable[object], place: Callable[[int], str]) -> Array:
    """`place` says where the word with an index stands."""
    parts = []
    for index, word in enumerate(map(str, words)):
        if (part := _PARTS.get(word, _PARTS.get(word.strip().lower()))) is None:
            raise ValueError(
                f"{place(index)} is {word[:40]!r}, but --split takes train, validation, test, or "
                "nothing for none of them"
            )
        parts.append(part)
    return np.array(parts, np.int64)


def note_lookalikes(what: str, names: Iterable[str], note: Note) -> None:
    """Names are kept as they are, but two that differ only in how they were typed may be one."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if (first := spellings.setdefault(as_whole(name_key(name).rstrip(".")), name)) != name:
            note(f"{first!r} and {name!r} count as two {what}; if they are one, spell them alike")
            return


def _plain(word: str) -> str:
    return as_whole(word.replace("−", "-"))


def _sentinels(words: set[str], of_nodes: bool) -> set[str]:
    """The numbers among these classes that often stand for no class."""
    others = words - {"-1", "-100"}
    signed = others <= {"0", "1"} or any(word.startswith("-") for word in others)
    is_class = others == {"1"} or (signed and not of_nodes)
    return words & ({"-100"} if is_class else {"-1", "-100"})


def missing_names(
    what: str, values: Array, source: Source, note: Note, of_nodes: bool = False
) -> Array:
    """Marks the classes, targets, groups or domains that are none. One that may be none stops."""
    places, distinct = pd.factorize(values, use_na_sentinel=False)
    words, keep = list(map(as_text, distinct.tolist())), set(map(_plain, source.keep))
    answers = what in ("classes", "targets")
    dropped = {"", *map(_plain, source.drop_label if answers else ())}
    dropped |= MISSING - keep if source.missing else set()
    if "" in words and not (source.missing or of_nodes):
        place = (places == words.index("")).argmax()
        raise ValueError(
            f"{source.path}: {'y' if answers else what}[{place}] is missing; fill it in, or say "
            "--missing drop"
        )
    left = {_plain(word) for word in words} - dropped
    doubted = (left & MISSING) | (
        _sentinels(left - MISSING, of_nodes) if what == "classes" else set()
    )
    if word := min(doubted - keep, default=None):
        ways = ["--missing drop"] * (word in MISSING) + [f"--drop-label {word!r}"] * answers
        raise ValueError(
            f"{word!r} is among the {what}; say {' or '.join(ways)} if it marks a missing one, or "
            f"--keep {word!r} if it is one of them"
        )
    if what != "targets":
        for word in (w for w in words if w != as_whole(w) and as_whole(w) in left - keep):
            if as_whole(word) in words:
                raise ValueError(
                    f"{as_whole(word)!r} and {word!r} are both among the {what}; spell them alike, "
                    f"or if they are two, say --keep {word!r}"
                )
        note_lookalikes(what, words, note)
    return np.asarray(np.array([_plain(word) in dropped for word in words])[places])


def refuse_targets_as_classes(source: Source, name: str, regress: bool) -> None:
    """For labels that the file itself declares to be quantities."""
    if not (regress or name in source.keep):
        raise ValueError(
            f"{source.path} declares {name!r} to be a number, not a class; say --regress, or to "
            f"take its values for classes, --keep {name!r}"
        )
