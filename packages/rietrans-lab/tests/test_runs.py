import json
import shutil

import numpy as np
import pytest

import rietrans_lab
from rietrans._registry import registry
from rietrans_lab import _checkpoint, _pictures, _results


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    monkeypatch.setattr(_pictures.Figure, "savefig", lambda self, path, **_: path.touch())


@pytest.fixture
def run(npz, tmp_path, train):
    train(npz, "--epochs", 1, "--out", tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def interrupted(command, monkeypatch):
    """Runs `train`, with Ctrl-C just after the checkpoint with the given number."""

    def run(number, *arguments):
        write, written = _checkpoint.Checkpoint.write, []

        def write_and_stop(self, path):
            written.append(write(self, path))
            if len(written) == number:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(_checkpoint.Checkpoint, "write", write_and_stop)
            result = command("train", *arguments, "--geometry", "euclidean")
        assert result.exit_code == 1
        assert "--resume" in result.stderr

    return run


@pytest.mark.parametrize("number", [1, 2, 3, 5])
def test_resuming_folds_gives_the_unbroken_model(npz, tmp_path, train, interrupted, number):
    arguments = npz, "--epochs", 4, "--folds", 2, "--out"
    wanted = train(*arguments, tmp_path / "whole")
    interrupted(number, *arguments, tmp_path / "broken")
    assert train(*arguments, tmp_path / "broken", "--resume") == wanted
    whole, broken = (contents(tmp_path / name) for name in ("whole", "broken"))
    assert all(whole[name] == broken[name] for name in ("model.safetensors", "model.json"))
    assert not (tmp_path / "broken" / "unfinished").exists()


def test_resuming_keeps_the_best_network_of_early_stopping(tmp_path, train, interrupted):
    np.savetxt(tmp_path / "edges.csv", np.random.default_rng(0).integers(60, size=(300, 2)), "%d")
    arguments = tmp_path / "edges.csv", "--out"
    wanted = train(*arguments, tmp_path / "whole")
    interrupted(1, *arguments, tmp_path / "broken")
    assert train(*arguments, tmp_path / "broken", "--resume") == wanted
    assert wanted["epochs"] < 200
    whole, broken = (contents(tmp_path / name) for name in ("whole", "broken"))
    assert whole["model.safetensors"] == broken["model.safetensors"]


def test_only_the_same_command_resumes(npz, tmp_path, interrupted, refusal):
    out = "--out", tmp_path / "run"
    interrupted(1, npz, "--seed", 4, *out)
    again = "train", npz, "--geometry", "euclidean", *out
    assert "holds an unfinished run" in refusal(*again, "--seed", 4)
    assert "had --geometry euclidean;" in refusal("train", npz, *out, "--resume")
    assert "had --seed 4" in refusal(*again, "--resume")
    with np.load(npz) as data:
        np.savez(npz, x=2 * data["x"], y=data["y"])
    assert "had other data" in refusal(*again, "--seed", 4, "--resume")


def test_a_run_is_replaced_only_when_asked_and_when_the_new_one_is_whole(
    run, npz, train, refusal, command, monkeypatch
):
    (run / "notes.txt").write_text("mine")
    before, arguments = contents(run), (npz, "--epochs", 2, "--out", run)
    assert "--overwrite" in refusal("train", *arguments)
    assert train(npz, "--epochs", 1, "--out", run, "--resume")["epochs"] == 1

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(_results, "save", full_disk)
        result = command("train", *arguments, "--geometry", "euclidean", "--overwrite")
    assert "No space left" in result.stderr
    assert contents(run) == before
    train(*arguments, "--resume")
    assert len(rietrans_lab.load(run).loss_curve_) == 2
    assert contents(run).keys() == before.keys()


def edit(run, **changes):
    description = json.loads((run / "model.json").read_text())
    (run / "model.json").write_text(json.dumps(description | changes))


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: cut(run / "model.safetensors"), "model.safetensors is damaged, cut short"),
        (lambda run: cut(run / "model.json"), "model.json is damaged or cut short"),
        (lambda run: (run / "model.json").unlink(), "holds no model.json"),
        (lambda run: (run / "model.safetensors").unlink(), "holds no model.safetensors"),
        (lambda run: (run / "model.json").write_text("{}"), "was not written by"),
        (lambda run: edit(run, format_version=2), "format version 2"),
        (lambda run: edit(run, shape=[1, 5, 5]), "does not describe its model"),
        (
            lambda run: edit(run, hidden={"name": "os.system", "sizes": ["ls"], "options": {}}),
            "unknown geometry 'os.system'",
        ),
    ],
)
def test_a_damaged_model_gets_one_line(run, npz, refusal, damage, message):
    damage(run)
    assert message in refusal("predict", run, npz)


FRONT_END = """
import rietrans

class Variances(rietrans.plugins.FrontEnd):
    takes = "covariances"

    def __init__(self, geometry, data):
        super().__init__(geometry, data)
        self.manifold = self.hidden = rietrans.Euclidean(data.shape[-1])

    def forward(self, data):
        return data.diagonal(dim1=-2, dim2=-1)

@rietrans.plugins.hookimpl
def rietrans_front_ends():
    return {"euclidean": [Variances]}
"""


def test_a_model_keeps_its_front_end_when_plugins_come_and_go(
    run, npz, tmp_path, install, train, command, refusal
):
    before = command("predict", run, npz).stdout
    install("variances", FRONT_END)
    assert command("predict", run, npz).stdout == before
    train(npz, "--epochs", 1, "--out", tmp_path / "new")
    newer = command("predict", tmp_path / "new", npz).stdout
    assert newer.count("\n") == 91
    install("rival", FRONT_END.replace("data.diagonal", "-data.diagonal"))
    assert command("predict", tmp_path / "new", npz).stdout == newer
    shutil.rmtree(tmp_path / "variances-1.0.dist-info")
    registry.cache_clear()
    assert "front end from variances; install" in refusal("predict", tmp_path / "new", npz)


def test_predictions_replace_neither_the_input_nor_the_model(run, npz, refusal):
    for file in (
        npz,
        run / "model.json",
        run / "metrics.json",
        run / ".." / "run" / "model.safetensors",
    ):
        before = file.read_bytes()
        assert "is the input or part of the run" in refusal(
            "predict", run, npz, "--out", file, "--overwrite"
        )
        assert file.read_bytes() == before


def test_another_channel_count_at_prediction(run, tmp_path, refusal):
    np.save(tmp_path / "new.npy", np.eye(5)[None])
    assert "covariances of 4 channels" in refusal("predict", run, tmp_path / "new.npy")
