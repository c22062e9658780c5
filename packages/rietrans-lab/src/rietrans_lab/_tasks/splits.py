"""Parts labelled samples or nodes for training, validation and the test."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, train_test_split

from rietrans_lab._data.labelled import Part
from rietrans_lab._data.labels import as_names
from rietrans_lab._data.samples import Array
from rietrans_lab._formats.source import Note

_TEST = 0.3
_VALIDATION = 0.2  # of what the test leaves


class Split(NamedTuple):
    training: Array
    validation: Array
    testing: Array

    def summary(self, folds: int | None) -> str:
        sizes = "{:,} train, {:,} validate and {:,} test".format(*map(len, self))
        return sizes + " in the first fold" * bool(folds)


class Splitter(NamedTuple):
    """What decides a split, besides the labels. The arrays have a number for each sample."""

    folds: int | None = None
    seed: int = 0
    groups: Array | None = None
    parts: Array | None = None
    """Of a split that the user has given."""
    copies: Array | None = None
    """Equal samples have the same."""

    def check_parts(self, note: Note) -> None:
        if self.parts is None:
            return
        if self.folds:
            raise ValueError("--folds makes its own splits; use it or --test or --split, not both")
        for part, word in (Part.TRAINING, "train"), (Part.TEST, "test"):
            if not (self.parts == part).any():
                raise ValueError(f"--split marks nothing that has a label as {word!r}")
        if not len(self._pool(len(self.parts))):
            raise ValueError("each training sample is also held out; test on other samples")
        if self.groups is not None:
            tested = self.parts == Part.TEST
            if shared := np.intersect1d(self.groups[tested], self.groups[~tested]).size:
                note(f"{shared:,} groups are in the test part and also outside it")

    def common_enough(self, y: Array, note: Note) -> Array:
        """Marks the samples whose classes can be split."""
        classes, labels = as_names("y", y, len(y))
        small = self._counts(labels) < self._least
        if (~small).sum() < 2 <= len(small):
            raise ValueError(
                f"{small.sum():,} of {len(small):,} classes are too small to split; add data"
            )
        if small.any():
            shown = ", ".join(map(repr, classes[small][:10].tolist()))
            more = ", ..." * int(small.sum() > 10)
            note(f"left out as rare, with {small[labels].sum():,} samples in all: {shown}{more}")
        return np.asarray(~small[labels])

    def by_class(self, classes: Array, labels: Array) -> list[Split]:
        """One split with the given parts or with 30% for the test, or one per fold.

        No group lies in two parts, unless the user put it there, and no two equal samples do.
        """
        self._check_sizes(classes, labels)
        pool = self._pool(len(labels))
        if self.parts is not None:
            validation, testing = (
                np.flatnonzero(self.parts == p) for p in (Part.VALIDATION, Part.TEST)
            )
            inner = (
                (pool, validation) if len(validation) else self._hold_out(pool, _VALIDATION, labels)
            )
            splits = [Split(inner[0], inner[1], testing)]
        else:
            outer = (
                self._folds(pool, labels) if self.folds else [self._hold_out(pool, _TEST, labels)]
            )
            splits = [
                Split(*self._hold_out(rest, _VALIDATION, labels), held) for rest, held in outer
            ]
        splits = list(map(self._with_copies_on_one_side, splits))
        for split in splits:
            if len(np.setdiff1d(labels, labels[split.training])) or not all(map(len, split)):
                raise ValueError(
                    "the groups are too few or too uneven to split so that every class is in the "
                    "training part; try another --seed or other --folds, or use finer groups"
                )
        return splits

    def without_classes(self, count: int) -> list[Split]:
        """The same for regression."""
        labels, least = np.zeros(count, int), self._least
        if self.parts is None and self.groups is None:
            least = max(5, least)
        if (units := self._counts(labels)[0]) < least:
            what = f"{units} {self._unit}s{' to train on' * (self.parts is not None)}"
            raise ValueError(f"there are {what}, but training, validation and test need {least}")
        return self.by_class(np.zeros(1), labels)

    @property
    def _least(self) -> int:
        """The samples or groups that a class needs among those to be split."""
        if self.parts is not None:
            return 1 if (self.parts == Part.VALIDATION).any() else 2
        return 3 if self.folds is None else 4 if self.folds == 2 else self.folds

    @property
    def _unit(self) -> str:
        return (
            "group"
            if self.groups is not None
            else "distinct " * (self.copies is not None) + "sample"
        )

    def _pool(self, count: int) -> Array:
        """The samples to be split. Without groups, the first of equal ones stands for them all."""
        free = np.ones(count, bool) if self.parts is None else self.parts == Part.TRAINING
        if self.copies is None:
            return np.flatnonzero(free)
        pool = np.flatnonzero(~np.isin(self.copies, self.copies[~free]))
        firsts = np.sort(np.unique(self.copies[pool], return_index=True)[1])
        return pool if self.groups is not None else pool[firsts]

    def _with_copies_on_one_side(self, split: Split) -> Split:
        """Each joins its first. Where groups or given parts divide them, the last part has them."""
        if (copies := self.copies) is None:
            return split
        if self.groups is None:
            loose = np.isin(copies, copies[pool := self._pool(len(copies))])
            loose[pool] = False
            split = Split(
                *(
                    np.r_[rows, np.flatnonzero(loose & np.isin(copies, copies[rows]))]
                    for rows in split
                )
            )
        training, validation, testing = split
        held = copies[np.r_[validation, testing]]
        validation = validation[~np.isin(copies[validation], copies[testing])]
        return Split(training[~np.isin(copies[training], held)], validation, testing)

    def _counts(self, labels: Array) -> Array:
        """Of each class, the samples or groups to be split."""
        pool = self._pool(len(labels))
        units = pool if self.groups is None else self.groups[pool]
        return np.bincount(np.unique([labels[pool], units], axis=1)[0], minlength=labels.max() + 1)

    def _check_sizes(self, classes: Array, labels: Array) -> None:
        counts, least = self._counts(labels), self._least
        if not (counts < least).any():
            return
        small = int((counts < least).argmax())
        need = f" in the training part, and needs {least}"
        if self.parts is None:
            need = f", and training, validation and test need {least}"
            need += f" for {self.folds} folds" * bool(self.folds)
        if self.groups is not None:
            need += " (a column `groups` holds them, unless you say --ignore groups)"
        raise ValueError(
            f"the class {classes.tolist()[small]!r} (first at index {(labels == small).argmax()}) "
            f"is too small to split: it has {counts[small]} {self._unit}"
            f"{'s' * int(counts[small] != 1)}{need}; add data, merge the class with another, leave "
            "such classes out with --drop-rare, or if the labels are quantities, say --regress"
        )

    def _folds(self, pool: Array, labels: Array) -> list[tuple[Array, Array]]:
        groups = None if self.groups is None else self.groups[pool]
        folder = StratifiedKFold if groups is None else StratifiedGroupKFold
        folds = folder(self.folds, shuffle=True, random_state=self.seed)
        return [(pool[a], pool[b]) for a, b in folds.split(pool, labels[pool], groups)]

    def _hold_out(self, among: Array, share: float, labels: Array) -> tuple[Array, Array]:
        """The rest, and about `share` of the samples, with the classes in proportion."""
        own, seed = labels[among], self.seed
        if self.groups is None:
            size = max(math.ceil(share * len(own)), labels.max() + 1)
            rest, held = train_test_split(among, test_size=size, stratify=own, random_state=seed)
            return rest, held
        parts = min(round(1 / share), len(np.unique(self.groups[among])), np.bincount(own).min())
        offers = StratifiedGroupKFold(max(2, parts), shuffle=True, random_state=seed)

        def merit(offer: tuple[Array, Array]) -> tuple[int, int]:
            return len(np.unique(own[offer[0]])), len(np.unique(own[offer[1]]))

        rest, held = max(offers.split(among, own, self.groups[among]), key=merit)
        return among[rest], among[held]
