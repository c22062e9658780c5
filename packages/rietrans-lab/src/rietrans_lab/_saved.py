"""A model as two files: tensors in safetensors, and a description in JSON. Neither holds code."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from rietrans.plugins import PluginError
from rietrans_lab._formats import run_files
from rietrans_lab._formats.run_files import DESCRIPTION, TENSORS
from rietrans_lab._formats.source import Source
from rietrans_lab._links import saved as links
from rietrans_lab._links.model import LinkModel
from rietrans_lab._nodes import saved as nodes
from rietrans_lab._nodes.model import NodeModel
from rietrans_lab._samples import saved as samples
from rietrans_lab._tasks.descriptions import Description
from rietrans_lab.files import digest

Model = samples.SampleModel | LinkModel | NodeModel
FORMAT = 3
_REBUILDERS: dict[str, Callable[..., Model]] = {
    **dict.fromkeys(("classification", "regression", "signals"), samples.rebuild),
    "links": links.rebuild,
    "nodes": nodes.rebuild,
}


def _checksum(description: Description) -> str:
    """Of the content, so that line endings and indentation may change."""
    content = {key: value for key, value in description.items() if key != "checksum"}
    return digest([json.dumps(content, sort_keys=True)])


def save(model: Model, folder: Path, source: Source) -> None:
    """With what `predict` must know of how the training data was read."""
    if isinstance(model, LinkModel):
        content, tensors = links.describe(model)
    elif isinstance(model, NodeModel):
        content, tensors = nodes.describe(model)
    else:
        content, tensors = samples.describe(model)
        content |= {"domains_from": source.domains, "channels_last": source.channels_last}
    run_files.write_tensors(folder / TENSORS, tensors)
    head = {"format_version": FORMAT, "sha256": digest([(folder / TENSORS).read_bytes()])}
    run_files.write_json(
        folder / DESCRIPTION, head | {"checksum": _checksum(head | content)} | content
    )


def load(folder: str | os.PathLike[str]) -> Model:
    """The model that `rietrans train --out folder` saved. Nothing in its files is executed.

    Args:
        folder: Holds `model.json` and `model.safetensors`.

    Returns:
        A fitted `RiemannianClassifier`, or for links a `LinkModel`. After `--regress` it is a
        `RiemannianRegressor`, where learned filters won a `SignalClassifier`, and for classes of
        nodes a `NodeModel`.

    Examples:
        >>> import importlib.metadata, tempfile, click.testing, rietrans_lab
        >>> command = importlib.metadata.entry_points(group="console_scripts")["rietrans"].load()
        >>> train = "train digits --geometry euclidean --epochs 1 --out".split()
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = click.testing.CliRunner().invoke(command, [*train, run])  # as in a shell
        ...     model = rietrans_lab.load(run)
        >>> model.geometry, model.n_features_in_
        ('euclidean', 64)
    """
    return load_described(folder)[0]


def load_described(folder: str | os.PathLike[str]) -> tuple[Model, Description]:
    path, weights = Path(folder) / DESCRIPTION, Path(folder) / TENSORS
    if not path.is_file():
        raise FileNotFoundError(
            f"{folder} holds no {DESCRIPTION}; `rietrans train DATA --out {folder}` writes one, "
            "and finishes an interrupted run with --resume"
        )
    description = run_files.read_json(path)
    if "format_version" not in description:
        raise ValueError(f"{path} was not written by `rietrans train`")
    if (version := description["format_version"]) not in range(1, FORMAT + 1):
        raise ValueError(
            f"{path} has the format version {version!r}, but this rietrans-lab reads up to "
            f"{FORMAT}; upgrade it"
        )
    # Formats 1 and 2 have none, so one that is there also covers a changed version.
    if (version > 2 or "checksum" in description) and description.get("checksum") != _checksum(
        description
    ):
        raise ValueError(f"{path} is damaged or was edited: its checksum is wrong; restore it")
    if not weights.is_file():
        raise FileNotFoundError(f"{folder} holds no {TENSORS}; copy it along with {DESCRIPTION}")
    if digest([weights.read_bytes()]) != description.get("sha256"):
        raise ValueError(f"{weights} is damaged, cut short or from another run than {path}")
    try:
        rebuild = _REBUILDERS[description["task"]]
        return rebuild(description, run_files.read_tensors(weights)), description
    except PluginError:
        raise
    except (KeyError, TypeError, IndexError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ValueError(f"{path} does not describe its model ({reason}); was it edited?") from None
