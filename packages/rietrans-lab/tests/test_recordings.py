"""Mistakes in how recordings are handed over: their units, axes and order of channels."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict

import rietrans_lab
from rietrans_lab import RiemannianClassifier


def fitted(x, y, **options):
    return RiemannianClassifier("euclidean", epochs=2, random_state=0, **options).fit(x, y)


@pytest.fixture(params=["signals", "covariances", "vectors"])
def data(request, signals, covariances):
    """Samples, labels, and the power in which the samples hold their unit."""
    x, y = signals
    forms = {"signals": x, "covariances": covariances[0], "vectors": x[..., :3].reshape(90, -1)}
    return forms[request.param], y, 1 + (request.param == "covariances")


@pytest.mark.parametrize("factor", [1e6, 1e-3, 100])
def test_other_units_at_prediction_give_their_factor(data, factor):
    x, y, power = data
    model = fitted(x, y)
    for method in (model.predict, model.transform):
        with pytest.raises(ValueError, match=re.escape(f"x is about {factor**power:g} times")):
            method(factor**power * x)
    assert len(model.set_params(check_units=False).predict(factor**power * x)) == 90


def test_one_sample_is_refused_only_beyond_any_artefact(data):
    x, y, power = data
    model = fitted(x, y)
    assert [len(model.predict(f**power * x[:1])) for f in (1e-3, 30, 1e3)] == [1, 1, 1]
    with pytest.raises(ValueError, match="check_units=False"):
        model.predict(1e6**power * x[:1])


def test_other_units_in_one_channel(signals):
    x, y = signals
    model, louder = fitted(x, y), x * np.array([1, 1, 1e3, 1])[:, None]
    with pytest.raises(ValueError, match="the channel 2 is about 1000 times"):
        model.predict(louder)
    assert len(model.predict(louder[:3])) == 3
    with pytest.raises(ValueError, match="the channel 2 is about"):
        model.predict(louder[:3] * np.array([1, 1, 1e3, 1])[:, None])


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    means = {"height": (170, 10), "celsius": (20, 3), "change": (0, 1), "log_income": (8, 3)}
    frame = pd.DataFrame({name: random.normal(*mean, 400) for name, mean in means.items()})
    return frame.assign(income=np.exp(frame.pop("log_income")))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("height", lambda cm: cm / 100),
        ("height", lambda cm: cm / 2.54),
        ("height", lambda cm: cm * 10),
        ("celsius", lambda c: c + 273),
        ("celsius", lambda c: c * 1.8 + 32),
        ("change", lambda v: v * 100),
        ("change", lambda v: v / 1000),
    ],
)
def test_other_units_in_one_column(people, name, change):
    model, new = fitted(people[:200], np.arange(200) % 2), people[200:]
    with pytest.raises(ValueError, match=f"the feature {name!r} is about"):
        model.predict(new.assign(**{name: change(new[name])}))


def test_any_part_of_a_table_is_in_its_units(people):
    model, new = fitted(people[:200], np.arange(200) % 2), people[200:]
    ends = [new.sort_values(name)[rows] for name in new for rows in (slice(12), slice(-12, None))]
    others = new.assign(change=1e-17), new.assign(celsius=new.celsius + 10), new.mean().to_frame().T
    for some in (*ends, *others, *(new[row : row + 1] for row in range(200))):
        assert len(model.predict(some)) == len(some)


def test_a_test_file_in_other_units(signals, tmp_path, train, command):
    x, y = signals
    np.savez(first := tmp_path / "a.npz", x=x[:60], y=y[:60])
    np.savez(second := tmp_path / "b.npz", x=1e3 * x[60:], y=y[60:])
    options = "--test", second, "--epochs=1"
    assert "--trust-units" in command("train", first, *options, "--geometry=euclidean").stderr
    assert train(first, *options, "--trust-units")["best"]


@pytest.mark.filterwarnings("error")
def test_drift_an_artefact_and_a_loud_class_are_no_other_units(data):
    x, y, power = data
    model, spoilt = fitted(x, y), x.copy()
    spoilt[0] *= 1e6
    loud = x * np.where(y == 0, 100.0**power, 1).reshape(-1, *[1] * (x.ndim - 1))
    asked = [*(f**power * x for f in (0.25, 4)), spoilt, *x[:, None]]
    assert [len(model.predict(some)) for some in asked] == list(map(len, asked))
    assert len(fitted(loud, y).predict(loud[y == 0])) == 30


def test_a_saved_model_knows_its_units_and_dead_channels(signals, tmp_path, train, command):
    x, y = signals
    x[:, 3] = np.arange(90)[:, None] / 10
    np.savez(tmp_path / "a.npz", x=x, y=y)
    train(tmp_path / "a.npz", "--epochs=2", "--out", tmp_path / "run")
    model = rietrans_lab.load(tmp_path / "run")
    zeros = x * np.array([1, 1, 1, 0])[:, None]
    assert np.array_equal(model.predict_proba(x), model.predict_proba(zeros))
    assert model._fitted.dead.tolist() == [[False, False, False, True]]
    with pytest.raises(ValueError, match=r"about 1e\+06 times"):
        model.predict(1e6 * x)


def test_time_before_channels(signals, tmp_path, train, command, refusal):
    x, y = signals[0].swapaxes(1, 2), signals[1]
    with pytest.raises(ValueError, match=r"50 channels of 4 .*\[N, time, channels\]"):
        fitted(x, y)
    assert fitted(x, y, kind="signals").kind_ == "signals"
    np.savez(last := tmp_path / "last.npz", x=x, y=y)
    np.savez(first := tmp_path / "first.npz", x=signals[0], y=y)
    assert "--channels-last" in refusal("train", last)
    wanted = train(first, "--epochs=2", "--out", tmp_path / "f")
    assert train(last, "--epochs=2", "--channels-last", "--out", tmp_path / "l") == wanted
    asked = [
        ("f", first),
        ("f", last, "--channels-last"),
        ("l", last),
        ("l", first, "--channels-first"),
    ]
    printed = {command("predict", tmp_path / run, *rest).stdout for run, *rest in asked}
    assert [text.count("\n") for text in printed] == [91]


@pytest.mark.parametrize("bands", [1, 3, 4, 9])
@pytest.mark.parametrize("kind", ["auto", "covariances"])
def test_bands_last(covariances, bands, kind):
    x, y = covariances[0][..., None] * np.arange(1, bands + 1), covariances[1]
    with pytest.raises(ValueError, match=r"\[N, n, n, C\].*moveaxis\(x, -1, 1\)"):
        fitted(x, y, kind=kind)
    assert fitted(np.moveaxis(x, -1, 1), y, kind=kind).kind_ == "covariances"


def test_as_many_bands_as_channels_are_signals(signals):
    x, y = signals
    assert fitted(np.stack([np.roll(x, band, -1) for band in range(4)], 1), y).kind_ == "signals"


@pytest.fixture
def epochs(signals):
    mne = pytest.importorskip("mne")
    with mne.use_log_level("error"):
        yield mne.EpochsArray(signals[0], mne.create_info(["C3", "Cz", "C4", "Pz"], 100, "eeg"))


def test_epochs_are_matched_by_the_names_of_their_channels(epochs, signals):
    x, y = signals
    model, other = fitted(epochs, y), epochs.copy().reorder_channels(["Cz", "Pz", "C4", "C3"])
    wanted = fitted(x, y).predict_proba(x)
    for given in (other, other.copy().rename_channels(str.upper), x):
        assert np.array_equal(model.predict_proba(given), wanted)
    # scikit-learn's splits give lists of single epochs.
    mixed = [(other if index % 2 else epochs)[index] for index in range(90)]
    assert np.array_equal(model.predict_proba(mixed), wanted)
    assert np.array_equal(fitted(mixed, y).predict_proba(other), wanted)
    np.testing.assert_array_equal(*(cross_val_predict(model, a, y, cv=2) for a in (epochs, x)))
    assert np.array_equal(
        model.fit(x, y).predict_proba(other), model.predict_proba(other.get_data())
    )


def test_epochs_with_other_channels(epochs, signals):
    model = fitted(epochs, signals[1])
    renamed = epochs.copy().rename_channels({"Pz": "POz"})
    with pytest.raises(ValueError, match="no channel 'Pz'"):
        model.predict(renamed)
    fewer = epochs.copy().pick(["C4", "C3"])
    with pytest.raises(ValueError, match="no channel 'Cz'"):
        model.predict(fewer)
    model.fit(fewer, signals[1])
    assert np.array_equal(model.predict_proba(epochs), model.predict_proba(fewer))


@pytest.fixture
def raw(signals):
    """The trials end to end, with their events. The channels are named as MNE's types are."""
    mne = pytest.importorskip("mne")
    with mne.use_log_level("error"):
        info = mne.create_info(["eeg", "emg", "C4", "Pz"], 100, ["eeg", "emg", "eeg", "eeg"])
        events = np.c_[50 * np.arange(90), np.zeros(90, int), signals[1] + 1]
        recording = mne.io.RawArray(np.concatenate(signals[0], 1), info)
        yield lambda tmax: mne.Epochs(recording, events, tmin=0, tmax=tmax, baseline=None)


def test_epochs_that_are_not_loaded_yet(raw, signals, tmp_path, train):
    x, y = signals
    assert np.array_equal(
        fitted(raw(0.49), y).predict_proba(raw(0.49)), fitted(x, y).predict_proba(x)
    )
    with pytest.raises(ValueError, match=r"MNE dropped 1 of 90 epochs.*drop_bad"):
        fitted(raw(0.6), y)
    raw(0.49).save(tmp_path / "a-epo.fif", fmt="double")
    np.savez(tmp_path / "a.npz", x=x, y=y)
    assert train(tmp_path / "a-epo.fif", "--epochs=2") == train(tmp_path / "a.npz", "--epochs=2")
