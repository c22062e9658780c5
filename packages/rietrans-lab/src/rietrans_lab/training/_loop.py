"""The one training loop: Adam over shuffled batches, in one process or several, resumable."""

import copy
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rietrans_lab.training._checkpoint import Checkpoint, History
from rietrans_lab.training._fingerprint import DataAndOptions, fingerprint
from rietrans_lab.training._recipe import Recipe
from rietrans_lab.training._runtime import generators
from rietrans_lab.training._team import Team

Loss = Callable[[torch.nn.Module, Tensor, torch.Generator], Tensor]
"""From the network, a batch's indices and a generator: this process's part of the mean loss."""


@dataclass(frozen=True, kw_only=True)
class Session:
    """The circumstances of training, which don't change its result.

    Args:
        progress: Called after each epoch, with the epochs done and the most that there will be.
        checkpoint: Where the state is kept. If that file exists, training goes on from it. It is
            refused for another recipe or loss, and for other data, which is told by 1,024 entries
            of each tensor. It restores torch's generators, so that dropout goes on as it would
            have.

    Examples:
        >>> from rietrans_lab.training import Recipe, Session, train_classifier
        >>> session = Session(progress=lambda done, epochs: print(done, "of", epochs))
        >>> x, labels = torch.randn(20, 3), torch.arange(20) % 2
        >>> _ = train_classifier(torch.nn.Linear(3, 2), x, labels, Recipe(2), session=session)
        1 of 2
        2 of 2
    """

    progress: Callable[[int, int], object] = lambda done, epochs: None
    checkpoint: str | os.PathLike[str] | None = None
    _team: Team = field(default_factory=Team, repr=False)

    def _part(self, name: str) -> "Session":
        """For one of several trainings that make a model, with a checkpoint beside this one's."""
        if not self.checkpoint:
            return self
        path = Path(self.checkpoint)
        return replace(self, checkpoint=path.with_stem(f"{path.stem}+{name}"))


def _optimiser(network: torch.nn.Module, recipe: Recipe) -> tuple[torch.optim.Adam, list[str]]:
    """Adam, and the parameters' names in the order by which it numbers their states."""
    parameters = dict(network.named_parameters())
    if unknown := [name for name in recipe.gains if name not in parameters]:
        raise ValueError(
            f"gains names {unknown[0]!r}, but the network's parameters are {', '.join(parameters)}"
        )
    # On a GPU Adam updates a whole group with each launch, so there are as few as can be.
    alike: dict[tuple[float, float], list[str]] = {}
    for name, parameter in parameters.items():
        gain, decays = recipe.gains.get(name, 1.0), name.endswith("weight") and parameter.ndim > 1
        alike.setdefault((gain, decays * recipe.weight_decay / gain**2), []).append(name)
    groups = [
        {"params": [parameters[name] for name in names], "gain": gain, "weight_decay": decay}
        for (gain, decay), names in alike.items()
    ]
    adam = torch.optim.Adam(groups, recipe.learning_rate, amsgrad=recipe.amsgrad)
    return adam, [name for names in alike.values() for name in names]


def _diverged(epoch: int, recipe: Recipe) -> ValueError:
    return ValueError(
        f"the loss became NaN or infinite in epoch {epoch + 1}; try a learning rate below "
        f"{recipe.learning_rate:g}, look for extreme outliers in the data, and test a plugin's "
        "geometry with `rietrans check`"
    )


def _epochs_since_best(scores: list[float]) -> int:
    """The epochs since the best score."""
    return len(scores) - 1 - int(np.argmax(scores)) if scores else 0


def train_network(
    network: torch.nn.Module,
    count: int,
    given: DataAndOptions,
    loss: Loss,
    validate: Callable[[], float] | None,
    recipe: Recipe,
    session: Session,
) -> History:
    """Train `network` in place on `count` samples, and leave it in evaluation mode.

    `given` identifies the training to its checkpoint. `validate` scores the network as it is, and
    `recipe.patience` takes the highest score for the best.
    """
    team, (optimiser, names) = session._team, _optimiser(network, recipe)
    path = Path(session.checkpoint) if session.checkpoint else None
    identity = fingerprint(recipe, {"samples": count, **given}) if path else {}
    if recipe.patience and not validate:
        raise ValueError("patience needs validation data, whose score tells when to stop")
    if count < team.size:
        raise ValueError(f"{team.size} processes can't share {count} samples; start fewer")
    history, best = History(), dict[str, Tensor]()
    drawn_from = generators(next(network.parameters()).device)

    def save(path: Path, best: dict[str, Tensor], moments: dict[str, dict[str, Tensor]]) -> None:
        states = {kind: generator.get_state() for kind, generator in drawn_from.items()}
        Checkpoint(identity, history, network.state_dict(), best, moments, states).write(path)

    if path and (saved := team.run_in_leader(lambda: Checkpoint.read(path, identity))):
        network.load_state_dict(saved.network)
        for kind in drawn_from.keys() & saved.generators:
            drawn_from[kind].set_state(saved.generators[kind])
        if not saved.optimiser:
            network.eval()
            return saved.history
        moments = {names.index(name): state for name, state in saved.optimiser.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        history, best = saved.history, saved.best
        del saved, moments

    parallel, next_save = team.parallel(network), 0.0
    steps = min(math.ceil(count / (recipe.batch_size or count)), max(1, count // max(2, team.size)))
    for epoch in range(len(history.loss), recipe.epochs):
        if _epochs_since_best(history.validation) >= (recipe.patience or math.inf):
            break
        # Each epoch has a seed of its own, so a checkpoint needn't hold this generator.
        (seed,) = np.random.SeedSequence([recipe.seed, epoch]).generate_state(1)
        generator, losses = torch.Generator().manual_seed(int(seed)), []
        network.train()
        for step, batch in enumerate(
            torch.randperm(count, generator=generator).tensor_split(steps)
        ):
            angle = math.pi * (epoch + step / steps) / recipe.epochs if recipe.cosine else 0
            for group in optimiser.param_groups:
                group["lr"] = group["gain"] * recipe.learning_rate * (1 + math.cos(angle)) / 2
            optimiser.zero_grad()
            with torch.enable_grad():
                part = loss(parallel, batch, generator)
                (part * team.size).backward()  # the processes' gradients are averaged
            optimiser.step()
            losses.append(part.detach())
        history.loss.append(sum(team.gather(torch.stack(losses).mean().item())))
        finite = all(parameter.isfinite().all() for parameter in network.parameters())
        if not (finite and math.isfinite(history.loss[-1])):
            raise _diverged(epoch, recipe)

        network.eval()
        if validate:
            history.validation.append(team.run_in_leader(validate))
            if math.isnan(history.validation[-1]):
                raise _diverged(epoch, recipe)
            if recipe.patience and not _epochs_since_best(history.validation):
                best = copy.deepcopy(network.state_dict())
        if path and team.leads and (start := time.monotonic()) >= next_save:
            state = {names[index]: own for index, own in optimiser.state_dict()["state"].items()}
            save(path, best, state)
            next_save = start + max(1, 20 * (time.monotonic() - start))  # at most 5% of the time
        session.progress(epoch + 1, recipe.epochs)

    if best:
        network.load_state_dict(best)
    network.eval().zero_grad()
    if path and team.leads:
        save(path, {}, {})
    return history
