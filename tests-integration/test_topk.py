"""The nearest points against a sort of all distances, on every geometry."""

import mpmath
import pytest
import torch
from torch.nn.functional import normalize

import rietrans
from benchmarks.measures import on_threads

HYPERBOLIC = "poincare", "klein", "hyperboloid"
quick = pytest.mark.quick_on("learnable", "spd-lcm", "sphere", "product")


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr("rietrans.kernels.nearest._PAIRS", 100)
    monkeypatch.setattr("rietrans.kernels.nearest._ROWS", 4)


def by_sorting(m, queries, table, k):
    return tuple(t[..., :k] for t in m.cdist(queries, table).sort(stable=True))


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(
    ("sizes", "k"),
    [(((2, 5), (60,)), 3), (((3,), (30,)), 30), (((9, 1, 2), (2, 7)), 1)],
    ids=["one table", "all", "many tables"],
)
def test_values_indices_and_gradients(geometry, sizes, k, with_gradients, close):
    m = geometry.double()
    c, d = (0.4 * torch.randn(*size, m.dim, dtype=torch.float64) / m.dim**0.5 for size in sizes)
    x, y = m.exp0(c), m.exp0(d)
    assert m.topk(x, y, k)[1].equal(by_sorting(m, x, y, k)[1])
    results = [
        with_gradients(lambda c, d, f=f: f(m, m.exp0(c), m.exp0(d), k)[0], c, d)
        for f in (type(m).topk, by_sorting)
    ]
    for got, wanted in zip(*results, strict=True):
        close(got, wanted)


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", ["euclidean", *HYPERBOLIC])
def test_of_equal_points_the_first_come_first(name, dtype, small, request):
    if small:
        request.getfixturevalue("_small_blocks")
    m, copies = rietrans.manifold(name, 3), torch.randint(3, (67,))
    points, queries = m.random(2, 3, dtype=dtype).detach()
    ranks = m.cdist(queries, points).argsort().argsort()
    assert m.topk(queries, points[copies], 5)[1].equal(ranks[:, copies].argsort(stable=True)[:, :5])


