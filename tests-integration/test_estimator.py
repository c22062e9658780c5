"""The estimator with every geometry, and among scikit-learn's and pyRiemann's tools."""

import pickle

import numpy as np
import pytest
from pyriemann.estimation import Covariances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rietrans
from rietrans_lab import RiemannianClassifier

Y = np.arange(150) % 3


def signals(channels=6, time=60):
    """Each class has more power in a channel of its own."""
    x = np.random.default_rng(0).normal(size=(150, channels, time))
    x[np.arange(150), Y] *= 3
    return x


def coupled(time=60):
    """Each class has a channel of its own that follows the last one."""
    x = np.random.default_rng(0).normal(size=(150, 6, time))
    x[np.arange(150), Y] += x[:, -1]
    return x


def covariances(x):
    return x @ x.swapaxes(-1, -2) / x.shape[-1]


def kinds(signals):
    return {
        "signals": signals(),
        "covariances": covariances(signals()),
        "bands": covariances(signals(time=120).reshape(150, 6, 2, 60).swapaxes(1, 2)),
        "vectors": np.log(signals().var(-1)),
    }


DATA, COUPLED = kinds(signals), kinds(coupled)


def fitted(geometry, x, **options):
    return RiemannianClassifier(geometry, epochs=15, random_state=0, **options).fit(x[:90], Y[:90])


@parametrize_with_checks([RiemannianClassifier(epochs=10)])
@pytest.mark.thorough
def test_scikit_learn_conformance_of_the_default_geometry(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("geometry", rietrans.manifolds())
@pytest.mark.quick_on(
    "euclidean", "poincare", "spd-lem", "spd-aim", "grassmann-onb", "sphere", "corr-ecm"
)
def test_every_geometry_learns_from_every_kind(geometry, kind):
    x = (COUPLED if geometry.startswith("corr") else DATA)[kind]  # correlations have no power
    model = fitted(geometry, x)
    assert model.score(x[90:], Y[90:]) >= 0.9
    probabilities = model.predict_proba(x)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(x), probabilities)


@pytest.mark.quick_on("poincare", "spd-lem")
@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("geometry", rietrans.manifolds())
def test_units_do_not_matter(geometry, kind):
    x = DATA[kind]
    probabilities = fitted(geometry, x).predict_proba(x)
    for unit in (1e-12, 1e12):
        scaled = fitted(geometry, unit * x).predict_proba(unit * x)
        np.testing.assert_allclose(scaled, probabilities, atol=1e-3)


def test_channels_may_have_units_of_their_own():
    x, units = DATA["signals"], np.logspace(-13, 3, 6)[:, None]
    mixed = fitted("spd-lem", units * x).predict_proba(units * x)
    np.testing.assert_allclose(mixed, fitted("spd-lem", x).predict_proba(x), atol=1e-3)


@pytest.mark.parametrize(
    "x",
    [
        signals(channels=16, time=12),
        signals() * np.array([1, 1, 1, 1, 1, 0])[:, None],
        (signals() - signals().mean(1, keepdims=True)).astype(np.float32),
    ],
    ids=["short", "flat channel", "average reference"],
)
@pytest.mark.parametrize("geometry", ["spd-lem", "grassmann-onb"])
def test_singular_covariances(geometry, x):
    x = covariances(x)
    assert fitted(geometry, x).score(x[90:], Y[90:]) >= 0.8


def centred_covariances(x):
    return covariances(x - x.mean(-1, keepdims=True))


FORMS = {
    "signals": lambda x: x,
    "covariances": centred_covariances,
    "from float32": lambda x: centred_covariances(x.astype(np.float32)),
}
LEVELS = {"one": 0.1, "each trial's own": np.random.default_rng(1).normal(size=(150, 2, 1)) * 30}


def differences_from_zeros(geometry, form, level, trials=slice(None)):
    dead, zeros = signals(time=61), signals(time=61)
    dead[trials, 4:], zeros[trials, 4:] = level, 0
    got, wanted = (
        RiemannianClassifier(geometry, epochs=2, random_state=0)
        .fit(x[:90], Y[:90])
        .predict_proba(x[90:])
        for x in map(FORMS[form], (dead, zeros))
    )
    return abs(got - wanted).max()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("geometry", rietrans.manifolds())
@pytest.mark.quick_on("euclidean", "spd-lem", "grassmann-onb")
def test_a_dead_channel_is_one_of_zeros(geometry, form, level):
    assert differences_from_zeros(geometry, form, LEVELS[level]) < 1e-6


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("geometry", ["spd-lem", "grassmann-onb"])
def test_a_channel_that_is_dead_in_most_trials(geometry, form):
    most = np.arange(150) % 5 > 0
    assert differences_from_zeros(geometry, form, LEVELS["each trial's own"][most], most) < 1e-6


@pytest.mark.parametrize(("geometry", "sees_levels"), [("spd-lem", False), ("grassmann-onb", True)])
def test_a_row_that_is_flat_in_only_some_sets_keeps_its_level(geometry, sees_levels):
    x, most = signals(channels=12, time=11), np.arange(150) % 5 > 0
    zeros = x.copy()
    x[most, 5], zeros[most, 5] = LEVELS["each trial's own"][most, 0], 0
    got, wanted = (fitted(geometry, a, kind="signals").predict_proba(a) for a in (x, zeros))
    assert (abs(got - wanted).max() > 1e-6) == sees_levels


