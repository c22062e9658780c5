"""The layers' default limits: on closed geometries, for a dtype, and in checkpoints."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

import rietrans
from rietrans import nn
from rietrans_sphere._plain import PlainSphere

CLOSED = {
    "rotation": lambda: rietrans.manifold("rotation", 3),
    "sphere": lambda: rietrans.manifold("sphere", 8),
    "grassmann": lambda: rietrans.manifold("grassmann-onb", 6, 2),
}
FADING = {
    "circle": lambda: rietrans.manifold("sphere", 1),
    "sphere": lambda: rietrans.manifold("sphere", 3),
    "plain": lambda: PlainSphere(3),
    "rotation": lambda: rietrans.manifold("rotation", 3),
    "rotation-4": lambda: rietrans.manifold("rotation", 4),
    "product": lambda: rietrans.Product(rietrans.manifold("rotation", 3), rietrans.Euclidean(2)),
}
each_closed = pytest.mark.parametrize("name", CLOSED)
each_fading = pytest.mark.parametrize("name", FADING)


def of_length(length, m, count=20, dtype=torch.float32):
    return length * normalize(torch.randn(count, m.dim, dtype=dtype), dim=-1)


def accuracy(m, hidden, batch):
    """On four linearly separable classes."""
    x = torch.randn(1200, 8)
    y = (x @ torch.randn(8, 4)).argmax(1)
    model = nn.Sequential(nn.Linear(rietrans.Euclidean(8), m), *hidden, nn.MLR(m, 4))
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(150):
        rows = torch.randperm(1000)[:batch]
        optimiser.zero_grad()
        cross_entropy(model(x[rows]), y[rows]).backward()
        optimiser.step()
    return (model.eval()(x[1000:]).argmax(1) == y[1000:]).float().mean()


HIDDEN = {
    "none": lambda m: [],
    "residual": lambda m: [nn.Residual(m, nn.Linear(m, m))],
    "norm": lambda m: [nn.BatchNorm(m, mean="centroid")],
    "dropout": lambda m: [nn.Dropout(m, 0.3)],
}


@pytest.mark.parametrize(
    ("name", "hidden"),
    [*(("rotation", hidden) for hidden in HIDDEN), ("sphere", "dropout"), ("grassmann", "dropout")],
)
def test_a_small_network_trains(name, hidden):
    m = CLOSED[name]()
    assert accuracy(m, HIDDEN[hidden](m), 256) >= 0.85


@each_closed
@pytest.mark.quick_on("rotation")
def test_eight_residual_blocks_with_dropout_train(name):
    m = CLOSED[name]()
    blocks = [
        nn.Sequential(nn.Linear(m, m), nn.Activation(m, torch.relu), nn.Dropout(m, 0.2))
        for _ in range(8)
    ]
    assert accuracy(m, [nn.Residual(m, block) for block in blocks], 128) >= 0.85


def outward(m, **options):
    """Layers that would take a point far along the first axis, and beyond."""
    layers = {
        "Dropout": nn.Dropout(m, 0.5, **options),
        "Activation": nn.Activation(m, lambda c: 2 * c, **options),
        "Translation": nn.Translation(m, **options),
        "Residual": nn.Residual(m, torch.nn.Identity(), **options),
    }
    layers["Translation"].bias.data[0] = m.radius / 2
    return layers


@each_closed
def test_no_layer_lengthens_a_point_beyond_the_limit(name, close):
    m = CLOSED[name]()
    axis = torch.eye(1, m.dim).expand(40, -1)
    for kind, layer in outward(m).items():
        limit = (0.6 if kind == "Residual" else m.radius_share) * m.radius
        for start, wanted in ((0.97 * limit, limit), (0.98 * m.radius, 0.98 * m.radius)):
            c = m.log0(layer(m.exp0(start * axis)))
            close(c[c[:, 0].abs().argmax()], wanted * axis[0])


@each_closed
def test_within_the_limit_and_without_one_they_are_exact(name, close):
    m = CLOSED[name]()
    for length, options in ((m.radius / 20, {}), (0.45 * m.radius, {"max_norm": None})):
        c, layers = length * torch.eye(1, m.dim).expand(40, -1), outward(m, **options)
        close(m.log0(layers.pop("Translation")(m.exp0(c)))[0, 0], length + m.radius / 2)
        for layer in layers.values():
            close(m.log0(layer(m.exp0(c)))[:, 0].max(), 2 * length)


@each_closed
def test_no_layer_makes_a_point_beyond_the_limit(name):
    m = CLOSED[name]()
    x, limit = m.random(4, 5), m.radius_share * m.radius
    for layer, given in (
        (nn.Embedding(20, m), torch.arange(20)),
        (nn.BatchNorm(m), x),
        (nn.LayerNorm(m), x),
        (nn.TransformerEncoderLayer(m, 1, 4), m.exp0(of_length(limit, m))),
    ):
        for parameter in layer.parameters():
            torch.nn.init.normal_(parameter, std=3)
        assert m.dist(m.origin(), layer(given)).max() <= 1.001 * limit
    bias = torch.eye(1, m.dim) * 10
    norm = nn.BatchNorm(m, eps=0)
    norm.bias.data = bias
    assert (m.log0(norm(x))[..., 0] > 0).all()  # none has wrapped around


def test_each_factor_of_a_product_has_its_own_limit(close):
    sphere, planes = rietrans.manifold("sphere", 2), rietrans.manifold("grassmann-onb", 3, 1)
    m = rietrans.Product(rietrans.Euclidean(2), rietrans.Product(sphere, planes))
    linear, c = nn.Linear(rietrans.Euclidean(6), m), torch.tensor([100.0, 0] * 3)
    linear.weight.data = torch.eye(6).unsqueeze(1)
    wanted = torch.tensor([100, 0, 0.95 * math.pi, 0, 0.3 * math.pi, 0])
    close(m.log0(linear(c)), wanted, 1e-6)
    close(m.log0(nn.Exp0(m)(c)), wanted, 1e-6)
    wanted[0] = 200
    close(m.log0(nn.Residual(m, torch.nn.Identity())(linear(c))), wanted, 1e-6)


def test_a_product_hands_on_what_no_point_could_hold(close):
    m = rietrans.Product(rietrans.manifold("klein", 1), rietrans.manifold("sphere", 1))
    linear = nn.Linear(rietrans.Euclidean(2), m)
    linear.weight.data = torch.eye(2).unsqueeze(1)
    model = nn.Sequential(linear, nn.Activation(m, torch.relu), nn.Log0(m))
    close(model(torch.tensor([50.0, 1.0])), [50.0, 1.0])


def response_layers(m, **options):
    """Each answers a point with its response to the first axis."""
    line, edges = rietrans.Euclidean(1), torch.zeros(2, 0, dtype=torch.int64)
    layers = [
        (nn.MLR(m, 1, **options), ()),
        (nn.Linear(m, line, **options), ()),
        (nn.GraphConv(m, line, **options), (edges,)),
        (nn.Conv1d(m, line, 1, 1, 1, **options), ()),
        (nn.ConvTranspose1d(m, line, 1, 1, 1, **options), ()),
    ]
    for layer, _ in layers:
        layer.double().weight.data.view(-1).copy_(torch.eye(m.dim)[0])
    return layers


@each_fading
@pytest.mark.parametrize("gamma", [None, 0.0, -0.4])
def test_a_response_fades_over_the_last_quarter(name, gamma, close):
    m = FADING[name]()
    d = math.pi * torch.tensor([0.1, 0.5, 0.75, 0.8, 0.9, 0.999, -0.999], dtype=torch.float64)
    x = m.exp0((d[:, None] + (gamma or 0)) * torch.eye(1, m.dim))[None]
    t = ((d / 2).cos() / math.cos(3 * math.pi / 8)).square().clamp_max(1)
    for fade, wanted in (("auto", d * (1 - (1 - t) ** 3)), (False, d)):
        for layer, more in response_layers(m, bias=gamma is not None, fade=fade):
            if gamma:
                layer.bias.data.fill_(gamma)
            close(layer(x, *more).flatten(), wanted)


@pytest.mark.parametrize("name", ["circle", "rotation"])
def test_the_steps_of_a_batch_norm_fade_too(name, close):
    m = FADING[name]()
    x = m.exp0(torch.tensor([[1.0], [0.999 * math.pi]]) * torch.eye(1, m.dim))
    for fade, wanted in (("auto", [1.0, 0.0]), (False, [1.0, 0.999 * math.pi])):
        options = {"eps": 0, "max_norm": None, "fade": fade}
        plain, domains = nn.BatchNorm(m, **options), nn.DomainBatchNorm(m, 1, **options)
        domains.num_points_tracked += 1
        for out in (plain.eval()(x), domains.eval()(x, torch.tensor([0, 0]))):
            close(m.log0(out)[:, 0] / plain.weight, wanted, 1e-3)


def test_each_plane_of_a_rotation_fades_on_its_own(close):
    m = rietrans.manifold("rotation", 4)
    c = torch.tensor([math.pi, 0, 0, 0, 0, 2.0], dtype=torch.float64)
    close(m.fade_step(c), c * (c < 3))


@each_fading
def test_a_faded_response_has_two_right_derivatives(name):
    m = FADING[name]()
    layer, c = nn.MLR(m, 2).double(), of_length(0.9 * math.pi, m, 2, torch.float64)
    assert torch.autograd.gradgradcheck(lambda c: layer(m.exp0(c)), c.requires_grad_())


def test_a_subclass_keeps_a_response_of_its_own(close):
    class Doubled(type(rietrans.manifold("rotation", 3))):
        def respond(self, *args):
            return 2 * super().respond(*args)

    m = Doubled(3)
    layer, x = nn.MLR(m, 2), m.random(5)
    close(layer(x), 2 * m.log0(x) @ layer.weight[:, 0].T)


@pytest.mark.parametrize("length", [24, 1e15])
def test_both_containers_agree_on_long_features(geometry, length, dtype, close):
    layers = nn.Exp0(geometry), nn.MLR(geometry, 3, dtype=dtype)
    c = of_length(length, geometry, dtype=dtype)
    with rietrans.validate():  # which must not warn
        close(torch.nn.Sequential(*layers)(c), nn.Sequential(*layers)(c), 5e-3)
    out = geometry.log0(layers[0](c))
    if not isinstance(geometry, rietrans.Product):
        close(normalize(out, dim=-1), c.double() / length, 5e-3)


def test_exp0_leaves_short_features_alone(geometry, dtype):
    c = of_length(min(1.8, 0.29 * geometry.radius), geometry, dtype=dtype)
    assert torch.allclose(nn.Sequential(nn.Exp0(geometry), nn.Log0(geometry))(c), c, 1e-6, 0)


def test_exp0_is_the_identity_on_euclidean_space():
    c = 1e30 * torch.randn(5, 3)
    assert nn.Exp0(rietrans.Euclidean(3))(c) is c


@pytest.mark.parametrize("learnable", [False, True])
@pytest.mark.parametrize("root", [0.1, 3.0])
def test_the_limit_follows_the_curvature_and_the_dtype(root, learnable, dtype, close):
    m = rietrans.manifold("poincare", 3, -1.0 if learnable else -(root**2), learnable).to(dtype)
    layers = nn.Sequential(nn.Exp0(m), nn.Log0(m))
    if learnable:
        m.log_scale.data.fill_(2 * math.log(root))
    limit = 0.9 * {torch.float32: 15.94, torch.float64: 34.66}[dtype] / root
    c = of_length(1, m, dtype=dtype)
    close(layers(c * 0.99 * limit), c * 0.99 * limit)
    close(layers(c * 100 * limit), c * limit, 1e-3)


def test_a_geometry_that_states_no_limit_hands_on_what_its_points_keep():
    class Positive(rietrans.FlatManifold):
        dim, point_shape = 1, (1,)

        def exp0(self, c):
            return c.clamp(-30, 30).exp()

        def log0(self, x):
            return x.log()

    layers = nn.Sequential(nn.Exp0(m := Positive()), nn.Log0(m))
    assert layers(torch.tensor([[20.0], [50.0]])).flatten().tolist() == pytest.approx([20, 30])


def every_limit(m, made="auto", moved="auto", fade="auto"):
    """`made` is for the layers that had a limit in 0.2.0, and `moved` for the others."""
    torch.manual_seed(1)
    model = nn.Sequential(
        nn.Exp0(m) if moved == "auto" else nn.Exp0(m, moved),
        nn.Linear(m, m, max_norm=made, fade=fade),
        nn.Activation(m, lambda c: 1.5 * c, max_norm=moved),
        nn.Dropout(m, max_norm=moved),
        nn.Residual(m, nn.LayerNorm(m, max_norm=made), max_norm=moved),
        nn.BatchNorm(m, max_norm=made, fade=fade),
        nn.Translation(m, max_norm=moved),
        nn.MLR(m, 3, fade=fade),
    )
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.5)
    return model


def outputs(model):
    torch.manual_seed(2)
    return model(of_length(24, model[0].manifold))


def without_records(state):
    """As 0.2.0 wrote it, with the geometries' stamps alone."""
    stamps = tuple(f"{name}._extra_state" for name in ("manifold", "source", "target"))
    return {k: t for k, t in state.items() if k.endswith(stamps) or "_extra_state" not in k}


