"""What stops a model before it trains in vain: layers that don't fit, and hopeless data."""

import copy
from unittest import mock

import pytest
import torch

import rietrans
from rietrans import Product, manifold, nn

ball = manifold("poincare", 3)
MISREAD = {
    "model": (ball, manifold("klein", 3)),
    "curvature": (ball, manifold("poincare", 3, curvature=-0.5)),
    "learned": (manifold("klein", 3, learnable=True), manifold("klein", 3, learnable=True)),
    "fixed and learned": (ball, manifold("poincare", 3, learnable=True)),
    "no Exp0": (manifold("euclidean", 3), ball),
    "no Log0": (manifold("hyperboloid", 2), manifold("euclidean", 3)),
    "factors": (Product(ball, manifold("klein", 3)), Product(manifold("klein", 3), ball)),
}
learned = manifold("poincare", 3, learnable=True)
SAME_POINTS = {
    "metric": (manifold("spd-lem", 2), manifold("spd-aim", 2)),
    "its options": (manifold("spd-lem", 2), manifold("spd-lem", 2, alpha=2.0)),
    "correlations": (manifold("corr-ecm", 3), manifold("spd-lcm", 3)),
    "unit vectors": (manifold("sphere", 2), manifold("euclidean", 3)),
    "an equal ball": (ball, manifold("poincare", 3, curvature=-1)),
    "shared curvature": (learned, learned.with_dim(3)),
    "a factor's metric": tuple(Product(ball, manifold(n, 2)) for n in ("spd-lem", "spd-bwm")),
}


@pytest.mark.parametrize(("a", "b"), MISREAD.values(), ids=MISREAD)
def test_points_are_not_read_as_other_points(a, b):
    first, second = nn.Linear(a, a), nn.Linear(b, b)
    for join in (
        lambda: nn.Sequential(first, second),
        lambda: nn.Sequential(nn.Sequential(first), torch.nn.Identity(), nn.Residual(b, second)),
        lambda: nn.Sequential(first).append(second)(a.random(2)),
        lambda: nn.Residual(a, second),
        lambda: nn.Residual(a, nn.Linear(b, a)),
        lambda: nn.Residual(a, first, nn.Linear(a, b)),
        lambda: nn.Residual(a, nn.Sequential(first), None).block.append(second)(a.random(2)),
    ):
        with pytest.raises(ValueError, match=r"other points; lead from|would drift apart"):
            join()
    for way in ([nn.Linear(a, b)], [nn.Log0(a), nn.Exp0(b)] * (a.dim == b.dim)):
        assert not way or nn.Sequential(first, *way, second)(a.random(2)).isfinite().all()


@pytest.mark.parametrize(("a", "b"), SAME_POINTS.values(), ids=SAME_POINTS)
def test_the_metric_may_change_on_the_same_points(a, b, close):
    layers, x = (nn.Linear(a, a), nn.MLR(b, 2)), a.random(4)
    model = nn.Sequential(*layers)
    close(copy.deepcopy(model)(x), torch.nn.Sequential(*layers)(x))
    close(nn.Residual(b, layers[0])(x), nn.Residual(b, torch.nn.Sequential(layers[0]))(x))


def test_geoopts_ball_is_ours(geoopt):
    theirs = rietrans.from_geoopt(geoopt.Stereographic(-1.0), 3)
    assert nn.Sequential(nn.Exp0(theirs), nn.MLR(ball, 2))(torch.ones(3)).isfinite().all()
    with pytest.raises(ValueError, match="other points"):
        nn.Sequential(nn.Exp0(theirs), nn.MLR(manifold("klein", 3), 2))


def covariances(scale):
    signals = torch.randn(2, 1, 8, 3, 40)
    return scale * signals @ signals.mT / 40


LAYERS = {
    "Linear": lambda m: nn.Linear(m, m),
    "Conv1d": lambda m: nn.Conv1d(m, m, 1, 1, 2),
    "BatchNorm": nn.BatchNorm,
    "after pooling": lambda m: nn.Sequential(nn.GlobalAvgPool(m), nn.MLR(m, 2)),
    "encoder": lambda m: nn.TransformerEncoderLayer(m, 1),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("name", ["spd-pem", "spd-bwm"])
def test_volts_squared_stop_training_until_they_are_scaled(name, layer):
    model, x = LAYERS[layer](manifold(name, 3)), covariances(1e-12)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"about [\d.]+e-1[23]; divide by that"):
            model(x)
    assert model.eval()(x).isfinite().all()
    assert model.train()(1e12 * x).isfinite().all()


@pytest.mark.filterwarnings("ignore:without a batch norm")  # 1e-4 is told of, but not refused
@pytest.mark.parametrize(
    ("theta", "hopeless", "fine"),
    [(0.5, 1e-6, 1e-4), (0.5, 1e-6, 1e12), (1, 1e-3, 0.1), (-0.5, 1e6, 1e-12)],
)
def test_what_is_hopeless_follows_the_power_also_in_a_product(theta, hopeless, fine):
    m = Product(manifold("euclidean", 1), manifold("spd-pem", 3, theta=theta))
    layer, others = nn.MLR(m, 2), torch.ones(2, 1, 8, 1)
    with pytest.raises(ValueError, match="can learn nothing"):
        layer(m.join(others, covariances(hopeless)))
    assert layer(m.join(others, covariances(fine))).isfinite().all()


@pytest.mark.parametrize("name", ["spd-pem", "spd-bwm"])
def test_a_scale_that_only_a_batch_norm_makes_up_for_is_told_once(name):
    layer, x = nn.MLR(manifold(name, 3), 2), covariances(1e-4)
    with pytest.warns(UserWarning, match="without a batch norm.*divide by that"):
        layer(x)
    assert layer(x).isfinite().all()


def test_padding_does_not_count_for_the_scale():
    x = covariances(1)
    x[:, :, 2:] = 0
    assert nn.MultiheadAttention(manifold("spd-bwm", 3), 1)(x, is_causal=True).isfinite().all()


def test_log_cholesky_which_may_still_learn_is_not_stopped():
    layer = nn.MLR(manifold("spd-lcm", 3), 2)
    assert layer(covariances(1e-12)).isfinite().all()
    with rietrans.validate(), pytest.warns(UserWarning, match="divide by that"):
        layer(covariances(1e-12))


@pytest.mark.parametrize("layer", ["Linear", "encoder"])
@pytest.mark.parametrize("name", ["grassmann-onb", "grassmann-pp"])
def test_subspaces_near_the_cut_locus_get_one_warning_and_later_steps_no_look(name, layer):
    m = manifold(name, 20, 2)
    model, x = LAYERS[layer](m), m.exp0(torch.eye(m.dim)[:8] * 1.5)
    with torch.no_grad():
        model(x)
    with pytest.warns(UserWarning, match="ProjectorLine") as caught:
        model(x)
    assert len(caught) == 1
    with mock.patch.object(m, "check_for_training", side_effect=AssertionError):
        model(x)


def test_a_new_layer_is_recorded_and_transformed_without_the_look(close):
    m, x = manifold("spd-pem", 3), covariances(1)[0, 0]
    torch.compiler.reset()
    for way in (
        lambda layer: torch.compile(layer, fullgraph=True, backend="eager"),
        lambda layer: torch.export.export(layer, (x,)).module(),
        torch.vmap,
    ):
        layer = nn.MLR(m, 2)
        close(way(layer)(x), layer(x))
