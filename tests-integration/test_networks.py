"""Whole networks on every geometry, under PyTorch's eager tools."""

import copy
import io
import pickle

import pytest
import safetensors.torch
import torch
from specimens import ONE_OF_EACH
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

import rietrans
from rietrans import nn
from rietrans.testing._suite import weights_step

quick_on_five = pytest.mark.quick_on("learnable", "spd-lem", "spd-aim", "grassmann-onb", "product")


def features(m, batch=3, dtype=torch.float64):
    return torch.randn(batch, 1, 4, m.dim, dtype=dtype) / m.dim**0.5


@pytest.mark.quick_on("poincare", "spd-lem", "spd-pem", "spd-lcm", "rotation")
def test_one_network_trains_in_float32(geometry):
    m, relu = geometry, torch.nn.ReLU()
    model = nn.Sequential(
        nn.Exp0(m),
        nn.Conv1d(m, m, 1, 3, 2),
        nn.BatchNorm(m, 3),
        nn.Activation(m, relu),
        nn.Dropout(m, 0.05),
        nn.Residual(m, nn.Conv1d(m, m, 3, 3, 1)),
        nn.AvgPool1d(m, 2),
        nn.GlobalAvgPool(m),
        nn.MLR(m, 2, 3),
    )
    # The classes have the same mean, and differ in whether neighbours agree.
    labels, size = torch.arange(232) % 2, (232, 1, 1, m.dim)
    signs = (1 - 2 * labels[:, None]) ** torch.arange(5)
    x = 0.2 * torch.randn(size).sign() * signs[:, None, :, None]
    x = x + 0.02 * torch.randn_like(x)
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for rows in torch.randint(200, (50, 24)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x[rows]), labels[rows]).backward()
        optimiser.step()
    assert (model.eval()(x[200:]).argmax(-1) == labels[200:]).float().mean() > 0.9


def test_batch_norm_sets_the_mean_and_the_spread(geometry, dtype, close):
    m = geometry
    norm = nn.BatchNorm(m, 2, eps=0, momentum=1.0, dtype=dtype)
    norm.weight.data = torch.tensor([0.1, 0.2], dtype=dtype)
    torch.nn.init.normal_(norm.bias, std=0.1)
    x = m.exp0(0.2 + torch.randn(8, 2, 3, m.dim, dtype=dtype) / 10)
    rows, out = (t.movedim(2, 1).flatten(0, 1) for t in (x, norm(x)))
    close(m.log0(m.mean(out)), norm.bias)
    close(m.dist(m.mean(out), out).square().mean(0).sqrt(), norm.weight)
    close(norm.running_mean, m.log0(m.mean(rows)))
    close(norm.running_var, m.dist(m.mean(rows), rows).square().sum(0) / 23)
    norm.running_var *= 23 / 24
    close(m.log0(norm.eval()(x)).movedim(2, 1).flatten(0, 1), m.log0(out))


def test_batch_norm_of_equal_points_is_finite(geometry, with_gradients):
    x = geometry.random(1).detach().expand(4, *geometry.point_shape)
    out, gradient = with_gradients(nn.BatchNorm(geometry), x)
    assert geometry.log0(out).abs().max() < 1e-3
    assert gradient.isfinite().all()


def test_pooling_and_residuals_follow_their_definitions(geometry, close):
    m = geometry
    x, block = m.exp0(features(m) / 3), nn.Linear(m, m, dtype=torch.float64)
    origin = m.origin(dtype=x.dtype)
    padded = torch.cat([origin.expand_as(x[:, :, :1]), x], 2)
    wanted = torch.stack([m.mean(padded[:, :, i : i + 3], 2) for i in (0, 2)], 2)
    close(m.log0(nn.AvgPool1d(m, 3, 2, 1)(x)), m.log0(wanted))
    close(m.log0(nn.GlobalAvgPool(m)(x)), m.log0(m.mean(x, 2)))
    wanted = m.exp(x, m.transport(origin, x, m.log(origin, block(x))))
    close(m.log0(nn.Residual(m, block, max_norm=None)(x)), m.log0(wanted))


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_the_kernels_and_both_containers_agree(geometry, every_layer, close):
    model, x = every_layer(geometry).double(), features(geometry)
    wanted = weights_step(model, x)
    single = copy.deepcopy(model).float()
    model.rest = torch.nn.Sequential(*model.rest)
    with rietrans.backend("reference"):
        results = weights_step(model, x)
    for got in (results, weights_step(single, x.float())):
        close(got[0], wanted[0])
        close(got[1], wanted[1])


@pytest.mark.quick_on("learnable", "spd-lcm", "spd-aim")
def test_derivatives_of_every_kind(geometry, every_layer, close):
    """Through the batch's statistics, along one direction in the input and all parameters."""
    model, x = every_layer(geometry, track_running_stats=False).double(), features(geometry)
    start = {"x": x} | {key: p.detach() for key, p in model.named_parameters()}
    ways = {key: torch.randn_like(value) / 10 for key, value in start.items()}

    def f(t):
        moved = {key: value + t * ways[key] for key, value in start.items()}
        return functional_call(model, moved, moved.pop("x")).sin().sum()

    t, h = x.new_zeros(()), 5e-4 if geometry.spec.name == "rotation" else 1e-3
    values = torch.vmap(f)(h * torch.arange(-2.0, 3.0, dtype=x.dtype))
    close(values[0], f(t - 2 * h))
    slope = values @ x.new_tensor([1, -8, 0, 8, -1]) / (12 * h)
    bend = values @ x.new_tensor([-1, 16, -30, 16, -1]) / (12 * h * h)
    close(torch.func.jacrev(f)(t), slope, 1e-6)
    close(torch.func.jvp(f, (t,), (t + 1,))[1], slope, 1e-6)
    close(torch.autograd.functional.hessian(f, t), bend, 1e-5)
    close(torch.func.hessian(f)(t), bend, 1e-5)


