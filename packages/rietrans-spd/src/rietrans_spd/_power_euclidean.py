"""The power-Euclidean metric."""

import math

import torch
from torch import Tensor

from rietrans.kernels.checks import as_real
from rietrans.kernels.functions import Power
from rietrans_spd._math.pullback import Pullback
from rietrans_spd._math.spd import check_scale, scale_caveat


class PowerEuclidean(Pullback):
    """The power-Euclidean metric, `spd-pem`: exp0(c) = (I + θ sym c)^(1/θ), for a positive base.

    It is flat, and tends to `LogEuclidean` as θ → 0. Its layers need inputs near the identity.

    Args:
        n: The size of the matrices.
        theta: The power θ, which is not zero.
        alpha: With `beta`, the inner product α⟨V, W⟩ + β tr V tr W at the identity. It is positive.
        beta: It must exceed −α / n.

    Shape:
        A point is [n, n].

    Examples:
        >>> from rietrans_spd import PowerEuclidean
        >>> PowerEuclidean(2).mean(torch.stack([torch.eye(2), 9 * torch.eye(2)])).diag()
        tensor([4., 4.])
    """

    def __init__(self, n: int, theta: float = 0.5, alpha: float = 1.0, beta: float = 0.0) -> None:
        theta = as_real("theta", theta)
        if theta == 0:
            raise ValueError("theta must not be 0; that limit is the geometry 'spd-lem'")
        super().__init__(n, theta, alpha, beta)
        self._theta = theta
        self._chart, self._inverse = Power(theta), Power(1 / theta)
        self.radius = 1 / (abs(theta) * self._metric.largest_eigenvalue())

    def dtype_radius(self, dtype: torch.dtype) -> float:
        """For a small θ, the condition limit comes before the domain's edge."""
        return -self.radius * math.expm1(-self._metric.dtype_radius(dtype) / self.radius)

    def caveat(self, x: Tensor) -> str | None:
        return scale_caveat(x)

    def check_for_training(self, x: Tensor) -> None:
        check_scale(self, x, self._theta)
