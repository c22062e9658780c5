"""Accuracy on covariances, subspaces and correlations. It needs pyRiemann."""

import time

import click
import numpy as np
from pyriemann.tangentspace import TangentSpace
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from benchmarks.subjects.public_sets import COVARIANCE_SETS, Problem, abide, connectomes, eth80
from rietrans_lab import RiemannianClassifier

SEEDS = range(3)
AIM_UP_TO = 32  # channels; beyond that a fit takes minutes
CANDIDATES = {
    "defaults": RiemannianClassifier(),
    "depth 2": RiemannianClassifier(depth=2),
    "batch norm": RiemannianClassifier(batch_norm=True),
    "AIM": RiemannianClassifier("spd-aim"),
}
CORRELATION_SETS = {"connectomes": connectomes, "abide": abide}
METRICS = "corr-ecm", "corr-olm", "spd-lem", "spd-lcm", "spd-pem", "spd-aim", "spd-bwm"


def tangent_space():
    return make_pipeline(TangentSpace(metric="riemann"), LogisticRegression(max_iter=2000))


def projection_kernel():
    def bases(x):
        return np.linalg.svd(x, full_matrices=False)[0][..., :10].reshape(len(x), -1)

    def kernel(a, b):
        a, b = (side.reshape(len(side), -1, 10) for side in (a, b))
        return (np.einsum("aip,biq->abpq", a, b, optimize=True) ** 2).sum((2, 3))

    return make_pipeline(FunctionTransformer(bases), SVC(C=10, kernel=kernel))


def test_score(model, problems: list[Problem]) -> float:
    scores = [
        clone(model).fit(x[training], y[training]).score(x[testing], y[testing])
        for x, y, training, testing, _ in problems
    ]
    return 100 * float(np.mean(scores))


def seeded_scores(model, problems: list[Problem]) -> list[float]:
    return [test_score(clone(model).set_params(random_state=seed), problems) for seed in SEEDS]


def validation_score(model, problems: list[Problem]) -> float:
    """Cross-validation in up to three folds, which sees the training parts only."""
    scores = []
    for x, y, training, _, groups in problems:
        own = None if groups is None else groups[training]
        folds = (
            StratifiedKFold(3, shuffle=True, random_state=0)
            if own is None
            else StratifiedGroupKFold(min(3, len(set(own))))
        )
        seeded = clone(model).set_params(random_state=0)
        scores += list(cross_val_score(seeded, x[training], y[training], groups=own, cv=folds))
    return 100 * float(np.mean(scores))


def over_seeds(scores: list[float]) -> dict:
    return {"Defaults": np.mean(scores), "Over seeds": f"{min(scores):.1f} to {max(scores):.1f}"}


def defaults(names):
    for name in names or [*COVARIANCE_SETS, "eth80"]:
        problems, baseline, model = (
            (eth80(), projection_kernel(), RiemannianClassifier("grassmann-onb", kind="signals"))
            if name == "eth80"
            else (COVARIANCE_SETS[name](), tangent_space(), RiemannianClassifier())
        )
        theirs, ours = test_score(baseline, problems), seeded_scores(model, problems)
        gain = f"{np.mean(ours) - theirs:+.1f}"
        yield {"Set": f"`{name}`", "Baseline": theirs, **over_seeds(ours), "Difference": gain}


def search(names):
    for name in names or COVARIANCE_SETS:
        problems = COVARIANCE_SETS[name]()
        tried = [key for key in CANDIDATES if key != "AIM" or problems[0].x.shape[-1] <= AIM_UP_TO]
        scores = {key: validation_score(CANDIDATES[key], problems) for key in tried}
        chosen = max(scores, key=lambda key: round(scores[key], 6))
        test = np.mean(seeded_scores(CANDIDATES[chosen], problems))
        each = {key: scores.get(key) for key in CANDIDATES}
        yield {"Set": f"`{name}`", **each, "Chosen": chosen, "Its test score": test}


def metrics(names):
    for name in names or CORRELATION_SETS:
        problems = CORRELATION_SETS[name]()
        baseline = over_seeds([test_score(tangent_space(), problems)])
        yield {"Set": f"`{name}`", "Geometry": "tangent space", **baseline, "CPU s a fit": None}
        for geometry in METRICS:
            model = RiemannianClassifier(geometry)
            test_score(clone(model).set_params(epochs=1), problems[:1])  # compile
            start = time.process_time()
            scores = seeded_scores(model, problems)
            seconds = (time.process_time() - start) / (len(SEEDS) * len(problems))
            where = {"Set": f"`{name}`", "Geometry": f"`{geometry}`"}
            yield where | over_seeds(scores) | {"CPU s a fit": seconds}


@click.command()
@click.argument("sets", nargs=-1)
@click.option("--search", "searching", is_flag=True, help="Choose a network for each set.")
@click.option("--metrics", "comparing", is_flag=True, help="Compare geometries on correlations.")
def main(sets, searching, comparing):
    """RiemannianClassifier's defaults against the usual baseline."""
    return (metrics if comparing else search if searching else defaults)(sets)
