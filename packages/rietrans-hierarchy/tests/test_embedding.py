"""`embed_hierarchy` and the scores, checked by a plain count over all distances."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import rietrans
from rietrans_hierarchy import embed_hierarchy, score_hierarchy


def chain(depth):
    return [(i + 1, i) for i in range(depth)]


def random_tree(nodes, depth, seed=0):
    """Each node hangs from a recent one, so that many branches reach the whole depth."""
    random, depths, edges = np.random.default_rng(seed), [0], []
    for node in range(1, nodes):
        parent = int(random.integers(max(0, node - 8), node))
        while depths[parent] == depth:
            parent = int(random.integers(node))
        depths.append(depths[parent] + 1)
        edges.append((node, parent))
    return edges


def with_second_parents(nodes, extra):
    random = np.random.default_rng(0)
    children = [*range(1, nodes), *random.integers(1, nodes, extra).tolist()]
    return [(child, int(random.integers(child))) for child in children]


def plain_scores(edges, distances, direct=False):
    """For nodes that are numbered from 0."""
    graph, precisions, ranks = nx.transitive_reduction(nx.DiGraph(edges)), [], []
    for node in graph:
        if right := [*(graph[node] if direct else nx.descendants(graph, node))]:
            others = np.delete(distances[node], [node, *right])
            wrong = np.array([(others <= d).sum() for d in np.sort(distances[node, right])])
            found = np.arange(1, len(right) + 1)
            precisions.append((found / (found + wrong)).mean())
            ranks += list(1 + wrong)
    return np.mean(precisions), np.mean(ranks)


def true_map(edges, found):
    return plain_scores(edges, found.manifold.cdist(found.points, found.points).numpy())[0]


TREES = {
    "one edge": chain(1),
    "chain": chain(40),
    "chain of 60": chain(60),
    "star": [(i, 0) for i in range(1, 1200)],
    "binary": [(i, (i - 1) // 2) for i in range(1, 511)],
    "broom": chain(39) + [(i, 39) for i in range(40, 1200)],
    "caterpillar": chain(39) + [(i, i % 40) for i in range(40, 800)],
    "long branches": [(i, max(0, i - 35)) for i in range(1, 35 * 40 + 1)],
    "forest": [(i, i - 70) for i in range(70, 700)],
    "random": random_tree(1500, 40),
}


@pytest.mark.parametrize("dim", [2, 3, 10])
@pytest.mark.parametrize("edges", TREES.values(), ids=TREES)
def test_on_a_forest_all_ancestors_come_first(edges, dim):
    found = embed_hierarchy(edges, dim)
    found.manifold.check(found.points)
    assert (found.points.dtype, found.points.shape) == (torch.float64, (len(found.names), dim + 1))
    assert true_map(edges, found) == found.scores["map"] == found.scores["mean_rank"] == 1
    deepest = int(found.depths.argmax())
    nearest = found.manifold.topk(found.points[deepest], found.points, 1 + int(found.depths.max()))
    assert {*nearest[1].tolist()} == {deepest, *nx.descendants(nx.DiGraph(edges), deepest)}


@pytest.mark.parametrize("dim", [2, 5])
@pytest.mark.parametrize("leaves", [0, 3, 40])
def test_every_depth_is_exact_or_refused(leaves, dim):
    refused = []
    for depth in range(58, 84):
        twin = [(100 + i, 99 + i if i else 0) for i in range(depth)]
        edges = chain(depth) + twin + [(200 + i, depth - i % 7) for i in range(leaves)]
        try:
            assert embed_hierarchy(edges, dim).scores["map"] == 1
        except ValueError as error:
            refused.append(str(error))
    assert 8 < len(refused) < 24
    assert all("too deep for float64" in message for message in refused)


def test_a_huge_depth_or_closure_is_refused_before_it_is_held(monkeypatch):
    with pytest.raises(ValueError, match="80 lies 80 levels below a root"):
        embed_hierarchy(chain(100_000))
    monkeypatch.setattr("rietrans_hierarchy._graph.MOST_PAIRS", 500)
    with pytest.raises(ValueError, match="more than the limit of 500 pairs"):
        embed_hierarchy(chain(40))


def test_training_brings_second_parents_in():
    edges = with_second_parents(600, 300)
    packed, trained = (embed_hierarchy(edges, dim) for dim in (2, 10))
    assert packed.scores["map"] < 0.85
    assert trained.scores["map"] == pytest.approx(true_map(edges, trained))
    assert trained.scores["map"] > 0.98
    assert trained.scores["euclidean_map"] < 0.5


def test_training_that_harms_is_dropped(monkeypatch):
    edges = with_second_parents(200, 3)
    monkeypatch.setattr("rietrans_hierarchy._embed.train", lambda _, rows, *rest: rows[::-1])
    found = embed_hierarchy(edges)
    assert 0.9 < true_map(edges, found) == pytest.approx(found.scores["map"])


def test_only_the_seed_and_the_hierarchy_decide_the_bits():
    edges = with_second_parents(150, 30)
    closure = [*nx.transitive_closure(nx.DiGraph(edges), reflexive=True).edges]
    first = embed_hierarchy(edges, 5, seed=3)
    frame = pd.DataFrame(np.array(edges)[:, ::-1], columns=["parent", "child"])
    for given in (closure, {*edges}, edges[::-1] * 2, torch.tensor(edges), frame):
        again = embed_hierarchy(given, 5, seed=3)
        assert again.points.equal(first.points)
        assert (again.names, again.scores) == (list(range(150)), first.scores)
        assert {*map(tuple, again.edges.tolist())} == {
            *nx.transitive_reduction(nx.DiGraph(edges)).edges
        }
    assert not embed_hierarchy(edges, 5, seed=4).points.equal(first.points)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([*zip("xabcc", "abcaz", strict=True)], {}, "cycle.*: 'a' → 'b' → 'c' → 'a';"),
        ([(i, (i + 1) % 1000) for i in range(1000)], {}, r"0 → 1 → .* \(961 more\) .* 999 → 0;"),
        ([], {}, "needs an edge"),
        ([("a", "a")], {}, "needs an edge"),
        ({"ab": "c"}, {}, r"must be a pair \(child, parent\), got 'ab'"),
        (torch.tensor([[1, 2, 3], [0, 0, 0]]), {}, "its transpose"),
        ([("a", None)], {}, "must be a str or an int, got None"),
        (np.array([[1, np.nan]]), {}, "must be a str or an int, got 1.0"),
        (chain(1), {"dim": 1}, "dim must be a whole number of at least 2"),
        (chain(1), {"dim": 10**9}, "dim can be at most 1,024"),
        (chain(1), {"seed": -1}, "seed must be"),
    ],
)
def test_refusals(edges, options, message):
    with pytest.raises(ValueError, match=message):
        embed_hierarchy(edges, **options)


@pytest.mark.parametrize("name", ["euclidean", "poincare"])
def test_scores_of_any_points_with_ties(name, monkeypatch):
    monkeypatch.setattr("rietrans_hierarchy._scores._BLOCK", 32)
    edges, m = with_second_parents(100, 30), rietrans.manifold(name, 3)
    points = m.random(20)[torch.randint(20, (100,))]
    distances = m.dist(points.double()[:, None], points.double()).numpy()
    wanted = [*plain_scores(edges, distances), *plain_scores(edges, distances, direct=True), 99]
    assert list(score_hierarchy(edges, points, m).values()) == pytest.approx(wanted)
    assert score_hierarchy(edges, points, m, sample=40)["scored_nodes"] == 40
    with pytest.raises(ValueError, match=r"must have the shape \[100, 3\], got \[99, 3\]"):
        score_hierarchy(edges, points[1:], m)
    with pytest.raises(ValueError, match=r"NaN|finite"):
        score_hierarchy(edges, points * torch.nan, m)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "edges",
    [lambda: chain(39) + [(i, 39) for i in range(40, 10**6)], lambda: random_tree(10**6, 40)],
    ids=["broom", "random"],
)
def test_a_million_nodes_at_a_depth_of_40_in_the_plane(edges):
    assert embed_hierarchy(edges(), 2).scores["map"] == 1


@pytest.mark.parametrize(("dim", "least"), [(10, 0.99), (5, 0.97), (2, 0.96)])
def test_wordnets_nouns(dim, least, public_data):
    with gzip.open(public_data("wordnet_nouns/edges.tsv.gz"), "rt") as file:
        found = embed_hierarchy([line.split() for line in file][1:], dim)
    assert found.scores["map"] >= least
    m, queries = found.manifold, found.points[::400]
    wanted = m.cdist(queries, found.points).topk(10, largest=False).values
    torch.testing.assert_close(m.topk(queries, found.points, 10)[0], wanted, rtol=1e-10, atol=0)
