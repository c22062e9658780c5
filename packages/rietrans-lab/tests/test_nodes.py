"""Classes of a graph's nodes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rietrans_lab
from rietrans_lab._tasks import pictures
from rietrans_lab.training import _checkpoint

NODES = 150
FILES = "edges.csv", "--features=nodes.csv"
GIVEN = *FILES, "--label=class", "--split=part"


@pytest.fixture(autouse=True)
def edges(tmp_path, monkeypatch):
    """Each joins two nodes of one class. The last three nodes have none."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)
    random = np.random.default_rng(0)
    pairs = 3 * random.integers(NODES // 3 - 1, size=(900, 2)) + random.integers(3, size=(900, 1))
    np.savetxt("edges.csv", pairs, "n%03d", ",")
    return pairs


@pytest.fixture
def nodes():
    """Features that by themselves tell little of the class."""
    y = np.arange(NODES) % 3
    x = np.eye(3)[y] + np.random.default_rng(1).normal(size=(NODES, 3))
    part = np.repeat(["train", "val", "test", ""], [30, 30, 60, 30])
    label = np.where(part == "", "", np.array(["=a", "007", "Zoë"])[y])
    frame = pd.DataFrame(x, [f"n{node:03}" for node in range(NODES)], ["u", "v", "w"])
    return save(frame.assign(**{"class": label, "part": part}).rename_axis("node"))


def save(frame):
    frame.to_csv("nodes.csv")
    return frame


def tensors(run):
    return Path(run, "model.safetensors").read_bytes()


def test_from_edges_and_a_table_to_predictions(nodes, edges, train, command):
    result = train(*GIVEN, "--out=run")
    assert result["metric"] == "accuracy"
    assert result["test"] > 0.95
    model = rietrans_lab.load("run")
    right = model.predict(nodes, edges) == nodes["class"]
    assert result["test"] == right[60:120].mean()
    assert (model.predict(nodes, []) == nodes["class"])[:120].mean() < 0.75

    save(nodes[["w", "v", "u"]][::-1])
    assert command("predict", "run", *FILES).stdout == Path("run/predictions.csv").read_text(
        "utf-8"
    )
    found = pd.DataFrame(
        map(json.loads, command("predict", "run", *FILES, "--json").stdout.splitlines())
    )
    assert found.node.tolist() == nodes.index.tolist()
    assert found.label[120:147].tolist() == ["=a", "007", "Zoë"] * 9
    np.testing.assert_allclose(found.iloc[:, 2:], model.predict_proba(nodes, edges[:, ::-1]))


def test_the_test_labels_and_the_order_of_rows_change_nothing(nodes, train):
    first = train(*GIVEN, "--epochs=5", "--out=first")
    nodes.iloc[60:120, 3] = np.roll(nodes.iloc[60:120, 3], 1)
    save(nodes.sample(frac=1, random_state=0))
    assert train(*GIVEN, "--epochs=5", "--out=second")["test"] != first["test"]
    assert tensors("first") == tensors("second")


def test_features_in_any_units_and_as_a_matrix(nodes, edges, train):
    train(*GIVEN, "--epochs=5", "--out=table")
    x = nodes[["u", "v", "w"]].to_numpy() * [1e-6, 1, 1e6] + 100
    np.savez("nodes.npz", x=x, y=nodes["class"].to_numpy(str), part=nodes.part.to_numpy(str))
    np.savetxt("edges.csv", edges, "%d")
    train("edges.csv", "--features=nodes.npz", "--label=y", "--split=part", "--epochs=5", "--out=m")
    wanted = rietrans_lab.load("table").predict_proba(nodes, edges)
    np.testing.assert_allclose(rietrans_lab.load("m").predict_proba(x, edges), wanted, atol=1e-4)


def test_without_a_given_split_and_in_folds(nodes, train, command):
    options = *FILES, "--label=class", "--ignore=w", "--epochs=2", "--balanced"
    said = command("train", *options, "--geometry=euclidean").stderr
    assert "150 nodes with 2 features" in said
    assert "line 151: 'n149' is a node without edges, as are 2 more" in said
    assert "120 labels in 3 classes: 67 train, 17 validate and 36 test" in said
    assert len(train(*options, "--folds=3", "--out=run")["folds"]) == 3
    counts = json.loads(Path("run/metrics.json").read_text("utf-8"))["confusion"]["counts"]
    assert np.sum(counts, 1).tolist() == [40, 40, 40]


def test_missing_features(nodes, edges, train, command, refusal):
    nodes.iloc[[3, 70], 0] = np.nan
    save(nodes)
    assert "--missing median" in refusal("train", *GIVEN)
    train(*GIVEN, "--epochs=2", "--missing=median", "--out=run")
    printed = command("predict", "run", *FILES).stdout
    save(nodes.fillna(nodes.u[:30].median()))
    assert command("predict", "run", *FILES).stdout == printed
    save(nodes)
    train(*GIVEN, "--epochs=2", "--missing=drop", "--out=dropped")
    save(nodes.dropna())
    np.savetxt("edges.csv", edges[~np.isin(edges, [3, 70]).any(1)], "n%03d", ",")
    train(*GIVEN, "--epochs=2", "--out=clean")
    assert tensors("dropped") == tensors("clean")


def test_for_links_the_median_is_that_of_all_nodes(nodes, train):
    nodes = nodes[:147]
    nodes = save(nodes.assign(u=nodes.u.where(nodes.u < 1)))
    options = *FILES, "--ignore=class", "--epochs=2"
    train(*options, "--missing=median", "--out=gaps")
    save(nodes.fillna(nodes.u.median()))
    train(*options, "--out=filled")
    assert tensors("gaps") == tensors("filled")


@pytest.mark.parametrize("label", ["NA", "-1", "-100", "-1.0"])
def test_a_label_that_may_mean_unknown_needs_a_word(nodes, train, refusal, command, label):
    options = *FILES, "--label=class", "--epochs=2"
    train(*options, "--out=empty")
    save(nodes.assign(**{"class": nodes["class"].replace("", label)}))
    word = label.removesuffix(".0")
    assert all(
        f"--{flag} {word!r}" in refusal("train", *options) for flag in ("drop-label", "keep")
    )
    train(*options, "--drop-label", word, "--out=marked")
    assert tensors("marked") == tensors("empty")
    said = command("train", *options, "--keep", word, "--geometry=euclidean").stderr
    assert "150 labels in 4 classes" in said


def test_minus_one_is_a_class_only_beside_one(nodes, edges, command, refusal):
    np.savetxt("edges.csv", edges, "%d")
    arguments = "train", "edges.csv", "--features=n.npz", "--label=y", "--geometry=euclidean"
    np.savez("n.npz", x=nodes[["u", "v"]], y=np.arange(NODES) % 3 - 1)
    assert "'-1' is among the node classes" in refusal(*arguments)
    np.savez("n.npz", x=nodes[["u", "v"]], y=np.arange(NODES) % 2 * 2 - 1)
    assert "150 labels in 2 classes" in command(*arguments, "--epochs=1").stderr


def test_ids_and_groups_of_nodes_are_no_features(nodes, train):
    save(nodes.assign(who=np.arange(NODES) // 10))
    train(*FILES, "--label=class", "--groups=who", "--epochs=2", "--out=named")
    save(nodes.assign(groups=np.arange(NODES) // 10, id=np.arange(NODES)))
    train(*FILES, "--label=class", "--epochs=2", "--out=plain")
    assert tensors("named") == tensors("plain")


def test_features_in_other_units_are_refused(nodes, train, refusal, command):
    train(*GIVEN, "--epochs=1", "--out=run")
    save(nodes.assign(v=1000 * nodes.v))
    assert "the feature 'v' is about 1000 times" in refusal("predict", "run", *FILES)
    assert command("predict", "run", *FILES, "--trust-units").exit_code == 0


def test_a_rare_class_loses_its_labels_and_keeps_its_nodes(nodes, refusal, command):
    nodes.iloc[70, 3] = "odd"
    save(nodes)
    assert "--drop-rare" in refusal("train", *GIVEN)
    said = command("train", *GIVEN, "--drop-rare", "--epochs=1", "--geometry=euclidean").stderr
    assert "150 nodes" in said
    assert "119 labels in 3 classes" in said


def test_an_interrupted_run_ends_with_the_same_model(nodes, train, command, monkeypatch):
    options, write = (*GIVEN, "--epochs=20"), _checkpoint.Checkpoint.write
    train(*options, "--out=whole")

    def write_and_stop(self, path):
        write(self, path)
        raise KeyboardInterrupt

    for _ in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(_checkpoint.Checkpoint, "write", write_and_stop)
            assert command(
                "train", *options, "--geometry=euclidean", "--out=r", "--resume"
            ).exit_code
    train(*options, "--out=r", "--resume")
    assert tensors("r") == tensors("whole")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(**{"class": ""}), [], "no node has a label"),
        (lambda f: f.assign(part="train"), [], "nothing that has a label as 'test'"),
        (lambda f: f.assign(part="0"), [], "line 2: the column 'part' is '0'"),
        (lambda f: f.drop(columns="class"), [], "no column is named 'class'"),
        (lambda f: f.drop("n005"), [], "no row for the node 'n005'"),
        (lambda f: f, ["--regress"], "where nothing is regressed"),
        (lambda f: f, ["--domains=part"], "--domains does not apply"),
    ],
)
def test_bad_input_gets_one_line(nodes, refusal, change, options, message):
    save(change(nodes))
    assert message in refusal("train", *GIVEN, *options)


def test_bad_input_to_a_saved_model(nodes, train, refusal):
    train(*GIVEN, "--epochs=1", "--out=run")
    assert "--features FILE" in refusal("predict", "run", "nodes.csv")
    assert "is the input" in refusal("predict", "run", *FILES, "--out=nodes.csv", "--overwrite")
    model = rietrans_lab.load("run")
    for features, pairs, message in [
        (np.zeros((4, 2)), [], r"features \[nodes, 3\]"),
        (nodes[["u", "v"]], [], "no column 'w'"),
        (nodes, [(0, NODES)], "names node 150"),
        (nodes, [("n000", "n001")], "numbers of their rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(features, pairs)
