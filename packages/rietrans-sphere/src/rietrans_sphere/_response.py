"""The sphere's response, from one inner product for each pair of a point and a weight.

For x = (t, s), a = ⟨s, z⟩ / ‖z‖ and the distance d from P to x, cos d = t cos γ + a sin γ. The
response is ‖z‖ (a cos γ − t sin γ) d / sin d. `faded` is 0 or 1, and `least` the least cos²(d/2).
"""

import torch
from torch import Tensor

from rietrans.extend import arc_ratio, dot, fading, response
from rietrans_sphere._formulas import cos_and_sinc


def _of_weight(z: Tensor, gamma: Tensor, faded: float, least: float) -> Tensor:
    some = dot(z, z) > 1e-30  # a zero weight has no direction, and P at the origin
    length, angle = torch.where(some, dot(z, z), 1).sqrt(), gamma * some
    return torch.cat([angle.cos(), angle.sin() * length, angle.sin() / length], -1)


def _pair(product: Tensor, point: Tensor, weight: Tensor, faded: float, least: float) -> Tensor:
    (t, factor), (cos, sin_z, sin_u) = point.split(1, -1), weight.split(1, -1)
    along = factor * product
    square = (0.5 + 0.5 * (t * cos + along * sin_u)).clamp_min(least)  # cos²(d/2)
    half: Tensor = square.sqrt()
    lever: Tensor = along * cos - t * sin_z
    return lever * fading(square + (1 - faded)) * arc_ratio(half) / half


def _of_point(x: Tensor, faded: float, least: float) -> Tensor:
    """t, and the factor from the last n entries to s; or NaN for an invalid point."""
    factor = dot(x, x).rsqrt() * torch.where((dot(x, x) - 1).abs() <= 2e-2, 1.0, torch.nan)
    return torch.cat([factor * x[..., :1], factor], -1)


def _of_coords(c: Tensor, faded: float, least: float) -> Tensor:
    return torch.cat(cos_and_sinc(dot(c, c)), -1)


TO_POINTS = response("sphere_response", "n+1", point=_of_point, weight=_of_weight)(_pair)
TO_COORDS = response("sphere_response_to_coords", "n", point=_of_coords, weight=_of_weight)(_pair)
