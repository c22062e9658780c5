import errno
import json
import os
import re
import shutil

import numpy as np
import pytest
import torch

import rietrans
import rietrans_lab
from rietrans.plugins._registry import registry
from rietrans_lab._cli import report
from rietrans_lab._cli import train as train_command
from rietrans_lab._samples import network_estimator
from rietrans_lab._tasks import pictures
from rietrans_lab.training import _checkpoint


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)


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
    before = contents(tmp_path / "run" / "unfinished")
    assert "had other data, or a release" in refusal(*again, "--seed", 4, "--resume")
    assert contents(tmp_path / "run" / "unfinished") == before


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
        patch.setattr(report, "save", full_disk)
        result = command("train", *arguments, "--geometry", "euclidean", "--overwrite")
    assert "No space left" in result.stderr
    assert contents(run) == before
    train(*arguments, "--resume")
    assert len(rietrans_lab.load(run).loss_curve_) == 2
    assert contents(run).keys() == before.keys()


@pytest.mark.parametrize("flags", [(), ("--resume",), ("--overwrite",)])
def test_a_second_run_is_kept_out_of_the_folder(npz, tmp_path, train, refusal, monkeypatch, flags):
    arguments, write = (npz, "--epochs", 1, "--out", tmp_path / "run"), train_command.write_results
    answers = []

    def write_and_meet_another(*given):
        write(*given)
        monkeypatch.setattr(train_command, "write_results", write)
        answers.append(refusal("train", *arguments, "--geometry", "euclidean", *flags))

    monkeypatch.setattr(train_command, "write_results", write_and_meet_another)
    train(*arguments)
    (answer,) = answers
    assert f"another run is using {tmp_path / 'run'}" in answer
    assert len(rietrans_lab.load(tmp_path / "run").loss_curve_) == 1


def test_a_damaged_checkpoint_stops_the_run_and_costs_only_itself(
    npz, tmp_path, train, interrupted, refusal
):
    arguments, work = (npz, "--epochs", 2, "--folds", 2, "--out"), tmp_path / "run" / "unfinished"
    interrupted(3, *arguments, work.parent)
    damaged = max(work.glob("*.checkpoint"))
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    before = contents(work)
    said = refusal("train", *arguments, work.parent, "--geometry", "euclidean", "--resume")
    assert f"{damaged} is damaged" in said
    assert contents(work) == before
    damaged.unlink()
    assert train(*arguments, work.parent, "--resume") == train(*arguments, tmp_path / "whole")


def test_data_that_was_prepared_differently_stops_the_run_and_costs_nothing(
    signals, tmp_path, interrupted, command, monkeypatch
):
    x, y = signals
    x[:, 3] = 0.1 + 1e-15 * x[:, 3]
    np.savez(tmp_path / "dead.npz", x=x, y=y)
    arguments = tmp_path / "dead.npz", "--epochs", 2, "--out", tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(network_estimator, "zero_dead_channels", lambda data, *_: data)  # as in 0.1.0
        interrupted(1, *arguments)
    before = contents(tmp_path / "run" / "unfinished")
    result = command("train", *arguments, "--geometry", "euclidean", "--resume")
    assert result.exit_code == 1
    assert "another release prepared or split the data differently" in result.stderr
    assert contents(tmp_path / "run" / "unfinished") == before


TWIN = """
import rietrans

class Twin(rietrans.Euclidean):
    pass

@rietrans.plugins.hookimpl
def rietrans_manifolds():
    return {"twin": Twin}
"""


@pytest.mark.parametrize("fault", ["absent", "failing", "all failing"])
def test_a_checkpoint_stays_until_it_has_led_to_a_result(
    npz, tmp_path, install, interrupted, command, monkeypatch, fault
):
    install("twin", TWIN)
    monkeypatch.setattr(rietrans, "manifolds", lambda: ["twin", "euclidean"])
    arguments = npz, "--epochs", 2, "--out", tmp_path / "run", "--geometry", "all"
    interrupted(1, *arguments)
    again = "train", *arguments, "--geometry", "euclidean", "--resume"
    work, fit = tmp_path / "run" / "unfinished", rietrans_lab.RiemannianClassifier.fit
    before = contents(work)

    def failing(model, *given, **options):
        if model.geometry == "twin" or fault == "all failing":
            raise MemoryError
        return fit(model, *given, **options)

    with monkeypatch.context() as patch:
        patch.setattr(rietrans_lab.RiemannianClassifier, "fit", failing)
        if fault == "absent":
            patch.setattr(rietrans, "manifolds", lambda: ["euclidean"])
        assert "twin.checkpoint has led to no result" in command(*again).stderr
    assert contents(work).items() >= before.items()
    assert (tmp_path / "run" / "model.json").exists() == (fault != "all failing")
    assert command(*again).exit_code == 0
    assert not work.exists()


def test_checkpoints_without_their_record_are_not_replaced(npz, tmp_path, interrupted, refusal):
    arguments, work = (npz, "--out", tmp_path / "run"), tmp_path / "run" / "unfinished"
    interrupted(1, *arguments)
    (work / "run.json").unlink()
    before = contents(work)
    assert "holds an unfinished run" in refusal("train", *arguments)
    assert "run.json" in refusal("train", *arguments, "--resume")
    assert contents(work) == before


