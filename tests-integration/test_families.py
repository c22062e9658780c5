"""Correlations and rotations in the estimators and in the command."""

import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import rietrans
from rietrans._cli import main
from rietrans.plugins import front_ends
from rietrans_lab import RiemannianClassifier, RiemannianRegressor, SignalClassifier

each_metric = pytest.mark.parametrize("geometry", ["corr-ecm", "corr-olm"])
Y = np.arange(90) % 2
STRENGTH = Y + np.random.default_rng(1).uniform(0, 0.3, 90)


def signals(channels=4, time=200):
    """The first channel follows the second by `STRENGTH`."""
    x = np.random.default_rng(0).normal(size=(90, channels, time))
    x[:, 0] += STRENGTH[:, None] * x[:, 1]
    return x


def covariances(x):
    return np.stack([np.cov(one) for one in x])


def fitted(geometry, x, **options):
    return RiemannianClassifier(geometry, epochs=10, random_state=0, **options).fit(x[:60], Y[:60])


@each_metric
def test_a_front_end_keeps_the_distances_of_numpys_correlations(geometry, close):
    x, m = signals(channels=20, time=30), rietrans.manifold(geometry, 20)
    correlations = torch.tensor(np.stack([np.corrcoef(one) for one in x]))
    for kind, array in (("signals", x), ("covariances", covariances(x))):
        data = torch.tensor(array)[:, None]
        front_end = front_ends(geometry)[kind](geometry, data)
        points = front_end(data)[:, 0]
        close(m.mean(points), m.origin())
        close(front_end.spread * m.dist(points[0], points), m.dist(correlations[0], correlations))


@each_metric
def test_each_trial_and_channel_may_have_its_own_gain(geometry):
    x, gains = signals(), 10 ** np.random.default_rng(2).uniform(-0.5, 0.5, (90, 4, 1))
    model = fitted(geometry, x)
    assert model.score(x[60:], Y[60:]) == 1
    np.testing.assert_allclose(model.predict_proba(gains * x), model.predict_proba(x), atol=1e-6)


@each_metric
@pytest.mark.parametrize("fault", ["short", "flat channel", "average reference"])
def test_singular_covariances(geometry, fault):
    x = signals(12, 10) if fault == "short" else signals()
    x[:, 1] += 3 * (2 * Y[:, None] - 1) * x[:, 2]
    if fault == "flat channel":
        x[:, -1] = 0.1
    x = covariances(x - x.mean(1, keepdims=True) * (fault == "average reference"))
    assert fitted(geometry, x).score(x[60:], Y[60:]) >= 0.8


@each_metric
def test_regression(geometry):
    x = covariances(signals())
    model = RiemannianRegressor(geometry, alpha=0.1, random_state=0).fit(x[:60], STRENGTH[:60])
    assert model.score(x[60:], STRENGTH[60:]) > 0.9


def test_what_correlations_cannot_take_is_named():
    with pytest.raises(ValueError, match="at least two channels"):
        fitted("corr-ecm", signals()[:, :1], kind="signals")
    with pytest.raises(ValueError, match="SPD matrices, which 'corr-olm' doesn't take"):
        SignalClassifier("corr-olm").fit(signals(), Y)


@pytest.fixture
def files(tmp_path):
    np.savez(tmp_path / "signals.npz", x=signals(), y=Y)
    np.savez(tmp_path / "covariances.npz", x=covariances(signals()), y=Y)
    table = np.column_stack([signals().std(-1), Y])
    np.savetxt(tmp_path / "table.csv", table, "%g", ",", header="a,b,c,d,label", comments="")
    np.savetxt(tmp_path / "edges.csv", [(a, a + 2) for a in range(40)], "%d")
    return tmp_path


@pytest.mark.parametrize(
    ("data", "options", "taken"),
    [
        ("signals.npz", [], ["corr-ecm", "corr-olm"]),
        ("covariances.npz", [], ["corr-ecm", "corr-olm"]),
        ("table.csv", ["--label=label"], []),
        ("edges.csv", [], []),
    ],
)
def test_all_takes_them_only_on_data_of_their_kind(files, data, options, taken, train, monkeypatch):
    names = ["corr-ecm", "corr-olm", "euclidean", "rotation"]
    monkeypatch.setattr(rietrans, "manifolds", lambda: names)
    results = train(files / data, *options, "--geometry=all", "--epochs=1")
    assert [result["geometry"] for result in results] == [*taken, "euclidean"]


@pytest.mark.parametrize("geometry", ["corr-olm", "rotation"])
def test_a_named_one_is_trained_saved_and_used(geometry, files, train):
    data, out = files / "covariances.npz", files / "run"
    (result,) = train(data, "--geometry", geometry, "--epochs=40", "--hidden=6", "--out", out)
    assert result["test"] >= 0.9
    done = CliRunner().invoke(main, ["predict", str(out), str(data), "--json"])
    assert done.exit_code == 0, done.output
    labels = [json.loads(line)["label"] for line in done.stdout.splitlines()]
    assert np.mean(labels == Y) >= 0.9
