"""A hyperbolic convolutional network on scikit-learn's digits, with a learned curvature."""

import torch
from sklearn.datasets import load_digits

import rietrans
from rietrans import nn

torch.manual_seed(0)
digits = load_digits()
x = torch.tensor(digits.images, dtype=torch.float32)[:, None, :, :, None] / 16  # points of R¹
y = torch.tensor(digits.target)
train, test = torch.randperm(len(x)).split(1400)

pixels, ball = rietrans.manifold("euclidean", 1), rietrans.manifold("poincare", 32, learnable=True)
relu = nn.Activation(ball, torch.nn.ReLU())
model = nn.Sequential(
    nn.Conv2d(pixels, ball, 1, 1, 3),  # -> [B, 1, 6, 6, 32]
    relu,
    nn.Conv2d(ball, ball, 1, 1, 3),
    nn.BatchNorm(ball, 1),
    relu,
    nn.Residual(ball, nn.Conv2d(ball, ball, 1, 1, 3, padding=1)),
    nn.GlobalAvgPool(ball),  # -> [B, 1, 32]
    nn.MLR(ball, 10, in_channels=1),
)

epochs, optimiser = 8, torch.optim.Adam(model.parameters(), 2e-2)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
for _ in range(epochs):
    for rows in train[torch.randperm(len(train))].split(50):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimiser.step()
    schedule.step()

with torch.no_grad():
    accuracy = (model.eval()(x[test]).argmax(-1) == y[test]).float().mean()
    print(f"test accuracy {accuracy:.1%}, curvature {ball.curvature:.2f}")
