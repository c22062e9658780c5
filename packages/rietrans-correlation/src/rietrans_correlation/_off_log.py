"""The off-log metric."""

import math

import torch
from torch import Tensor

import rietrans
from rietrans_correlation._correlations import Correlations
from rietrans_correlation._matrices import (
    FAR,
    entries,
    has_unit_diagonal,
    lower,
    mirrored,
    normalised,
    span_of,
)
from rietrans_correlation._unit_diagonal import LOGARITHM


class OffLog(Correlations):
    """The metric `corr-olm`: log0(x) is √2 times the entries of logm(x) below the diagonal.

    It is flat, and the same for any order of the variables. `exp0` has to search for the diagonal
    of the logarithm, and takes several decompositions.

    Args:
        n: The size of the matrices, at least 2.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_correlation import OffLog
        >>> OffLog(2).log0(torch.tensor([[1.0, 0.6], [0.6, 1.0]]))  # √2 atanh 0.6
        tensor([0.9803])
    """

    def exp0(self, c: Tensor) -> Tensor:
        v = mirrored(lower(c.double() / math.sqrt(2), self.n))
        logarithm = LOGARITHM(v, torch.finfo(c.dtype).eps)
        return normalised(rietrans.linalg.expm(logarithm)).to(c.dtype)  # for an exact diagonal

    def dtype_radius(self, dtype: torch.dtype) -> float:
        """The logarithm's eigenvalues lie up to about 1.6 ‖c‖ apart."""
        return span_of(dtype) / 1.6

    def log0(self, x: Tensor) -> Tensor:
        scale = torch.where(has_unit_diagonal(x, FAR), x.new_full((), math.sqrt(2)), torch.nan)
        return entries(rietrans.linalg.logm(x)) * scale.unsqueeze(-1)
