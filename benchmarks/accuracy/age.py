"""Regression on connectomes. It needs pyRiemann."""

import click
import numpy as np
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.subjects.public_sets import folder
from rietrans_lab import RiemannianRegressor


@click.command()
def main():
    """The mean absolute error of the age on abide, in five folds."""
    data = np.load(folder("abide") / "abide.npz")
    x, y, folds = data["x"].astype(float), data["age"], KFold(5, shuffle=True, random_state=0)
    models = {
        "tangent space, RidgeCV": make_pipeline(TangentSpace(), RidgeCV(np.logspace(-2, 4, 25))),
        "RiemannianRegressor": RiemannianRegressor(random_state=0),
    }
    for name, model in models.items():
        errors = -cross_val_score(model, x, y, cv=folds, scoring="neg_mean_absolute_error")
        yield {"Method": name, "Years off": errors.mean()}
