"""The scalars of the distances' kernels on both devices, in float64. `root` is √κ."""

from rietrans.kernels.scalars import Value, expm1, fabs, log1p, sqrt, where

# All distances. `gap` is the squared distance of two positions in the Poincaré ball, and `both`
# the product of their margins.


def distance(gap: Value, both: Value, root: Value) -> Value:
    sinh = sqrt(fabs(gap / both))  # of half the distance
    return log1p(2 * sinh * (sinh + sqrt(1 + sinh * sinh))) * (1 / root)


def distance_gradient(d: Value, grad: Value, both: Value, root: Value) -> tuple[Value, ...]:
    """`gap`, the factor on p − q in p's gradient, and minus the gradient of log `both`."""
    grown = expm1(d * root)
    gap, pull = grown * (grown / (grown + 1)) * (0.25 * both), grad * grown / (root * (grown + 2))
    return gap, where(gap < 1e-300, 0.0, 2 * pull / gap), pull
