"""What closed forms are worth to a plugin, on the sphere."""

import click

import rietrans
from benchmarks.measures import fastest
from benchmarks.subjects.cases import plugin_step
from benchmarks.tables import Ratio
from rietrans_sphere._plain import PlainSphere


@click.command()
def main():
    """A convolution on the sphere without and with closed forms, and on the ball."""
    manifolds = {
        "The sphere, from the required members": PlainSphere(8),
        "The sphere, with its closed forms": rietrans.manifold("sphere", 8),
        "The Poincaré ball, with kernels": rietrans.manifold("poincare", 8),
    }
    times = fastest({name: plugin_step(m) for name, m in manifolds.items()}, 10)
    for name, time in times.items():
        yield {"`plugin`": name, "ms": time, "Faster by": Ratio(next(iter(times.values())) / time)}
