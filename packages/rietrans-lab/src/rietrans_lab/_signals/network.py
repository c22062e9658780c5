"""The members of a `SignalClassifier` together, each with its own view of a trial."""

import torch
from torch import Tensor

import rietrans
from rietrans.plugins import FrontEnd
from rietrans_lab._data.trials import Trials
from rietrans_lab._signals.learned import FORMAT_2_COURSE, RHYTHMS, Learned
from rietrans_lab._signals.sizes import Sizes
from rietrans_lab._signals.views import VIEWS, Covariance, Moments
from rietrans_lab._signals.whitening import RobustScaling

Member = Covariance | Learned | Moments
"""Its call gives the points of some trials, and `logits` reads them."""


class SignalNetwork(torch.nn.Module):
    """`logits(views(trials))` adds the members' logits with their `weights`.

    `covariances` are those of the training data. A model of `format_2` has the members of then.
    """

    def __init__(
        self,
        sizes: Sizes,
        front_end: type[FrontEnd] | None,
        covariances: Tensor,
        format_2: bool = False,
    ) -> None:
        super().__init__()
        self.sizes, self.rhythms = sizes, Learned(RHYTHMS, sizes)
        self.covariance = Covariance(sizes, front_end, covariances)
        self.scaling = None if format_2 else RobustScaling(sizes.channels)
        others: dict[str, Member] = (
            {"course": Learned(FORMAT_2_COURSE, sizes)}
            if format_2
            else {name: Moments(view, sizes) for name, view in VIEWS.items()}
        )
        for name, member in others.items():
            self.add_module(name, member)
        self.members: dict[str, Member] = {
            "covariance": self.covariance,
            "rhythms": self.rhythms,
            **others,
        }
        self.weights = torch.nn.Buffer(torch.ones(len(self.members)) / len(self.members))
        self.offset = torch.nn.Buffer(torch.zeros(sizes.classes), persistent=not format_2)
        self.double().eval().requires_grad_(False)

    def measure(self, trials: Trials) -> None:
        """Fit all that needs no labels, and draw the random filters."""
        self.rhythms.measure(trials)
        if self.scaling:
            self.scaling.measure(trials)
        for member, inputs in zip(self.members.values(), self.inputs(trials), strict=True):
            if isinstance(member, Moments):
                member.measure(inputs)

    def manifolds_for_domains(self) -> list[rietrans.Manifold]:
        return [member.manifold_for_domains for member in self.members.values()]

    def inputs(self, trials: Trials) -> list[Trials]:
        """Each member's."""
        scaled = self.scaling(trials) if self.scaling else trials
        return [scaled if isinstance(m, Moments) else trials for m in self.members.values()]

    def views(self, trials: Trials) -> list[Tensor]:
        return [m(x) for m, x in zip(self.members.values(), self.inputs(trials), strict=True)]

    def logits(self, views: list[Tensor]) -> Tensor:
        each = [m.logits(x) for m, x in zip(self.members.values(), views, strict=True)]
        return torch.stack(each, -1) @ self.weights + self.offset
