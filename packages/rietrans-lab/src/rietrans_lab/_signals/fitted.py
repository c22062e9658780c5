"""What the fit of a `SignalClassifier` leaves behind."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rietrans.plugins import Kind
from rietrans_lab._data.samples import Array
from rietrans_lab._data.trials import Trials, as_trials
from rietrans_lab._estimator.domains import Domains
from rietrans_lab._estimator.fitted import Fitted
from rietrans_lab._signals.network import SignalNetwork
from rietrans_lab._signals.patterns import Patterns


@dataclass(kw_only=True)
class FittedSignals(Fitted):
    """Its data is `Trials`."""

    network: SignalNetwork
    shape: tuple[int, ...]
    """Of a training sample, with the longest time."""
    patterns: Patterns
    scores: dict[str, float]

    @property
    def kind(self) -> Kind:
        return "signals"

    def data(self, x: Any, estimator: str) -> Trials:
        (x, rate), own = self.montage.pick(x), self.montage.rate
        if own and rate and abs(rate / own - 1) > 1e-3:
            raise ValueError(
                f"x has {rate:g} samples a second, but the filters were learned at {own:g}; "
                "resample it"
            )
        trials, shape = as_trials(self.preparation.apply(x, "signals"))
        if len(self.shape) == 1 == len(shape) - 1 and shape[1:] != self.shape:
            raise ValueError(
                f"X has {shape[1]} features, but {estimator} is expecting {self.shape[0]} features "
                "as input; give trials of another length as [N, 1, time]"
            )
        if trials.x.shape[1] != (channels := self.network.sizes.channels) or shape[-1] < 2:
            raise ValueError(
                f"the model takes trials of {channels} channels, [N, {channels}, time], but x has "
                f"shape {list(shape)}; give it the channels that it was trained on, and a first "
                "axis even for one trial"
            )
        return trials

    def count(self, data: Trials) -> int:
        return len(data.x)

    def at(self, data: Trials, rows: Array) -> Trials:
        return data.at(rows)

    def levels(self, data: Trials) -> Array:
        return (data.centred().x.square().sum(-1) / data.ends[:, 0]).sqrt().numpy()

    def divided(self, data: Trials, factors: Array) -> Trials:
        return Trials(data.x / torch.tensor(factors)[:, None], data.lengths)

    @torch.no_grad()
    def views(self, data: Trials) -> list[Tensor]:
        return list(map(torch.cat, zip(*map(self.network.views, data.parts()), strict=True)))

    def head(self, views: list[Tensor]) -> Tensor:
        return self.network.logits(views)

    def outputs(self, data: Trials, domains: Domains | None) -> Tensor:
        if domains:
            return super().outputs(data, domains)
        # Only centring needs all points at once, and they are larger than most trials.
        return torch.cat([self.head(self.network.views(part)) for part in data.parts()])
