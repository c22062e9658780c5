"""The unit sphere: the worked example of a RieTrans plugin."""

import rietrans
from rietrans_sphere._closed_forms import FastSphere

__all__ = ["Sphere"]


class Sphere(FastSphere):
    """The geometry `sphere`, Sⁿ, whose origin is the first axis.

    Args:
        n: The dimension.

    Shape:
        A point is a unit vector [n + 1].

    Examples:
        >>> from rietrans_sphere import Sphere
        >>> Sphere(2).log0(torch.tensor([0.0, 1.0, 0.0]))
        tensor([1.5708, 0.0000])
    """


@rietrans.plugins.hookimpl
def rietrans_manifolds() -> dict[str, type[rietrans.Manifold]]:
    return {"sphere": Sphere}
