import csv
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import rietrans
import rietrans_lab
from rietrans_lab._data.graph import Graph
from rietrans_lab._links.task import LinkTask
from rietrans_lab._links.tree_layout import tree_layout
from rietrans_lab._tasks.task import Settings
from rietrans_lab.training import EdgeSplit, split_edges
from rietrans_lab.training._link_prediction import reciprocal_rank

NODES = 120
TREE = [((child - 1) // 2, child) for child in range(1, NODES)]
RING = sorted({tuple(sorted((a, (a + step) % NODES))) for a in range(NODES) for step in (1, 2, 3)})


def pairs(*tensors):
    return set(map(tuple, torch.cat(tensors).tolist()))


def write(path, edges):
    path.write_text("".join(f"{a},{b}\n" for a, b in edges), "utf-8")
    return path


@pytest.fixture
def features():
    """A child's features are near its parent's."""
    features = np.random.default_rng(0).normal(size=(NODES, 8)) / 5
    for parent, child in TREE:
        features[child] += features[parent]
    return features


@pytest.fixture
def folder(tmp_path, features):
    scipy.sparse.save_npz(tmp_path / "tree.feats.npz", scipy.sparse.csr_matrix(features))
    return write(tmp_path / "tree.edges.csv", TREE).parent


def test_a_folder_ends_with_a_table_of_the_geometries_that_suit_it(folder, command):
    result = command("train", folder, "--epochs", 2)
    assert result.exit_code == 0
    assert "test auc" in result.stdout
    assert "euclidean" in result.stdout
    assert "spd" not in result.stdout


def test_features_in_any_units_predict_links(tmp_path, features, train):
    edges = write(tmp_path / "edges.csv", [(f"n{a}", f"n{b}") for a, b in TREE])
    rows = [f"n{i}," + ",".join(map(str, 1e6 * row + 1e8)) for i, row in enumerate(features)]
    (tmp_path / "features.csv").write_text("\n".join(rows))
    result = train(edges, "--features", tmp_path / "features.csv")
    assert (result["metric"], result["parameters"]) == ("auc", 448)
    assert result["test"] > 0.9


def test_an_embedding_predicts_links_only_where_there_is_structure(tmp_path, train):
    ring = train(write(tmp_path / "ring.csv", RING))
    random = np.random.default_rng(0).integers(500, size=(3000, 2))
    assert (ring["metric"], ring["parameters"]) == ("auc", NODES * 16)
    assert ring["test"] > 0.95
    assert abs(train(write(tmp_path / "random.csv", random))["test"] - 0.5) < 0.07


def test_a_tree_is_embedded_whole_saved_and_asked(tmp_path, train, command, refusal):
    names = ["=cmd()", "007", "NA", "$\\oops$", "日本", *map(str, range(5, NODES))]
    edges, run = (
        write(tmp_path / "tree.csv", [(names[a], names[b]) for a, b in TREE]),
        tmp_path / "r",
    )
    result = train(edges, "--out", run)
    assert result["metric"] == "reconstruction_mrr"
    assert result["test"] > 0.95
    assert (run / "embedding.png").read_bytes().startswith(b"\x89PNG")

    model = rietrans_lab.load(run)
    _, *rows = csv.reader((run / "embedding.csv").read_text("utf-8").splitlines())
    written = {row[0]: list(map(float, row[1:])) for row in rows}
    assert written["'=cmd()"] == model.transform(["=cmd()"])[0].tolist()
    assert sorted(model.nodes) == sorted(names)
    table = pd.DataFrame([("007", 5), ("NA", 70)])
    assert model.predict_proba(table).tolist() == model.predict_proba(table.values).tolist()
    with pytest.raises(ValueError, match="one column"):
        model.transform(table)
    with pytest.raises(ValueError, match=r"such as \['56'\]"):
        model.transform("56")

    asked = write(tmp_path / "pairs.csv", [("007", "=cmd()"), (70, 119)])
    near, far = map(json.loads, command("predict", run, asked, "--json").stdout.splitlines())
    gap = np.linalg.norm(np.subtract(*model.transform(["007", "=cmd()"])))
    assert near == {
        "source": "007",
        "target": "=cmd()",
        "probability": pytest.approx(1 / (np.exp(gap**2 - 2) + 1), rel=1e-5),
    }
    assert far["probability"] < 0.01 < near["probability"]
    assert "line 2: the node 'x'" in refusal("predict", run, write(asked, [(5, 6), (5, "x")]))


def test_a_small_tree_is_judged_by_all_its_edges(tmp_path, train, refusal):
    edges = write(tmp_path / "tree.csv", TREE)
    result = train(edges, "--epochs", 1, "--hidden", 2, "--out", tmp_path / "run")
    points = torch.tensor(rietrans_lab.load(tmp_path / "run").transform(range(NODES)))
    # Each edge is looked along in one of its two directions.
    ranks = torch.tensor(
        [
            [reciprocal_rank(rietrans.Euclidean(2), points, torch.tensor(TREE), torch.tensor([e]))]
            for edge in TREE
            for e in (edge, edge[::-1])
        ]
    ).view(-1, 2)
    assert ranks.amin(1).mean() <= result["validation"] == result["test"] <= ranks.amax(1).mean()
    assert "leave out --folds" in refusal("train", edges, "--folds", 2)


def test_a_tree_starts_with_its_centre_at_the_origin_and_a_wedge_for_each_branch():
    edges = torch.tensor([(0, 1), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6)])
    c = tree_layout(edges, 7, rietrans.Euclidean(2))
    assert c.norm(dim=1).tolist() == pytest.approx([2, 1, 1, 0, 1, 2, 2])
    turns = torch.atan2(c[:, 1], c[:, 0]) / (2 * torch.pi)
    assert turns[0] == pytest.approx(turns[1])
    assert (turns[5] + turns[6]) / 2 == pytest.approx(turns[4])
    assert turns[5] != turns[6]


def test_a_deep_forest_starts_within_reach():
    edges = torch.tensor([(a, a + 1) for a in range(299) if a != 99])
    c = tree_layout(edges, 301, rietrans.Euclidean(16))
    assert c.norm(dim=1).max() == pytest.approx(6)
    assert len(c.unique(dim=0)) == 301


def test_reconstruction_draws_mostly_pairs_two_edges_apart():
    edges = torch.tensor(TREE)
    drawn = EdgeSplit(edges, edges[:5], edges[5:9], NODES, 0, reconstruct=True).negatives(5000)
    graph = scipy.sparse.coo_matrix((np.ones(len(TREE)), edges.T.tolist()), (NODES,) * 2)
    steps = scipy.sparse.csgraph.shortest_path(graph.tocsr(), directed=False)[*drawn.T.numpy()]
    assert steps.min() == 2
    assert 0.6 < (steps == 2).mean() < 0.8


def test_the_reciprocal_rank_counts_nearer_nodes_that_are_not_neighbours():
    points, graph = (
        torch.tensor([[0.0], [1], [5], [2], [9]]),
        torch.tensor([(0, 1), (0, 2), (3, 4)]),
    )
    # From 0 to 2, only 3 is in the way; from 4 to 3, only 2; from 0 to 1, none.
    score = reciprocal_rank(rietrans.Euclidean(1), points, graph, graph[[1, 2, 0]])
    assert score == pytest.approx((1 / 2 + 1 / 2 + 1) / 3)


def test_held_out_pairs_take_no_part_in_training():
    split = split_edges(torch.tensor(TREE), NODES)
    parts = split.training, split.validation.edges, split.testing.edges
    assert [len(part) for part in parts] == [103, 5, 11]
    assert pairs(*parts) == set(TREE)
    assert not pairs(split.validation.non_edges, split.testing.non_edges) & set(TREE)
    drawn = pairs(split.negatives(200_000))
    assert not drawn & pairs(split.training, *split.validation, *split.testing)
    assert len(drawn) == NODES * (NODES - 1) // 2 - len(TREE) - 16


def test_direction_repeats_and_loops_do_not_change_a_split():
    edges = torch.tensor(TREE)
    wanted = split_edges(edges, NODES)
    got = split_edges(torch.cat([edges.flip(1), edges[:9], edges[:, [0, 0]], edges]), NODES)
    assert all(map(torch.equal, (got.training, *got.testing), (wanted.training, *wanted.testing)))


def test_narrow_integers_name_the_same_nodes():
    edges = torch.tensor(TREE) + 60_000
    split = split_edges(edges.int(), 70_000)
    assert pairs(split.training, split.validation.edges, split.testing.edges) == pairs(edges)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: split_edges(e.T, NODES), r"shape \[E, 2\], got torch.int64 of shape \[2, 119\]"),
        (lambda e: split_edges(e / 1, NODES), "must be integers"),
        (lambda e: split_edges(e + 1, NODES), f"names node {NODES}"),
        (lambda e: split_edges(e - 1, NODES), "names node -1"),
        (lambda e: EdgeSplit(e[5:], e[:5], e[9:10].flip(1), NODES, 0), "is in two parts"),
    ],
)
def test_bad_edges_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.tensor(TREE))


