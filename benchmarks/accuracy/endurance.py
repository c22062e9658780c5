"""Trains each geometry in float32 on labels that it can't fit, at a rate that is far too high."""

import click
import torch

import rietrans
from rietrans import nn


class Attending(torch.nn.Module):
    """The layers for sequences, graphs and domains, with distances as logits."""

    def __init__(self, m):
        super().__init__()
        self.enter, self.norm = nn.Exp0(m, 3.0), nn.DomainBatchNorm(m, 2, 1, mean="centroid")
        self.widen, self.neighbours = (
            nn.ConvTranspose1d(m, m, 1, 1, 2, 2),
            nn.GraphAttention(m, m, 2),
        )
        self.block, self.pool = nn.TransformerEncoderLayer(m, 2, m.dim), nn.GraphPool(m)
        self.classes = nn.Embedding(4, m)

    def forward(self, x):
        m, edges = self.enter.manifold, torch.tensor([[0, 1, 1, 2], [1, 0, 2, 3]])
        x = self.norm(self.enter(m.log0(x.unsqueeze(1))), torch.arange(len(x)) % 2)
        x = self.block(self.neighbours(self.widen(x), edges), is_causal=True)
        return -m.cdist(self.pool(x), self.classes(torch.arange(4))).flatten(1)


NETWORKS = {
    "dense": lambda m: nn.Sequential(
        nn.Linear(m, m, 2), nn.Activation(m, torch.relu), nn.MLR(m, 4)
    ),
    "attention": Attending,
}


def survives(name: str, network: str, steps: int, rate: float) -> dict:
    torch.manual_seed(0)
    m = rietrans.manifold(name, *((5, 2) if name.startswith("grassmann") else (3,)))
    model, x, labels = NETWORKS[network](m), m.random(64, 2), torch.randint(4, (64,))
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for step, rows in enumerate(torch.randint(64, (steps, 16))):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x[rows]), labels[rows])
        loss.backward()
        if not all(t.isfinite().all() for t in (loss, *(p.grad for p in model.parameters()))):
            raise click.ClickException(f"{name}: not finite at step {step}")
        optimiser.step()
    largest = max(p.abs().max().item() for p in model.parameters())
    return {"Geometry": name, "Finite steps": steps, "Largest parameter": largest}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--network", type=click.Choice(list(NETWORKS)), default="dense", show_default=True)
@click.option("--steps", default=10_000, show_default=True)
@click.option("--rate", default=0.1, show_default=True, help="Ten times the usual one.")
def main(names: tuple[str, ...], network: str, steps: int, rate: float):
    """Train the named geometries, or all of them."""
    for name in names or rietrans.manifolds():
        yield survives(name, network, steps, rate)
