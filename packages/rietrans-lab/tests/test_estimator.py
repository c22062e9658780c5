import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from rietrans_lab import RiemannianClassifier


def quick(**options):
    return RiemannianClassifier(
        **{"geometry": "euclidean", "epochs": 5, "random_state": 0} | options
    )


@parametrize_with_checks([quick(epochs=10)])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def test_the_hidden_layer_learns_a_curved_boundary():
    x, y = make_moons(400, noise=0.1, random_state=0)
    assert quick(epochs=None).fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.97


@pytest.mark.parametrize(
    "names",
    [
        np.array(["007", "NA", "é"]),
        np.array([-5, 2**60, 7]),
        np.array([8.57, 10.0, 12.5]),
        np.array([3, 1, 2], dtype=object),
        pd.Categorical(["b", "a", "c"]),
        pd.array([1, 2**60 + 1, 3], dtype="Int64"),
    ],
)
def test_any_type_of_label_comes_back(covariances, names):
    x, y = covariances
    assert quick().fit(x, names[y]).predict(x).tolist() == names[y].tolist()


def test_masked_values_are_refused_and_an_empty_mask_is_none(signals):
    x, y = (np.ma.array(a, mask=False) for a in signals)
    model = quick().fit(x, y)
    assert np.array_equal(model.predict_proba(x), quick().fit(*signals).predict_proba(signals[0]))
    x[3, 1, 2] = y[4] = np.ma.masked
    with pytest.raises(ValueError, match=r"x\[3, 1, 2\] is masked"):
        model.predict(x)
    with pytest.raises(ValueError, match=r"x\[3\]\[1, 2\] is masked"):
        model.predict(list(x))
    with pytest.raises(ValueError, match=r"y\[4\] is masked"):
        quick().fit(x.data, y)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_trains_where_gradients_are_switched_off(mode, signals):
    with mode():
        got = quick().fit(*signals).predict_proba(signals[0])
    assert np.array_equal(got, quick().fit(*signals).predict_proba(signals[0]))


def test_the_seed_decides_the_model_and_torchs_own_is_untouched(covariances):
    before = torch.get_rng_state()
    first, again, other = (
        quick(random_state=seed).fit(*covariances).transform(covariances[0]) for seed in (1, 1, 2)
    )
    assert torch.equal(torch.get_rng_state(), before)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_it_trains_under_no_grad_and_takes_tensors(covariances):
    x, y = map(torch.tensor, covariances)
    with torch.no_grad():
        assert quick().fit(x.requires_grad_(), y).score(x, y) == 1


def test_balanced_weights_are_the_inverse_counts(covariances):
    x, y = covariances[0], covariances[1] == 0
    balanced, given, plain = (
        quick(class_weight=weights).fit(x, y).predict_proba(x)
        for weights in ("balanced", {True: 2}, None)
    )
    np.testing.assert_allclose(balanced, given, atol=1e-5)
    assert balanced[:, 1].mean() > plain[:, 1].mean()


@pytest.mark.parametrize("names", [["007", "7", "08"], [8.25, 8.5, 9.0]])
def test_weights_find_labels_that_resemble_whole_numbers(covariances, names):
    x, y = covariances
    wanted = quick(epochs=1, class_weight={0: 5}).fit(x, y).loss_curve_
    model = quick(epochs=1, class_weight={sorted(names)[0]: 5}).fit(x, np.sort(names)[y])
    assert model.loss_curve_ == wanted != quick(epochs=1).fit(x, y).loss_curve_


def test_arrays_with_negative_strides(signals):
    x, y = signals[0][..., ::-1], signals[1][::-1].copy()[::-1]
    got, wanted = (quick(epochs=1).fit(a, y).predict_proba(a) for a in (x, x.copy()))
    assert np.array_equal(got, wanted)


def test_kind_settles_square_samples(signals):
    x, y = signals[0][..., :4], signals[1]
    with pytest.raises(ValueError, match=r'x\[0\] is not symmetric.*kind="signals"'):
        quick().fit(x, y)
    assert [quick(kind=kind).fit(x, y).kind_ for kind in ("signals", "vectors")] == [
        "signals",
        "vectors",
    ]


def test_signals_may_have_another_length_at_prediction(signals, covariances):
    x, y = signals
    model = quick().fit(x, y)
    assert model.score(x[..., :40], y) > 0.95
    assert model.predict(x[..., :4]).shape == y.shape
    with pytest.raises(ValueError, match="trained on signals, but x holds covariances"):
        model.predict(covariances[0])


def test_signals_of_several_lengths_and_medians(signals):
    x, y = signals
    ragged = [trial[:, : 30 + index % 20].copy() for index, trial in enumerate(x)]
    pooled = np.stack([np.cov(trial, bias=True) for trial in ragged])
    wanted = quick().fit(pooled, y).predict_proba(pooled)
    assert quick().fit(ragged, y).predict_proba(ragged) == pytest.approx(wanted, abs=1e-4)
    ragged[3][1, 2] = np.nan
    assert quick(missing="median").fit(ragged, y).score(ragged, y) > 0.95


