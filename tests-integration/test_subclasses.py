"""A subclass that changes a geometry never gets its parent's closed forms."""

import pytest
import torch

import rietrans.testing
from rietrans import nn

CHECKS = [
    check
    for check in rietrans.testing.CHECKS
    if check.__name__.startswith(
        ("exp0_and", "geodesics", "response_eq", "cdist", "moving", "mean_b")
    )
]


def doubled(m):
    """The same points, twice as far apart."""
    parent = type(m)
    if isinstance(m, rietrans.FlatManifold):
        members = {
            "exp0": lambda self, c: m.exp0(c / 2),
            "log0": lambda self, x: 2 * m.log0(x),
        }
    else:
        members = {
            "inner": lambda self, p, v, w: 4 * parent.inner(self, p, v, w),
            "to_coords": lambda self, v: 2 * parent.to_coords(self, v),
            "from_coords": lambda self, c: parent.from_coords(self, c) / 2,
        }
    return type("Doubled", (parent,), members)(*m.spec.sizes, **m.spec.options)


def test_a_subclass_with_another_metric(geometry, close):
    m, x = doubled(geometry), geometry.random(4, 1, dtype=torch.float64)
    close(m.dist(x[0], x), 2 * geometry.dist(x[0], x))
    assert [rietrans.testing.run(check, m) for check in CHECKS] == [None] * len(CHECKS)
    ours, theirs = nn.MLR(m, 3, 1).double(), nn.MLR(geometry, 3, 1, fade=False).double()
    with torch.no_grad():
        ours.weight.copy_(theirs.weight)
        ours.bias.copy_(2 * theirs.bias.normal_(std=0.1))
    close(ours(x), 2 * theirs(x))
    close(type(geometry).response(m, x, ours.weight, ours.bias), 2 * theirs(x))


def test_a_subclass_that_changes_nothing_keeps_them(geometry):
    cls = type("Same", (type(geometry),), {})
    for name in ("response", "arithmetic", "exp0", "dist", "fade_step"):
        assert getattr(cls, name) is getattr(type(geometry), name)


def test_a_faster_member_leaves_the_limits_alone():
    sphere = type(rietrans.manifold("sphere", 2))
    m = type("Fast", (sphere,), {"exp0": lambda self, c: sphere.exp0(self, c.clone())})(2)
    assert nn.MLR(m, 2).fade
    assert m.arithmetic is rietrans.Manifold.arithmetic


def test_a_subclass_may_name_its_parents_forms_again():
    sphere = type(rietrans.manifold("sphere", 2))
    members = {"arithmetic": sphere.arithmetic, "respond": sphere.respond, "inner": sphere.inner}
    m = type("Same", (sphere,), members)(2)
    assert (m.arithmetic, m._route) == (sphere.arithmetic, "staged")


class Blend(nn.Layer):
    def __init__(self, manifold):
        super().__init__()
        self.manifold = manifold

    def forward_points(self, first, x, share=0.5):
        a, b = (self.take_points(t, self.manifold).coords() for t in (first, x))
        return nn.Points.from_coords(self.manifold, a.lerp(b, share))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_layers_arguments_keep_their_names(close):
    m, free = rietrans.manifold("poincare", 3), {0: torch.export.Dim.DYNAMIC}
    layer, (a, b) = Blend(m), m.random(2, 5)
    close(layer(share=1.0, x=b, first=a), b)
    exported = torch.export.export(layer, (a, b), dynamic_shapes={"first": free, "x": free})
    close(exported.module()(a[:3], b[:3]), layer(a[:3], b[:3]))
    assert nn.Linear.forward is nn.Layer.forward
