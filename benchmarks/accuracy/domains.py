"""What centring each domain is worth. It needs pyRiemann."""

import functools

import click
import numpy as np
from pyriemann.tangentspace import TangentSpace
from pyriemann.transfer import TLCenter, encode_domains
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.subjects.public_sets import covariances
from benchmarks.subjects.signal_sets import SIGNAL_SETS, across_people, emg
from rietrans_lab import RiemannianClassifier, SignalClassifier


def _pyriemann(x, y, training, testing, groups, centre: bool) -> float:
    if centre:
        target = str(groups[testing[0]])
        # The labels only carry the domains; the centring doesn't look at them.
        x = TLCenter(target).fit_transform(*encode_domains(x, 0 * y, groups.astype(str)))
    model = make_pipeline(TangentSpace(), LogisticRegression(max_iter=2000))
    return model.fit(x[training], y[training]).score(x[testing], y[testing])


def _ours(estimator, seed, x, y, training, testing, groups, centre: bool) -> float:
    known, new = (groups[rows] if centre else None for rows in (training, testing))
    model = estimator(random_state=seed).fit(x[training], y[training], domains=known)
    return model.score(x[testing], y[testing], domains=new)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(["emg", "ssvep_exo", "mamem"]))
@click.option("--seed", default=0, show_default=True)
def main(names: tuple[str, ...], seed: int):
    """The next recording of emg, and a new person of the others, without and with centring."""
    for name in names or ("emg", "ssvep_exo", "mamem"):
        problems = emg() if name == "emg" else across_people(SIGNAL_SETS[name]())
        raw = problems[0].x
        methods = {
            "pyRiemann": (_pyriemann, covariances(raw)),
            "RiemannianClassifier": (functools.partial(_ours, RiemannianClassifier, seed), raw),
            "SignalClassifier": (functools.partial(_ours, SignalClassifier, seed), raw),
        }
        for method, (score, x) in methods.items():
            without, centred = 100 * np.array(
                [[score(x, *p[1:], centre) for p in problems] for centre in (False, True)]
            )
            yield {
                "Set": f"`{name}`",
                "Method": method,
                "Without": without.mean(),
                "Centred": centred.mean(),
                "Lower for": f"{(centred < without).sum()} of {len(problems)}",
            }
