"""Public files as their owners ship them, and classes of nodes on every geometry."""

import importlib
import json

import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner

import rietrans
import rietrans_lab
from rietrans._cli import main


def predict(*arguments):
    result = CliRunner().invoke(main, ["predict", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_matlab_struct_with_the_samples_last(public_data, train, tmp_path):
    file = public_data("bci4_2a_a09") / "MotorImagery.mat"
    (result,) = train(file, "--geometry=spd-lem", "--out", tmp_path)
    assert result["test"] >= 0.75
    x = scipy.io.loadmat(file, simplify_cells=True)["data"]["data"].transpose(2, 0, 1)
    wanted = rietrans_lab.load(tmp_path).predict(x).tolist()
    assert [row["label"] for row in predict(tmp_path, file)] == wanted


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("basic_motions/BasicMotions", [], 0.95),
        ("japanese_vowels/JapaneseVowels", [], 0.85),
        pytest.param(
            "japanese_vowels/JapaneseVowels", ["--filters"], 0.95, marks=pytest.mark.thorough
        ),
    ],
)
def test_the_uea_archive_with_its_split(public_data, train, tmp_path, name, options, least):
    training, testing = (public_data(f"{name}_{part}.ts") for part in ("TRAIN", "TEST"))
    results = train(training, "--test", testing, "--geometry=spd-lem", *options, "--out", tmp_path)
    assert results[-1]["test"] >= least
    series = testing.read_text("utf-8").partition("@data")[2].split()
    rows = zip(predict(tmp_path, testing), series, strict=True)
    right = [row["label"] == line.rpartition(":")[2] for row, line in rows]
    assert np.mean(right) == results[-1]["test"]


def test_filters_keep_the_channels_and_the_rate_of_epochs(train, tmp_path):
    mne = pytest.importorskip("mne")
    x, y = np.random.default_rng(0).normal(size=(40, 3, 50)), np.arange(40) % 2

    def saved(x, names, rate):
        with mne.use_log_level("error"):
            events = np.c_[np.arange(40), 0 * y, y + 1]
            epochs = mne.EpochsArray(x, mne.create_info(list(names), rate, "eeg"), events)
            epochs.save(path := tmp_path / "a-epo.fif", overwrite=True)
        return path

    run = tmp_path / "run"
    train(saved(x, "abc", 200), "--geometry=spd-lem+filters", "--epochs=1", "--out", run)
    assert rietrans_lab.load(run).frequencies_[-1] == 100
    assert predict(run, saved(x, "abc", 200)) == predict(run, saved(x[:, ::-1], "cba", 200))
    refused = CliRunner().invoke(main, ["predict", str(run), str(saved(x, "abc", 100))])
    assert "learned at 200" in refused.stderr


@pytest.mark.quick_on("poincare", "spd-lem")
@pytest.mark.parametrize("geometry", rietrans.manifolds())
def test_nodes_are_classified_and_the_model_is_saved(geometry, train, tmp_path):
    y, edges = np.arange(60) % 2, [(node, node + step) for node in range(56) for step in (2, 4)]
    x = np.eye(2)[y] + np.random.default_rng(0).normal(size=(60, 2)) / 3
    np.savetxt(tmp_path / "edges.txt", edges, "%d")
    np.savez(tmp_path / "nodes.npz", x=x, y=y)
    files, run = (tmp_path / "edges.txt", "--features", tmp_path / "nodes.npz"), tmp_path / "run"
    (result,) = train(*files, "--label=y", "--geometry", geometry, "--epochs=40", "--out", run)
    assert result["test"] >= 0.9
    assert np.mean([row["label"] for row in predict(run, *files)] == y) >= 0.9


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Please import `csr_matrix`")  # Cora's pickles are old
def test_cora_on_its_usual_split(public_data, train, tmp_path):
    public_data("cora")
    benchmark = importlib.import_module("benchmarks.accuracy.nodes")
    results = train(*benchmark.write(tmp_path, *benchmark.cora()))
    assert next(result["test"] for result in results if result["best"]) >= 0.81
