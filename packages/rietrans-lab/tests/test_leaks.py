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

    def build(types, bads=(), noise=0, name="d"):
        x = np.random.default_rng(0).normal(size=(120, 4, 50))
        x[:, 3] *= noise
        x[:, 3, 5:10] += 1 + Y[:, None]
        info = mne.create_info(["a", "b", "c", name], 100, types)
        info["bads"] = list(bads)
        return mne.EpochsArray(x, info, np.c_[np.arange(120), 0 * Y, Y + 1])

    with mne.use_log_level("error"):
        yield build


@pytest.mark.parametrize(
    "options",
    [
        {"types": ["eeg"] * 3 + ["stim"], "noise": 0.01},
        {"types": ["eeg"] * 3 + ["misc"], "noise": 0.01},
        {"types": "eeg", "bads": ["d"], "noise": 0.01},
        {"types": "misc"},
        {"types": "eeg"},
        {"types": "emg"},
        {"types": "eeg", "name": "STI 014", "noise": 0.01},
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


def test_misc_channels_beside_only_the_eyes_are_the_data(with_marker):
    epochs = with_marker(["misc"] * 3 + ["eog"], noise=1)
    assert RiemannianClassifier("euclidean", epochs=1).fit(epochs, Y).channels_ == list("abcd")


def test_subjects_that_each_have_one_label_need_a_word(tmp_path, train, refusal):
    x, who = np.random.default_rng(0).normal(size=(120, 2)), [f"S{i % 12}" for i in range(120)]
    np.savez(arrays := tmp_path / "a.npz", x=x, y=Y, subject=who)
    pd.DataFrame({"a": x[:, 0], "y": Y, "subject": who}).to_csv(table := tmp_path / "a.csv")
    for given in [arrays], [table, "--label=y"]:
        assert "say --groups 'subject'" in refusal("train", *given)
        assert all(train(*given, "--epochs=1", f, "subject") for f in ("--groups", "--keep"))
    np.savez(arrays, x=x, y=Y, subject=sorted(who)[::-1][:60] * 2)
    assert train(arrays, "--epochs=1")["best"]


@pytest.mark.parametrize("rows", [np.r_[:200, 7], np.random.default_rng(0).permutation(200)[:90]])
def test_row_numbers_among_copies_or_in_a_sample(tmp_path, refusal, rows):
    frame = pd.DataFrame(
        {"no": range(200), "a": np.sin(np.arange(200)), "y": np.arange(200) // 100}
    )
    frame.iloc[rows].to_csv(tmp_path / "a.csv", index=False)
    assert "'no' may number the rows" in refusal("train", tmp_path / "a.csv", "--label=y")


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


@pytest.mark.thorough
def test_the_penalty_is_chosen_on_other_subjects(tmp_path, train):
    random, who = np.random.default_rng(0), np.arange(600) // 10
    x = random.normal(size=(60, 30))[who] + random.normal(size=(600, 30)) / 10
    y, model = random.normal(size=60)[who], RiemannianRegressor("euclidean", random_state=0)
    assert model.fit(x[:300], y[:300]).score(x[300:], y[300:]) < -1
    assert model.fit(x[:300], y[:300], groups=who[:300]).score(x[300:], y[300:]) > -0.3
    np.savez(tmp_path / "a.npz", x=x[:300], y=y[:300], groups=who[:300])
    train(tmp_path / "a.npz", "--regress", "--epochs=10", "--out", tmp_path / "run")
    assert load(tmp_path / "run").alpha_ > 100