@pytest.mark.filterwarnings("ignore:.*cut locus")  # without limits
@pytest.mark.parametrize("name", [*CLOSED, "poincare", "product"])
def test_a_checkpoint_brings_its_limits(name):
    m = {
        **CLOSED,
        "poincare": lambda: rietrans.manifold("poincare", 3),
        "product": FADING["product"],
    }[name]()
    former = 0.95 * m.radius if m.radius < math.inf else None
    old, today = every_limit(m, former, None, False), every_limit(m)
    states = {"old": without_records(old.state_dict()), "today": today.state_dict()}
    wanted = {"old": outputs(old), "today": outputs(today)}
    assert not torch.allclose(*wanted.values(), 0.1)

    model = every_limit(m)
    for kind in ("old", "today", "old"):
        model.load_state_dict(states[kind])
        assert torch.equal(outputs(model), wanted[kind])
    model.load_state_dict({}, strict=False)
    again = every_limit(m)
    again.load_state_dict(model.state_dict())
    assert torch.equal(outputs(again), wanted["old"])

    bare = every_limit(m)
    bare.load_state_dict({k: t for k, t in states["old"].items() if "_extra_state" not in k})
    assert torch.equal(outputs(bare), wanted["today"])


def test_an_auto_that_was_given_to_exp0_meant_a_limit_before():
    layer = nn.Exp0(CLOSED["grassmann"](), "auto")
    layer.load_state_dict(without_records(layer.state_dict()))
    assert layer.max_norm == 0.95 * math.pi / 2


