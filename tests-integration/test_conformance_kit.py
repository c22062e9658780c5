"""The kit must catch each of these deliberately broken spheres, by the check meant for it."""

import math

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch.nn.functional import normalize

from rietrans import nn, testing
from rietrans._cli import main
from rietrans.extend import Arithmetic, StagedManifold, formula, smooth
from rietrans.testing._remedies import REMEDIES
from rietrans_sphere import Sphere as FastSphere
from rietrans_sphere._plain import PlainSphere as Sphere


def broken(**members):
    return type("Broken", (Sphere, StagedManifold) if "stage" in members else (Sphere,), members)(3)


def twisted(self, p, q, v):
    """Isometric and right along the geodesic, but it turns about the geodesic."""
    carried, along = Sphere.transport(self, p, q, v), -self.log(q, p)
    q, along, carried = torch.broadcast_tensors(q, along, carried)
    rows = [torch.stack([q, along, carried, axis.expand_as(q)], -1) for axis in torch.eye(4)]
    across = torch.stack([torch.linalg.det(row) for row in rows], -1)
    angle = along.norm(dim=-1, keepdim=True)
    fixed = along * (along * carried).sum(-1, keepdim=True) / angle**2
    return fixed + angle.cos() * (carried - fixed) + angle.sin() / angle * across


def plain_exp(self, p, v):
    angle = v.norm(dim=-1, keepdim=True)
    return angle.cos() * p + torch.where(angle > 0, angle.sin() / angle, 1) * v


def noisy_log(self, p, x):
    """At the antipode, it takes rounding noise for the direction."""
    side = x - (p * x).sum(-1, True) * p
    return Sphere.log(self, p, x).norm(dim=-1, keepdim=True) * normalize(side, dim=-1)


def trusting_log0(self, x):
    return Sphere.log0(self, self.project(x))


def unit_weight_response(self, x, weight, bias):
    length = weight.norm(dim=-1, keepdim=True)
    return Sphere.response(self, x, length * weight / length.clamp_min(1e-12), bias)


def by_batch_mean(self, x, weight, bias):
    return Sphere.response(self, x, weight, bias) + 0 * x.sum()


def path_dependent(self, c):
    from rietrans.kernels.spectrum import EIGH

    return Sphere.exp0(self, c * (1.01 if EIGH._path(c.device) == "numba" else 1))


class OneMean(Arithmetic):
    """It takes the first axis for the one to average over."""

    def mean(self, x, average):
        return self.manifold.project(x.mean(0))


class Careless(Arithmetic):
    def shift(self, p, c):
        return self.manifold.project(p + self.manifold.from_coords(c))


class Uncentred(Arithmetic):
    def rescale(self, p, x, scale, q):
        return self.shift(q, scale.unsqueeze(-1) * self.log0(x))


class Hasty(Sphere.arithmetic):
    def embed_coords(self, c):
        return self.exp0(2 * c)

    def all_distances(self, x, y):
        return self.euclidean_distances(x, y)


class Flatter(FastSphere.arithmetic):
    curvature = 0.5


class Stretched(Arithmetic):
    def embed(self, x):
        return 2 * self.log0(x)

    def unembed(self, a):
        return self.exp0(a / 2)


