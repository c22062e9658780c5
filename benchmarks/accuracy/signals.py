"""Accuracy on raw signals. It needs pyRiemann; MiniRocket needs aeon, and EEGNet braindecode."""

import time

import click
import numpy as np
from sklearn.metrics import get_scorer

from benchmarks.subjects import signal_baselines as baselines
from benchmarks.subjects.signal_sets import SCORED_BY_AUC, SIGNAL_SETS
from rietrans_lab import SignalClassifier

METHODS = {
    "ours": lambda seed: SignalClassifier(random_state=seed),
    "tangent-space": baselines.tangent_space,
    "filter-bank": baselines.filter_bank,
    "erp-covariances": baselines.erp_covariances,
    "xdawn": baselines.xdawn,
    "minirocket": baselines.minirocket,
    "eegnet": baselines.eegnet,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SIGNAL_SETS)))
@click.option("--method", type=click.Choice(list(METHODS)), default="ours", show_default=True)
@click.option("--seed", "seeds", multiple=True, default=[0, 1, 2], show_default=True)
def main(names, method, seeds):
    """A set's test score over the seeds, and the mean CPU time of a fit."""
    for name in names or SIGNAL_SETS:
        problems, scores, seconds = SIGNAL_SETS[name](), [], []
        scorer = get_scorer("roc_auc" if name in SCORED_BY_AUC else "accuracy")
        for seed in seeds:
            for x, y, training, testing, _ in problems:
                start = time.process_time()
                model = METHODS[method](seed).fit(x[training], y[training])
                seconds.append(time.process_time() - start)
                scores.append(100 * scorer(model, x[testing], y[testing]))
        by_seed = np.reshape(scores, (len(seeds), -1)).mean(1)
        yield {
            "Set": f"`{name}`",
            method: by_seed.mean(),
            "Over seeds": f"{by_seed.min():.1f} to {by_seed.max():.1f}",
            "One fit, CPU seconds": np.mean(seconds),
        }
