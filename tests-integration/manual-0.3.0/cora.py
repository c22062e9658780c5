"""Node classification on Cora with hyperbolic graph convolutions.

The argument is a folder with the Planetoid files `ind.cora.*`. They are pickles, which can run
code, so take them only from a source that you trust.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import rietrans
from rietrans import nn

torch.manual_seed(0)
folder = Path(sys.argv[1])
allx, tx, ally, ty, graph = (
    pickle.loads((folder / f"ind.cora.{name}").read_bytes(), encoding="latin1")
    for name in ("allx", "tx", "ally", "ty", "graph")
)
train, validation, test = (
    np.r_[:140],
    np.r_[140:640],
    np.loadtxt(folder / "ind.cora.test.index", int),
)
order = np.r_[: len(ally), test].argsort()
x = torch.nn.functional.normalize(torch.tensor(np.r_[allx.toarray(), tx.toarray()][order]))
y = torch.tensor(np.r_[ally, ty][order].argmax(1))
edges = torch.tensor([(i, j) for i, others in graph.items() for j in set(others)]).T

words, ball = rietrans.manifold("euclidean", x.shape[1]), rietrans.manifold("poincare", 16)
first, second = nn.GraphConv(words, ball), nn.GraphConv(ball, ball)
between = nn.Sequential(nn.Activation(ball, torch.nn.ReLU()), nn.Dropout(ball, 0.5))
head = nn.MLR(ball, 7)
model = torch.nn.ModuleList([first, between, second, head])


def logits() -> torch.Tensor:
    return head(second(between(first(x, edges)), edges))


optimiser, scores = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=5e-3), []
for _ in range(150):
    model.train()
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(logits()[train], y[train]).backward()
    optimiser.step()
    model.eval()
    with torch.no_grad():
        right = (logits().argmax(-1) == y).float()
    scores.append((right[validation].mean(), right[test].mean()))

chosen, accuracy = max(scores, key=lambda pair: pair[0])
print(f"test accuracy {accuracy:.1%}, at the epoch with the best validation accuracy, {chosen:.1%}")
