"""EEG from raw signals: a learned filter bank, covariances, and a log-Euclidean network.

The argument is an .npz with trials `x` [N, channels, time], labels `y`, and the `subject` and
`session` of each trial. Each subject's last session is the test.
"""

import sys

import numpy as np
import torch

import rietrans
from rietrans import nn
from rietrans_spd import CovariancePooling

torch.manual_seed(0)
with np.load(sys.argv[1]) as data:
    x, y, subject, session = (torch.tensor(data[key]) for key in ("x", "y", "subject", "session"))
test = session == torch.stack([session[subject == s].max() for s in subject])
x, y = x / x.std((1, 2), keepdim=True), y.long()

bands, channels = 6, x.shape[1]
spd = rietrans.manifold("spd-lem", channels)
model = nn.Sequential(
    torch.nn.Unflatten(1, (1, channels)),
    torch.nn.Conv2d(1, bands, (1, 33), bias=False),  # -> [B, bands, channels, time]
    CovariancePooling(shrinkage=0.01),  # -> [B, bands, channels, channels]
    nn.BatchNorm(spd, bands),
    nn.MLR(spd, int(y.max()) + 1, bands),
)

optimiser = torch.optim.AdamW(model.parameters(), 1e-2)
for _ in range(20):
    for rows in torch.randperm(len(x[~test])).split(32):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x[~test][rows]), y[~test][rows]).backward()
        optimiser.step()

with torch.no_grad():
    accuracy = (model.eval()(x[test]).argmax(-1) == y[test]).float().mean()
print(f"test accuracy {accuracy:.1%}")
