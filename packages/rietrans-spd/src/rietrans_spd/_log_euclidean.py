"""The log-Euclidean metric."""

import torch

from rietrans.kernels.functions import Exp, Log
from rietrans_spd._math.pullback import Pullback


class LogEuclidean(Pullback):
    """The log-Euclidean metric, `spd-lem`: exp0(c) = expm(sym c).

    It is flat, so its layers cost one decomposition per input.

    Args:
        n: The size of the matrices.
        alpha: With `beta`, the inner product α⟨V, W⟩ + β tr V tr W at the identity. It is positive.
        beta: It must exceed −α / n.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_spd import LogEuclidean
        >>> LogEuclidean(2).mean(torch.stack([torch.eye(2), 9 * torch.eye(2)])).diag()
        tensor([3., 3.])
    """

    _chart, _inverse = Log(), Exp()

    def __init__(self, n: int, alpha: float = 1.0, beta: float = 0.0) -> None:
        super().__init__(n, 0.0, alpha, beta)

    def dtype_radius(self, dtype: torch.dtype) -> float:
        return self._metric.dtype_radius(dtype)
