"""Graph classification on MUTAG in ten folds: `mutag.py DATA [GEOMETRY]`.

DATA counts its graphs, and then has "nodes label" and a line "type degree neighbours" a node.
"""

import sys
from pathlib import Path

import torch
from sklearn.model_selection import StratifiedKFold
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import rietrans
from rietrans import nn

torch.manual_seed(0)
geometry = sys.argv[2] if len(sys.argv) > 2 else "poincare"
lines = (list(map(int, line.split())) for line in Path(sys.argv[1]).read_text().splitlines()[1:])
graphs = []
for size, label in lines:
    nodes = [next(lines) for _ in range(size)]
    edges = torch.tensor([(j, i) for i, node in enumerate(nodes) for j in node[2:]]).T
    x = torch.eye(7)[torch.tensor([node[:2] for node in nodes])].flatten(1)  # type and degree
    x = torch.nn.functional.pad(x, (0, 1), value=size / 6 - 3)  # a mean would forget the size
    graphs.append(Data(x, edges, y=int(label > 0)))


class Network(torch.nn.Module):
    def __init__(self, m):
        super().__init__()
        self.enter, self.pool = nn.Linear(rietrans.Euclidean(15), m), nn.GraphPool(m, "centroid")
        self.layers = torch.nn.ModuleList(nn.Residual(m, nn.GraphAttention(m, m, 2)) for _ in "12")
        self.relu, self.head = nn.Activation(m, torch.relu), nn.MLR(m, 2)

    def forward(self, batch):
        x = self.enter(batch.x)
        for layer in self.layers:
            x = self.relu(layer(x, batch.edge_index))
        return self.head(self.pool(x, batch.batch, batch.num_graphs))


scores = []
for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(
    graphs, [g.y for g in graphs]
):
    model = Network(rietrans.manifold(geometry, 2).with_dim(16))
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(40):
        for batch in DataLoader([graphs[i] for i in train], 32, shuffle=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(batch), batch.y).backward()
            optimiser.step()
    batch = Batch.from_data_list([graphs[i] for i in test])
    scores.append((model(batch).argmax(-1) == batch.y).float().mean())
spread, accuracy = torch.std_mean(torch.stack(scores))
print(f"{geometry}: accuracy {accuracy:.1%} ± {spread:.1%} over the folds")
