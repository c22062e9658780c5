"""One table of geometries, through every layer."""

import copy
import io
import itertools
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from specimens import build
from torch.func import functional_call

import rietrans
from rietrans import nn
from rietrans.testing._suite import step, with_biases

NAMES = rietrans.manifolds()
each_geometry = pytest.mark.parametrize("name", NAMES)
quick_on_four = pytest.mark.quick_on("poincare", "spd-lcm", "spd-aim", "grassmann-onb")


def network(m):
    conv = nn.Conv1d(m, m, 1, 2, 2, padding=1)
    return with_biases(
        nn.Sequential(conv, nn.Activation(m, torch.nn.Tanh()), nn.Linear(m, m), nn.MLR(m, 3))
    )


def test_all_geometries_are_installed():
    assert len(NAMES) >= 15


@pytest.mark.parametrize(("first", "second"), list(itertools.product(NAMES, NAMES)))
def test_any_source_with_any_target(first, second, close):
    source, target = build(first), build(second, 2)
    layer = with_biases(nn.Linear(source, target, 2, 3, max_norm=None))
    x = source.random(4, 2)
    responses = source.response(x, layer.weight, layer.bias)
    close(layer(x), target.exp0(responses.unflatten(-1, (3, target.dim))))
    target.check(layer(x))


@each_geometry
@pytest.mark.parametrize("bias", [True, False])
def test_convolution_is_linear_on_unfolded_fields(name, bias, path, with_gradients, close):
    m, like = build(name), {"bias": bias, "dtype": torch.float64}
    conv = with_biases(nn.Conv2d(m, m, 4, 2, (2, 3), (1, 2), 1, (2, 1), groups=2, **like))
    linears = [nn.Linear(m, m, 12, **like) for _ in range(2)]
    for group, linear in enumerate(linears):
        for key, parameter in conv.named_parameters():
            getattr(linear, key).data = parameter.data.chunk(2)[group].flatten(1, 3)

    def unfolded(x):
        padded = m.origin(dtype=x.dtype).expand(2, 4, 5, 6, *m.point_shape).clone()
        padded[:, :, 1:-1, 1:-1] = x
        outputs = [
            linear(padded[:, 2 * g : 2 * g + 2, i : i + 3 : 2, j : j + 3].flatten(1, 3))
            for g, linear in enumerate(linears)
            for i in range(3)
            for j in (0, 2)
        ]
        return torch.stack(outputs, 1).unflatten(1, (2, 3, 2))

    x = m.random(2, 4, 3, 4, dtype=torch.float64)
    for got, wanted in zip(with_gradients(conv, x), with_gradients(unfolded, x), strict=True):
        close(got, wanted)
    assert step(conv, x[:0])[0].shape == (0, 2, 3, 2, *m.point_shape)


@each_geometry
def test_sequential_differs_from_torchs_only_by_rounding(name, path, dtype, close):
    m = build(name)
    model, x = network(m).to(dtype), m.random(3, 1, 4, dtype=dtype)
    for got, wanted in zip(step(model, x), step(torch.nn.Sequential(*model), x), strict=True):
        close(got, wanted)


@each_geometry
@pytest.mark.parametrize("gamma", [0, 0.2])
@quick_on_four
def test_gradcheck_through_a_network(name, gamma, path):
    m = build(name, 2)
    model = with_biases(network(m), gamma).double()
    keys, parameters = zip(*model.named_parameters(), strict=True)
    x = torch.cat([m.random(1, 1, 2), m.origin().expand(1, 1, 2, *m.point_shape)]).double()

    def call(x, *parameters):
        return functional_call(model, dict(zip(keys, parameters, strict=True)), x)

    assert torch.autograd.gradcheck(call, (x.requires_grad_(), *parameters), fast_mode=True)


