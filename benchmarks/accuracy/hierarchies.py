"""`embed_hierarchy` and its peers on the public hierarchies in $RIETRANS_DATA."""

import functools
import time

import click
import networkx as nx
import torch

import rietrans
from benchmarks.subjects.hierarchies import SETS
from rietrans_hierarchy import embed_hierarchy, score_hierarchy


def _closure(edges):
    """Each node with each of its ancestors, by their places among the sorted names."""
    graph = nx.convert_node_labels_to_integers(nx.DiGraph(edges), ordering="sorted")
    return len(graph), sorted((node, a) for node in graph for a in nx.descendants(graph, node))


def ours(edges, dim):
    found = embed_hierarchy(edges, dim)
    return found.points, found.manifold, found.scores["euclidean_map"]


def gensim(edges, dim):
    """With its defaults: 50 epochs after 10 of burn-in."""
    from gensim.models.poincare import PoincareModel

    count, pairs = _closure(edges)
    model = PoincareModel([(str(a), str(b)) for a, b in pairs], size=dim)
    model.train(epochs=50)
    points = torch.from_numpy(model.kv[list(map(str, range(count)))])
    return points, rietrans.manifold("poincare", dim), None


def table(edges, dim, rate, small):
    """`nn.Embedding` and Adam, with the loss of docs/examples/mammals.py."""
    torch.manual_seed(0)
    (count, pairs), m = _closure(edges), rietrans.manifold("hyperboloid", dim)
    (nodes, ancestors), layer = torch.tensor(pairs).T, rietrans.nn.Embedding(count, m)
    if small:
        torch.nn.init.normal_(layer.weight, std=0.01 / dim**0.5)
    unrelated = ~torch.eye(count, dtype=torch.bool)
    unrelated[nodes, ancestors] = False
    optimiser = torch.optim.Adam(layer.parameters(), betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, 1000, pct_start=0.5)
    for _ in range(1000):
        x, some = layer(torch.arange(count)), torch.randperm(count)[:200]
        others = torch.where(unrelated[:, some], -m.cdist(x, x[some]), -1e3).logsumexp(1)
        optimiser.zero_grad()
        excess = m.dist(x[nodes], x[ancestors]) + others[nodes]
        torch.nn.functional.softplus(excess).mean().backward()
        optimiser.step()
        schedule.step()
    return layer(torch.arange(count)), m, None


METHODS = {"ours": ours, "gensim": gensim} | {
    f"adam-{rate}{'-small' * small}": functools.partial(table, rate=rate, small=small)
    for rate in (0.03, 0.3)
    for small in (False, True)
}


@click.command()
@click.option("--set", "names", multiple=True, type=click.Choice(SETS), default=list(SETS))
@click.option("--method", "methods", multiple=True, type=click.Choice(METHODS), default=["ours"])
@click.option("--dim", "dims", multiple=True, type=int, default=[2, 5, 10])
def main(names, methods, dims):
    """CPU time, and the scores over all nodes. gensim takes half an hour on the nouns."""
    embed_hierarchy([(2, 0), (2, 1), (3, 0), (4, 1)])  # the kernels compile
    for name in names:
        edges = SETS[name]()
        for method in methods:
            for dim in dims:
                start = time.process_time()
                points, m, flat = METHODS[method](edges, dim)
                seconds = time.process_time() - start
                scores = score_hierarchy(edges, points, m, sample=len(points))
                yield {
                    "Set": name,
                    "Method": method,
                    "Dimension": dim,
                    "Seconds": seconds,
                    "MAP": f"{scores['map']:.4f}",
                    "Mean rank": scores["mean_rank"],
                    "Direct MAP": scores["direct_map"],
                    "Direct mean rank": scores["direct_mean_rank"],
                    "Euclidean packing": flat,
                }
