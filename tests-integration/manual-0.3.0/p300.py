"""P300 under MOABB's conventions: five folds within a session, scored by the ROC AUC.

The argument is an .npz with epochs `x` [N, channels, time], `y` of 1 for a target, and the
`subject` and `session` of each. With MOABB, `P300().get_data(dataset)` gives such epochs instead.
"""

import sys

import numpy as np
from pyriemann.estimation import XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from rietrans_lab import SignalClassifier

with np.load(sys.argv[1]) as data:
    first = (data["subject"] == data["subject"][0]) & (data["session"] == data["session"][0])
    x, labels = data["x"][first].astype(float), np.where(data["y"][first], "Target", "NonTarget")

# MOABB's evaluations take this dictionary as it is: `evaluation.process(pipelines)`.
pipelines = {
    "Xdawn": make_pipeline(
        XdawnCovariances(2, estimator="oas"), TangentSpace(), LogisticRegression()
    ),
    "RieTrans": SignalClassifier(random_state=0),
}
folds = StratifiedKFold(5, shuffle=True, random_state=0)
for name, pipeline in pipelines.items():
    accuracy = cross_val_score(pipeline, x, labels, cv=folds, scoring="roc_auc").mean()
    print(f"{name}: ROC AUC {accuracy:.1%}")

model = pipelines["RieTrans"].fit(x, labels)
print("each member alone:", {name: round(auc, 2) for name, auc in model.held_out_scores_.items()})
print("the strongest source, by channel:", model.patterns_[0].round(2))