@pytest.mark.parametrize("correlated", [True, False])
def test_a_faint_channel_of_covariances_is_not_dead(correlated):
    x = DATA["covariances"] * (1 if correlated else np.eye(6))
    units = np.logspace(-13, 3, 6)
    faint = x * np.outer(units, units)
    got, wanted = (fitted("spd-lem", a).predict_proba(a) for a in (faint, x))
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize("kind", ["signals", "bands"])
def test_other_units_at_prediction_are_refused_where_they_matter(kind):
    x = DATA[kind]
    with pytest.raises(ValueError, match=r"about 1e\+06 times"):
        fitted("spd-lem", x).predict(1e6 * x)
    subspaces = fitted("grassmann-onb", x)
    np.testing.assert_allclose(
        subspaces.predict_proba(1e6 * x), subspaces.predict_proba(x), atol=1e-9
    )


def test_a_new_domain_may_have_other_units_but_a_known_one_may_not():
    x, day = DATA["signals"], np.arange(150) // 75
    model = RiemannianClassifier(epochs=5, random_state=0).fit(x, Y, domains=day)
    assert model.score(1e6 * x, Y, domains=["new"] * 150) > 0.95
    with pytest.raises(ValueError, match=r"about 1e\+06 times"):
        model.predict(1e6 * x[:1], [0])
    assert model.adapt(1e6 * x, "new").predict(1e6 * x[:1], ["new"]) == Y[:1]


def test_one_channel_leaves_out_the_geometries_that_need_more(tmp_path, train):
    np.savez(tmp_path / "a.npz", x=DATA["signals"][:, :1], y=Y)
    trained = {result["geometry"] for result in train(tmp_path / "a.npz", "--epochs=1")}
    assert {"euclidean", "spd-lem", "spd-lem+filters"} <= trained
    assert not trained & {"corr-ecm", "grassmann-onb"}


@pytest.mark.parametrize("geometry", ["spd-lem", "corr-olm"])
@pytest.mark.parametrize("change", ["dead", "interpolated", "re-referenced", "noisy"])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_direction_that_is_lost_only_at_prediction_is_filled_in(geometry, change, unit):
    x = DATA["signals"] + 2 * coupled()
    x[:, 4] *= unit  # a channel of another kind, which the change leaves alone
    model, others = fitted(geometry, covariances(x)), [0, 1, 2, 3, 5]
    intact = model.score(covariances(x[90:]), Y[90:])
    if change in ("dead", "interpolated"):
        x[100:, 3] = x[100:, :3].mean(1) * (change != "dead")
    else:
        x[100:, others] -= x[100:, others].mean(1, keepdims=True)
        x[100:, 3] += 0.05 * (change == "noisy") * np.random.default_rng(1).normal(size=(50, 60))
    alone = model.predict_proba(covariances(x[90:100]))
    with pytest.warns(UserWarning, match="lack a direction that the training data had"):
        found = model.predict_proba(covariances(x[90:]).astype(np.float32))
    assert (found.argmax(1) == Y[90:]).mean() > intact - 0.1 > 0.8
    np.testing.assert_allclose(found[:10], alone, atol=1e-5)


def test_a_dead_channel_is_filled_in_after_training_on_an_average_reference():
    x = DATA["signals"] - DATA["signals"].mean(1, keepdims=True)
    model = fitted("spd-lem", x)
    intact = model.predict(x[90:])
    x[:, 1] = 0  # the others tell what it was
    with pytest.warns(UserWarning, match="lack a direction"):
        assert (model.predict(x[90:]) == intact).all()


@pytest.mark.parametrize("flaw", ["an average reference", "one dead trial"])
def test_singular_training_data_does_not_hide_an_interpolated_channel(flaw):
    x = DATA["signals"] + 2 * coupled()
    if flaw == "one dead trial":
        x[0, 4] = 0
        with pytest.warns(UserWarning, match="lack a direction"):
            model = fitted("spd-lem", x)
    else:
        x -= x.mean(1, keepdims=True)
        model = fitted("spd-lem", x)
    x[:, 3] = x[:, :3].mean(1)
    with pytest.warns(UserWarning, match="lack a direction"):
        assert model.score(x[90:], Y[90:]) > 0.9


def test_sets_of_few_long_vectors():
    random = np.random.default_rng(0)
    spans = random.normal(size=(3, 200, 2))[Y]
    x = spans @ random.normal(size=(150, 2, 6)) + random.normal(size=(150, 200, 6)) / 2
    assert fitted("grassmann-onb", x, kind="signals").score(x[90:], Y[90:]) == 1


@pytest.mark.parametrize("geometry", ["spd-aim", "poincare", "grassmann-onb", "sphere"])
@pytest.mark.quick_on("poincare")
def test_depth_and_batch_norm(geometry):
    x = DATA["covariances"]
    assert fitted(geometry, x, depth=2, batch_norm=True).score(x[90:], Y[90:]) >= 0.9


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_grid_search_over_geometries_after_pyriemann(jobs):
    x, names = DATA["signals"], np.array(["left", "right", "feet"])[Y]
    pipeline = make_pipeline(Covariances("oas"), RiemannianClassifier(epochs=10, random_state=0))
    grid = {"riemannianclassifier__geometry": ["spd-lem", "spd-lcm", "sphere"]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(x, names)
    assert search.cv_results_["mean_test_score"].min() >= 0.9
    assert search.predict(x[:3]).tolist() == ["left", "right", "feet"]
