"""The unit sphere: the worked example of a RieTrans plugin."""

from typing import Any

from torch import Tensor

import rietrans
from rietrans.extend import gather_fields
from rietrans_sphere._closed_forms import FastSphere
from rietrans_sphere._plain import PlainSphere

__all__ = ["Sphere"]


class Sphere(FastSphere):
    """The geometry `sphere`, Sⁿ, whose origin is the first axis.

    A subclass that replaces a member may be another geometry, so it inherits no closed forms.

    Args:
        n: The dimension.

    Shape:
        A point is a unit vector [n + 1].

    Examples:
        >>> from rietrans_sphere import Sphere
        >>> Sphere(2).log0(torch.tensor([0.0, 1.0, 0.0]))
        tensor([1.5708, 0.0000])
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = [name for name in dir(PlainSphere) if not name.startswith("_")]
        if all(getattr(cls, name) is getattr(Sphere, name) for name in members):
            return  # torch.export makes such subclasses, and the centroid must not change
        if cls.arithmetic is Sphere.arithmetic:
            cls.arithmetic = rietrans.Manifold.arithmetic
        if cls.fade_step is Sphere.fade_step:
            cls.fade_step = rietrans.Manifold.fade_step  # type: ignore[method-assign]
        if cls.respond is Sphere.respond:
            cls.respond = _generic_respond  # type: ignore[method-assign, assignment]
            if cls.response is Sphere.response:
                cls.response = rietrans.Manifold.response  # type: ignore[method-assign]


def _generic_respond(m: Sphere, stage: Any, fields: Any, weight: Tensor, bias: Tensor) -> Tensor:
    x = gather_fields(stage[0], fields, weight.shape[1])
    return rietrans.Manifold.response(m, x, weight, bias)


@rietrans.plugins.hookimpl
def rietrans_manifolds() -> dict[str, type[rietrans.Manifold]]:
    return {"sphere": Sphere}