@quick_on_five
def test_per_sample_gradients(geometry, every_layer, close):
    model, x = every_layer(geometry).double().eval(), features(geometry)

    def loss(parameters, sample):
        return functional_call(model, parameters, sample[None]).sin().sum()

    parameters = dict(model.named_parameters())
    grads = torch.vmap(torch.func.grad(loss), (None, 0))(parameters, x)
    assert all(model.get_parameter(key) is value for key, value in parameters.items())
    close(torch.cat([grad[1].flatten() for grad in grads.values()]), weights_step(model, x[1:2])[1])


@quick_on_five
def test_checkpointing_and_autocast_change_nothing(geometry, every_layer, close):
    model, x = every_layer(geometry), features(geometry, dtype=torch.float32)
    model.rest[1].train()
    results = []
    for function in (
        model,
        lambda x: checkpoint(model, x, use_reentrant=False),
        torch.autocast("cpu", torch.bfloat16)(model),
    ):
        torch.manual_seed(1)
        results.append(weights_step(model, x, through=function))
    for got in results[1:]:
        close(got[0], results[0][0], 1e-6)
        close(got[1], results[0][1], 1e-6)


@quick_on_five
def test_copies_and_files_give_the_same_outputs(geometry, every_layer):
    model, x, file = every_layer(geometry), features(geometry, dtype=torch.float32), io.BytesIO()
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    torch.save(model.state_dict(), file)
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for state in (
        torch.load(io.BytesIO(file.getvalue()), weights_only=True),
        safetensors.torch.load(safetensors.torch.save(model.state_dict())),
    ):
        spec = geometry.spec
        twins.append(every_layer(rietrans.manifold(spec.name, *spec.sizes, **spec.options)))
        twins[-1].load_state_dict(state)
    wanted = model.eval()(x)
    with torch.inference_mode():
        assert all(torch.equal(twin.eval()(x), wanted) for twin in twins)
        assert twins[0].train()(x).isfinite().all()


def test_an_output_can_be_changed_in_place(geometry):
    m = geometry
    for layer in (nn.Linear(m, m), nn.Translation(m), nn.BatchNorm(m), nn.MLR(m, 2)):
        out = layer(m.random(3))
        out[0] = 0
        assert out.requires_grad
        assert not out[0].any()


def test_a_nan_stays_in_its_sample_outside_training(geometry, every_layer):
    model, x = every_layer(geometry).eval(), features(geometry, dtype=torch.float32)
    wanted = model(x)
    x[1, 0, 0] = torch.nan
    assert model(x)[1].isnan().all()
    assert torch.equal(model(x)[::2], wanted[::2])


LAYERS = {
    "Linear": lambda m: nn.Linear(rietrans.Euclidean(2), m),
    "Conv1d": lambda m: nn.Conv1d(m, m, 1, 1, 2),
    "BatchNorm": nn.BatchNorm,
    "Embedding": lambda m: nn.Embedding(4, m),
    "GraphConv": lambda m: nn.GraphConv(m, m),
    "Residual": lambda m: nn.Residual(m, torch.nn.Linear(3, 3)),
    "Sequential": lambda m: nn.Sequential(torch.nn.Linear(2, 2), nn.Translation(m)),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("saved", "own", "message"),
    [
        (("spd-lem", 2), ("spd-aim", 2), r"spd-lem\(2\).*spd-aim\(2\)"),
        (("klein", 3), ("klein", 3, -2.0), r"klein\(3\).*klein\(3, curvature=-2\)"),
    ],
)
def test_a_checkpoint_of_another_geometry_overwrites_nothing(layer, saved, own, message):
    first, second = (LAYERS[layer](rietrans.manifold(*spec)) for spec in (saved, own))
    for parameter in first.parameters():
        torch.nn.init.normal_(parameter)
    before = copy.deepcopy(second.state_dict())
    for strict in (True, False):
        with pytest.raises(RuntimeError, match=message):
            second.load_state_dict(first.state_dict(), strict)
    assert all(map(torch.equal, second.state_dict().values(), before.values()))
    weights = {key: t for key, t in first.state_dict().items() if "_extra_state" not in key}
    second.load_state_dict(weights)
    assert all(map(torch.equal, second.parameters(), first.parameters()))


def test_exp0_shortens_features_as_linear_does(geometry, close):
    m, c = geometry, torch.randn(4, geometry.dim) * torch.logspace(-2, 2, 4).unsqueeze(1)
    linear = nn.Linear(rietrans.Euclidean(m.dim), m, bias=False, max_norm=0.9)
    linear.weight.data = torch.eye(m.dim).unsqueeze(1)
    with rietrans.validate():  # which must not warn
        close(nn.Exp0(m, 0.9)(c), linear(c))


@pytest.mark.parametrize(
    "geometry", ["poincare", "klein", "hyperboloid", "spd-lem", "sphere"], indirect=True
)
def test_validate_warns_of_features_that_saturate(geometry):
    m, c = geometry, torch.randn(5, geometry.dim)
    c = c / c.norm(dim=-1, keepdim=True) * torch.tensor([[0], [1e-3], [2.5], [100], [200]])
    with rietrans.validate():
        with pytest.warns(UserWarning, match=r"for 2 of 5 inputs.* 200.*max_norm"):
            nn.Exp0(m, None)(c)
        nn.Exp0(m)(c)
        nn.Exp0(rietrans.Euclidean(m.dim))(c)
