"""Checks the labels of domains, such as sessions or people."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from rietrans_lab._data.samples import Array, refuse_masked

Domains = list[Hashable]

_FEWEST = 5
_MOST_OFF = 0.3  # of the classes' variance; two of four classes give a third
_MOST_EXPLAINED = 0.4  # as by two domains with their two classes in proportions of 82 to 18


def as_domain(name: str, value: Any) -> Hashable:
    """A key that is the same for NumPy's, torch's and Python's form of a label."""
    if isinstance(value, np.ndarray | np.generic | Tensor):
        dated = getattr(value.dtype, "kind", "") == "M" and not value.ndim
        value = pd.Timestamp(value) if dated else value.tolist()
    if isinstance(value, list | tuple):
        return tuple(as_domain(name, part) for part in value)
    if not isinstance(value, Hashable):
        raise ValueError(f"{name} is a {type(value).__name__}; use numbers, text or tuples of them")
    if pd.isna(value):
        raise ValueError(f"{name} is missing; fill it in or drop the sample")
    return value


def as_domains(values: Any, count: int, name: str = "domains") -> Domains | None:
    """One for each sample. Several columns, as of person and session, name one together."""
    if values is None:
        return None
    refuse_masked(name, values)
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    if (
        isinstance(values, str)
        or not isinstance(values, Iterable)
        or not getattr(values, "ndim", 1)
    ):
        raise ValueError(f"{name} must hold a label for each sample, as [{values!r}] * len(X) does")
    if getattr(values, "shape", ())[1:] == (1,):
        values = [row[0] for row in values]
    domains = [as_domain(f"{name}[{index}]", value) for index, value in enumerate(values)]
    if len(domains) != count:
        raise ValueError(f"x has {count} samples, but {name} has {len(domains)} entries")
    return domains


def numbered(domains: Sequence[Hashable]) -> tuple[Domains, list[int]]:
    """The distinct ones in the order in which they come, and each sample's index among them."""
    places = {name: place for place, name in enumerate(dict.fromkeys(domains))}
    return list(places), [places[name] for name in domains]


def rows_by_domain(domains: Domains) -> dict[Hashable, Array]:
    names, index = numbered(domains)
    ends = np.bincount(index).cumsum()[:-1]
    return dict(zip(names, np.split(np.argsort(index, kind="stable"), ends), strict=True))


def check_count(name: Hashable, count: int) -> None:
    if count < _FEWEST:
        which = "the samples' domain" if name is None else f"the domain {name!r}"
        raise ValueError(
            f"{which} has {count} sample{'s' * (count != 1)}, but its mean needs at least "
            f"{_FEWEST}, and better some of each class; give more at once, or store a new "
            "domain's mean with adapt(X, domain)"
        )


def _variation(answers: Array, are_classes: bool) -> float:
    """The sum of squares around their mean; for classes, that of their one-hot vectors."""
    if are_classes:
        return float(len(answers) - np.square(np.bincount(answers)).sum() / len(answers))
    return float(len(answers) * answers.var())


def _lacks_classes(own: Array, shares: Array) -> bool:
    """Beyond chance, and so that its mean is far from that of all classes in their `shares`."""
    found = np.bincount(own, minlength=len(shares)) / len(own)
    far = np.square(found - shares).sum() > _MOST_OFF * (1 - shares @ shares)
    return bool(far and shares[found > 0].sum() ** len(own) < 1e-6)


def check_domains(domains: Domains | None, answers: Array, are_classes: bool) -> None:
    """Centring takes away all that differs between domains, and so what they tell of the answer."""
    if not domains:
        return
    within, parts = 0.0, rows_by_domain(domains)
    for name, rows in parts.items():
        check_count(name, len(rows))
        within += _variation(answers[rows], are_classes)
    if within < (1 - _MOST_EXPLAINED) * (total := _variation(answers, are_classes)):
        what = "class" if are_classes else "target"
        raise ValueError(
            f"the domains explain {1 - within / total:.0%} of the variation in the {what}, as when "
            f"each holds one {what}, and centring would erase that; leave out domains= (--domains "
            "in the command), and keep them apart in the splits as groups instead"
        )
    shares = np.bincount(answers) / len(answers) if are_classes else None
    for name, rows in parts.items():
        if shares is not None and _lacks_classes(answers[rows], shares):
            raise ValueError(
                f"the domain {name!r} has only {len(np.unique(answers[rows]))} of {len(shares)} "
                "classes, so its mean holds them and centring would erase that; drop it, or leave "
                "out domains= (--domains in the command)"
            )
