"""Samples in MATLAB's, UEA's and MNE's files, and files that are not what they should be."""

import gc
import gzip
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io

import rietrans_lab
from rietrans_lab._cli.tasks import read_source
from rietrans_lab._formats import matlab
from rietrans_lab._formats.source import Source
from rietrans_lab._formats.uea import read_ts

mne = pytest.importorskip("mne")

CLASSES = np.array(["Left", "left", "007"])


def read(path, **options):
    notes = []
    data = read_source(Source(str(path), **options), notes.append, False)
    return data, next(iter(data.views.values())), " ".join(notes)


def write_ts(path, x, y, newline="\n", encoding="utf-8"):
    head = "# About: it, here\n% more\n@problemName A\n@timeStamps false\n@classLabel true "
    series = (":".join(",".join(map(repr, row)) for row in trial.tolist()) for trial in x)
    rows = "".join(
        f"{text.replace('nan', '?')}:{label}\n" for text, label in zip(series, y, strict=True)
    )
    path.write_text(f"{head}{' '.join(set(y))}\n@data\n{rows}", encoding, newline=newline)


def write_fif(path, x, y, names=None, types="eeg", rate=100, bads=(), **options):
    info = mne.create_info(names or [f"C{i}" for i in range(x.shape[1])], rate, types)
    info["bads"] = list(bads)
    classes, codes = np.unique(y, return_inverse=True)
    events = np.c_[np.arange(len(x)) * 100, 0 * codes, 9 - codes]
    ids = {name: 9 - code for code, name in enumerate(classes.tolist())}
    with mne.use_log_level("error"):
        mne.EpochsArray(x, info, events, event_id=ids, **options).save(
            path, fmt="double", overwrite=True
        )


def cells(items):
    return np.fromiter(items, object)


def write_struct(path, x, y):
    inner = {"eeg": np.moveaxis(x, 0, -1), "labels": cells(y), "user": "A09"}
    scipy.io.savemat(path, {"data": inner}, do_compression=True)


def write_packed(path, x, y):
    write_struct(plain := path.with_suffix(""), x, y)
    path.write_bytes(gzip.compress(plain.read_bytes()))


WRITERS = {
    "a.npz": lambda p, x, y: np.savez(p, x=x, y=y),
    "plain.mat": lambda p, x, y: scipy.io.savemat(p, {"X": x, "Y": y}),
    "struct.mat": write_struct,
    "cells.mat": lambda p, x, y: scipy.io.savemat(p, {"trials": cells(x), "y": cells(y)}),
    "records.mat": lambda p, x, y: scipy.io.savemat(
        p, {"trial": np.array(list(zip(x, y, strict=True)), [("x", "O"), ("y", "O")])}
    ),
    "a.mat.gz": write_packed,
    "a.ts": write_ts,
    "windows.TS": lambda p, x, y: write_ts(p, x, y, "\r\n", "utf-8-sig"),
    "a-epo.fif": write_fif,
    "a-epo.fif.gz": write_fif,
}


def written(folder, name, x, y):
    WRITERS[name](folder / name, x, y)
    return folder / name


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_random_signals_in_every_format(tmp_path, name, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=random.integers([7, 2, 20], [20, 7, 40])) * 10.0 ** random.integers(
        -6, 6
    )
    y = random.choice(CLASSES, len(x))
    data, _, _ = read(written(tmp_path, name, x, y))
    np.testing.assert_array_equal(data.views["signals"], x)
    assert data.y.tolist() == y.tolist()


def test_predict_takes_every_format(signals, tmp_path, train, command):
    x, y, run = signals[0], CLASSES[signals[1]], tmp_path / "run"
    train(written(tmp_path, "struct.mat", x, y), "--epochs=1", "--out", run)
    printed = {command("predict", run, written(tmp_path, n, x[:9], y[:9])).stdout for n in WRITERS}
    assert [text.count("\n") for text in printed] == [10]
    scipy.io.savemat(tmp_path / "one.mat", {"trial": x[0]})
    one = probabilities(command("predict", run, tmp_path / "one.mat", "--json"))
    np.testing.assert_allclose(one, rietrans_lab.load(run).predict_proba(x[:1]))


def test_what_sktime_writes(signals, tmp_path):
    datasets = pytest.importorskip("sktime.datasets")
    x, y = signals[0], CLASSES[signals[1]]
    datasets.write_ndarray_to_tsfile(x, str(tmp_path), "A", list(CLASSES), y, comment="by us")
    data, found, _ = read(tmp_path / "A" / "A.ts")
    np.testing.assert_array_equal(found, x)
    assert data.y.tolist() == y.tolist()