def test_folds_without_features_keep_every_node_connected():
    graph = Graph(list(map(str, range(NODES))), torch.tensor(RING), None)
    task = LinkTask(graph, Settings(["all"], 2, 0, None, None, None, False), torch.device("cpu"))
    splits = [task._split(fold) for fold in range(2)]
    assert len(pairs(*(split.testing.edges for split in splits))) == len(RING) - (NODES - 1)
    for split in splits:
        parts = split.training, split.validation.edges, split.testing.edges
        assert sum(map(len, parts)) == len(pairs(*parts)) == len(RING)
        kept = scipy.sparse.coo_matrix((np.ones(len(parts[0])), parts[0].T.tolist()), (NODES,) * 2)
        assert scipy.sparse.csgraph.connected_components(kept)[0] == 1


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tree.edges.csv", None, "exactly one *.edges.csv file, but has none"),
        ("other.edges.csv", b"0,1", "but has other.edges.csv, tree.edges.csv"),
        ("tree.edges.csv", b"", "is empty"),
        ("tree.edges.csv", b"0,1\n1,x\n", "line 2: the node 'x' has no features"),
        ("tree.edges.csv", b"0;1.000\n", "line 1: the node '1.000' has no features"),
        ("tree.edges.csv", b"0,-1\n", "line 1: '-1' may stand for no node"),
        ("tree.edges.csv", b"0,1\n0,120\n", "line 2: the node '120' has no features"),
        ("tree.edges.csv", b"0,1\n", "needs at least 20"),
        ("tree.edges.csv", "0,1\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("tree.feats.npz", b"PK\x03\x04 cut short", "cut short, damaged"),
        ("tree.feats.npz", b"", "is empty"),
        ("tree.feats.npz", np.array([[1, 2], [3, np.nan]]), "x[1, 1] is NaN"),
    ],
)
def test_bad_folders_get_one_line(folder, refusal, file, content, message):
    if content is None:
        (folder / file).unlink()
    elif isinstance(content, bytes):
        (folder / file).write_bytes(content)
    else:
        scipy.sparse.save_npz(folder / file, scipy.sparse.csr_matrix(content))
    assert message in refusal("train", folder)
