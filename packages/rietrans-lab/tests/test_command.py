import contextlib
import csv
import json
import os
import statistics
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import rietrans
import rietrans_lab
from rietrans_lab import RiemannianClassifier
from rietrans_lab._cli.comparison import Comparison
from rietrans_lab._cli.predict import _print
from rietrans_lab._cli.report import show_results
from rietrans_lab._tasks.splits import Splitter
from rietrans_lab._tasks.task import FoldResult, Metric
from rietrans_lab.training import History


def test_the_command_is_the_estimator_on_its_split(npz, tmp_path, train):
    result = train(npz, "--epochs", 2, "--seed", 5, "--out", tmp_path / "run")
    with np.load(npz) as data:
        x, y = data["x"], data["y"]
    ((training, validation, testing),) = Splitter(seed=5).by_class(
        *np.unique(y, return_inverse=True)
    )
    direct = RiemannianClassifier("euclidean", epochs=2, random_state=5).fit(
        x[training], y[training]
    )
    loaded = rietrans_lab.load(tmp_path / "run")
    assert np.array_equal(loaded.predict_proba(x), direct.predict_proba(x))
    assert result["validation"] == direct.score(x[validation], y[validation])
    assert result["test"] == loaded.score(x[testing], y[testing])


def test_folds_give_mean_and_spread_and_a_model_of_all_data(npz, tmp_path, train):
    result = train(
        npz, "--epochs", 1, "--learning-rate", 1e-3, "--folds", 3, "--out", tmp_path / "r"
    )
    assert result["test"] == statistics.fmean(result["folds"])
    assert result["std"] == statistics.stdev(result["folds"]) > 0
    confusion = json.loads((tmp_path / "r" / "metrics.json").read_text())["confusion"]
    assert np.sum(confusion["counts"], 1).tolist() == [30, 30, 30]
    loaded = rietrans_lab.load(tmp_path / "r")
    with np.load(npz) as data:
        direct = RiemannianClassifier(**loaded.get_params()).fit(data["x"], data["y"])
        assert np.array_equal(loaded.transform(data["x"]), direct.transform(data["x"]))


def test_groups_keep_a_subjects_quirks_out_of_the_score(tmp_path, train):
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    x = random.normal(size=(60, 100))[subjects] + random.normal(size=(300, 100)) / 10
    y = subjects % 2
    np.savez(tmp_path / "mixed.npz", x=x, y=y)
    np.savez(tmp_path / "apart.npz", x=x, y=y, groups=subjects.astype(str))
    mixed, apart = (train(tmp_path / f"{n}.npz", "--epochs", 5) for n in ("mixed", "apart"))
    assert mixed["test"] > 0.95
    assert apart["test"] < 0.75
    np.savez(tmp_path / "named.npz", x=x, y=y, Subject=subjects.astype(str))
    assert train(tmp_path / "named.npz", "--epochs", 5, "--groups", "subject") == apart
    pd.DataFrame(x).add_prefix("f").assign(y=y, Groups=subjects).to_csv(tmp_path / "a.csv")
    assert train(tmp_path / "a.csv", "--epochs", 5, "--label=y") == apart


def test_labels_in_a_row_as_matlab_saves_them(covariances, tmp_path, train):
    x, y = covariances
    np.savez(tmp_path / "row.npz", x=x, y=y[None])
    np.savez(tmp_path / "flat.npz", x=x, y=y)
    row, flat = (train(tmp_path / f"{name}.npz", "--epochs", 1) for name in ("row", "flat"))
    assert row == flat


def test_names_that_look_alike_are_pointed_out(tmp_path, command):
    rows = "".join(f"{i + 5},{i % 4},{'aA'[i // 10]},{'bBcde'[i % 5]}\n" for i in range(20))
    (tmp_path / "a.csv").write_text("id,size,y,who\n" + rows)
    options = "--label=y", "--groups=who", "--epochs=1", "--geometry=euclidean"
    result = command("train", tmp_path / "a.csv", *options)
    assert "'a' and 'A' count as two classes" in result.stderr
    assert "'b' and 'B' count as two groups" in result.stderr
    assert "the ids in 'id' are left out" in result.stderr