def test_names_and_axis_settle_what_is_not_plain(covariances, tmp_path, refusal):
    x, y = covariances[0][:4], np.array([1.0, 2, 1, 2])
    last, path = np.moveaxis(x, 0, -1), tmp_path / "a.mat"
    scipy.io.savemat(path, {"s": {"a": last, "b": x, "more": {"cue": y}}})
    assert "only 's.a' [4, 4, 4], 's.b' [4, 4, 4], 's.more.cue' [1, 4]; " in refusal("train", path)
    assert "with --y" in refusal("train", path, "--x=s.a")
    named = "--x=s.a", "--y=s.more.cue"
    assert "several axes could be that of the samples" in refusal("train", path, *named)
    assert "2 or -1 for the last, not 3" in refusal("train", path, *named, "--sample-axis=3")
    data, found, _ = read(path, x="s.a", y="S.more.cue", sample_axis=-1)
    assert np.array_equal(found, x)
    assert list(map(str, data.y)) == ["1", "2", "1", "2"]


def test_an_npz_file_with_other_names_and_axes(covariances, tmp_path, refusal):
    x, y = covariances
    np.savez(path := tmp_path / "a.npz", covs=np.moveaxis(x, 0, -1), cue=y)
    assert "--sample-axis" in refusal("train", path, "--x=covs", "--y=cue")
    assert "name its labels with --y" in refusal("train", path, "--label=cue")
    assert np.array_equal(read(path, x="covs", y="cue", sample_axis=2)[1], x)


def test_one_channel_keeps_its_axis_in_matlab_and_is_a_vector_in_ts(signals, tmp_path):
    x, y = signals[0][:, :1], CLASSES[signals[1]]
    assert read(written(tmp_path, "struct.mat", x, y))[0].views["signals"].shape == x.shape
    assert list(read(written(tmp_path, "a.ts", x, y))[0].views) == ["vectors"]


def test_version_7_3_is_named(tmp_path, refusal):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    assert "version 7.3, which is not read" in refusal("train", tmp_path / "a.mat")


def test_a_compressed_struct_is_measured_before_it_is_loaded(tmp_path, refusal, monkeypatch):
    write_struct(tmp_path / "a.mat", np.zeros((100, 10, 100)), ["a"] * 100)
    assert (tmp_path / "a.mat").stat().st_size < 10_000
    monkeypatch.setattr(matlab, "MOST_ARRAY_BYTES", 500_000)
    monkeypatch.delattr(scipy.io, "loadmat")
    assert "limit of 500,000 bytes" in refusal("train", tmp_path / "a.mat")


@pytest.fixture
def ragged(signals):
    return [trial[:, : 30 + index % 20] for index, trial in enumerate(signals[0])]


def probabilities(result):
    assert result.exit_code == 0, result.stderr
    return np.array([list(json.loads(line).values())[1:] for line in result.stdout.splitlines()])


@pytest.mark.parametrize("name", ["a.ts", "cells.mat"])
def test_several_lengths_train_as_their_covariances(
    ragged, signals, tmp_path, train, command, name
):
    y, pooled = CLASSES[signals[1]], np.stack([np.cov(trial, bias=True) for trial in ragged])
    path = written(tmp_path, name, ragged, y)
    for data, run in (path, "r"), (written(tmp_path, "a.npz", pooled, y), "pooled"):
        train(data, "--epochs=3", "--out", tmp_path / run)
    wanted = rietrans_lab.load(tmp_path / "pooled").predict_proba(pooled)
    np.testing.assert_allclose(
        rietrans_lab.load(tmp_path / "r").predict_proba(ragged), wanted, 1e-4
    )
    for count in (90, 1):
        asked = written(tmp_path, name if count > 1 else "a.ts", ragged[:count], y[:count])
        found = probabilities(command("predict", tmp_path / "r", asked, "--json"))
        np.testing.assert_allclose(found, wanted[:count], 1e-4)


def test_a_model_of_one_length_predicts_for_several(ragged, signals, tmp_path, train, command):
    y, run = CLASSES[signals[1]], tmp_path / "run"
    train(written(tmp_path, "a.npz", signals[0], y), "--epochs=1", "--out", run)
    model, path = rietrans_lab.load(run), written(tmp_path, "a.ts", ragged, y)
    wanted = np.concatenate([model.predict_proba(trial[None]) for trial in ragged])
    np.testing.assert_allclose(probabilities(command("predict", run, path, "--json")), wanted)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("@classLabel true a\n@data\n1,2:3,4:a\n1,2:3", "line 4 is cut short or damaged: it has 1"),
        ("@classLabel true ab\n@data\n1,2:ab\n1,2:a", "its label 'a' is not among"),
        ("@classLabel true a\n@data\n1,2:3:a", "different lengths"),
        ("@classLabel true a\n@data\n1,x:a", "could not convert string to float: 'x'"),
        ("@equalLength true\n@data\n1,2\n1", "despite @equalLength"),
        ("@timeStamps true\n@data\n(1,2):a", "time stamps"),
        ("@classLabel true a\n@data\n", "no series"),
        ("@classLabel false\n@data\n1,2", "has no array 'y'"),
        ("@classLabel true a\n@data\n1,2:a\n3,4:", "y[1] is empty"),
        ("@classLabel true a\n@data\n1,2:a\n1,?:a", "x[1, 0, 1] is NaN"),
    ],
)
def test_a_bad_ts_file(tmp_path, refusal, content, message):
    (tmp_path / "a.ts").write_text(content)
    assert message in refusal("train", tmp_path / "a.ts")