def test_no_changed_byte_of_a_checkpoint_passes(tmp_path):
    state = {"weight": torch.ones(2), "count": torch.tensor(3), "half": torch.ones(1).bfloat16()}
    history, path = _checkpoint.History([0.5]), tmp_path / "checkpoint"
    generators = {"cpu": torch.ones(2, dtype=torch.uint8)}
    parts = {"seed": torch.tensor(1.0)}, history, state, {}, {}, generators
    _checkpoint.Checkpoint(*parts).write(path)
    assert _checkpoint.Checkpoint.read(path, parts[0]).history == history
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 1]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="is damaged"):
            _checkpoint.Checkpoint.read(path, parts[0])


@pytest.mark.parametrize("finished", [False, True])
def test_an_option_that_a_stored_run_lacks_is_its_default(
    npz, tmp_path, train, interrupted, refusal, finished
):
    arguments = npz, "--epochs", 2, "--out", tmp_path / "run"
    train(*arguments) if finished else interrupted(1, *arguments)
    path = tmp_path / "run" / ("metrics.json" if finished else "unfinished/run.json")
    stored = json.loads(path.read_text())
    for name in ("seed", "balanced", "hidden"):
        del stored.get("run", stored)[name]
    path.write_text(json.dumps(stored))
    other = "--geometry", "euclidean", "--seed", 1, "--resume"
    assert "had --seed 0" in refusal("train", *arguments, *other)
    assert train(*arguments, "--resume")["epochs"] == 2


def test_a_failed_write_names_its_path(run, npz, tmp_path, refusal, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    out, record = tmp_path / "out.csv", tmp_path / "new" / "unfinished" / "run.json"
    assert f"left on device: {str(out)!r}" in refusal("predict", run, npz, "--out", out)
    assert f"left on device: {str(record)!r}" in refusal("train", npz, "--out", tmp_path / "new")
    assert not list(tmp_path.rglob("*.part"))


def test_no_changed_digit_of_a_description_passes(run):
    path = run / "model.json"
    whole = path.read_text()
    assert json.loads(whole)["format_version"] == 3
    for found in re.finditer(r"(?<![\d.])\d", whole):
        path.write_text(f"{whole[: found.start()]}{int(found[0]) ^ 1}{whole[found.end() :]}")
        with pytest.raises(ValueError, match=r"model\.json is damaged"):
            rietrans_lab.load(run)
    path.write_text(json.dumps(json.loads(whole), indent=8), "utf-8-sig", newline="\r\n")
    assert rietrans_lab.load(run).classes_.tolist() == ["feet", "left", "right"]


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
@pytest.mark.parametrize("role", ["path", "link", "test", "features"])
@pytest.mark.parametrize("name", ["embedding.csv", "predictions.csv", "unfinished/embedding.csv"])
def test_no_input_is_replaced_or_removed(tmp_path, monkeypatch, refusal, name, role, flag):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    for file, start in (path, 0), (tmp_path / "other.csv", 1):
        file.write_text(
            "n,a,y\n" + "".join(f"n{i},{i * 7 % 30}.{start + 1},{i % 2}\n" for i in range(30))
        )
    (tmp_path / "link.csv").symlink_to(path)
    np.savetxt("edges.csv", [(i, (i + 1) % 30) for i in range(30)], "n%d", ",")
    arguments = {
        "path": [name],
        "link": ["link.csv"],
        "test": ["other.csv", "--test", name],
        "features": ["edges.csv", "--features", name],
    }
    before = path.read_bytes()
    assert "is read, and has the name" in refusal(
        "train", *arguments[role], "--label=y", "--out=.", flag
    )
    assert path.read_bytes() == before


def test_overwriting_removes_only_what_the_earlier_run_wrote(npz, tmp_path, train):
    np.savetxt(tmp_path / "edges.csv", [(a, a + 2) for a in range(40)], "%d")
    options = "--epochs=1", "--overwrite", "--out", (run := tmp_path / "run")
    train(tmp_path / "edges.csv", *options)
    (run / "predictions.csv").write_text("mine")
    train(npz, *options)
    assert not (run / "embedding.csv").exists()
    assert (run / "predictions.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.json", "model.safetensors", "embedding.csv"])
def test_a_file_that_no_run_wrote_is_not_replaced(tmp_path, refusal, name):
    np.savetxt(tmp_path / "edges.csv", [(a, a + 2) for a in range(40)], "%d")
    (tmp_path / name).write_text("{}")
    line = refusal("train", tmp_path / "edges.csv", "--out", tmp_path, "--overwrite")
    assert f"holds {name}, which no run there wrote" in line
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
def test_nor_is_one_beside_an_unfinished_run(npz, tmp_path, interrupted, refusal, flag):
    interrupted(1, npz, "--out", tmp_path)
    (tmp_path / "metrics.json").write_text("{}")
    again = "train", npz, "--geometry=euclidean", "--out", tmp_path, flag
    assert "which no run there wrote" in refusal(*again)


def test_a_run_whose_description_is_damaged_can_be_replaced(run, npz, train):
    cut(run / "model.json")
    train(npz, "--epochs=2", "--out", run, "--overwrite")
    assert len(rietrans_lab.load(run).loss_curve_) == 2


def edit(run, **changes):
    """As format 2, which has no checksum."""
    description = json.loads((run / "model.json").read_text()) | {"format_version": 2}
    del description["checksum"]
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
        (lambda run: edit(run, format_version=4), "format version 4"),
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