@each_geometry
@pytest.mark.parametrize("kind", ["reverse twice", "forward", "forward twice", "func.grad"])
@quick_on_four
def test_other_derivatives_are_right(name, kind, path, close):
    m = build(name)
    model = with_biases(nn.Sequential(nn.Linear(m, m), nn.MLR(m, 2))).double()
    c, way = torch.randn(2, 2, m.dim, dtype=torch.float64) / 5

    def f(t):
        return model(m.exp0(c + t * way)).sum()

    t, h = torch.zeros((), dtype=torch.float64), 1e-4
    slope, bend = (f(t + h) - f(t - h)) / (2 * h), (f(t + h) - 2 * f(t) + f(t - h)) / h**2

    def forward(g):
        return lambda t: torch.func.jvp(g, (t,), (torch.ones_like(t),))[1]

    compute, wanted = {
        "reverse twice": (lambda t: torch.autograd.functional.hessian(f, t), bend),
        "forward": (forward(f), slope),
        "forward twice": (forward(forward(f)), bend),
        "func.grad": (torch.func.grad(f), slope),
    }[kind]
    close(compute(t), wanted, 1e-5, scale=1)


@each_geometry
@quick_on_four
def test_a_zero_initialised_layer_trains(name, path):
    m = build(name)
    layer, x = nn.Linear(m, m), m.random(32)
    goal = m.exp0(m.log0(x).flip(-1) / 3)
    torch.nn.init.zeros_(layer.weight)
    optimiser, losses = torch.optim.Adam(layer.parameters(), 0.02), []
    for _ in range(40):
        optimiser.zero_grad()
        losses.append(m.dist(layer(x), goal).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 10


@each_geometry
@pytest.mark.parametrize("channels", [None, 3])
def test_ten_new_layers_neither_explode_nor_collapse(name, channels):
    m = build(name, 5)
    x = m.random(32, *[channels] * bool(channels))
    y = torch.nn.Sequential(*(nn.Linear(m, m, channels, channels) for _ in range(10)))(x)
    m.check(y)
    assert 0.5 < m.log0(y).norm() / m.log0(x).norm() < 1.5


@each_geometry
@pytest.mark.parametrize("container", [nn.Sequential, torch.nn.Sequential])
@quick_on_four
def test_large_weights_and_unscaled_features_stay_finite(name, container, path):
    m = build(name, 4)
    hidden = [layer for _ in range(5) for layer in (nn.Linear(m, m), nn.Activation(m, torch.relu))]
    model = container(nn.Linear(rietrans.Euclidean(6), m), *hidden, nn.MLR(m, 3))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=3)
    x, labels = 1e3 * torch.randn(16, 6), torch.randint(3, (16,))
    optimiser = torch.optim.Adam(model.parameters(), 0.5)
    for _ in range(8):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        assert all(p.grad.isfinite().all() for p in model.parameters())
        optimiser.step()


@each_geometry
def test_one_nan_among_64_changes_no_other_bit(name, path):
    m = build(name)
    model, x, others = network(m), m.random(64, 1, 2), torch.arange(64) != 9
    wanted = step(model, x)
    x[9] = torch.nan
    got = step(model, x)
    assert got[0][9].isnan().all()
    assert torch.equal(got[0][others], wanted[0][others])
    assert torch.equal(got[1][others], wanted[1][others])


@each_geometry
def test_autocast_leaves_the_geometry_in_float32(name, path, close):
    m = build(name)
    front, model = torch.nn.Linear(4, 4), network(m)
    model.insert(0, nn.Linear(rietrans.Euclidean(4), m))
    x, points = torch.randn(5, 1, 3, 4), m.random(5, 1, 3)
    with torch.autocast("cpu", torch.bfloat16):
        mixed, inside = model(front(x)), model[1:](points)
        rounded = model[1:](points.bfloat16())
        mixed.sum().backward()
    assert torch.equal(inside, model[1:](points))
    assert mixed.dtype == rounded.dtype == torch.float32
    close(mixed, model(front(x)), 0.02)
    close(rounded, inside, 0.02)
    assert front.weight.grad.isfinite().all()


@each_geometry
def test_copies_give_the_same_outputs(name, close):
    m, file = build(name), io.BytesIO()
    model, x = network(m), m.random(3, 1, 2)
    torch.save(model.state_dict(), file)
    loaded = network(rietrans.manifold(m.spec.name, *m.spec.sizes, **m.spec.options))
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    wanted = model(x)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded):
        with torch.inference_mode():
            assert torch.equal(twin(x), wanted)
    close(wanted, model.double()(x.double()))