def test_targets_in_a_ts_file(tmp_path, train, refusal):
    rows = "".join(f"{i % 7},{i % 3}:{i % 7 / 2 + i / 1e4}\n" for i in range(60))
    (tmp_path / "a.ts").write_text(f"@targetLabel true\n@data\n{rows}")
    assert train(tmp_path / "a.ts", "--regress", "--epochs=30")["test"] < 0.1
    assert "--regress" in refusal("train", tmp_path / "a.ts")
    (tmp_path / "a.ts").write_text(f"@targetLabel true\n@data\n{re.sub(r'[.].*', '', rows)}")
    assert "say --regress" in refusal("train", tmp_path / "a.ts")
    assert train(tmp_path / "a.ts", "--keep=y", "--epochs=1")["metric"] == "accuracy"


@pytest.mark.parametrize("head", ["", "@classLabel false\n", "@targetLabel true\n"])
def test_a_line_without_a_label_may_end_in_a_colon(tmp_path, head):
    (tmp_path / "a.ts").write_text(f"{head}@data\n1,2:3,4:\n5,6:7,8:\n")
    assert read_ts(tmp_path / "a.ts").get("x").tolist() == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]


@pytest.mark.parametrize("trials", [lambda x: x, cells], ids=["timelock", "raw"])
@pytest.mark.parametrize("count", [4, 90])
def test_fieldtrips_channel_names_are_no_labels(signals, tmp_path, refusal, trials, count):
    x, y = (part[:count] for part in signals)
    fields = {"label": cells(["C3", "Cz", "C4", "Pz"]), "trial": trials(x), "trialinfo": y[:, None]}
    scipy.io.savemat(path := tmp_path / "a.mat", {"data": fields})
    assert "with --y" in refusal("train", path)
    data, found, _ = read(path, y="data.trialinfo", sample_axis=0)
    assert np.array_equal(found, x)
    assert np.array_equal(data.y, y)


def test_eeglab(signals, tmp_path, train, refusal):
    (x, y), path = signals, tmp_path / "a.set"
    names = np.array(["left", "right", "feet"])[y].tolist()
    eeg = {
        "data": "a.fdt",
        "nbchan": 4,
        "pnts": 50,
        "trials": 90,
        "srate": 100.0,
        "xmin": 0.0,
        "xmax": 0.49,
        "chanlocs": np.array([("C3",), ("Cz",), ("C4",), ("Pz",)], [("labels", "O")]),
        "event": np.array(
            [(n, 50 * i + 1) for i, n in enumerate(names)], [("type", "O"), ("latency", "O")]
        ),
        "epoch": np.array([(name,) for name in names], [("eventtype", "O")]),
    }
    scipy.io.savemat(path, {"EEG": eeg})
    x.swapaxes(1, 2).astype(np.float32).tofile(samples := tmp_path / "a.fdt")
    data, found, _ = read(path)
    np.testing.assert_allclose(found, 1e-6 * x, 1e-6)
    assert (data.y.tolist(), data.channels[0], data.rate) == (names, "C3", 100)
    train(path, "--epochs=1", "--out", (run := tmp_path / "run"))
    assert "is the input" in refusal("predict", run, path, "--out", samples, "--overwrite")
    both = [(cells(["rt", name]), cells([-200.0, 0.0])) for name in names]
    eeg["epoch"] = np.array(both, [("eventtype", "O"), ("eventlatency", "O")])
    scipy.io.savemat(path, {"EEG": eeg | {"event": eeg["event"].repeat(2)}})
    assert read(path)[0].y.tolist() == names
    scipy.io.savemat(path, {"EEG": eeg | {"trials": 1}})
    assert "a continuous recording" in refusal("train", path)