def test_labels_written_as_1_and_as_1_point_0_need_a_word(covariances, tmp_path, refusal):
    x, y = covariances
    np.savez(tmp_path / "a.npz", x=x, y=[f"{label}{'.0' * (i < 30)}" for i, label in enumerate(y)])
    assert "'0' and '0.0' are both among the classes" in refusal("train", tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("metric", "best", "shown"),
    [
        (Metric("accuracy", higher_is_better=True), "b", "60.0% 10.0% ± 10.0"),
        (Metric("error", higher_is_better=False, format=".2f"), "a", "0.60 0.10 ± 0.10"),
    ],
)
def test_the_tasks_metric_chooses_the_best_on_validation_data(capsys, metric, best, shown):
    scores = {"a": (0.5, [0.9] * 3), "b": (0.6, [0.0, 0.1, 0.2])}

    def run_fold(geometry, fold, *_):
        validation, tests = scores[geometry]
        return None, FoldResult(History(), validation, tests[fold], 1, "reference")

    task, settings = (
        SimpleNamespace(metric=metric, run_fold=run_fold),
        SimpleNamespace(folds=3, seed=0, filters=False),
    )
    comparison = Comparison(task, settings, contextlib.nullcontext)
    show_results(list(map(comparison.add, scores)), metric, as_json=False)
    table = " ".join(capsys.readouterr().out.split())
    assert f"test {metric.name}" in table
    assert f"b {shown}" in table
    assert table.endswith(f"Best on validation data: {best}")


def test_a_graph_has_no_classes_to_balance(tmp_path, refusal):
    np.savetxt(tmp_path / "edges.csv", [(a, a + 2) for a in range(40)], "%d")
    assert "--balanced does not apply" in refusal("train", tmp_path / "edges.csv", "--balanced")


FIXED_SIZE = """
import rietrans

class Plane(rietrans.Euclidean):
    def __init__(self):
        super().__init__(2)

@rietrans.plugins.hookimpl
def rietrans_manifolds():
    return {"plane": Plane}
"""


@pytest.mark.parametrize("data", ["data.npz", "edges.csv"])
def test_all_passes_over_a_plugin_without_sizes(npz, install, command, monkeypatch, data):
    install("plane", FIXED_SIZE)
    monkeypatch.setattr(rietrans, "manifolds", lambda: ["euclidean", "plane"])
    np.savetxt(npz.with_name("edges.csv"), [(a, a + 2) for a in range(40)], "%d")
    arguments = "train", npz.with_name(data), "--epochs=1"
    together, named = command(*arguments), command(*arguments, "--geometry=plane")
    assert (together.exit_code, named.exit_code) == (0, 1)
    assert "Note: plane is left out, since plane can't be built" in together.stderr
    assert "plane can't be built" in named.stderr
    assert command(*arguments, "--geometry=plane", "--hidden=2").exit_code == 0


def test_a_plugin_without_sizes_may_size_itself(npz, install, command):
    method = "\n    def with_dim(self, dim):\n        return rietrans.Euclidean(dim)\n\n@"
    install("plane", FIXED_SIZE.replace("\n@", method))
    assert command("train", npz, "--epochs=1", "--geometry=plane").exit_code == 0


def test_a_process_chooses_its_gpu_before_it_touches_one(command, monkeypatch):
    calls = []

    def probe(*_, device):
        calls.append(str(device))
        raise RuntimeError("no driver")

    for name, value in {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch, "zeros", probe)
    assert "can't be used (no driver)" in command("train", "digits", "--device=cuda").stderr
    assert calls == [1, "cuda"]


def test_from_a_table_to_predictions(tmp_path, train, command, refusal):
    labels, random = ["=1+1", "007", "$\\oops$"], np.random.default_rng(0)
    rows = [(i, i % 3 + random.normal() / 10, random.normal(), labels[i % 3]) for i in range(60)]
    data, new, run, out = (tmp_path / name for name in ("data.csv", "new.csv", "run", "out.csv"))
    data.write_text("id,size,noise,kind\n" + "".join("{},{},{},{}\n".format(*r) for r in rows))
    assert train(data, "--label", "Kind", "--ignore", "id", "--out", run)["test"] == 1
    assert sorted(path.name for path in run.iterdir()) == [
        "confusion-matrix.png",
        "learning-curves.png",
        "metrics.json",
        "model.json",
        "model.safetensors",
    ]

    new.write_text("New cases\nNOISE;Remark;Size\n0,5;ok;0\n0,5;;1,0\n")
    printed = command("predict", run, new).stdout
    header, *found = csv.reader(printed.splitlines())
    assert header == ["label", "p($\\oops$)", "p(007)", "p(=1+1)"]
    assert [row[0] for row in found] == ["'=1+1", "007"]
    wanted = rietrans_lab.load(run).predict_proba([[0, 0.5], [1, 0.5]])
    assert np.array([row[1:] for row in found], float).tolist() == wanted.tolist()
    assert (
        json.loads(command("predict", run, new, "--json").stdout.split("\n")[0])["label"] == "=1+1"
    )

    command("predict", run, new, "--out", out)
    assert "--overwrite" in refusal("predict", run, data, "--out", out)
    assert out.read_text() == printed
    assert "--header does not apply" in refusal("predict", run, "digits", "--no-header")
    new.write_text("noise,other\n1,2\n")
    assert "no column is named 'size'" in refusal("predict", run, new)


