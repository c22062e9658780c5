"""What an outside author builds on: `Layer`, `Points`, `Operator` and `with_dim`."""

import copy
import math
import sys
import types

import pytest
import torch
from torch import Tensor

import rietrans
from rietrans import nn
from rietrans.extend import Average, Operator, StagedManifold


class Positive(rietrans.FlatManifold):
    """Positive vectors with a learned rate. It counts how often it makes points."""

    def __init__(self, n, start=1.0):
        super().__init__()
        self.dim, self.point_shape, self.made = n, (n,), 0
        self.rate = torch.nn.Parameter(torch.tensor([start]))

    def exp0(self, c):
        self.made += 1
        return (self.rate * c).exp()

    def log0(self, x):
        return x.log() / self.rate


class Difference(nn.Layer):
    def __init__(self, m):
        super().__init__()
        self.m = m

    def forward_points(self, x, y, scale=1.0):
        x, y = (self.take_points(t, self.m) for t in (x, y))
        return nn.Points.from_coords(self.m, scale * (x.coords() - y.coords()))


class Block(nn.Layer):
    def __init__(self, m):
        super().__init__()
        self.m, self.linear, self.difference = m, nn.Linear(m, m), Difference(m)

    def forward_points(self, x):
        x = self.take_points(x, self.m)
        return x.through(self.difference, x.through(self.linear), scale=0.5)


def test_an_outside_layer_with_several_inputs_hands_coordinates_on(close):
    m, x = Positive(3), torch.rand(4, 3) + 0.5
    first, block, last = nn.Linear(m, m), Block(m), nn.MLR(m, 2)
    got = nn.Sequential(first, nn.Residual(m, block), last)(x)
    assert m.made == 0
    y = first(x)
    close(got, last(y * (y / block.linear(y)).sqrt()))
    close(block.difference(x, y=y), x / y)


def test_a_hook_on_an_outside_layer_sees_points(close):
    m, x, seen = Positive(3), torch.rand(4, 3) + 0.5, []
    block = Block(m)
    block.difference.register_forward_hook(lambda _, args, out: seen.extend([*args, out]))
    out = nn.Sequential(nn.Translation(m), block)(x)
    for got, wanted in zip(seen, (x, block.linear(x), out), strict=True):
        close(got, wanted)


def test_an_outside_layer_gets_the_usual_checks():
    m = Positive(3)
    with pytest.raises(ValueError, match=r"shape \[..., 3\], got \[2\]"):
        Difference(m)(torch.ones(3), torch.ones(2))
    with pytest.raises(RuntimeError, match="made with the geometry"):
        Difference(m).load_state_dict(Difference(Positive(3, 2.0)).state_dict())


def test_coordinates_pass_only_between_the_very_same_parameters():
    m, x = Positive(3), torch.rand(4, 3) + 0.5
    for other, made in ((m.with_dim(3), 0), (Positive(3), 1)):
        m.made = 0
        nn.Sequential(nn.Linear(m, m), nn.MLR(other, 2))(x)
        assert m.made == made


def test_with_dim_keeps_sharing_the_parameters(close):
    with torch.device("meta"):
        m = Positive(3, start=2.0)
        network = nn.Sequential(nn.Linear(m, m.with_dim(5)), nn.MLR(m.with_dim(5), 2))
    network.to_empty(device="cpu")
    state = {
        key: torch.rand_like(t) + 1 if t.is_floating_point() else t
        for key, t in network.state_dict().items()
    }
    network.load_state_dict(state, assign=True)
    for model in (network, copy.deepcopy(network)):
        assert model[0].target.spec.options == {"start": 2.0}
        assert model[0].source.rate is model[0].target.rate is model[1].source.rate
        assert len(list(model.parameters())) == 5
    x, own = torch.rand(4, 3) + 0.5, dict(network.named_parameters())
    doubled = torch.func.functional_call(network, {"0.source.rate": 2 * m.rate}, x)
    assert all(p is own[name] for name, p in network.named_parameters())
    m.rate.data *= 2
    close(doubled, network(x))


def test_with_dim_passes_over_sizes_that_the_class_refuses():
    class Even(rietrans.Euclidean):
        def __init__(self, n):
            if n % 2:
                raise ValueError("n must be even")
            super().__init__(n)

    assert [Even(4).with_dim(dim).dim for dim in (1, 3, 4, 5, 99)] == [2, 4, 4, 6, 100]


def test_with_dim_says_when_it_has_no_way():
    class Line(rietrans.Euclidean):
        def __init__(self, colour):
            super().__init__(1)

    class Weighted(rietrans.Euclidean):
        def __init__(self, n):
            super().__init__(n)
            self.weights = torch.nn.Parameter(torch.ones(n))

    for m, cause in ((Line("red"), "no first size to"), (Line(4), "gives"), (Weighted(1), "fit")):
        with pytest.raises(ValueError, match=cause):
            m.with_dim(2)
    with pytest.raises(ValueError, match="dim must be a whole number"):
        rietrans.Euclidean(2).with_dim(0)


def test_segments_cannot_span_processes():
    with pytest.raises(ValueError, match="processes"):
        Average(torch.ones(1), torch.zeros(1, dtype=torch.int64), 1, processes="")


def cube(x: Tensor, factor: float) -> Tensor:
    return factor * x**3


