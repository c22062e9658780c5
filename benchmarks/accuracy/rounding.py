"""Draws docs/rounding.png: the float32 response's error against mpmath, on the same inputs."""

from pathlib import Path

import click
import matplotlib.pyplot as plt
import mpmath as mp
import torch
from torch.nn.functional import normalize

import rietrans

mp.mp.dps = 60
GAMMA, SAMPLES = 0.3, 12
DISTANCES = {"poincare": 15, "klein": 7.5, "hyperboloid": 39}  # nearly as far as float32 holds
CONDITIONS = [10.0**power for power in range(6)]


def exact(x):
    return mp.matrix(x.tolist())


def hyperbolic(name, x, u):
    square = mp.norm(x) ** 2
    if name == "hyperboloid":
        space = x[1:, 0]
    else:
        space = 2 * x / (1 - square) if name == "poincare" else x / mp.sqrt(1 - square)
    time, along = mp.sqrt(1 + mp.norm(space) ** 2), (space.T * u)[0]
    cosh = time * mp.cosh(GAMMA) - along * mp.sinh(GAMMA)
    return (along * mp.cosh(GAMMA) - time * mp.sinh(GAMMA)) * mp.acosh(cosh) / mp.sqrt(cosh**2 - 1)


def spectral(function, x):
    values, vectors = mp.eigsy(x)
    return vectors * mp.diag([function(value) for value in values]) * vectors.T


def spd(name, x, c):
    n, places = x.rows, [(i, j) for i in range(x.rows) for j in range(i + 1)]
    u = mp.zeros(n)
    for (i, j), entry in zip(places, c, strict=True):
        u[i, j] = u[j, i] = entry if i == j else entry / mp.sqrt(2)
    if name == "spd-lcm":
        low = mp.cholesky(x)
        chart = [mp.log(low[i, j]) if i == j else low[i, j] for i, j in places]
        return mp.fdot(chart, c) - GAMMA
    if name == "spd-aim":
        r = spectral(lambda value: mp.exp(-GAMMA * value / 2), u)
        step = spectral(mp.log, r * x * r)
    elif name == "spd-bwm":
        r = mp.eye(n) + GAMMA * u
        step = r**-1 * spectral(mp.sqrt, r * x * r) - r
    else:
        step = spectral(mp.log if name == "spd-lem" else lambda v: 2 * (mp.sqrt(v) - 1), x)
        step -= GAMMA * u
    return mp.fsum((step * u)[i, i] for i in range(n))


def error(m, x, definition):
    """Relative, in norm over the samples, each with a weight of its own."""
    got, wanted = [], []
    for point, z in zip(x, normalize(torch.randn(len(x), m.dim), dim=-1), strict=True):
        got.append(m.response(point[None], z[None, None], torch.tensor([[GAMMA]])).item())
        length = mp.norm(exact(z))
        wanted.append(length * definition(m.spec.name, exact(point), exact(z) / length))
    return float(mp.norm(mp.matrix(got) - mp.matrix(wanted)) / mp.norm(mp.matrix(wanted)))


def conditioned(condition, n):
    turn = torch.linalg.qr(torch.randn(SAMPLES, n, n, dtype=torch.float64)).Q
    x = (turn * condition ** torch.linspace(-0.5, 0.5, n, dtype=torch.float64) @ turn.mT).float()
    return (x + x.mT) / 2


@click.command()
def main():
    """The largest error of each geometry; and docs/rounding.png."""
    torch.manual_seed(0)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for name, farthest in DISTANCES.items():
        m, distances = rietrans.manifold(name, 8), [1e-4, 1e-2, 0.3, 1, 3, farthest / 2, farthest]
        points = [m.exp0(r * normalize(torch.randn(SAMPLES, 8), dim=-1)) for r in distances]
        left.loglog(
            distances, errors := [error(m, x, hyperbolic) for x in points], "o-", label=name
        )
        yield {"Geometry": name, "Largest error": max(errors)}
    for name in ("spd-lem", "spd-pem", "spd-lcm", "spd-aim", "spd-bwm"):
        m = rietrans.manifold(name, 6)
        errors = [error(m, conditioned(condition, 6), spd) for condition in CONDITIONS]
        right.loglog(CONDITIONS, errors, "o-", label=name)
        yield {"Geometry": name, "Largest error": max(errors)}
    left.set(xlabel="distance from the origin", ylabel="relative error", ylim=(1e-8, 1e-4))
    right.set(xlabel="condition number")
    left.legend()
    right.legend()
    figure.savefig(Path(__file__).parents[2] / "docs" / "rounding.png", dpi=110)
