"""The SPD kernels around the pairs: points, coordinates and the work on weights."""

import math

import pytest
import torch

import rietrans
from rietrans.testing._suite import points

pytest_plugins = ["rietrans.testing._suite.gpu"]
GEOMETRIES = {
    "lem": ("spd-lem", {}),
    "lem, stretched": ("spd-lem", {"alpha": 2.0, "beta": 0.3}),
    "pem": ("spd-pem", {}),
    "pem, negative": ("spd-pem", {"theta": -0.7, "alpha": 2.0, "beta": 1.0}),
    "pem, square": ("spd-pem", {"theta": 2.0}),
    "lcm": ("spd-lcm", {}),
    "aim": ("spd-aim", {}),
    "aim, stretched": ("spd-aim", {"alpha": 0.5, "beta": -0.01}),
    "bwm": ("spd-bwm", {}),
    "bwm, cholesky": ("spd-bwm", {"weight_transport": "cholesky"}),
}
FLAT, CURVED = list(GEOMETRIES)[:6], list(GEOMETRIES)[6:]


def metric(name, n=3):
    geometry, options = GEOMETRIES[name]
    return rietrans.manifold(geometry, n, **options)


def with_values(*rows):
    values = torch.tensor(rows, dtype=torch.float64)
    turn = torch.linalg.qr(torch.randn(*values.shape, values.shape[1], dtype=torch.float64)).Q
    x = turn * values[:, None] @ turn.mT
    return (x + x.mT) / 2


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", FLAT)
@pytest.mark.quick_on("lem, stretched", "pem, negative", "lcm")
def test_points_from_coordinates(name, dtype, agree_by_row):
    m, c = metric(name), torch.randn(3, 6) / 8
    c[0], c[1] = 0, m.to_coords(torch.eye(3)) / 4
    agree_by_row(m.exp0, c, dtype=dtype)


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", FLAT)
@pytest.mark.quick_on("lem, stretched", "pem, negative", "lcm")
def test_coordinates_at_repeated_spread_and_scaled_eigenvalues(name, dtype, agree_by_row):
    scaled = [(1e-12, 2e-12, 3e-12), (1e12, 2e12, 9e12)]
    x = with_values((2, 2, 2), (3, 3, 7), (1, 1.0001, 1.2), (1e-2, 1, 1e2), *scaled)
    agree_by_row(metric(name).log0, x, dtype=dtype)


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", FLAT)
@pytest.mark.quick_on("lem", "pem", "lcm")
def test_far_coordinates_saturate_as_in_the_reference(name, dtype, both, close, device):
    m, huge = metric(name), torch.finfo(dtype).max / 8
    c = torch.tensor([[1.0], [3], [20], [1e3], [1e19], [huge]], dtype=dtype) * torch.randn(6, 6)
    c[0] = torch.tensor([0.5, 0.1, 0, 0.1, 0, -40])
    (x, wanted), (grad, wanted_grad) = both(m.exp0, c, dtype=dtype, reference=dtype)
    m.check(x.to(device))
    assert torch.equal(x, x.mT)
    assert grad.isfinite().all()
    for got, expected in zip([*x, *grad[:4]], [*wanted, *wanted_grad[:4]], strict=True):
        close(got, expected, 1e-4)


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", ["lem", "pem", "lcm"])
@pytest.mark.quick_on("lem", "lcm")
def test_singular_and_invalid_matrices_are_treated_as_in_the_reference(name, dtype, both, close):
    x = with_values(*[(1, 2, 3)] * 5, (-2e-4, 1, 1), (-3, -2, -1), (1, 2, 3))
    x[0], x[1], x[2] = torch.tensor([2.0, 0, 1]).diag(), torch.tensor([0, 1, -1e-5]).diag(), 0
    x[3, 0, 1], x[4, 2, 2] = 3, math.inf
    valid = torch.tensor([1, 1, 1, 0, 0, 0, 0, 1], dtype=torch.bool)
    (c, wanted), (grad, wanted_grad) = both(metric(name).log0, x, dtype=dtype, reference=dtype)
    assert c[~valid].isnan().all()
    assert grad[~valid].isnan().all()
    for got, expected in zip(
        [*c[valid], *grad[valid]], [*wanted[valid], *wanted_grad[valid]], strict=True
    ):
        size = expected.abs().max().clamp_min(1).item()  # or the norm of a gradient overflows
        close(got / size, expected / size)