@pytest.mark.usefixtures("_small_blocks")
def test_an_invalid_point_comes_last_and_spoils_no_other(geometry):
    m, table = geometry, geometry.random(30).detach()
    queries, wanted = table[4:7].clone(), m.topk(table[4:7], table[2:], 28)
    table[:2] = queries[1] = torch.nan
    for k in (3, 29):
        distances, indices = m.topk(queries, table, k)
        assert indices[::2, :28].equal(wanted[1][::2, :k] + 2)
        assert distances.isnan().sum(1).tolist() == [k // 29, k, k // 29]
        assert indices[1].tolist() == list(range(k))
    assert indices[::2, 28].tolist() == [0, 0]


def test_shapes_and_refusals(geometry):
    m, x = geometry, geometry.random(2, 3).detach()
    for queries, table, shape in (
        (x[0, 0], x[1], (2,)),
        (x[:, :0], x[1], (2, 0, 2)),
        (x[:0], x[:0], (0, 3, 2)),
    ):
        assert [t.shape for t in m.topk(queries, table, 2)] == [shape, shape]
    with pytest.raises(ValueError, match="k is 4, but the table has only 3 points"):
        m.topk(x, x, 4)
    with pytest.raises(ValueError, match="k must be a whole number of at least 1"):
        m.topk(x, x, 0)
    with pytest.raises(ValueError, match="queries and table must have shapes"):
        m.topk(x, x[0, 0], 1)


@pytest.mark.parametrize("name", ["euclidean", "poincare"])
def test_no_tensor_grows_with_queries_times_table(name, path, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.nearest._PAIRS", 10_000)
    m = rietrans.manifold(name, 2)
    queries, table = m.random(400, 1).requires_grad_(), m.random(1000)
    with torch.profiler.profile(profile_memory=True) as profile:
        m.topk(queries, table, 2)[0].sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 400 * 1000


@quick
def test_transforms_autocast_and_compile(geometry, with_gradients, close):
    m = geometry.double()
    c = 0.4 * torch.randn(2, 3, m.dim, dtype=torch.float64) / m.dim**0.5

    def f(c):
        return m.topk(m.exp0(c), m.exp0(-c / 2), 2)[0]

    wanted = with_gradients(f, c)
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    torch.compiler.reset()
    for function in (torch.vmap(f), compiled):
        for got, expected in zip(with_gradients(function, c), wanted, strict=True):
            close(got, expected)
    assert torch.autograd.gradcheck(f, c.requires_grad_(), check_forward_ad=True, fast_mode=True)
    with torch.autocast("cpu", torch.bfloat16):
        close(f(c.float()), wanted[0])


@pytest.mark.parametrize("n", [1, 10, 37])
@pytest.mark.parametrize("name", HYPERBOLIC)
def test_the_scan_over_many_blocks_and_threads(name, n, dtype, close):
    m = rietrans.manifold(name, n, curvature=-0.25)
    c = 3 * torch.randn(2, 3001, n, dtype=dtype) / n**0.5
    table = m.exp0(c.sort(1).values if n == 1 else c)
    queries = table[:, :201].clone()
    distances, indices = m.topk(queries, table, 17)
    every = m.cdist(queries, table)
    close(distances, every.sort().values[..., :17], 1e-6 if dtype == torch.float32 else 1e-12)
    close(every.gather(-1, indices), distances, 1e-6 if dtype == torch.float32 else 1e-12)
    together = on_threads(3, lambda: m.topk(queries[1], table[1], 17))()
    assert together[0].equal(distances[1])
    assert together[1].equal(indices[1])


def exact_distances(name, query, table):
    def lifted(x):
        x = mpmath.matrix(x[1:] if name == "hyperboloid" else x)
        margin = 1 - mpmath.norm(x) ** 2
        space = {"poincare": 2 / margin, "klein": abs(margin) ** -0.5}.get(name, 1) * x
        return mpmath.sqrt(1 + mpmath.norm(space) ** 2), space

    with mpmath.workdps(120):
        (t, s), others = lifted(query.tolist()), map(lifted, table.tolist())
        distances = [float(mpmath.acosh(t * u - mpmath.fdot(s, v)).real) for u, v in others]
    return torch.tensor(distances, dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "dtype", "radius", "spread"),
    [
        ("hyperboloid", torch.float32, 14, 1e-5),
        ("hyperboloid", torch.float32, 35, 1e-6),
        ("hyperboloid", torch.float64, 18, 1e-8),
        ("hyperboloid", torch.float64, 55, 1e-9),
        ("poincare", torch.float32, 12, 1e-5),
        ("poincare", torch.float64, 18, 1e-8),
        ("klein", torch.float32, 6, 1e-3),
        ("klein", torch.float64, 9, 1e-4),
    ],
)
def test_far_and_close_lying_points_against_120_digits(name, dtype, radius, spread, path):
    m, ray = rietrans.manifold(name, 10), normalize(torch.randn(10, dtype=torch.float64), dim=0)
    c = normalize(ray + spread * torch.randn(300, 10, dtype=torch.float64), dim=1)
    table = m.exp0(c * (radius + torch.rand(300, 1))).to(dtype)
    distances, indices = m.topk(table[-3:], table[:-3], 10)
    for row, query in enumerate(table[-3:]):
        wanted = exact_distances(name, query, table[:-3]).topk(10, largest=False)
        assert indices[row].equal(wanted.indices)
        torch.testing.assert_close(distances[row].double(), wanted.values, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("dtype", "radius"), [(torch.float32, 38), (torch.float64, 50)])
def test_far_points_on_one_ray(dtype, radius, path, close):
    m, radii = rietrans.manifold("hyperboloid", 3), radius + torch.randperm(500) / 512
    table = m.exp0(radii.to(dtype)[:, None] * torch.tensor([0, 1, 0], dtype=dtype))
    distances, indices = m.topk(table[radii.argmin()], table, 20)
    assert indices.equal(radii.argsort()[:20])
    close(distances, torch.arange(20) / 512)


@pytest.mark.parametrize("name", ["poincare", "klein"])
def test_points_that_rounding_put_on_the_edge(name):
    m = rietrans.manifold(name, 4)
    table = normalize(1 + 1e-7 * torch.randn(900, 4), dim=1) * (1 + 1e-6 * torch.randn(900, 1))
    wanted = m.dist(table[:9, None], table).sort().values[:, :5]
    torch.testing.assert_close(m.topk(table[:9], table, 5)[0], wanted, rtol=1e-5, atol=1e-6)
