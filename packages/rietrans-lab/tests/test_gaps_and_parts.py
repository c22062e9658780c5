"""Missing values, rare classes, and splits that the user gives."""

import json

import numpy as np
import pandas as pd
import pytest

import rietrans_lab
from rietrans_lab import RiemannianClassifier
from rietrans_lab._tasks import pictures
from rietrans_lab._tasks.splits import Splitter

QUICK = "--label=y", "--epochs=2"


@pytest.fixture(autouse=True)
def _in_a_folder_without_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)


@pytest.fixture
def frame():
    x, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    return pd.DataFrame(x + y[:, None], columns=["a", "b"]).assign(y=np.array(["no", "yes"])[y])


def saved(frame, name="a.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def weights(run):
    return rietrans_lab.load(run).predict_proba([[0, 0], [1, 2]]).tolist()


@pytest.mark.parametrize("mark", ["", "NA", "?"])
def test_rows_with_gaps_stop_the_command_or_are_dropped(frame, train, refusal, mark):
    frame.loc[[3, 8], "a"], frame.loc[20, "y"] = np.nan, None
    line = refusal("train", saved(frame.drop(20), na_rep=mark), *QUICK)
    assert "line 5: the column 'a'" in line
    assert "--missing drop or --missing median" in line
    train(saved(frame, na_rep=mark), *QUICK, "--missing=drop", "--out=dropped")
    train(saved(frame.dropna()), *QUICK, "--out=clean")
    assert weights("dropped") == weights("clean")
    assert "train with --missing median" in refusal("predict", "dropped", saved(frame))


def test_the_median_is_the_training_parts_and_is_saved(frame, train, command):
    frame.loc[::5, "a"] = np.nan
    ((training, _, _),) = Splitter(seed=0).by_class(*np.unique(frame.y, return_inverse=True))
    median = frame.a[training].median()
    assert median != frame.a.median()
    train(saved(frame), *QUICK, "--missing=median", "--out=run")
    train(saved(filled := frame.fillna(median), "filled.csv"), *QUICK, "--out=filled")
    assert weights("run") == weights("filled")
    asked = command("predict", "run", "a.csv")
    assert asked.stdout == command("predict", "filled", "filled.csv").stdout
    assert "12 of 60 samples have missing values" in asked.stderr
    model = rietrans_lab.load("run")
    assert np.array_equal(*(model.predict_proba(f[["a", "b"]]) for f in (frame, filled)))


def test_a_channels_median_fills_its_gaps(signals, covariances, train, refusal):
    x, y = signals
    x[:, 1, 7] = np.nan
    np.savez("a.npz", x=x, y=y, part=np.repeat(["train", "val", "test"], 30))
    assert "--missing median" in refusal("train", "a.npz")
    train("a.npz", "--epochs=1", "--missing=median", "--split=part", "--out=run")
    model, filled = rietrans_lab.load("run"), np.nan_to_num(x, nan=np.nanmedian(x[:30, 1]))
    assert np.array_equal(model.predict_proba(x), model.predict_proba(filled))
    np.savez("a.npz", x=covariances[0], y=y)
    assert "positive definite; say --missing drop" in refusal("train", "a.npz", "--missing=median")


def test_a_missing_label_in_an_array(covariances, train, refusal):
    x, y = covariances
    np.savez("a.npz", x=x, y=np.where(np.arange(90) == 4, np.nan, y))
    np.savez("clean.npz", x=np.delete(x, 4, 0), y=np.delete(y, 4))
    assert "y[4] is empty; fill it in or delete the row, or say --missing drop" in refusal(
        "train", "a.npz"
    )
    assert train("a.npz", "--epochs=1", "--missing=drop") == train("clean.npz", "--epochs=1")


def test_a_feature_without_a_value_in_training_has_no_median(frame, refusal):
    frame.loc[:39, "b"] = np.nan
    path = saved(frame.assign(part=np.repeat(["train", "val", "test"], 20)))
    line = refusal("train", path, "--label=y", "--split=part", "--missing=median")
    assert "the feature 'b' has no value in the training part" in line


def test_a_missing_target_is_dropped_and_never_filled_in(frame, command):
    frame = frame.assign(y=frame.a.where(frame.index > 4))
    options = *QUICK, "--regress", "--missing=median", "--geometry=euclidean"
    assert "\n55 samples" in command("train", saved(frame), *options).stderr


@pytest.mark.parametrize("label", ["NA", "?", "-100", "-1"])
def test_a_label_that_may_be_missing_needs_a_word(frame, command, refusal, label):
    frame.loc[:5, "y"] = label
    arguments = "train", saved(frame), *QUICK, "--geometry=euclidean"
    assert all(f"--{flag} {label!r}" in refusal(*arguments) for flag in ("drop-label", "keep"))
    assert "in 3 classes" in command(*arguments, "--keep", label).stderr
    assert "54 samples of vectors [2] in 2" in command(*arguments, "--drop-label", label).stderr


def test_the_signs_of_samples_are_classes(frame, command):
    arguments = (
        "train",
        saved(frame.assign(y=np.arange(60) % 3 - 1)),
        *QUICK,
        "--geometry=euclidean",
    )
    assert "in 3 classes" in command(*arguments).stderr


def test_na_is_missing_once_values_are_said_to_be(frame, command, refusal):
    grouped = saved(frame.assign(who=["EU", "NA", "AS", "SA", "AF"] * 12))
    assert "'NA' is among the groups" in refusal("train", grouped, *QUICK, "--groups=who")
    frame.loc[:5, "y"] = "NA"
    arguments = "train", saved(frame), *QUICK, "--geometry=euclidean"
    assert "54 samples of vectors [2] in 2 classes" in command(*arguments, "--missing=drop").stderr


def test_rare_classes(frame, train, refusal, command):
    frame.loc[[4, 9], "y"] = "odd"
    assert "--drop-rare" in refusal("train", saved(frame), *QUICK)
    result = command("train", "a.csv", *QUICK, "--drop-rare", "--geometry=euclidean", "--out=run")
    assert "with 2 samples in all: 'odd'" in result.stderr
    train(saved(frame.drop([4, 9])), *QUICK, "--out=clean")
    assert weights("run") == weights("clean")


def test_a_test_file_tests_and_never_trains(frame, train):
    testing = frame[40:][["y", "b", "a"]]
    result = train(saved(frame[:40]), *QUICK, "--test", saved(testing, "t.csv"), "--out=run")
    assert result["test"] == rietrans_lab.load("run").score(testing[["a", "b"]], testing.y)
    other = saved(testing.assign(y=np.roll(testing.y, 1)), "t.csv")
    again = train("a.csv", *QUICK, "--test", other, "--out=again")
    assert weights("again") == weights("run")
    assert again["test"] == pytest.approx(1 - result["test"])


def test_a_column_gives_the_split(frame, train):
    part = np.repeat(["Train", "", "validation", "test"], [30, 6, 10, 14])
    result = train(saved(frame.assign(part=part)), *QUICK, "--split=part", "--out=run")
    x, y = frame[["a", "b"]].to_numpy(), frame.y.to_numpy(object)
    direct = RiemannianClassifier("euclidean", epochs=2, random_state=0).fit(x[:30], y[:30])
    assert weights("run") == direct.predict_proba([[0, 0], [1, 2]]).tolist()
    assert result["validation"] == pytest.approx(direct.score(x[36:46], y[36:46]))
    assert result["test"] == direct.score(x[46:], y[46:])


def test_a_test_file_of_another_length_and_with_labels_as_text(signals, command):
    x, y = signals
    np.savez("a.npz", x=x[:60], y=y[:60])
    np.savez("t.npz", x=x[60:, :, :40], y=y[60:].astype(str))
    result = command("train", "a.npz", "--test=t.npz", "--geometry=euclidean", "--json")
    assert "signals [4, 40 to 50] in 3 classes: 48 train, 12 validate and 30 test" in result.stderr
    assert json.loads(result.stdout)["test"] > 0.9
    np.savez("t.npz", x=x[60:, :3], y=y[60:])
    assert "have shape [3, 50]" in command("train", "a.npz", "--test=t.npz").stderr


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, ["--test=a.csv"], "which also trains"),
        (lambda f: f, ["--test=t.csv", "--folds=3"], "--folds makes its own splits"),
        (lambda f: f, ["--test=t.csv", "--split=y"], "use one of them"),
        (lambda f: f.drop(columns="b"), ["--test=t.csv"], "t.csv, line 1: no column is named 'b'"),
        (
            lambda f: f.assign(y="new", a=f.a + 1),
            ["--test=t.csv"],
            "0 samples in the training part",
        ),
        (lambda f: f, ["--test=t.csv"], "each training sample is also held out"),
        (lambda f: f, ["--split=a"], "line 2: the column 'a' is '0.1257"),
    ],
)
def test_a_bad_split(frame, command, change, options, message):
    saved(change(frame), "t.csv")
    result = command("train", saved(frame), *QUICK, *options)
    assert result.exit_code
    assert message in result.stderr


def test_a_run_resumes_only_with_its_test_file_and_its_way_with_gaps(frame, train, refusal):
    arguments = saved(frame[:40]), *QUICK, "--out=run", "--test"
    train(*arguments, saved(frame[40:], "t.csv"))
    again = "train", *arguments, "t.csv", "--resume", "--geometry=euclidean"
    assert "--missing unset" in refusal(*again, "--missing=median")
    saved(frame[42:], "t.csv")
    assert "other data" in refusal(*again)
