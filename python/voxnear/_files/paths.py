"""A file's path as an argument, and in errors and warnings."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from voxnear._core import FormatError
from voxnear._files.cloud import FileWarning
from voxnear._warnings import warn


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a path, but is {path!r}")
    return Path(path)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before the message of a `FormatError`."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error.__cause__


def noting(path: Path) -> Callable[[str], None]:
    """A function that warns about this file."""
    return lambda text: warn(f"{path}: {text}", FileWarning)
