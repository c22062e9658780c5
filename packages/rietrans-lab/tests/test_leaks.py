"""Labels that can't be learned must score at chance."""

import numpy as np
import pandas as pd
import pytest

from rietrans_lab import RiemannianClassifier, RiemannianRegressor, load
from rietrans_lab._data.repeats import copies
from rietrans_lab._estimator.held_out import thirds
from rietrans_lab._tasks.splits import Splitter

Y = np.arange(120) % 2


@pytest.fixture
def with_marker():
    """Epochs of three noise channels, and a fourth that holds the label."""
    mne = pytest.importorskip("mne")

    def build(types, bads=(), noise=0):
        x = np.random.default_rng(0).normal(size=(120, 4, 50))
        x[:, 3] *= noise
        x[:, 3, 5:10] += 1 + Y[:, None]
        info = mne.create_info(["a", "b", "c", "marker"], 100, types)
        info["bads"] = list(bads)
        return mne.EpochsArray(x, info, np.c_[np.arange(120), 0 * Y, Y + 1])

    with mne.use_log_level("error"):
        yield build


@pytest.mark.parametrize(
    "options",
    [
        {"types": ["eeg"] * 3 + ["stim"], "noise": 0.01},
        {"types": ["eeg"] * 3 + ["misc"], "noise": 0.01},
        {"types": "eeg", "bads": ["marker"], "noise": 0.01},
        {"types": "misc"},
        {"types": "eeg"},
    ],
)
def test_a_marker_channel_is_left_out_by_fit_and_by_the_command(
    with_marker, options, tmp_path, train
):
    epochs = with_marker(**options)
    model = RiemannianClassifier("euclidean", epochs=10, random_state=0).fit(epochs[:60], Y[:60])
    assert model.channels_ == ["a", "b", "c"]
    assert model.score(epochs[60:], Y[60:]) < 0.65
    assert np.array_equal(model.predict_proba(epochs.get_data()), model.predict_proba(epochs))
    epochs.save(tmp_path / "a-epo.fif")
    train(tmp_path / "a-epo.fif", "--epochs=1", "--out", tmp_path / "run")
    assert load(tmp_path / "run").channels_ == model.channels_


@pytest.mark.parametrize("options", [[], ["--folds=3"], ["--groups=who"], ["--split=part"]])
def test_every_row_twice(tmp_path, train, options):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 30))).add_prefix("f").assign(y=np.arange(150) % 2)
    frame = pd.concat([frame, frame]).assign(
        who=random.choice(list("abcdefghi"), 300), part=random.choice(["train", "test"], 300)
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert train(tmp_path / "a.csv", "--label=y", *options)["test"] < 0.62


@pytest.mark.parametrize("folds", [None, 4])
def test_copies_share_a_part_and_none_is_lost(folds):
    same = np.random.default_rng(0).integers(100, size=300)
    for split in Splitter(folds, copies=same).by_class(np.arange(2), same % 2):
        assert sorted(np.concatenate(split)) == list(range(300))
        assert sum(len({*same[part]}) for part in split) == len({*same})


def test_repeats_of_few_coarse_features_are_natural():
    random = np.random.default_rng(0)
    one_hot = np.eye(12)[random.integers(12, size=200)]
    assert copies(random.integers(3, size=(200, 3))) is None
    assert copies(np.c_[one_hot, np.eye(3)[random.integers(3, size=200)]]) is None
    for x in (random.normal(size=(100, 1)), random.integers(2, size=(100, 20))):
        assert copies(np.tile(x, (4, 1))).tolist() == list(range(100)) * 4


@pytest.mark.parametrize("labels", [Y, np.arange(120) // 10 % 2])
def test_no_inner_split_divides_a_group(labels):
    groups = np.arange(120) // 10
    parts = list(thirds(labels, groups, 1000))
    assert sorted(np.concatenate([held for _, held in parts])) == list(range(120))
    assert not any({*groups[rest]} & {*groups[held]} for rest, held in parts)
    assert len(list(thirds(labels, 0 * groups, 1000))) == 3


def test_the_penalty_is_chosen_on_other_subjects(tmp_path, train):
    random, who = np.random.default_rng(0), np.arange(600) // 10
    x = random.normal(size=(60, 30))[who] + random.normal(size=(600, 30)) / 10
    y, model = random.normal(size=60)[who], RiemannianRegressor("euclidean", random_state=0)
    assert model.fit(x[:300], y[:300]).score(x[300:], y[300:]) < -1
    assert model.fit(x[:300], y[:300], groups=who[:300]).score(x[300:], y[300:]) > -0.3
    np.savez(tmp_path / "a.npz", x=x[:300], y=y[:300], groups=who[:300])
    train(tmp_path / "a.npz", "--regress", "--epochs=10", "--out", tmp_path / "run")
    assert load(tmp_path / "run").alpha_ > 100
