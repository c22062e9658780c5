"""Trains any network that turns samples into logits."""

import functools

import torch
from torch import Tensor

from rietrans_lab._fingerprint import Given
from rietrans_lab._loop import History, Session, descend
from rietrans_lab._recipe import Recipe
from rietrans_lab._runtime import evaluating

_SCORED_AT_ONCE = 256


def _indices(x: Tensor, labels: Tensor) -> Tensor:
    """The labels as int64, if there is a class index for each sample."""
    if not (isinstance(x, Tensor) and isinstance(labels, Tensor)):
        raise TypeError("x and labels must be tensors; convert them with torch.as_tensor")
    if not len(x) or labels.shape != (len(x),):
        raise ValueError(
            f"labels must hold one entry for each sample, of which there must be some; x is "
            f"{list(x.shape)} and labels is {list(labels.shape)}"
        )
    if labels.is_floating_point() or labels.min() < 0:
        raise ValueError(
            f"labels must be class indices, integers from 0; got {labels.dtype} from "
            f"{labels.min().item()}"
        )
    return labels.long()


def _logits(network: torch.nn.Module, x: Tensor, largest_label: int) -> Tensor:
    logits: Tensor = network(x)
    if logits.shape[:-1] != (len(x),) or logits.shape[-1] <= largest_label:
        raise ValueError(
            f"for {len(x)} samples and labels up to {largest_label}, the network must give logits "
            f"[{len(x)}, at least {largest_label + 1}], got {list(logits.shape)}"
        )
    return logits


def _sample_weights(class_weights: Tensor, labels: Tensor) -> Tensor:
    """Each sample's, with the mean 1."""
    if class_weights.ndim != 1 or len(class_weights) <= labels.max():
        raise ValueError(
            f"class_weights must have one entry for each class, got {list(class_weights.shape)}"
        )
    weights = class_weights[labels.cpu()]
    if not (class_weights.isfinite().all() and class_weights.min() >= 0 and weights.any()):
        raise ValueError("class_weights must be finite, not negative, and above 0 for some sample")
    return weights / weights.mean()


def accuracy(network: torch.nn.Module, x: Tensor, labels: Tensor) -> float:
    """The share of samples whose largest logit is their label's; NaN if any logit is.

    The network runs in evaluation mode, and is left in the mode that it had.
    """
    labels, device = _indices(x, labels).cpu(), next(network.parameters()).device
    parts, largest = x.split(_SCORED_AT_ONCE), int(labels.max())
    with evaluating(network):
        logits = torch.cat([_logits(network, part.to(device), largest).cpu() for part in parts])
    right = int((logits.argmax(-1) == labels).sum())
    return torch.nan if logits.isnan().any() else right / len(labels)


def train_classifier(
    network: torch.nn.Module,
    x: Tensor,
    labels: Tensor,
    recipe: Recipe,
    *,
    validation: tuple[Tensor, Tensor] | None = None,
    class_weights: Tensor | None = None,
    label_smoothing: float = 0.0,
    session: Session | None = None,
) -> History:
    """Minimise the cross-entropy of `network(x)` against class indices, on the network's device.

    `validation` is another `x` and `labels`, whose accuracy is recorded after each epoch.
    `class_weights` has one entry per class, and only their ratios matter.
    """
    session, device = session or Session(), next(network.parameters()).device
    labels = _indices(x, labels)
    largest, weights = int(labels.max()), torch.ones(len(labels))
    if class_weights is not None:
        class_weights = torch.as_tensor(class_weights, dtype=torch.float64, device="cpu")
        weights = _sample_weights(class_weights, labels)

    def loss(network: torch.nn.Module, batch: Tensor, _: torch.Generator) -> Tensor:
        own = session._team.share(batch)
        logits = _logits(network, x[own].to(device), largest)
        if class_weights is not None and len(class_weights) != logits.shape[-1]:
            raise ValueError(
                f"class_weights must have one entry for each class, got {len(class_weights)} for "
                f"{logits.shape[-1]} logits"
            )
        each = torch.nn.functional.cross_entropy(
            logits, labels[own].to(device), reduction="none", label_smoothing=label_smoothing
        )
        return each @ weights[own].to(each) / len(batch)

    given: Given = {
        "x": x,
        "labels": labels,
        "class_weights": weights,
        "label_smoothing": label_smoothing,
    }
    validate = None
    if validation:
        given |= {"validation labels": _indices(*validation), "validation x": validation[0]}
        validate = functools.partial(accuracy, network, *validation)
    return descend(network, len(labels), given, loss, validate, recipe, session)
