"""Image sets on the Grassmannian: a patch's views become the plane that they nearly span.

The argument is an .npz with `x` [sets, views, height, width] and labels `y`.
"""

import sys

import numpy as np
import torch
from sklearn.model_selection import train_test_split

import rietrans
from rietrans import nn
from rietrans_grassmann import LeadingSubspace

torch.manual_seed(0)
with np.load(sys.argv[1]) as data:
    x, y = torch.tensor(data["x"]).float(), torch.tensor(data["y"]).long()
train, test = train_test_split(np.arange(len(x)), test_size=0.5, stratify=y, random_state=0)

# Each 8 × 8 patch is a channel. In the patch's principal axes, its subspaces lie near the origin.
x = x.unfold(2, 8, 4).unfold(3, 8, 4).flatten(4).flatten(2, 3).movedim(1, -1)
axes = torch.linalg.eigh((x[train] @ x[train].mT).mean(0)).eigenvectors.flip(-1)[..., :16]
subspaces = rietrans.manifold("grassmann-onb", 16, 2)
points = LeadingSubspace(subspaces)(axes.mT @ x)  # [sets, patches, 16, 2]
model = nn.MLR(subspaces, int(y.max()) + 1, in_channels=points.shape[1])
torch.nn.init.zeros_(model.weight)

optimiser = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=1e-2)
for _ in range(30):
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(points[train]), y[train]).backward()
    optimiser.step()

with torch.no_grad():
    accuracy = (model(points[test]).argmax(-1) == y[test]).float().mean()
print(f"test accuracy {accuracy:.1%}")
