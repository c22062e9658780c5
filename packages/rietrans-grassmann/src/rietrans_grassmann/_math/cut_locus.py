"""Notices subspaces near the origin's cut locus, where `log0` and the responses jump."""

import math

import torch
from torch import Tensor

_MARGIN = 10  # degrees


def cut_locus_caveat(basis: Tensor) -> str | None:
    """The top block's singular values are the cosines of the principal angles to the origin."""
    valid = basis.detach()[basis.isfinite().all((-2, -1))]  # the rest may be padding
    cosines = torch.linalg.svdvals(valid[:, : basis.shape[-1]])[:, -1]
    if 4 * int((cosines < math.sin(math.radians(_MARGIN))).sum()) <= cosines.numel():
        return None
    return (
        f"over a quarter of the points lie within {_MARGIN}° of the origin's cut locus, where the "
        "layers' outputs jump; pass them through rietrans_grassmann.ProjectorLine first"
    )