@pytest.mark.parametrize("name", ["lem", "lcm"])
def test_coordinates_that_are_not_finite_spoil_only_their_point(name, device):
    m, c = metric(name), torch.randn(3, 6, device=device)
    wanted = m.exp0(c)
    c[0, 1], c[2, 5] = math.nan, math.inf
    x = m.exp0(c)
    assert x[::2].isnan().all()
    assert torch.equal(x[1], wanted[1])


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", CURVED)
@pytest.mark.quick_on("aim, stretched", "bwm")
def test_weights_of_any_length_on_either_side_of_the_origin(name, dtype, agree_by_row):
    m = metric(name)
    weight = torch.randn(4, 1, m.dim) * torch.tensor([1, 1e-3, 50, 0])[:, None, None]
    agree_by_row(
        m.response,
        points(m, 1, 1),
        weight,
        torch.tensor([[0.6], [-0.4], [0], [0.3]]),
        dtype=dtype,
    )


@pytest.mark.slow_in_float64
@pytest.mark.parametrize("name", ["aim", "aim, stretched", "bwm"])
@pytest.mark.quick_on("aim")
def test_coordinates_go_straight_to_the_pairs(name, dtype, agree_by_row):
    m = metric(name, 2)

    def respond(c, weight, bias):
        return m.respond(m.stage_coords(c), None, weight, bias)

    agree_by_row(
        respond, torch.randn(2, 3) / 4, torch.randn(3, 2, 3), torch.randn(3, 2) / 4, dtype=dtype
    )


@pytest.mark.parametrize("name", ["aim", "bwm"])
@pytest.mark.quick_on("aim")
def test_a_far_base_point_saturates_as_in_the_reference(name, both, close):
    m, bias = metric(name, 2), torch.tensor([[4.0], [-20], [1e3]])
    inputs = (
        points(m, 1, 1),
        torch.tensor([1, 0.3, -0.8]).expand(3, 1, 3),
        bias,
    )
    for got, wanted in both(m.response, *inputs, dtype=torch.float32, reference=torch.float32):
        close(got, wanted)


@pytest.mark.parametrize("name", ["lcm", "bwm"])
@pytest.mark.quick_on("lcm")
def test_a_recorded_graph_recomputes_what_is_not_saved(name, agree_by_row, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.operator.traced", lambda: True)
    m = metric(name)
    inputs = points(m, 2, 1), torch.randn(6, 1, 6) / 4, torch.randn(6, 1) / 4
    agree_by_row(lambda *args: m.exp0(m.response(*args)), *inputs, dtype=torch.float32)


@pytest.mark.parametrize("name", ["lem", "lcm"])
def test_an_empty_batch(name, device, with_gradients):
    m, c = metric(name), torch.empty(0, 2, 6, device=device)
    x, grad = with_gradients(lambda c: m.log0(m.exp0(c)), c)
    assert x.shape == grad.shape == c.shape


@pytest.mark.thorough
@pytest.mark.usefixtures("not_interpreted")
@pytest.mark.parametrize("n", [1, 2, 4, 7, 11, 16, 19, 32])
@pytest.mark.parametrize("name", ["lem, stretched", "pem, negative", "lcm"])
def test_many_matrices_at_every_padded_size(name, n, dtype, agree_by_row, both, close):
    m = metric(name, n)
    agree_by_row(m.log0, points(m, 70), dtype=dtype)
    agree_by_row(m.exp0, torch.randn(70, m.dim) / (4 * n**0.5), dtype=dtype)
    far = both(m.exp0, 3 * torch.randn(9, m.dim), dtype=dtype, reference=dtype)[0]
    singular = with_values(*[[0] + [1] * (n - 1)] * 9)
    close(*far)
    assert all(got.isfinite().all() for got, _ in both(m.log0, singular, dtype=dtype))


@pytest.mark.thorough
@pytest.mark.usefixtures("not_interpreted")
@pytest.mark.parametrize("n", [1, 4, 7, 11, 19, 32])
@pytest.mark.parametrize("name", ["aim, stretched", "bwm"])
def test_many_weights_at_every_padded_size(name, n, dtype, agree_by_row):
    m = metric(name, n)
    inputs = (
        points(m, 3, 2),
        torch.randn(19, 2, m.dim),
        1.6 * torch.rand(19, 2) - 0.8,
    )
    agree_by_row(m.response, *inputs, dtype=dtype)