@pytest.mark.parametrize(("terminal", "shown"), [(True, "\\x1b[2Jé\n"), (False, "\x1b[2Jé\n")])
def test_a_terminal_gets_no_control_characters(capsys, monkeypatch, terminal, shown):
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    _print(["\x1b[2Jé\n"])
    assert capsys.readouterr().out == shown


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_predictions_do_not_replace_a_pipe(tmp_path, npz, refusal):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "not an ordinary file" in refusal("predict", "run", npz, "--out", pipe, "--overwrite")
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"x": np.where(x == x[7, 1, 1], np.nan, x), "y": y}, "x[7, 1, 1] is NaN"),
        (lambda x, y: {"x": np.triu(x), "y": y}, "x[0] is not symmetric"),
        (lambda x, y: {"x": x, "y": y * 0}, "only one class"),
        (lambda x, y: {"x": x, "y": np.r_[y[:-1], 7]}, "class 7 (first at index 89) is too small"),
        (lambda x, y: {"x": x, "y": y, "groups": np.arange(90) % 2}, "it has 2 groups"),
        (lambda x, y: {"x": x, "y": y, "groups": y[:5]}, "groups has 5 entries"),
        (lambda x, y: {"x": x, "y": y.astype(object)}, "y is a pickled array"),
        (lambda x, y: {"x": np.array([x[0], x[1, :2]], object), "y": y}, "ragged"),
        (lambda x, y: {"x": x, "labels": y}, "'y', only 'x' [90, 4, 4], 'labels' [90];"),
        (lambda x, y: {"x": x * 1j, "y": y}, "write a matrix A + iB as [[A, -B], [B, A]]"),
        (lambda x, y: {"x": x.astype(str), "y": y}, "x must hold real numbers"),
        (lambda x, y: {"x": x[:, 0, 0], "y": y}, "x has shape [90]"),
        (lambda x, y: {"x": x, "y": np.eye(3)[y]}, "y has shape [90, 3]"),
    ],
)
def test_bad_arrays_get_one_line_before_anything_is_written(
    covariances, tmp_path, refusal, change, message
):
    np.savez(tmp_path / "bad.npz", **change(*covariances))
    assert message in refusal("train", tmp_path / "bad.npz", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("damage", [lambda b: b[:-40], lambda b: b[:900] + b"?" * 9 + b[909:]])
def test_a_damaged_file(npz, refusal, damage):
    npz.write_bytes(damage(npz.read_bytes()))
    assert "cut short, damaged" in refusal("train", npz)


def test_a_diverging_run_gives_advice_and_leaves_the_folder_free(npz, tmp_path, command, train):
    out = ["--out", tmp_path / "run"]
    result = command("train", npz, "--geometry", "euclidean", "--learning-rate", 1e20, *out)
    assert result.exit_code == 1
    assert "try a learning rate below" in result.stderr
    assert train(npz, "--epochs", 1, *out)["best"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere does not exist; use an .npz file"),
        (["digits", "--geometry", "euclidian"], "Did you mean 'euclidean'?"),
        (["digits", "--label", "y"], "--label does not apply"),
        (["digits", "--resume"], "--out DIR"),
        (["digits", "--out", __file__], "is a file"),
        (["digits", "--device", "gpu"], "try 'cpu'"),
        (["digits", "--device", "meta"], "try 'cpu'"),
        (["digits", "--epochs", "0"], "--epochs"),
        (["digits", "--folds", "1"], "--folds"),
        (["digits", "--seed", "-1"], "--seed"),
    ],
)
def test_bad_arguments_name_the_remedy(command, arguments, message):
    result = command("train", *arguments)
    assert result.exit_code != 0
    assert message in result.stderr
