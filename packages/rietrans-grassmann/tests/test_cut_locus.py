"""The warning of subspaces near the cut locus, and the maps that lead away from it."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import rietrans
from rietrans_grassmann import GrassmannONB, GrassmannProjector, ProjectorLine
from rietrans_grassmann._front_end import CovarianceSubspaces, SignalSubspaces

BASES = GrassmannONB(6, 2)
each_view = pytest.mark.parametrize("m", [BASES, GrassmannProjector(6, 2)], ids=str)


def uniform(*batch, dtype=torch.float64):
    return torch.linalg.qr(torch.randn(*batch, 6, 2, dtype=dtype)).Q


def at_angles(*degrees):
    """Planes that share the origin's first axis, and turn away from its second."""
    x, angles = torch.eye(6, 2).repeat(len(degrees), 1, 1), torch.tensor(degrees).deg2rad()
    x[:, 1, 1], x[:, 2, 1] = angles.cos(), angles.sin()
    return x


@each_view
def test_the_line_goes_through_one_and_the_standardised_projector(m, dtype, close):
    x, y = uniform(30, 3), uniform(5, 3)
    line = ProjectorLine(m, 3).to(dtype).fit(BASES.convert(x, m).to(dtype))
    lines = line(BASES.convert(y, m).to(dtype))
    line.target.check(lines)
    assert (type(line.target), line.target.n, line.target.p) == (type(m), 22, 1)
    lines = line.target.convert(lines, GrassmannONB(22, 1))[..., 0].transpose(0, 1)
    slopes, mean = lines[..., 1:] / lines[..., :1], (x @ x.mT).mean(0)
    variance = (x @ x.mT - mean).square().sum((2, 3)).mean(0)
    offsets = y @ y.mT - mean
    close(slopes @ slopes.mT, torch.einsum("acij,bcij,c->cab", offsets, offsets, 1 / variance))


def test_unfitted_it_is_fitted_to_uniform_subspaces(close):
    fresh, fitted = ProjectorLine(BASES), ProjectorLine(BASES).fit(uniform(20_000))
    close(fitted.mean, fresh.mean, 0.03)
    close(fitted.spread, fresh.spread, 0.001)


def test_a_layer_jumps_across_the_cut_locus_and_behind_the_line_it_does_not():
    line, x = ProjectorLine(BASES), at_angles(89.99, 90.01)
    assert rietrans.nn.MLR(BASES, 8).eval()(x).diff(dim=0).norm() > 1
    assert 0 < rietrans.nn.MLR(line.target, 8)(line(x)).diff(dim=0).norm() < 1e-3


@each_view
def test_its_gradient_is_right_on_the_cut_locus(m):
    def lines(x):
        return ProjectorLine(m).double()(BASES.convert(BASES.project(x), m))

    assert torch.autograd.gradcheck(lines, at_angles(90.0).double().requires_grad_())


def test_the_fit_is_in_the_state_and_a_bad_point_stays_in_its_sample():
    x, loaded = uniform(9, 3, dtype=torch.float32), ProjectorLine(BASES, 3)
    line = ProjectorLine(BASES, 3).fit(x)
    loaded.load_state_dict(line.state_dict())
    assert torch.equal(loaded(x), line(x))
    x[1] *= 3
    assert line(x[:3]).isnan().flatten(1).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ProjectorLine(rietrans.Euclidean(3)), "must be a Grassmannian"),
        (lambda: ProjectorLine(BASES, 0), "channels"),
        (lambda: ProjectorLine(BASES, 3)(uniform(4)), r"\[\.\.\., 3, 6, 2\]"),
        (lambda: ProjectorLine(BASES).fit(2 * uniform(4)), "not orthonormal"),
        (lambda: ProjectorLine(BASES).fit(uniform(0)), "two different subspaces"),
        (lambda: ProjectorLine(BASES).fit(uniform(1).expand(7, 6, 2)), "two different subspaces"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse()


@each_view
def test_validate_warns_when_over_a_quarter_lie_near_the_cut_locus(m):
    layer, line = rietrans.nn.MLR(m, 3).eval(), ProjectorLine(m)
    many = BASES.convert(at_angles(81.0, 95, 0, 0, 0), m)
    layer(many)  # any other warning is an error here
    with rietrans.validate():
        with pytest.warns(UserWarning, match="cut locus.*ProjectorLine"):
            layer(many)
        layer(many[1:])
        layer(many[:0])
        layer(BASES.convert(at_angles(79.0, 101), m))
        rietrans.nn.MLR(line.target, 3)(line(many))


class HostData(TorchDispatchMode):
    """Counts the tensors that go from the host to the meta device."""

    copies = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        if func.overloadpacket is torch.ops.aten._to_copy:
            self.copies += args[0].is_cpu and out.is_meta
        return out


@pytest.mark.parametrize(
    "build",
    [
        lambda x: CovarianceSubspaces("grassmann-onb", x @ x.mT),
        lambda x: SignalSubspaces("grassmann-pp", x),
        lambda x: ProjectorLine(GrassmannProjector(6, 2)),
    ],
    ids=["covariances", "signals", "line"],
)
def test_a_front_end_copies_nothing_from_the_host(build):
    module = build(torch.randn(9, 1, 6, 6)).to("meta")
    with HostData() as seen:
        assert module(torch.empty(4, 1, 6, 6, device="meta")).is_meta
    assert seen.copies == 0
