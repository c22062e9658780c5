"""Estimators and the command with domains."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rietrans_lab import RiemannianClassifier, RiemannianRegressor, load

QUICK = {"geometry": "euclidean", "alpha": 0.01, "random_state": 0}


@pytest.fixture
def sites():
    """The class is a small step along the first feature, and the site a large one."""
    y, site = np.arange(120) % 2, np.arange(120) // 40
    x = np.random.default_rng(0).normal(size=(120, 3)) / 10
    x[:, 0] += y + 5 * site
    return x, y, site


@pytest.mark.parametrize("estimator", [RiemannianClassifier, RiemannianRegressor])
def test_a_new_domain_is_centred_by_its_samples_or_by_adapt(estimator, sites):
    x, y, site = sites
    model = estimator(**QUICK).fit(x[:80], y[:80], domains=site[:80])
    assert estimator(**QUICK).fit(x[:80], y[:80]).score(x[80:], y[80:]) < 0.6
    assert model.score(x, y, domains=site) > 0.9
    together = model.transform(x, site)
    assert model.transform(x[:1], [0]) == pytest.approx(together[:1])
    with pytest.raises(ValueError, match=r"the domain 2 has 1 sample, .* adapt\(X, domain\)"):
        model.predict(x[-1:], domains=[2])
    assert model.adapt(x[80:], "new").domains_ == [0, 1, "new"]
    assert model.transform(x[-1:], ["new"]) == pytest.approx(together[-1:])


@pytest.mark.parametrize(
    "labels",
    [
        lambda site: site[:, None],
        lambda site: [("a", "b", 3)[i] for i in site],
        lambda site: [("person", i) for i in site],
        lambda site: pd.DataFrame({"person": "a", "day": site}),
        lambda site: pd.Series(site, dtype="category"),
        lambda site: np.datetime64("2020-01-01") + site,
    ],
)
def test_labels_of_any_type(labels, sites):
    x, y, site = sites
    model = RiemannianClassifier(**QUICK | {"epochs": 1})
    wanted = model.fit_transform(x, y, domains=site)
    model.fit(x, y, domains=labels(site))
    assert model.transform(x[:2], labels(site)[:2]) == pytest.approx(wanted[:2])


def test_routing_needs_no_requests(sites):
    x, y, site = sites
    pipeline = make_pipeline(StandardScaler(), RiemannianClassifier(**QUICK))
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"groups": site, "domains": site}
        scores = cross_validate(pipeline, x, y, cv=GroupKFold(3), params=params)["test_score"]
        assert (pipeline.fit(x, y, domains=site).predict(x, domains=site) == y).all()
    assert scores.tolist() == [1, 1, 1]


def test_mistakes_are_named(sites):
    x, y, site = sites
    model = RiemannianClassifier(**QUICK).fit(x, y)
    with pytest.raises(ValueError, match="fitted without domains"):
        model.predict(x, site)
    for domains, message in (
        ("one", "a label for each sample"),
        (site[1:], "domains has 119 entries"),
        ([*site[1:], None], r"domains\[119\] is missing"),
        ([*site[2:], 7, 7], "the domain 7 has 2 samples"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(x, y, domains=domains)


def test_a_prediction_needs_domains_unless_each_call_is_one(sites):
    x, y, site = sites
    model, how = RiemannianClassifier(**QUICK), {"groups": site, "cv": LeaveOneGroupOut()}
    with pytest.raises(ValueError, match="one_domain_per_call=True"):
        cross_val_predict(model, x, y, params={"domains": site}, **how)
    model.set_params(one_domain_per_call=True)
    assert (cross_val_predict(model, x, y, params={"domains": site}, **how) == y).all()
    scores = cross_validate(model, x, y, scoring="accuracy", params={"domains": site}, **how)
    assert scores["test_score"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("estimator", [RiemannianClassifier, RiemannianRegressor])
def test_domains_that_hold_the_answer_are_refused(estimator, sites, tmp_path, refusal):
    x, person = sites[0], np.arange(120) // 20
    for others in (0, 2):
        y = person % 2 ^ (np.arange(120) % 20 < others)
        with pytest.raises(ValueError, match="centring would erase that"):
            estimator(**QUICK).fit(x, y, domains=person)
    np.savez(tmp_path / "a.npz", x=x, y=y, person=person)
    assert "explain 64%" in refusal("train", tmp_path / "a.npz", "--domains=person")
    y = person % 2 ^ (np.arange(120) % 20 < 5)
    assert len(estimator(**QUICK, epochs=1).fit(x, y, domains=person).domains_) == 6


@pytest.mark.parametrize(
    "y", [np.r_[[0] * 40, [0, 1] * 40], np.r_[[0, 1] * 20, [2, 3] * 20, [0, 1, 2, 3] * 10]]
)
def test_a_domain_that_lacks_classes_is_refused(sites, y):
    with pytest.raises(ValueError, match=r"the domain 0 has only . of . classes"):
        RiemannianClassifier(**QUICK).fit(sites[0], y, domains=sites[2])


def test_a_domain_in_units_that_centring_cannot_undo_is_refused(sites):
    x, y, site = sites
    model = RiemannianClassifier(**QUICK, epochs=1).fit(x, y, domains=site)
    for domain in (0, "new"):
        with pytest.raises(ValueError, match="times as large as in training"):
            model.predict(1e6 * x[:40], [domain] * 40)
    with pytest.raises(ValueError, match="times as large as in training"):
        model.adapt(1e6 * x[:40], "new")
    moved = model.predict_proba(x[:40] + 1e6, ["new"] * 40)
    assert moved == pytest.approx(model.predict_proba(x[:40], site[:40]))


@pytest.mark.parametrize("form", ["npz", "csv"])
def test_the_command_saves_the_means(form, sites, tmp_path, train, command, refusal):
    (x, y, site), run = sites, tmp_path / "run"

    def write(rows, **more):
        if form == "npz":
            np.savez(path := tmp_path / "data.npz", x=x[rows], y=y[rows], **more)
        else:
            frame = pd.DataFrame(x[rows], columns=list("abc")).assign(y=y[rows], **more)
            frame.to_csv(path := tmp_path / "data.csv", index=False)
        return path

    def labels(path):
        lines = command("predict", run, path, "--json").stdout.splitlines()
        return [int(json.loads(line)["label"]) for line in lines]

    options = ["--label", "y"] * (form == "csv")
    path = write(slice(80), site=site[:80])
    assert train(path, *options, "--domains", "site", "--epochs", 20, "--out", run)["test"] == 1
    assert len(load(run).domains_) == 2
    assert labels(write(slice(79, None), site=site[79:])) == y[79:].tolist()
    assert "'site'" in refusal("predict", run, write(slice(9)))