def test_an_explicit_limit_wins_over_any_checkpoint():
    m = CLOSED["rotation"]()
    saved = nn.Linear(m, m, max_norm=2.0, fade=False).state_dict()
    for state in (saved, without_records(saved)):
        given, assigned = nn.Linear(m, m, max_norm=None, fade=True), nn.Linear(m, m)
        assigned.max_norm = 0.5
        given.load_state_dict(state), assigned.load_state_dict(state)
        assert (given.max_norm, given.fade, assigned.max_norm) == (None, True, 0.5)
    layer = nn.Linear(m, m)
    layer.load_state_dict(saved)
    assert (layer.max_norm, layer.fade) == (2.0, False)
    layer.load_state_dict({"weight": saved["weight"], "bias": saved["bias"]})
    assert (layer.max_norm, layer.fade) == (0.95 * math.pi, True)


@pytest.mark.parametrize(
    "build",
    [*CLOSED.values(), FADING["circle"], lambda: PlainSphere(1), FADING["product"]],
    ids=[*CLOSED, "circle", "plain", "product"],
)
def test_the_mean_is_the_same_in_any_order(build):
    """Of tight clusters with an outlier near their cut locus, which leaves several local means."""
    m = build()
    a, centres = m.arithmetic(m, torch.float64), m.exp0(3 * torch.randn(30, m.dim).double())
    steps = 0.15 * torch.randn(10, 30, m.dim, dtype=torch.float64)
    steps[0] = of_length(m.radius * (1.08 if m.radius < 2 else 0.98), m, 30)
    x = a.release(a.shift(a.hold(centres.expand(10, *centres.shape)), steps))
    first, rows = m.mean(x), torch.randperm(300)
    pooled = nn.GraphPool(m)(x.flatten(0, 1)[rows], rows % 30, 30)
    assert m.dist(first, m.mean(x.flip(0))).max() < 1e-6
    assert m.dist(first, pooled).max() < 1e-6
    assert m.dist(first, centres).max() < 0.7
