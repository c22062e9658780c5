"""Times other libraries against the nearest thing here, forward and backward, on one thread."""

import click
import geoopt
import hypll.nn
import spd_learn.modules
import torch
from hypll.manifolds.poincare_ball import Curvature, PoincareBall
from hypll.tensors import ManifoldTensor

import rietrans
from benchmarks.measures import fastest
from benchmarks.subjects.cases import Setup, all_cases, training_step
from benchmarks.tables import Ratio


def comparisons():
    """Each one's title, their step and ours."""
    dense, image = (
        Setup(case)
        for case in all_cases()
        if case.geometry == "poincare" and case.against != "textbook"
    )
    ball = PoincareBall(Curvature(1.0, constraining_strategy=lambda c: c))

    def through_hypll(layer, x):
        parameters = [getattr(p, "tensor", p) for p in layer.parameters()]
        return training_step(lambda x: layer(ManifoldTensor(x, ball, 1)).tensor, x, parameters)

    yield (
        "hypll `HLinear`, dense",
        through_hypll(hypll.nn.HLinear(512, 512, ball), dense.x),
        dense.ours(),
    )
    pixels = image.x.detach()[:, 0].movedim(-1, 1).contiguous().requires_grad_()
    convolution = hypll.nn.HConvolution2d(32, 32, 3, ball, padding=1)
    yield "hypll `HConvolution2d`, image", through_hypll(convolution, pixels), image.ours()

    theirs, m = geoopt.PoincareBall(), dense.layer.source
    tangent = rietrans.nn.Linear(m, m, bias=False)
    yield (
        "geoopt `mobius_matvec`, dense",
        training_step(
            lambda x: theirs.mobius_matvec(tangent.weight[:, 0], x), dense.x, [tangent.weight]
        ),
        training_step(tangent, dense.x, [tangent.weight]),
    )

    aim = rietrans.manifold("spd-aim", 20)
    x, y = (aim.random(768).requires_grad_() for _ in range(2))
    distances = geoopt.SymmetricPositiveDefinite().dist, aim.dist
    yield "geoopt SPD `dist`", *(training_step(lambda x, d=d: d(x, y), x, [y]) for d in distances)
    logarithms = spd_learn.modules.LogEig(), rietrans.manifold("spd-lem", 20).log0
    yield "spd_learn `LogEig`", *(training_step(f, x, []) for f in logarithms)
    plain = x.detach()
    yield (
        "`torch.linalg.eigh`, forward",
        lambda: torch.linalg.eigh(plain),
        lambda: rietrans.linalg.eigh(plain),
    )


@click.command()
def main():
    """geoopt, hypll and spd_learn, which it needs."""
    for title, theirs, ours in comparisons():
        ours()  # compile
        first, second = fastest({"theirs": theirs, "ours": ours}, 2).values()
        yield {
            "Peer": title,
            "Theirs, ms": first,
            "Ours, ms": second,
            "Ratio": Ratio(first / second),
        }
