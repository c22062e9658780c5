"""What each of `SignalClassifier`'s members is there for, and how they vote."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

from rietrans_lab import RiemannianClassifier, SignalClassifier
from rietrans_lab._data.samples import some
from rietrans_lab._signals.ridge import Ridge
from rietrans_lab._signals.vote import HeldOut, log_shares

PLACE = np.array([1.0, 0.0, -0.5, 0.0])


def quick(*geometry, **options):
    return SignalClassifier(*geometry, **{"filters": 4, "epochs": 2, "random_state": 0} | options)


def oddball(count, size, place=PLACE, share=0.1, seed=0):
    """A slow wave in the few trials that are targets."""
    rng = np.random.default_rng(seed)
    x, target = rng.normal(size=(count, len(place), 64)), rng.random(count) < share
    x[target] += size * np.outer(place, np.sin(np.pi * np.arange(64) / 32))
    return x, target


def test_a_faint_wave_in_a_tenth_of_the_trials_gets_the_vote():
    x, target = oddball(1000, 0.3, [1, 0, 0, 0])
    model = quick().fit(x[:500], target[:500])
    best = roc_auc_score(target[500:], x[500:, 0] @ np.sin(np.pi * np.arange(64) / 32))
    assert roc_auc_score(target[500:], model.decision_function(x[500:])) > best - 0.12
    assert model.weights_["course"] > 5 * model.weights_["covariance"]
    assert model.held_out_scores_["course"] > 0.75 > 0.65 > model.held_out_scores_["covariance"]
    assert model.predict_proba(x[500:])[:, 1].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.quick_on("spd-lem")
@pytest.mark.parametrize("geometry", [f"spd-{key}" for key in ("lem", "aim", "pem", "lcm", "bwm")])
def test_the_first_pattern_is_the_evoked_wave(geometry):
    units = np.array([1e-6, 1, 1e-6, 1e3])[:, None]
    (x, target), (others, truth) = (oddball(120, 1, share=0.3, seed=seed) for seed in (0, 1))
    model = quick(geometry).fit((x + 50) * units, target)
    assert model.score((others + 50) * units, truth) > 0.95
    pattern = model.patterns_[0] / units[:, 0]
    assert pattern / pattern[0] == pytest.approx(PLACE, abs=0.15)
    assert model.frequencies_[model.responses_[0].argmax()] == pytest.approx(1 / 64, abs=0.004)


def test_more_channels_than_a_view_keeps():
    x, target = oddball(90, 1, np.linspace(-1, 1, 70), share=0.5)
    with pytest.raises(ValueError, match="70 channels of 64 time steps"):
        quick().fit(x, target)
    model = quick().set_params(kind="signals").fit(x[:60], target[:60])
    assert model.held_out_scores_["course"] == model.score(x[60:], target[60:]) == 1


def test_a_few_loud_trials_dont_drown_the_others():
    x, target = oddball(400, 1, share=0.5)
    x *= np.exp(3 * np.random.default_rng(1).normal(size=(400, 1, 1)))
    assert quick().fit(x[:200], target[:200]).score(x[200:], target[200:]) > 0.85


def test_a_sentinel_in_training_and_an_offset_after_it_do_no_harm():
    (x, target), (others, truth) = (oddball(100, 1, share=0.5, seed=seed) for seed in (0, 1))
    x[3, :, 7] = -1e9
    with pytest.warns(UserWarning, match="lack a direction"):  # that trial has the rank 1
        model = quick().fit(x, target)
    assert model.score(others, truth) > 0.95
    model = quick().fit(1e-100 * x[4:], target[4:])
    assert min(model.score(1e-100 * (others + offset), truth) for offset in (-30, 1000)) > 0.95


@pytest.mark.parametrize("alone", [False, True])
def test_a_rare_class_within_one_group_is_still_named(alone):
    (x, target), (others, truth) = (oddball(165, 1, seed=seed) for seed in (0, 1))
    groups = np.where(target, 5 * alone, np.arange(165) % 5)
    model = quick(class_weight="balanced").fit(x, target, groups=groups)
    assert recall_score(truth, model.predict(others), average=None).min() > 0.7
    assert model.held_out_scores_ == {}


def test_validation_labels_must_be_those_of_training():
    x, target = oddball(20, 1, share=0.5)
    with pytest.raises(ValueError, match="the validation label 0 is not in training"):
        quick().fit(x, 1 + target, validation=(x, 0 + target))


def test_a_shape_is_found_wherever_it_lies():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    x = rng.normal(size=(120, 80)) / 4
    for trial, label, start in zip(x, y, rng.integers(60, size=120), strict=True):
        trial[start : start + 20] += np.linspace(0, 3, 20)[:: 1 - 2 * label]  # of one spectrum
    model = quick().fit(x[:60], y[:60])
    assert model.score(x[60:], y[60:]) == model.held_out_scores_["texture"] == 1
    assert model.held_out_scores_["course"] < 0.9


def test_a_stretch_that_has_drifted_doesnt_decide_the_vote():
    rng, answers = np.random.default_rng(0), np.arange(600) % 3
    truth, drifted = np.eye(3)[answers], np.arange(600)[:, None] < 200
    good, lucky, learned = rng.normal(size=(3, 600, 3))
    good, lucky = good + 3 * truth * ~drifted, lucky + 0.5 * truth * drifted
    held_out = HeldOut(log_shares(np.ones(3)), answers, np.ones(600))
    first, second = held_out.vote([good, lucky], learned[:200]).solved
    assert first > 3 * second


def test_a_rare_class_has_its_share_or_the_weight_that_it_is_given():
    (x, target), (others, truth) = (oddball(400, 0.5, seed=seed) for seed in (0, 1))
    shares = quick().fit(x, target).predict_proba(others).mean(0)
    assert shares[1] == pytest.approx(target.mean(), abs=0.02)
    balanced = quick(class_weight="balanced").fit(x, target)
    assert recall_score(truth, balanced.predict(others), average=None).min() > 0.85
    ignored = quick(class_weight={True: 0}).fit(x[:100], target[:100])
    assert not ignored.predict(x).any()


@pytest.mark.parametrize("dim", [5, 90])
def test_the_ridge_is_scikit_learns(dim):
    rng, answers = np.random.default_rng(0), np.arange(60) % 3
    x, weights, rows = rng.normal(size=(60, dim)) + 3, rng.random(60), np.arange(10, 60)
    x[:, 0] += answers
    ridge = Ridge(x.astype(np.float32), answers, weights, None)
    weight, offset, evidence = ridge.solve(rows)
    reference = ReferenceRidge(ridge._size * ridge._penalty)
    reference.fit(x[rows], ridge._targets[rows], weights[rows])
    wanted = reference.predict(x) - np.average(ridge._targets[rows], 0, weights[rows])
    assert evidence == pytest.approx(wanted, abs=1e-4)
    assert x @ weight.T + offset == pytest.approx(wanted, abs=1e-4)


def test_a_sample_of_rows_has_both_of_two_alternating_classes():
    assert np.mean(some(1999, 1000) % 2) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("model", [quick(), RiemannianClassifier(epochs=2)], ids=["raw", "plain"])
def test_the_decision_function_gives_the_probabilities(model):
    x, day = oddball(30, 0)[0], np.arange(30) // 15
    model.fit(x, np.arange(30) % 2, domains=day)
    assert expit(model.decision_function(x, day)) == pytest.approx(
        model.predict_proba(x, day)[:, 1]
    )
    model.fit(x, np.arange(30) % 3)
    assert softmax(model.decision_function(x), 1) == pytest.approx(model.predict_proba(x))


@pytest.mark.parametrize("model", [quick(), RiemannianClassifier(epochs=20)], ids=["raw", "plain"])
def test_epochs_bring_their_labels(model):
    import mne

    x, target = oddball(40, 4, share=0.5)
    x[3] *= 100  # MNE drops it as it loads the others
    raw = mne.io.RawArray(np.hstack(x), mne.create_info(4, 64, "eeg"), verbose="error")
    events = np.column_stack([64 * np.arange(40), np.zeros(40, int), 5 + 2 * target])

    def cut(**codes):
        limits = {"baseline": None, "reject": {"eeg": 50}, "verbose": "error"}
        return mne.Epochs(raw, events, codes, 0, 63 / 64, **limits)

    assert model.fit(cut(no=5, yes=7)).classes_.tolist() == [5, 7]
    assert model.score(cut(no=5, yes=7)) == model.score(x[4:], events[4:, 2]) == 1
    loaded = cut(no=5, yes=7).drop_bad(verbose="error")
    assert cross_val_score(model, loaded, cv=KFold(2)).min() > 0.9
    with pytest.raises(ValueError, match=r"both \{'no': 5\} and \{'no': 7\}"):
        model.score(cut(no=7, yes=5))
    with pytest.raises(ValueError, match="with the same event_id"):
        model.fit([loaded, cut(rest=5, yes=7)])
    with pytest.raises(ValueError, match="score needs y"):
        model.fit(loaded, loaded.events[:, 2] > 5).score(loaded)
    with pytest.raises(ValueError, match="requires y to be passed"):
        model.fit(x)
