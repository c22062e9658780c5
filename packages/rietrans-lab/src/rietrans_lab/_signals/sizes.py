"""What the members of a `SignalNetwork` are built from."""

from typing import NamedTuple

import torch

import rietrans
from rietrans.plugins import front_ends


class Sizes(NamedTuple):
    geometry: str
    channels: int
    length: int
    """The median of the training trials'."""
    filters: int
    classes: int


def spd_manifold(geometry: str, n: int) -> rietrans.Manifold:
    try:
        m = rietrans.manifold(geometry, n)
        m.check(torch.linspace(1, 2, n, dtype=torch.float64).diag())
        if m.point_shape == (n, n) and "covariances" in front_ends(geometry):
            return m
    except ValueError:
        front_ends(geometry)  # refuses an unknown name
    raise ValueError(
        f"learned filters give SPD matrices, which {geometry!r} doesn't take; name a geometry such "
        "as 'spd-lem'"
    )