class Once(torch.autograd.Function):
    """The identity, with a gradient that autograd takes for a constant."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad.detach()


def drifting(self, c):
    return Sphere.exp0(self, c + 0.01 * torch.is_inference_mode_enabled())


@torch.library.custom_op("broken::copy", mutates_args=())
def misdeclared(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


misdeclared.register_fake(lambda x: x.new_empty(1))
misdeclared.register_autograd(lambda ctx, grad: grad)


def branching(self, c):
    return Sphere.exp0(self, c if c.isfinite().all() else c.nan_to_num())


@smooth
def sine(x):
    return x.sin(), torch.where(x.abs() < 2, x.cos(), 1)


@formula("broken_sine", "n")
def through_sine(c):
    return c + (sine(3 * c) - (3 * c).sin())


def near_response(self, x, weight, bias):
    return Sphere.response(self, x, weight, bias.clamp(-math.pi, math.pi))


def log0_of_some(self, x):
    """`project` gives a zero entry often, and random points never."""
    return Sphere.log0(self, x) * (x[..., 2:3] / x[..., 2:3])


FAULTS = [
    ("members_are_consistent", {"origin": lambda self, **like: torch.ones(4, **like)}),
    ("basis_is_orthonormal", {"inner": lambda self, p, v, w: 2 * (v * w).sum(-1)}),
    ("exp0_and_log0_agree_with_exp_and_log", {"log0": lambda self, x: x[..., 1:]}),
    ("radius_is_safe", {"radius": float("inf")}),
    ("dtype_radius_is_safe", {"radius": float("inf"), "dtype_radius": lambda self, dtype: 5.0}),
    ("exp_and_log_invert_each_other", {"exp": lambda self, p, v: self.project(p + v)}),
    ("log_is_right_at_the_cut_locus", {"log": noisy_log}),
    ("steps_fade_only_near_the_cut_locus", {"fade_step": lambda self, c: c}),
    ("geodesics_are_shortest_and_even", {"dist": lambda self, x, y: (x - y).norm(dim=-1)}),
    (
        "transport_is_an_isometry",
        {"transport": lambda self, p, q, v: v - (q * v).sum(-1, True) * q},
    ),
    ("transport_carries_velocity", {"transport": lambda self, *a: -Sphere.transport(self, *a)}),
    ("transport_is_parallel", {"transport": twisted}),
    ("project_gives_valid_points", {"project": lambda self, x: x / x.square().sum(-1, True)}),
    (
        "mean_balances_the_points",
        {"mean": lambda self, x, dim=0, weights=None: self.project(x.mean(0))},
    ),
    (
        "response_equals_the_generic_one",
        {"response": lambda self, x, z, b: Sphere.response(self, x, z, -b)},
    ),
    ("gradients_are_right", {"log": lambda self, p, x: Sphere.log(self, p.detach(), x)}),
    ("gradients_are_right_at_special_points", {"exp": plain_exp}),
    ("a_zero_weight_can_learn", {"response": unit_weight_response}),
    ("batches_broadcast", {"dist": lambda self, x, y: Sphere.dist(self, x, y.view_as(x))}),
    ("float32_is_accurate", {"inner": lambda self, p, v, w: (v * w).double().sum(-1)}),
    (
        "inputs_are_left_unchanged",
        {"from_coords": lambda self, c: Sphere.from_coords(self, c.mul_(2) / 2)},
    ),
    ("copies_behave_alike", {"__getstate__": lambda self: {**self.__dict__, "dim": 2}}),
    ("a_bad_sample_stays_alone", {"response": by_batch_mean}),
    ("invalid_points_give_nan", {"log0": trusting_log0}),
    (
        "far_points_stay_valid",
        {"exp0": lambda self, c: Sphere.exp0(self, c) + 0 * c[..., :1].exp()},
    ),
    ("layers_agree_on_every_path", {"exp0": path_dependent}),
    (
        "stages_equal_the_required_members",
        {
            "stage": FastSphere.stage,
            "stage_coords": lambda self, c: self.stage(self.exp0(c.tanh())),
            "_respond": FastSphere._respond,
            "respond": FastSphere.respond,
        },
    ),
    (
        "faded_responses_follow_fade_step",
        {
            "stage": FastSphere.stage,
            "_respond": FastSphere._respond,
            "respond": FastSphere.respond,
            "respond_faded": FastSphere.respond,
        },
    ),
    ("arithmetic_equals_the_required_members", {"arithmetic": Careless}),
    ("passes_equal_their_steps", {"arithmetic": Uncentred}),
    ("fused_layers_equal_their_steps", {"arithmetic": Flatter}),
    ("the_embedding_keeps_points_and_short_distances", {"arithmetic": Stretched}),
    ("attention_gets_the_embedding", {"arithmetic": Hasty}),
    ("cdist_equals_dist", {"arithmetic": Hasty}),
    ("means_keep_to_their_segments", {"arithmetic": OneMean}),
    ("kernels_equal_their_formulas", {"exp0": lambda self, c: Sphere.exp0(self, through_sine(c))}),
    ("closed_forms_hold_far_out", {"response": near_response}),
    ("edge_points_give_finite_results", {"log0": log0_of_some}),
    ("moving_layers_follow_the_geometry", {"arithmetic": Careless}),
    ("torch_func_works", {"exp0": branching}),
    ("second_derivatives_are_right", {"exp0": lambda self, c: Sphere.exp0(self, Once.apply(c))}),
    ("training_tools_work", {"exp0": drifting}),
    ("operators_pass_opcheck", {"exp0": lambda self, c: Sphere.exp0(self, misdeclared(c))}),
    ("networks_compile_and_export", {"exp0": branching}),
]
CHECKS = {check.__name__: check for check in testing.CHECKS}


def test_every_check_has_a_fault_to_catch():
    assert sorted(name for name, _ in FAULTS) == sorted(CHECKS)
    assert set(REMEDIES) == {*CHECKS, "own_points_work"}


@pytest.mark.parametrize(
    ("name", "members"),
    [
        pytest.param(name, members, id=name, marks=[pytest.mark.thorough] * ("compile" in name))
        for name, members in FAULTS
    ],
)
def test_the_check_catches_its_fault(name, members):
    assert testing.run(CHECKS[name], Sphere(3)) is None
    assert testing.run(CHECKS[name], broken(**members))


def test_a_twist_escapes_the_simpler_checks():
    for name in ("transport_is_an_isometry", "transport_carries_velocity"):
        assert testing.run(CHECKS[name], broken(transport=twisted)) is None


def test_a_plugins_own_response_gives_nan_for_invalid_points():
    m = broken(response=lambda self, x, z, b: Sphere.response(self, self.project(x), z, b))
    x = m.random(3, 1, 2)
    x[1, 0, 1] *= 2
    for layer, given in ((nn.MLR(m, 2, 2), x[:, 0]), (nn.Conv1d(m, m, 1, 1, 2), x)):
        assert layer(given).flatten(1).isnan().any(1).tolist() == [False, True, False]
    assert testing.run(CHECKS["invalid_points_give_nan"], m) is None


def test_a_failure_has_a_remedy_and_those_that_follow_are_folded():
    m = broken(**FAULTS[1][1])
    with pytest.raises(AssertionError) as error:
        testing.check_manifold(m, quick=True)
    _, first, remedy, rest = str(error.value).splitlines()
    assert (first.split()[0], remedy.split()[0]) == ("basis_is_orthonormal:", "Scale")
    assert "may follow from basis_is_orthonormal: exp0_and_log0" in rest
    cases = testing.parametrize_with_checks([m]).args[1]
    with pytest.raises(AssertionError, match="Scale from_coords"):
        cases[1].values[1](m)
    with pytest.raises(pytest.fail.Exception, match="may follow from basis_is_orthonormal"):
        cases[2].values[1](m)


def test_a_radius_is_held_to_the_worst_direction():
    """This edge lies across one entry, which a random direction hardly changes."""

    def exp0(self, c):
        return Sphere.exp0(self, c.clamp_min(-0.5))

    m = type("Walled", (Sphere,), {"exp0": exp0, "radius": 1.0})(64)
    assert "Set radius" in testing.run(CHECKS["radius_is_safe"], m)
    m.radius = 0.5
    assert testing.run(CHECKS["radius_is_safe"], m) is None


class Orthant(Sphere):
    """The points without a negative entry, whose edge `project` keeps a margin from."""

    has_edge, radius = True, 0.5

    def origin(self, **like):
        return torch.full((4,), 0.5, **like)

    def to_coords(self, v):
        return v[..., 1:] - v[..., :1] / 3

    def from_coords(self, c):
        total = c.sum(-1, keepdim=True)
        return torch.cat([-total / 2, c - total / 6], -1)

    def project(self, x):
        return super().project(x.clamp_min(1e-7))


class NearBase(Arithmetic):
    def shift(self, p, c):
        return super().shift(p, torch.where(self.log0(p).norm(dim=-1, keepdim=True) > 0.5, 0, c))


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("closed_forms_hold_far_out", {"arithmetic": NearBase}),
        ("edge_points_give_finite_results", {"log0": log0_of_some}),
    ],
)
def test_faults_of_a_manifold_with_an_edge(name, members):
    assert testing.run(CHECKS[name], Orthant(3)) is None
    assert testing.run(CHECKS[name], type("Broken", (Orthant,), members)(3))


def test_the_authors_own_points_are_tried(tmp_path):
    x = normalize(torch.tensor([[1.0, 2, 0, 3], [1, 1, 1, 1]]), dim=-1)
    check = testing._chosen(True, x)[-1]
    assert testing.run(check, FastSphere(3)) is None
    assert "log0 is not finite at your points" in testing.run(check, broken(log0=log0_of_some))
    np.save(file := tmp_path / "x.npy", np.array([[1.0], [math.nan]]))
    result = CliRunner().invoke(main, ["check", "euclidean", "1", "--quick", "--points", str(file)])
    assert (result.exit_code, result.stdout.count("FAILED")) == (1, 1)
    assert "FAILED  own_points_work" in result.stdout