def test_epochs_bring_channels_rate_and_metadata(signals, tmp_path, train, command, refusal):
    (x, y), path, run = signals, tmp_path / "a-epo.fif", tmp_path / "run"
    names, who = ["C3", "Cz", "C4", "Pz"], pd.DataFrame({"who": list("abcde") * 18})
    more = (
        np.concatenate([x, x[:, :2]], 1),
        CLASSES[y],
        [*names, "bad", "STI"],
        ["eeg"] * 5 + ["stim"],
    )
    write_fif(path, *more, bads=["bad"], metadata=who)
    data, found, notes = read(path, groups="who")
    assert (data.channels, data.rate, data.said["groups"].tolist()) == (
        names,
        100,
        who.who.tolist(),
    )
    assert np.array_equal(found, x)
    assert "'bad', 'STI'" in notes

    train(path, "--epochs=1", "--out", run)
    wanted = rietrans_lab.load(run).predict_proba(x)
    write_fif(other := tmp_path / "b-epo.fif", x[:, ::-1], CLASSES[y], names[::-1], bads=["Cz"])
    np.testing.assert_allclose(probabilities(command("predict", run, other, "--json")), wanted)
    assert np.array_equal(read(path, test=other)[1], np.concatenate([x, x]))
    write_fif(other, x[:, 1:], CLASSES[y], names[1:])
    assert "no channel 'C3'" in refusal("predict", run, other)
    write_fif(other, x, CLASSES[y], names, rate=250)
    assert "250 samples a second" in refusal("train", path, "--test", other)


def test_a_continuous_recording_is_told_how_to_cut_epochs(tmp_path, refusal):
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(np.ones((2, 1000)), mne.create_info(2, 100, "eeg"))
        raw.set_annotations(mne.Annotations([1, 5], 0, ["left", "right"]))
        raw.save(path := tmp_path / "a_raw.fif")
    (tmp_path / "a.edf").write_bytes(b"0".ljust(256))
    assert "continuous" in refusal("train", tmp_path / "a.edf")
    advice = refusal("train", path).partition("with MNE: ")[2].partition(", with events")[0]
    with mne.use_log_level("error"):
        exec(
            advice.replace("'trials-epo.fif'", "out"),
            {"mne": mne, "path": path, "out": tmp_path / "t-epo.fif"},
        )
    assert read(tmp_path / "t-epo.fif")[0].y.tolist() == ["left", "right"]


def test_without_mne(signals, tmp_path, refusal, monkeypatch):
    path = written(tmp_path, "a-epo.fif", signals[0], CLASSES[signals[1]])
    monkeypatch.setitem(sys.modules, "mne", None)
    assert "pip install mne" in refusal("train", path)


SUFFIXES = ".npz", ".mat", ".ts", "-epo.fif", ".mtx", ".xlsx", ".parquet", ".csv.gz"


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    pytest.importorskip("openpyxl")
    pytest.importorskip("pyarrow")
    folder, x = tmp_path_factory.mktemp("formats"), np.random.default_rng(0).random((30, 4, 50))
    for name in ("a.npz", "struct.mat", "a.ts", "a-epo.fif"):
        written(folder, name, x, np.tile(CLASSES, 10))
    scipy.io.mmwrite(folder / "a.mtx", x[0])
    frame = pd.DataFrame(x[0].T).add_prefix("f")
    frame.to_excel(folder / "a.xlsx")
    frame.to_parquet(folder / "a.parquet")
    for name in ("a.csv", "a.csv.gz"):
        frame.to_csv(folder / name)
    return {end: next(folder.glob(f"*{end}")).read_bytes() for end in (*SUFFIXES, ".csv")}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.004, 0.3, 0.55, 0.9])
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # MNE leaves a damaged file open
def test_a_file_that_is_cut_short(contents, tmp_path, refusal, suffix, share):
    (path := tmp_path / f"a{suffix}").write_bytes(
        contents[suffix][: int(share * len(contents[suffix]))]
    )
    line = refusal("train", path)
    assert str(path) in line
    if suffix.endswith("fif"):
        gc.collect()
    assert ("cut short" if share else "is empty") in line


@pytest.mark.parametrize("name", [*SUFFIXES, ".csv"])
def test_a_file_of_another_format_than_its_name_says(contents, tmp_path, refusal, name):
    for real in contents.keys() - {name}:
        (path := tmp_path / f"a{name}").write_bytes(contents[real])
        line = refusal("train", path)
        assert str(path) in line
        unsigned = real == ".csv" or name == ".csv.gz"
        assert (" not " if unsigned else f"end its name in .{real.rpartition('.')[2]}") in line


def test_text_that_starts_like_a_signature_is_text(tmp_path):
    (tmp_path / "a.tsv").write_text("PAR1\tPK\nPK\tBZh9\nBZh9\tPAR1\n")
    graph = read_source(Source(str(tmp_path / "a.tsv")), print, False)
    assert graph.nodes == ["BZh9", "PAR1", "PK"]
