"""The response on unit quaternions, from one inner product for each pair of a point and a weight.

For x = (t, s), a = ⟨s, z⟩ / ‖z‖ and the angle θ from P to x, w = t cos(γ/2) + a sin(γ/2) is
±cos(θ/2). The response is ±‖z‖ (a cos(γ/2) − t sin(γ/2)) θ / sin(θ/2). `faded` is 0 or 1.
"""

import torch
from torch import Tensor

from rietrans.extend import arc_ratio, dot, fading, response
from rietrans_rotation._formulas import PAST


def _of_point(g: Tensor, faded: float) -> Tensor:
    return g[..., :1]


def _of_weight(z: Tensor, gamma: Tensor, faded: float) -> Tensor:
    some = dot(z, z) > 1e-30  # a zero weight has no direction, and P at the origin
    length, half = torch.where(some, dot(z, z), 1).sqrt(), 0.5 * gamma * some
    return torch.cat([half.cos(), half.sin() * length, half.sin() / length], -1)


def _some_quaternions(g: Tensor, faded: float) -> list[Tensor]:
    """Far from the half turns, where a response jumps."""
    return [torch.nn.functional.normalize(torch.cat([g[..., :1] + 3, g[..., 1:]], -1), dim=-1)]


@response("rotation_response", "n+1", point=_of_point, weight=_of_weight, example=_some_quaternions)
def respond(product: Tensor, t: Tensor, weight: Tensor, faded: float) -> Tensor:
    cos, sin_z, sin_u = weight.split(1, -1)
    w = t * cos + product * sin_u
    sign = torch.where(w < -PAST, -1, torch.ones_like(w))
    lever: Tensor = 2 * sign * (product * cos - t * sin_z)
    return lever * fading(w * w + (1 - faded)) * arc_ratio(sign * w)