def test_validation_is_only_watched(covariances):
    x, y = covariances
    model = quick().fit(x[:60], y[:60], validation=(x[60:], y[60:]))
    assert len(model.validation_curve_) == 5
    assert model.validation_curve_[-1] == model.score(x[60:], y[60:])
    assert np.array_equal(model.predict_proba(x), quick().fit(x[:60], y[:60]).predict_proba(x))
    with pytest.raises(ValueError, match="validation label 3 is not in training"):
        model.fit(x, y, validation=(x, y + 1))


def test_depth_and_batch_norm_survive_pickling(covariances):
    x, y = covariances
    model = quick(depth=2, batch_norm=True, hidden=7, epochs=20).fit(x[:65], y[:65])
    assert model.transform(x).shape == (90, 7)
    assert model.score(x[65:], y[65:]) > 0.9
    assert np.array_equal(pickle.loads(pickle.dumps(model)).transform(x), model.transform(x))


def test_a_frames_columns_are_checked():
    frame = pd.DataFrame({"a": np.arange(20.0), "b": np.ones(20)})
    model = quick().fit(frame, frame.a > 9)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    with pytest.raises(TypeError, match="string names"):
        model.fit(frame.rename(columns={"b": 0}), frame.a // 5)
    assert model.classes_.tolist() == [False, True]


def spoiled(x, index, value):
    x = x.copy()
    x[index] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (spoiled(x, (7, 1, 2), np.nan), y), r"x\[7, 1, 2\] is NaN"),
        (lambda x, y: (spoiled(x, (8, 0, 0), -np.inf), y), r"x\[8, 0, 0\] is -inf"),
        (lambda x, y: (spoiled(x, (5, 1, 2), 9), y), r"x\[5\] is not symmetric"),
        (lambda x, y: (spoiled(x, (6, 1, 1), -1), y), r"x\[6\] is not positive definite"),
        (lambda x, y: (spoiled(x, 4, 0), y), r"x\[4\] is not positive definite"),
        (lambda x, y: ([*x[:3], x[3, :2], *x[4:]], y), r"ragged: x\[3\] has shape \[2, 4\]"),
        (lambda x, y: (x[:, None, None], y), "but must be vectors"),
        (lambda x, y: (x, y[:-1]), "90 samples, but y has 89"),
        (lambda x, y: (x, y * 0), "only one class, 0"),
        (lambda x, y: (x, spoiled(y * 1.0, 3, np.nan)), r"y\[3\] is missing"),
        (lambda x, y: (x, spoiled(y.astype(object), 2, None)), r"y\[2\] is missing"),
        (lambda x, y: (x, spoiled(y.astype(object), 2, "a")), r"y\[2\] is 'a'"),
        (lambda x, y: (x, ["a", "b", np.nan] * 30), r"y\[2\] is missing"),
        (lambda x, y: (x, ["a", "b", 1] * 30), r"y\[2\] is 1"),
        (lambda x, y: (x + 0j, y), r"A \+ iB"),
        (lambda x, y: ([], []), "Expected 2D array"),
        (lambda x, y: (np.broadcast_to(1.0, (90, 4, 10**9)), y), "beyond the limit"),
        (lambda x, y: (np.ones((90, 2000, 3)), y), "2,000 channels"),
    ],
)
def test_bad_data_is_named_and_the_earlier_fit_stays(covariances, change, message):
    model = quick(epochs=1).fit(*covariances)
    before = model.predict_proba(covariances[0])
    with pytest.raises(ValueError, match=message):
        model.fit(*change(*covariances))
    assert np.array_equal(model.predict_proba(covariances[0]), before)


def test_another_channel_count_at_prediction(covariances):
    x, y = covariances
    with pytest.raises(ValueError, match=r"of 4 channels.*\[N, 4, 4\].*\[90, 3, 3\]"):
        quick(epochs=1).fit(x, y).predict(x[:, :3, :3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"geometry": "euclidian"}, "Did you mean 'euclidean'"),
        ({"kind": "images"}, "kind must be"),
        ({"depth": -1}, "depth"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"alpha": -1}, "alpha"),
        ({"class_weight": {0: -1}}, "not negative"),
        ({"class_weight": {"0": 2}}, "names '0', which is no label, and not the label 0"),
        ({"class_weight": "Balanced"}, "class_weight must be"),
        ({"device": "cuda:99"}, "try 'cpu'"),
        ({"learning_rate": 1e20}, r"NaN or infinite in epoch 1; try a learning rate below 1e\+20"),
    ],
)
def test_bad_parameters_name_the_remedy(covariances, options, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(*covariances)
