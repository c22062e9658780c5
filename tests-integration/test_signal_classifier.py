"""`SignalClassifier` and its layers, on simulated sources, and in the command."""

import json
import pickle

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn.utils.estimator_checks import parametrize_with_checks

from rietrans._cli import main
from rietrans_lab import RiemannianClassifier, SignalClassifier, load
from rietrans_lab._estimator.held_out import thirds
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab.signals import LearnedFilters, SecondMoments
from rietrans_lab.training import _checkpoint

PLACE = np.array([0.1, 1.0, -0.6, 0.0, 0.3])


def quick(*geometry, **options):
    return SignalClassifier(*geometry, **{"filters": 4, "epochs": 2, "random_state": 0} | options)


def flicker(count, length=128, seed=0):
    """One source at 0.15 or 0.3 cycles a step, of equal power, in louder correlated noise."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    phase = 0.15 * (1 + y[:, None]) * np.arange(length) + rng.random((count, 1))
    noise = np.random.default_rng(9).normal(size=(5, 5)) @ rng.normal(size=(count, 5, length))
    return noise + 1.5 * PLACE[:, None] * np.sin(2 * np.pi * phase)[:, None], y


@pytest.fixture(scope="module")
def fitted():
    return quick(epochs=25).fit(*flicker(80))


@pytest.mark.thorough
@parametrize_with_checks([quick(epochs=10)])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def test_it_hears_what_the_covariance_cannot(fitted):
    others = flicker(100, seed=1)
    assert fitted.score(*others) > 0.95
    assert RiemannianClassifier(random_state=0).fit(*flicker(80)).score(*others) < 0.7
    assert max(fitted.weights_, key=fitted.weights_.get) != "covariance"
    assert fitted.score(*flicker(50, 300, seed=2)) > 0.95


def test_the_first_filter_has_the_sources_place_and_frequency(fitted):
    pattern = fitted.patterns_[0]
    assert pattern @ PLACE / np.linalg.norm(pattern) / np.linalg.norm(PLACE) > 0.95
    peak = fitted.frequencies_[fitted.responses_[0].argmax()]
    assert min(abs(peak - 0.15), abs(peak - 0.3)) < 0.01
    assert fitted.importances_.sum() == pytest.approx(1)


def test_units_levels_and_a_dead_channel_change_nothing():
    x, y = flicker(30)
    x[:, 3] = 0
    units = np.array([1e-6, 1, 1e4, 1, 1])[:, None]
    model, other = quick().fit(x, y), quick().fit((x + 0.1) * units, y)
    assert other.predict_proba((x + 0.1) * units) == pytest.approx(model.predict_proba(x), abs=0.02)
    with pytest.raises(ValueError, match="about 1000 times as large"):
        model.predict(1000 * x)


def test_trials_of_several_lengths_are_told_by_their_course():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    ramps = (np.linspace(-1, 1, rng.integers(20, 60))[:: 1 - 2 * label] for label in y)
    x = [ramp + rng.normal(size=(3, len(ramp))) / 3 for ramp in ramps]
    model = quick(epochs=20).fit(x[:40], y[:40])
    assert model.score(x[40:], y[40:]) == 1
    alone = np.concatenate([model.predict_proba(trial[None]) for trial in x[:5]])
    assert alone == pytest.approx(pickle.loads(pickle.dumps(model)).predict_proba(x)[:5])


def test_epochs_give_their_channels_and_rate():
    import mne

    x, y = flicker(20)
    epochs = mne.EpochsArray(x, mne.create_info(list("abcde"), 200, "eeg"), verbose="error")
    trigger = mne.create_info(["STI"], 200, "stim")
    epochs.add_channels([mne.EpochsArray(x[:, :1] * y[:, None, None], trigger, verbose="error")])
    model = quick().fit(epochs, y)
    assert model.channels_ == list("abcde")
    assert model.frequencies_[-1] == 100
    for given in (epochs.copy().reorder_channels(list("edcba")), [epochs[i] for i in range(20)]):
        assert model.predict_proba(given) == pytest.approx(model.predict_proba(x))
    with pytest.raises(ValueError, match="100 samples a second"):
        model.predict(epochs.resample(100, verbose="error"))


@pytest.mark.quick_on("spd-lem")
@pytest.mark.parametrize("geometry", [f"spd-{key}" for key in ("lem", "aim", "pem", "lcm", "bwm")])
def test_domains_undo_a_change_of_gain(geometry):
    (x, y), domain = flicker(40), np.arange(40) // 20
    model = quick(geometry, epochs=8).fit(x, y, domains=domain)
    new, truth = flicker(30, seed=1)
    assert model.score(1.5 * new, truth, domains=["new"] * 30) > 0.9
    one = model.adapt(1.5 * new, "stored").predict_proba(1.5 * new[:1], ["stored"])
    assert one == pytest.approx(model.predict_proba(1.5 * new, ["new"] * 30)[:1])


def test_the_vote_holds_out_whole_groups(monkeypatch):
    (x, y), who, held = flicker(36, 32), np.arange(36) // 2 % 3, []

    def recording(*arguments):
        held.extend(parts := list(thirds(*arguments)))
        return parts

    monkeypatch.setattr("rietrans_lab._signals.training.thirds", recording)
    quick(epochs=1).fit(x, y, groups=who)
    assert {tuple(np.unique(who[rows])) for _, rows in held} == {(0,), (1,), (2,)}


def test_weights_decide_between_contrary_labels():
    x, y = flicker(40)
    both = np.concatenate([x, x + 0.01]), np.concatenate([y, 1 - y])
    assert quick(epochs=10).fit(*both, np.repeat([0.05, 1], 40)).score(x, 1 - y) > 0.9


def test_bad_input_is_named(fitted):
    x, y = flicker(6)
    holed = [x[0], x[1, :, :50].copy(), *x[2:]]
    holed[1][2, 7] = np.nan
    for given, message in (
        (holed, r"x\[1, 2, 7\] is NaN"),
        ([*x[:5], x[5, :4]], r"x\[5\] has shape \[4, 128\]"),
        ([*x[:5], x[5, :, :1]], r"x\[5\] has fewer than 2 time steps"),
        (x @ x.swapaxes(1, 2), "for covariances take RiemannianClassifier"),
    ):
        with pytest.raises(ValueError, match=message):
            quick().fit(given, y)
    with pytest.raises(ValueError, match="'poincare' doesn't take"):
        quick("poincare").fit(x, y)
    with pytest.raises(ValueError, match="trials of 5 channels"):
        fitted.predict(x[0])
    with pytest.raises(ValueError, match="filters need raw trials"):
        fitted.predict(x @ x.swapaxes(1, 2))
    with pytest.raises(ValueError, match="swap the last two axes"):
        quick().fit(x[..., :20].swapaxes(1, 2), y)


@pytest.mark.parametrize(("taps", "length"), [(5, 20), (9, 4), (1, 7), (4, 11)])
def test_the_filters_mix_and_convolve(taps, length, close):
    layer, x = LearnedFilters(3, 2, taps), torch.randn(2, 3, length)
    torch.nn.init.normal_(layer.temporal)
    kernels = layer.spatial[:, :, None] * layer.temporal.flip(-1)[:, None]
    padded = torch.nn.functional.pad(x, ((taps - 1) // 2, taps // 2))
    close(layer(x), torch.nn.functional.conv1d(padded, kernels))


def test_the_moments_ignore_padding_and_hold_the_level(close):
    layer, x = SecondMoments(2, 3, shrinkage=0, ridge=0).eval(), torch.randn(2, 2, 9)
    x[0, :, 5:] = torch.nan
    out = layer(x, torch.tensor([5, 9]))
    close(out[0], layer(x[:1, :, :5])[0])
    close(out[1, :2, 2], x[1].mean(-1))
    close(layer.train()(100 * x[1:])[0].diagonal(), [1, 1, 1, 0.5, 0.5])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def npz(tmp_path):
    x, y = flicker(60, 64)
    np.savez(tmp_path / "trials.npz", x=x, y=np.array(["slow", "fast"])[y], day=np.arange(60) // 30)
    return tmp_path / "trials.npz"


@pytest.mark.parametrize("options", [[], ["--geometry=all"], ["--geometry=spd-lem", "--filters"]])
def test_filters_are_saved_when_they_win(npz, tmp_path, monkeypatch, options):
    monkeypatch.setattr("rietrans.manifolds", lambda: ["euclidean", "spd-lem"])
    shown = run("train", npz, "--epochs", 5, *options, "--out", tmp_path / "run").stdout
    assert shown.endswith("Best on validation data: spd-lem+filters\n")
    x, y = flicker(60, 64, seed=1)
    assert load(tmp_path / "run").score(x, np.array(["slow", "fast"])[y]) > 0.9


def test_filters_win_a_tie(npz, monkeypatch):
    monkeypatch.setattr("rietrans.manifolds", lambda: ["euclidean", "spd-lem"])
    x, y = flicker(60, 64)
    np.savez(npz, x=x * (1 + 3 * y)[:, None, None], y=y)
    rows = [json.loads(line) for line in run("train", npz, "--json").stdout.splitlines()]
    assert len(rows) == 3
    assert {row["validation"] for row in rows} == {1}
    assert [row["geometry"] for row in rows if row["best"]] == ["spd-lem+filters"]


def test_filters_that_lose_are_saved_only_as_the_one_row(npz, tmp_path, monkeypatch):
    monkeypatch.setattr(SignalNetwork, "logits", lambda _, views: torch.zeros(len(views[0]), 2))
    x, y = flicker(60, 64)
    np.savez(npz, x=x * (1 + 3 * y)[:, None, None], y=np.array(["slow", "fast"])[y])
    for options, saved in (
        (["--geometry=spd-lem", "--filters"], RiemannianClassifier),
        (["--geometry=spd-lem+filters"], SignalClassifier),
    ):
        run("train", npz, "--epochs=3", *options, "--out", tmp_path / "run", "--overwrite")
        assert isinstance(load(tmp_path / "run"), saved)


@pytest.mark.parametrize("domains", [[], ["--domains", "day"]])
def test_filters_resume_save_and_predict(domains, npz, tmp_path, monkeypatch):
    options = "train", npz, "--geometry", "spd-lem", "--filters", "--epochs", 4, *domains, "--out"
    assert run(*options, tmp_path / "whole").exit_code == 0
    write = _checkpoint.Checkpoint.write

    def interrupted(self, path):
        write(self, path)
        if path.stem.endswith("+rhythms"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint.Checkpoint, "write", interrupted)
        assert "Interrupted" in run(*options, tmp_path / "run").stderr
    assert run(*options, tmp_path / "run", "--resume").exit_code == 0
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "run"))
    assert whole.read_bytes() == resumed.read_bytes()
    assert not (tmp_path / "run" / "unfinished").exists()
    assert (tmp_path / "run" / "learned-filters.png").exists()
    lines = run("predict", tmp_path / "run", npz, "--json").stdout.splitlines()
    assert np.mean([json.loads(line)["label"] for line in lines] == np.load(npz)["y"]) > 0.9
    assert load(tmp_path / "run").patterns_.shape == (40, 5)


def test_filters_need_signals():
    assert "--filters needs raw signals" in run("train", "digits", "--filters").stderr
