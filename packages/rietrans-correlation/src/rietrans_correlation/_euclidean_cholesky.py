"""The Euclidean-Cholesky metric."""

import math

import torch
from torch import Tensor

from rietrans_correlation._cholesky import LOG0, SATURATE, unit_rows
from rietrans_correlation._correlations import Correlations
from rietrans_correlation._matrices import LEAST, span_of, with_unit_diagonal

# A gradient through a stored point is off by ε times its condition number to the power 1.5.
_WORST_CONDITION = 1e9


def _rounding(dtype: torch.dtype) -> float:
    return max(torch.finfo(dtype).eps, 1 / (LEAST * _WORST_CONDITION))


class EuclideanCholesky(Correlations):
    """The metric `corr-ecm`: log0(x) is the Cholesky factor, each row over its diagonal entry.

    It is flat, and the cheaper of the two, but it depends on the order of the variables.

    Args:
        n: The size of the matrices, at least 2.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_correlation import EuclideanCholesky
        >>> EuclideanCholesky(2).log0(torch.tensor([[1.0, 0.6], [0.6, 1.0]]))
        tensor([0.7500])
    """

    def exp0(self, c: Tensor) -> Tensor:
        factor = unit_rows(SATURATE(c.double(), self.n, _rounding(c.dtype)), self.n)[0]
        return with_unit_diagonal((factor @ factor.mT).to(c.dtype))

    def dtype_radius(self, dtype: torch.dtype) -> float:
        """Fitted to 99% of random directions; the very worst would allow far less."""
        span = min(span_of(dtype), math.log(_WORST_CONDITION))
        return max(math.exp(span / (2 * self.n - 2)), math.sqrt(span * max(self.n, 16))) / 2

    def log0(self, x: Tensor) -> Tensor:
        return LOG0(x)
