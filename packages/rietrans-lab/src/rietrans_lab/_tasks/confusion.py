"""Reports which classes were taken for which."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from rietrans_lab._data.samples import Array
from rietrans_lab._formats.run_files import CONFUSION
from rietrans_lab._tasks.task import FoldResult


def all_answers(folds: list[FoldResult]) -> tuple[Array, Array]:
    """The true and the predicted ones, over all folds."""
    true, predicted = zip(*(result.answers for result in folds if result.answers), strict=True)
    return np.concatenate(true), np.concatenate(predicted)


def write_confusion(
    folder: Path, classes: Array, folds: list[FoldResult], title: str
) -> dict[str, Any]:
    """Draws the picture, and returns the counts for `metrics.json`."""
    from rietrans_lab._tasks.pictures import draw_confusion  # matplotlib is slow to import

    places = map(classes.searchsorted, all_answers(folds))
    counts = confusion_matrix(*places, labels=range(len(classes)))
    draw_confusion(folder / CONFUSION, counts, classes, title)
    return {"confusion": {"classes": classes.tolist(), "counts": counts.tolist()}}