@pytest.fixture
def calls(monkeypatch):
    """Installs kernels for `cube`, and lists their calls."""
    module, log = types.ModuleType("cube_kernels"), []

    def forward(x, factor):
        log.append("forward")
        return torch.from_numpy(factor * x.detach().numpy() ** 3)

    def backward(needs, grad, x, factor):
        log.append("backward")
        return [torch.from_numpy(3 * factor * x.detach().numpy() ** 2) * grad]

    module.forward, module.backward = forward, backward
    monkeypatch.setitem(sys.modules, "cube_kernels", module)
    monkeypatch.setattr("rietrans.extend.Operator._load", sys.modules.get)
    return log


@pytest.mark.parametrize("how", ["eager", "compiled"])
def test_an_outside_operator_takes_its_kernels(how, calls, path, with_gradients, close):
    operator, x = Operator("test_cube", cube, cpu="cube_kernels"), torch.randn(4)

    def function(x):
        return operator(x, 2.0).mul_(1)

    if how == "compiled":
        torch.compiler.reset()
        function = torch.compile(function, fullgraph=True, backend="aot_eager")
    results = with_gradients(function, x)
    for got, wanted in zip(results, with_gradients(lambda x: 2 * x**3, x), strict=True):
        close(got, wanted)
    assert calls == ["forward", "backward"] * (path == "auto")


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_outside_operator_has_every_derivative(by_hand, calls):
    gradient = (lambda needs, grad, x, factor: [3 * factor * x**2 * grad]) if by_hand else None
    operator = Operator("test_cube", cube, cpu="cube_kernels", gradient=gradient)
    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(operator, (x, 2.0), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(operator, (x, 2.0))
    second = torch.vmap(torch.func.hessian(lambda t: operator(t, 2.0)))(x)
    assert torch.allclose(second, 12 * x)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no torch.jit.trace")
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_traced_operator_is_not_frozen_at_its_first_result(calls, close):
    operator = Operator("test_cube", cube, cpu="cube_kernels")
    traced = torch.jit.trace(lambda x: operator(x, 2.0), torch.ones(2))
    close(traced(torch.tensor([math.pi, 2])), 2 * torch.tensor([math.pi, 2]) ** 3)


def test_a_missing_private_interface_of_torch_is_named():
    from rietrans._torch.internals import _private

    with pytest.raises(ImportError, match=r"needs torch\._C\._gone, which torch \d"):
        _private("_C._gone")


def two(x: Tensor) -> tuple[Tensor, Tensor]:
    return 2 * x, 3 * x


def defaulted(x: Tensor, factor: float = 2.0) -> Tensor:
    return factor * x


@pytest.mark.parametrize(
    ("name", "reference", "options", "cause"),
    [
        ("test_two", two, {}, "several results"),
        ("test_defaulted", defaulted, {}, "no default"),
        ("test_cube", cube, {"cpu": math}, "names of modules"),
        ("eigh", cube, {}, "named eigh already"),
    ],
)
def test_an_operator_that_could_go_wrong_is_refused(name, reference, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Operator(name, reference, **options)


def test_an_operator_that_branches_on_values_works_on_the_meta_device():
    def sign(x: Tensor) -> Tensor:
        return -x if (x < 0).all() else x.clone()

    operator = Operator("test_sign", sign, gradient=lambda _, g, x: [g], fake=torch.empty_like)
    x = torch.empty(3, device="meta", requires_grad=True)
    assert torch.autograd.grad(operator(x).sum(), x)[0].is_meta


def test_every_result_has_a_gradient_unless_told():
    operator = Operator("test_two", two, gradient=lambda needs, a, b, x: [2 * a + 3 * b])
    assert torch.func.grad(lambda x: sum(operator(x)))(torch.tensor(1.0)) == 5


@pytest.mark.usefixtures("calls")
def test_a_kernel_that_gives_the_wrong_things_is_named():
    operator, kernels = Operator("test_cube", cube, cpu="cube_kernels"), sys.modules["cube_kernels"]
    kernels.backward = lambda *_: []
    with pytest.raises(ValueError, match="test_cube gave 0 gradients"):
        operator(torch.ones((), requires_grad=True)[None], 2.0).backward()
    kernels.forward = lambda x, factor: x.numpy()
    with pytest.raises(TypeError, match="must give tensors, got ndarray"):
        operator(torch.ones(2), 2.0)


def test_stages_count_in_any_order_of_the_bases_and_must_be_tuples():
    class Staged(rietrans.Euclidean, StagedManifold):
        def stage(self, x):
            return x

        def respond(self, stage, fields, weight, bias):
            return stage @ weight[:, 0].T

    with pytest.raises(TypeError, match="must be a tuple"):
        nn.MLR(Staged(2), 3)(torch.ones(2))


def test_validate_finds_a_wrong_bound():
    class Stretch(Difference):
        def forward_points(self, x):
            return nn.Points.from_coords(self.m, 4 * self.take_points(x, self.m).coords(), 1.0)

    m = rietrans.Euclidean(2)
    with rietrans.validate(), pytest.raises(ValueError, match="longer than the bound 1"):
        nn.Sequential(Stretch(m), nn.MLR(m, 2))(torch.ones(2))


def test_a_layer_from_a_mixin_may_give_several_results(close):
    class Both:
        def forward_points(self, x):
            return self.take_points(x, self.source), super().forward_points(x)

    class Layer(Both, nn.Linear):
        pass

    layer, x = Layer(Positive(2), Positive(2)), torch.rand(2) + 1
    close(torch.stack(layer(x)), torch.stack([x, nn.Linear.forward_points(layer, x).points()]))