@each_geometry
def test_strided_and_shared_inputs(name, path, close):
    m = build(name)
    layer, x = with_biases(nn.Linear(m, m, 2)), m.random(6, 2)
    reversed_axes = list(reversed(range(x.ndim)))
    for view in (
        x[::2],
        x[:1].expand_as(x),
        x.permute(reversed_axes).contiguous().permute(reversed_axes),
    ):
        for got, wanted in zip(step(layer, view), step(layer, view.contiguous()), strict=True):
            close(got, wanted)


@each_geometry
def test_storages_stay_resizable(name):
    m = build(name)
    model, x = network(m), m.random(3, 1, 2).clone()
    step(model, x)
    assert all(t.untyped_storage().resizable() for t in (x, *model.parameters()))


@each_geometry
def test_a_hundred_thousand_points(name, close):
    m = build(name)
    layer, x = with_biases(nn.MLR(m, 2)), m.random(100_000)
    close(step(layer, x)[0][-5:], layer(x[-5:]))


@pytest.mark.parametrize("bias", [True, False])
def test_the_convolution_for_other_devices_equals_the_cpus(bias, close):
    m = rietrans.Euclidean(3)
    layer = with_biases(nn.Conv2d(m, m, 4, 2, (2, 3), (2, 1), 0, (1, 2), groups=2, bias=bias))
    operands = torch.randn(2, 4, 5, 6, 3), layer.weight, layer.bias
    close(layer._convolve_by_product(*operands), layer._convolve_coords(*operands))


@each_geometry
def test_the_mean_has_the_right_gradient(name):
    m = build(name, 2)
    c, weights = torch.randn(4, m.dim, dtype=torch.float64) / 4, torch.rand(4, dtype=torch.float64)
    inputs = c.requires_grad_(), weights.requires_grad_()
    assert torch.autograd.gradcheck(lambda c, w: m.mean(m.exp0(c), 0, w), inputs, fast_mode=True)


@each_geometry
def test_the_mean_of_widely_spread_points_balances_them(name, dtype):
    m = build(name)
    c = torch.nn.functional.normalize(torch.randn(10, 60, m.dim, dtype=dtype), dim=-1)
    x = m.exp0(c * min(3, 0.98 * m.radius))
    mean = m.mean(x)
    assert m.norm(mean, m.log(mean, x).mean(0)).max() < 1e-4


@each_geometry
def test_a_long_step_ends_on_the_manifold(name, dtype):
    m = build(name)
    p, q = m.random(2, 64, dtype=dtype)
    for factor in (3, 10, 1e4):
        assert m.check(m.exp(p, factor * m.log(p, q))) is None


@each_geometry
def test_the_hessian_of_a_squared_distance_at_zero_is_not_silently_zero(name):
    m = build(name, 2)
    c = torch.zeros(m.dim)
    hessian = torch.autograd.functional.hessian(lambda c: m.dist(m.exp0(c), m.origin()) ** 2, c)
    assert hessian.isnan().any() or torch.allclose(hessian, 2 * torch.eye(m.dim))


@each_geometry
def test_which_backend(name, path):
    compiled = path == "auto" and not name.startswith(("euclidean", "corr"))
    layer = nn.MLR(build(name), 2)
    assert rietrans.which_backend(layer) == ("numba" if compiled else "reference")
    assert rietrans.which_backend(layer, "meta") == "reference"


def large_problem(name):
    m = build(name, 8)
    return with_biases(nn.MLR(m, 20, 2)), m.random(2000 if name == "poincare" else 100, 2)


each_kernel = pytest.mark.parametrize("name", ["poincare", "spd-aim", "spd-lcm", "grassmann-onb"])


@each_kernel
def test_the_bits_do_not_depend_on_the_threads(name, monkeypatch):
    model, x = large_problem(name)
    wanted = step(model, x)
    monkeypatch.setattr("rietrans.kernels.cpu.threads._WORK_PER_PIECE", 1)
    for threads in (2, 5):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        assert all(map(torch.equal, step(model, x), wanted))
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for results in pool.map(lambda _: step(model, x), range(8)):
            assert all(map(torch.equal, results, wanted))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@each_kernel
def test_kernels_work_in_forked_workers(name, monkeypatch):
    monkeypatch.setattr("rietrans.kernels.cpu.threads._WORK_PER_PIECE", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    model, x = large_problem(name)
    with torch.no_grad():
        wanted = model(x)
        options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
        (got,) = torch.utils.data.DataLoader([x], None, collate_fn=model, **options)
    assert torch.equal(got, wanted)
