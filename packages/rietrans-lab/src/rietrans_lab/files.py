"""Writing a file whole or not at all, and the digest by which stored things are recognised.

It is internal to RieTrans's packages, which are released together and pin each other's version.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


@contextlib.contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """The system's complaint about a write names no file, or a draft; make it name this one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not the system's, such as a server's refusal
            raise OSError(f"{path}: {error}") from error
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    with errors_naming(path):
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def first_among(paths: Iterable[Path], others: Sequence[Path]) -> Path | None:
    """The first that is one of the others, under any name or link."""
    existing = [other for other in others if other.exists()]
    return next((p for p in paths if p.exists() and any(map(p.samefile, existing))), None)


def digest(parts: Iterable[str | bytes | NDArray[Any]]) -> str:
    """The SHA-256 of the parts end to end: text as UTF-8, and an array's entries in C order.

    Stored files hold these digests, so a caller must never change the parts that it gives.
    """
    sha = hashlib.sha256()
    for part in parts:
        data = np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else part
        sha.update(data.encode() if isinstance(data, str) else data)
    return sha.hexdigest()
