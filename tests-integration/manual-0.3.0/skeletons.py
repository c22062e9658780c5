"""Actions from the rotations between neighbouring bones of a skeleton.

The argument is MSR Action3D as an .npz: frames `x` [frames, 20, 3], cut into clips at `offsets`.
"""

import sys

import numpy as np
import torch
from torch.nn.functional import cross_entropy, interpolate, normalize

import rietrans
from rietrans import nn

torch.manual_seed(0)
with np.load(sys.argv[1]) as data:
    used = data["in_cvpr12"]
    clips = torch.tensor(data["x"]).flatten(1).tensor_split(data["offsets"][1:-1].tolist())
    y, train = torch.tensor(data["y"][used]).long(), torch.tensor(data["subject"][used] % 2 == 1)
clips = [clips[i][clips[i].any(1)] for i in np.flatnonzero(used)]  # lost frames are zero
joints = torch.cat([interpolate(clip.T[None], 16, mode="linear") for clip in clips])
joints = joints.unflatten(1, (20, 3)).mT  # [clips, joints, time, 3]

# Bone j ends at joint j. The hips hang on the spine, and joint 6 is the root.
start = torch.tensor([2, 2, 3, 6, 6, 6, 6, 0, 1, 7, 8, 9, 10, 4, 5, 13, 14, 15, 16, 2])
bones = normalize(joints - joints[:, start], dim=-1)
paired = [j for j in range(20) if j not in (3, 6)]
a, b = bones[:, start[paired].where(start[paired] != 6, 3)], bones[:, paired]
axis = torch.linalg.cross(a, b)
turn = normalize(axis, dim=-1) * torch.atan2(axis.norm(dim=-1), (a * b).sum(-1))[..., None]
m = rietrans.manifold("rotation", 3)
x = m.exp0(turn.flip(-1) * torch.tensor([1, -1, 1]))  # takes each bone's neighbour to it
x = m.mean(x[train].transpose(1, 2).flatten(0, 1))[:, None].mT @ x  # the mean pose is the origin

model = nn.Sequential(
    nn.Conv1d(m, m, 18, 32, 3, stride=2),
    nn.Activation(m, torch.nn.ReLU()),
    nn.Dropout(m, 0.3),
    torch.nn.Flatten(1, 2),
    nn.MLR(m, 20, in_channels=32 * 7),
)
optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1)
for _ in range(40):
    for batch in train.nonzero()[torch.randperm(int(train.sum())), 0].split(32):
        optimiser.zero_grad()
        cross_entropy(model(x[batch]), y[batch]).backward()
        optimiser.step()

with torch.no_grad():
    accuracy = (model.eval()(x[~train]).argmax(-1) == y[~train]).float().mean()
print(f"test accuracy {accuracy:.1%}")
