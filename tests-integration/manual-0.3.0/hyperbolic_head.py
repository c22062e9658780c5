"""SPD input with a hyperbolic head: one layer leads from one geometry to the other.

The argument is `MotorImagery.mat` of Barachant's covariance toolbox. Its first session trains, and
its second is the test.
"""

import sys

import scipy.io
import torch

import rietrans
from rietrans import nn

torch.manual_seed(0)
data = scipy.io.loadmat(sys.argv[1], simplify_cells=True)["data"]
x = torch.tensor(data["data"], dtype=torch.float32).movedim(-1, 0)  # [576, 22, 22]
y = torch.tensor(data["labels"]).long() - 1
train, test = torch.arange(len(x)).chunk(2)

whiten = rietrans.linalg.powm(rietrans.manifold("spd-aim", 22).mean(x[train]), -0.5)
x = whiten @ x @ whiten

spd, space = rietrans.manifold("spd-lem", 22), rietrans.manifold("hyperboloid", 8)
model = nn.Sequential(nn.Linear(spd, space), nn.MLR(space, 4))

optimiser = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=1e-2)
for _ in range(100):
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(x[train]), y[train]).backward()
    optimiser.step()

with torch.no_grad():
    accuracy = (model(x[test]).argmax(-1) == y[test]).float().mean()
print(f"test accuracy {accuracy:.1%}")
