"""A container that skips the points between its layers."""

from typing import Any

import torch

from rietrans._geometry.identity import same_manifold
from rietrans._geometry.manifold import Manifold
from rietrans._torch.modes import modes
from rietrans.nn._base.layer import Layer, ends_of, expect_same_points
from rietrans.nn._base.points import Points, hand_to, takes_points
from rietrans.nn._dense.activation import is_relu


class Sequential(Layer, torch.nn.Sequential):
    """`torch.nn.Sequential`, but faster, and right where the dtype can't hold a hidden point.

    Where one layer would end with `exp0` and the next undo it, the coordinates are handed over
    instead. That happens only if the two are equal in exact arithmetic: the manifold's radius is
    infinite, or the coordinates lie within it. A layer with a hook gets and gives points, and so
    does any module that is not a `Layer`. Layers that would read each other's points wrongly, as
    with another hyperbolic model or curvature, are refused.

    Args:
        args: The modules, or an `OrderedDict` of them.

    Shape:
        From the first module's input to the last one's output.

    Examples:
        >>> from rietrans import nn
        >>> m = rietrans.manifold("poincare", 8)
        >>> model = nn.Sequential(nn.Linear(m, m), nn.Activation(m, torch.relu), nn.MLR(m, 3))
        >>> model(m.random(32)).shape
        torch.Size([32, 3])
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # `take_points` checks too, but a hook would hide the manifold from it.
        last = None
        for place, layer in enumerate(self):
            if type(layer) is not torch.nn.Identity:
                expect_same_points(f"layer {place} is given", last, ends_of(layer)[0])
                last = ends_of(layer)[1]

    def forward_points(self, input: Any) -> Any:
        children, done = list(self), False
        for child, following in zip(children, [*children[1:], None], strict=False):
            if done:
                done = False
            elif _may_rectify(child, following, input):
                input = hand_to(child, input, _relu=True)
                done, input._rectified = input._rectified, False
            else:
                input = hand_to(child, input)
        return input

    def _ends(self) -> tuple[Manifold | None, Manifold | None]:
        layers = list(self)
        return (ends_of(layers[0])[0], ends_of(layers[-1])[1]) if layers else (None, None)


def _may_rectify(layer: Any, following: Any, x: Any) -> bool:
    """Whether the layer may do the following one's work, since nothing could see what's between."""
    return (
        isinstance(layer, Layer)
        and layer._before_relu is not None
        and is_relu(following)
        and same_manifold(layer.manifold, following.manifold)
        and all(takes_points(f) and "forward_points" not in vars(f) for f in (layer, following))
        and isinstance(x, (Points, torch.Tensor))
        and not modes.validating
    )
