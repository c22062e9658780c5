"""The kernels that `response` makes, for a function that uses all that a pair may."""

import pytest
import torch

import rietrans
from rietrans.extend import arc_ratio, dot, response


def of_point(x, number):
    return torch.cat([x[..., :1].sin(), (1 + dot(x, x)).rsqrt() * number], -1)


def of_weight(z, gamma, number):
    return torch.cat([gamma.cos(), dot(z, z) * gamma, gamma.tanh()], -1)


@response("test_response", "n+1", point=of_point, weight=of_weight)
def respond(product, point, weight, number):
    (t, factor), (a, b, c) = point.split(1, -1), weight.split(1, -1)
    u = product * factor * a + t
    waves = (3 * u).sin() * u.cos() + u.atan2(number + c * c) + arc_ratio(u.tanh().square())
    return waves * b + (1 + u * u).log() * (-u * u).exp() + (u * u).log1p() + u.tanh().expm1()


def inputs(rows, channels, count, n):
    x, z = torch.randn(rows * channels, n + 1), torch.randn(count, channels, n) / n**0.5
    return x, z, torch.randn(count, channels)


def some_fields(rows, channels):
    """Neighbouring rows share points, also within a column, and some entries are rows of zeros."""
    fields = torch.arange(rows)[:, None] * 2 // 3 + torch.arange(channels) * 5 % rows
    return fields.clamp_max(rows * channels - 1).masked_fill(torch.rand(rows, channels) < 0.2, -1)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1, 1), (7, 1, 17, 33), (97, 3, 16, 16), (203, 1, 5, 3), (2100, 4, 83, 150)],
    ids=str,
)
def test_the_kernels_give_the_references_results(sizes, indexed, dtype, with_gradients, close):
    fields, given = some_fields(*sizes[:2]) if indexed else None, inputs(*sizes)

    def run(x, z, gamma):
        return respond(x, fields, z, gamma, 0.7)

    with rietrans.backend("reference"):
        wanted = with_gradients(run, *given, dtype=torch.float64)
    for got, expected in zip(with_gradients(run, *given, dtype=dtype), wanted, strict=True):
        close(got, expected, 3e-6 if dtype == torch.float32 else 1e-13, scale=1 + expected.norm())


@pytest.mark.parametrize("rows", [9, 300])
@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_alone_is_the_same(wanted, rows, with_gradients):
    given = inputs(rows, 1, 5, 6)
    every = with_gradients(lambda x, z, gamma: respond(x, None, z, gamma, 0.7), *given)

    def run(varied):
        x, z, gamma = (varied if k == wanted else t for k, t in enumerate(given))
        return respond(x, None, z, gamma, 0.7)

    assert torch.equal(with_gradients(run, given[wanted])[1], every[1 + wanted])


def test_threads_change_no_bit(with_gradients, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.cpu.threads._WORK_PER_PIECE", 1)
    fields, given, results = some_fields(5000, 3), inputs(5000, 3, 40, 20), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(with_gradients(lambda x, z, b: respond(x, fields, z, b, 0.7), *given))
    assert all(map(torch.equal, *results))


def test_a_nan_stays_in_its_own_row(with_gradients):
    x, z, gamma = inputs(11, 2, 5, 3)
    x[8, 2] = torch.nan
    out, d_x, *_ = with_gradients(lambda *t: respond(t[0], None, *t[1:], 0.7), x, z, gamma)
    assert out.isnan().any(1).nonzero().tolist() == [[4]]
    assert d_x.isnan().any(1).nonzero().tolist() == [[8]]


def test_wrong_arguments_are_named():
    x, z, gamma = inputs(4, 2, 5, 3)
    for given in ((x[:, 1:], None, z, gamma), (x[1:], None, z, gamma), (x, None, z, gamma[1:])):
        with pytest.raises(ValueError, match=r"test_response takes \[M, n\+1\]"):
            respond(*given, 0.7)
    with pytest.raises(TypeError, match="one dtype"):
        respond(x.double(), None, z, gamma, 0.7)
    with pytest.raises(IndexError, match="fields"):
        respond(x, torch.tensor([[0, 8]]), z, gamma, 0.7)
    with pytest.raises(ValueError, match="the same floats"):
        response("test_mismatch", "n", point=of_point, weight=of_weight)(lambda a, b, c: a)
    vectors = response("test_vectors", "n", point=lambda x: x, weight=lambda z, gamma: gamma)
    with pytest.raises(TypeError, match="must give scalars"):
        vectors(lambda a, b, c: a)(x[:, 1:], None, z, gamma)


def test_the_arc_ratio_is_exact(dtype):
    angle = torch.linspace(1e-4, torch.pi / 2, 9999, dtype=torch.float64)
    error = arc_ratio(angle.cos().to(dtype)) * angle.sin() / angle - 1
    assert error.abs().max() < 4 * torch.finfo(dtype).eps
