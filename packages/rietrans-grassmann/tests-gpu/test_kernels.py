"""The Grassmann kernels: bases, projectors, geodesics and the response."""

import math

import pytest
import torch

import rietrans
from rietrans import nn
from rietrans.testing._suite import points, step, with_biases

pytest_plugins = ["rietrans.testing._suite.gpu"]
each_view = pytest.mark.parametrize("name", ["onb", "pp"])


def view(name, *sizes):
    return rietrans.manifold(f"grassmann-{name}", *sizes or (5, 2))


@pytest.mark.parametrize(
    ("name", "sizes", "rows", "channels"),
    [("onb", (3, 1), 2, 2), pytest.param("pp", (6, 3), 2, None, marks=pytest.mark.thorough)],
)
def test_linear(name, sizes, rows, channels, dtype, agree):
    m = view(name, *sizes)
    x = points(m, rows, *[channels] * bool(channels))
    agree(with_biases(nn.Linear(m, m, channels)), x, dtype)


@pytest.mark.thorough
def test_larger_matrices(agree):
    m = view("onb", 20, 4)
    agree(with_biases(nn.MLR(m, 9)), points(m, 1))


def test_beyond_the_kernels_the_library_serves(agree):
    m = view("onb", 70, 33)
    agree(with_biases(nn.MLR(m, 2)), points(m, 3), served=False)


def test_the_cut_locus_and_random_subspaces(device, agree):
    layer = nn.MLR(rietrans.manifold("grassmann-onb", 4, 2), 3).eval()
    agree(layer, torch.linalg.qr(torch.randn(3, 4, 2)).Q)
    x = torch.eye(4, device=device)[:, 2:]
    assert all(t.isfinite().all() for t in step(layer.to(device), x))


def test_coordinates_that_are_not_finite_spoil_only_their_point(device):
    m, c = view("pp"), torch.randn(3, 6, device=device)
    wanted = m.exp0(c)
    c[0, 1], c[2, 5] = math.nan, math.inf
    x = m.exp0(c)
    assert x[::2].isnan().all()
    assert torch.equal(x[1], wanted[1])


@pytest.mark.slow_in_float64
@each_view
@pytest.mark.quick_on("pp")
def test_weights_of_any_length_on_either_side_of_the_origin(name, dtype, agree_by_row):
    m = view(name)
    weight = torch.randn(4, 1, m.dim) * torch.tensor([1, 1e-3, 50, 0])[:, None, None]
    agree_by_row(
        m.response,
        points(m, 1, 1),
        weight,
        torch.tensor([[0.6], [-0.4], [0], [0.3]]),
        dtype=dtype,
    )


@pytest.mark.slow_in_float64
@each_view
@pytest.mark.parametrize("sizes", [(2, 1), (9, 3)], ids=str)
def test_subspaces_pass_between_the_views(name, sizes, dtype, agree_by_row):
    m, projectors = view(name, *sizes), view("pp", *sizes)
    agree_by_row(
        lambda x: projectors._from_basis(m._to_basis(x)),
        points(m, 5),
        dtype=dtype,
    )


@each_view
def test_invalid_subspaces_give_nan(name, device):
    m = view(name)
    x = points(m, 8).float()
    x[1], x[2], x[3] = 1.1 * x[1], 0, -x[3] if name == "pp" else x[3, :, :1]
    x[4, 4, 1], x[5, 0, 0], x[6] = math.nan, math.inf, 1.001 * x[6]
    if name == "pp":
        x[7] = torch.tensor([1.0, 0, 1, 0, 1]).diag()
    lost = m.stage(x.to(device))[0].isnan().flatten(1)
    assert lost.all(1).tolist() == lost.any(1).tolist() == [0, 1, 1, 1, 1, 1, 0, name == "pp"]


@pytest.mark.thorough
def test_a_recorded_graph_recomputes_what_is_not_saved(agree_by_row, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.operator.traced", lambda: True)
    m = view("pp")
    inputs = points(m, 2, 1), torch.randn(6, 1, 6) / 4, torch.randn(6, 1) / 4
    agree_by_row(lambda *args: m.exp0(m.response(*args)), *inputs, dtype=torch.float32)


def test_an_empty_batch(device, with_gradients):
    m, c = view("pp"), torch.empty(0, 2, 6, device=device)
    x, grad = with_gradients(lambda c: m.stage(m.exp0(c))[0], c)
    assert (len(x), grad.shape) == (0, c.shape)


@pytest.mark.thorough
@pytest.mark.usefixtures("not_interpreted")
@pytest.mark.parametrize("sizes", [(3, 2), (20, 4), (40, 7), (130, 10), (33, 16)], ids=str)
@each_view
def test_many_subspaces_at_every_padded_size(name, sizes, dtype, agree_by_row):
    m = view(name, *sizes)
    agree_by_row(
        m.response,
        points(m, 3, 2),
        torch.randn(19, 2, m.dim),
        torch.randn(19, 2) / 3,
        dtype=dtype,
    )
    agree_by_row(m.exp0, torch.randn(70, m.dim) / m.dim**0.5, dtype=dtype)


@pytest.mark.thorough
@pytest.mark.usefixtures("not_interpreted")
@each_view
def test_the_largest_subspaces(name, dtype, agree_by_row):
    m, projectors = view(name, 70, 32), view("pp", 70, 32)
    agree_by_row(
        lambda x: projectors._from_basis(m._to_basis(x)),
        points(m, 9),
        dtype=dtype,
    )
