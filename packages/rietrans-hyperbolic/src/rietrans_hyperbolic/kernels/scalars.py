"""The scalars of the response's and the distances' kernels on both devices, in float64.

Points are coordinates, and `root` is √κ. `reference` has the same in a form for autograd.
"""

from rietrans.kernels.scalars import Value, expm1, fabs, log1p, sqrt, where


def _growth(r: Value) -> tuple[Value, Value]:
    """sinh r and cosh r − 1."""
    grown = expm1(r)
    half = 0.5 / (1 + grown)
    return grown * half * (grown + 2), grown * half * grown


# The response


def of_point(square: Value, root: Value, limit: Value) -> tuple[Value, ...]:
    """σ, ‖k‖² and t, for the Klein point k = σc and its time t, which stops at cosh `limit`.

    Then the gradients of log σ, ‖k‖² and t, as multiples of c.
    """
    r = root * sqrt(square) + 1e-30
    sinh, rise = _growth(where(r > limit, limit, r))
    inverse, sech = 1 / r, 1 / (1 + rise)
    tanh, twice = sinh * sech, root * root * 2
    ratio, small = tanh * inverse, r * r
    series = small * (14 / 45 - small * 124 / 945) - 2 / 3
    slope = where(r < 0.01, series, (sech * sech / ratio - 1) * inverse * inverse)
    return (
        root * ratio,
        tanh * tanh,
        1 + rise,
        slope * twice / 2,
        ratio * sech * sech * twice,
        sinh * inverse * twice / 2,
    )


def of_weight(
    square: Value, gamma: Value, root: Value, limit: Value, least: Value
) -> tuple[Value, ...]:
    """1/‖z‖, ‖z‖, and the cosh and sinh of √κγ. A weight under `least` has no direction."""
    length = sqrt(square)
    angle = where(length > least, root, gamma * 0) * fabs(gamma)
    sinh, rise = _growth(where(angle > limit, limit, angle))
    return where(length > least, 1 / length, 0.0), length, 1 + rise, where(gamma < 0, -sinh, sinh)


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
