"""Where a hierarchy's embedding starts. From random points, its branches would stay tangled."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from rietrans import Manifold
from rietrans_lab._data.samples import Array

_FARTHEST = 6.0  # well inside what a float32 Klein point holds


def _rooted_forest(edges: Array, nodes: int, roots: Array) -> tuple[Array, Array, Array]:
    """Breadth-first order, parents and subtree sizes, below one more node that joins the roots."""
    ends = np.concatenate([edges, np.stack([np.full_like(roots, nodes), roots], 1)]).T
    graph = scipy.sparse.csr_matrix((np.ones(ends.shape[1]), tuple(ends)), (nodes + 1, nodes + 1))
    order, parents = scipy.sparse.csgraph.breadth_first_order(graph, nodes, directed=False)
    parents[nodes] = nodes
    sizes, above = [1] * (nodes + 1), parents.tolist()
    for node in order[:0:-1].tolist():
        sizes[above[node]] += sizes[node]
    return order, parents, np.array(sizes)


def _centres(edges: Array, nodes: int) -> Array:
    """Of each component, the node that has at most half of it on any side."""
    graph = scipy.sparse.csr_matrix((np.ones(len(edges)), tuple(edges.T)), (nodes, nodes))
    component = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    sizes = _rooted_forest(edges, nodes, np.unique(component, return_index=True)[1])[2][:nodes]
    heavy = np.flatnonzero(2 * sizes > np.bincount(component)[component])
    heavy = heavy[sizes[heavy].argsort(kind="stable")]
    centres: Array = heavy[np.unique(component[heavy], return_index=True)[1]]
    return centres


def _sums_from_root(steps: Tensor, parents: Array) -> Tensor:
    """Each node's sum of the steps from the top, whose own step must be 0."""
    while (parents != parents[parents]).any():
        steps, parents = steps + steps[torch.from_numpy(parents)], parents[parents]
    return steps


def tree_layout(edges: Tensor, nodes: int, manifold: Manifold) -> Tensor:
    """Coordinates [nodes, dim].

    In the first two, a node's distance from the origin is its depth, and each branch has a wedge
    of its own. In the others, it lies a random step from its parent.
    """
    roots = _centres(edges.numpy(), nodes)
    order, parents, sizes = _rooted_forest(edges.numpy(), nodes, roots)
    starts, free = [0.0] * (nodes + 1), [0.5] * (nodes + 1)
    for node, parent, size in np.stack([order, parents[order], sizes[order]], 1)[1:].tolist():
        starts[node], free[node] = free[parent], free[parent] + 0.5
        free[parent] += size
    angles = torch.tensor((np.array(starts) + sizes / 2) * 2 * np.pi / sizes[nodes])

    steps = torch.randn(nodes + 1, max(2, manifold.dim)) / manifold.dim**0.5
    steps[:, 0] = 1
    steps[[nodes, *(roots if len(roots) == 1 else ())]] = 0
    c = _sums_from_root(steps, parents)
    c[:, :2] = c[:, :1] * torch.stack([angles.cos(), angles.sin()], 1)
    farthest = float(torch.linalg.vector_norm(c, dim=1).max())
    return c[:nodes, : manifold.dim] * min(1, min(_FARTHEST, manifold.radius / 2) / farthest)
