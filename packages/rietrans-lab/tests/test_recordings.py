"""Mistakes in how recordings are handed over: their units, axes and order of channels."""

import numpy as np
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
        with pytest.warns(UserWarning, match="check its units") as said:
            method(factor**power * x)
        assert f"x is about {factor**power:g} times" in str(said[0].message)
    with pytest.warns(UserWarning, match="check its units"):
        model.predict(factor**power * x[:1])


def test_other_units_in_one_channel(signals):
    x, y = signals
    with pytest.warns(UserWarning, match=r"x\[:, 2\] is about 1000 times"):
        fitted(x, y).predict(x * np.array([1, 1, 1e3, 1])[:, None])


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
    with pytest.warns(UserWarning, match=r"about 1e\+06 times"):
        model.predict(1e6 * x)


def test_time_before_channels(signals, tmp_path, command):
    x, y = signals[0].swapaxes(1, 2), signals[1]
    with pytest.warns(UserWarning, match=r"50 channels of 4 .*\[N, time, channels\]"):
        fitted(x, y)
    assert fitted(x, y, kind="signals").kind_ == "signals"
    np.savez(tmp_path / "a.npz", x=x, y=y)
    arguments = "train", tmp_path / "a.npz", "--epochs=1", "--geometry=euclidean"
    assert command(*arguments).stderr.count("[N, time, channels]") == 1
    assert "Note" not in command(*arguments, "--kind=signals").stderr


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
    with pytest.warns(UserWarning, match="no channel 'Pz', so 'POz' is taken"):
        assert np.array_equal(model.predict_proba(renamed), model.predict_proba(epochs))
    with pytest.raises(ValueError, match="no channel 'Pz'"):
        model.predict(renamed.reorder_channels(["Cz", "C3", "C4", "POz"]))
    fewer = epochs.copy().pick(["C4", "C3"])
    with pytest.raises(ValueError, match="no channel 'Cz'"):
        model.predict(fewer)
    model.fit(fewer, signals[1])
    assert np.array_equal(model.predict_proba(epochs), model.predict_proba(fewer))
