"""WordNet's mammals as points: `mammals.py DATA [GEOMETRY [DIMENSION [PICTURE]]]`.

DATA is a CSV with a header, and then a row "noun,ancestor,1" for each ancestor of each noun.
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

import rietrans

path, geometry, dim, picture = [*sys.argv[1:], *["hyperboloid", 5, None][len(sys.argv) - 2 :]]
torch.manual_seed(0)
pairs = np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=(0, 1))
names, numbers = np.unique(pairs, return_inverse=True)
nouns, ancestors = torch.from_numpy(numbers.reshape(-1, 2)).T
unrelated = ~torch.eye(len(names), dtype=torch.bool)
unrelated[nouns, ancestors] = False

m, steps = rietrans.manifold(geometry, int(dim)), 1000
x = m.exp0(torch.randn(len(names), m.dim) / 100)
# Adam learns each point's next step. Far out, a step in its coordinates would turn it too widely.
step = torch.zeros(len(names), m.dim, requires_grad=True)
optimiser = torch.optim.Adam([step], betas=(0.9, 0.99))
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.3, total_steps=steps, pct_start=0.5)
for _ in range(steps):
    moved, some = m.add(x, m.exp0(step)), torch.randperm(len(names))[:200]
    # Each ancestor is to be nearer than all the unrelated nouns of a sample together.
    others = torch.where(unrelated[:, some], -m.cdist(moved, moved[some]), -1e3).logsumexp(1)
    excess = m.dist(moved[nouns], moved[ancestors]) + others[nouns]
    optimiser.zero_grad()
    torch.nn.functional.softplus(excess).mean().backward()
    optimiser.step()
    schedule.step()
    with torch.no_grad():
        x = m.add(x, m.exp0(step))
        step.zero_()

distances = m.cdist(x, x).fill_diagonal_(torch.inf)
nearer = distances[nouns] <= distances[nouns, ancestors].unsqueeze(1)
wrong = (nearer & unrelated[nouns]).sum(1)
precisions = (1 - wrong / nearer.sum(1)).numpy()
accuracy = np.mean([precisions[nouns == i].mean() for i in nouns.unique()])
print(f"{m}: mean average precision {accuracy:.3f}, mean rank {1 + wrong.float().mean():.2f}")

if picture:  # the coordinates, in which a point's distance from the centre is true
    c, depth = m.log0(x).numpy(), nouns.bincount(minlength=len(names))
    parents = [(i, max(ancestors[nouns == i], key=depth.__getitem__)) for i in nouns.unique()]
    axes = Figure((6, 6), layout="tight").add_subplot(aspect=1)
    axes.plot(*c[np.array(parents), :2].T, color="tab:blue", linewidth=0.3, marker=".", ms=1)
    for i in names.searchsorted(
        ["dog.", "cat.", "horse.", "whale.", "rodent.", "monkey.", "sheep."]
    ):
        axes.annotate(names[i].partition(".")[0], c[i, :2])
    axes.figure.savefig(picture, dpi=120)
