"""A command's inputs as one batch, and outputs that appear whole or not at all."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import _core
from voxnear._atomic import replacing
from voxnear._extras import need
from voxnear._files.readers import SUFFIXES, Mesh, read_geometry
from voxnear.cli.options import UsageError
from voxnear.cli.report import Stages

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def read_files(paths: Sequence[Path], with_faces: bool, stages: Stages) -> list[Mesh]:
    sizes = [path.stat().st_size for path in paths]
    meshes = []
    with stages("read", sum(sizes), "B") as advance:
        for path, size in zip(paths, sizes, strict=True):
            meshes.append(read_geometry(path, with_faces=with_faces))
            advance(size)
    return meshes


def join(arrays: Sequence[NDArray[Any]], dtype: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """The arrays as one, of the widest type among them, and its row splits."""
    return np.concatenate(arrays, dtype=dtype), np.cumsum([0, *map(len, arrays)], dtype=np.int64)


def _is_same_file(a: Path, b: Path) -> bool:
    return (
        a.samefile(b) if a.exists() and b.exists() else os.path.realpath(a) == os.path.realpath(b)
    )


def is_standard_output(path: Path | None) -> bool:
    """Whether the data goes where the report would."""
    try:
        return path is not None and os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def check_outputs(output: Path | None, plot: Path | None, inputs: Sequence[Path]) -> None:
    """Refuses, before any work, outputs that cannot be written or would destroy data."""
    if output is not None and output.suffix.lower() in SUFFIXES:
        raise UsageError(f"argument -o: {output} is named as a cloud or a mesh, which it is not")
    if plot is not None:
        if plot.suffix.lower() not in _PICTURE_SUFFIXES:
            raise UsageError(f"argument --plot: {plot} must end in {', '.join(_PICTURE_SUFFIXES)}")
        need("matplotlib", "--plot")
    taken = list(inputs)
    for path in filter(None, [output, plot]):
        if any(_is_same_file(path, other) for other in taken):
            raise UsageError(f"{path} is given twice, and writing it would destroy data")
        taken.append(path)
        if not path.is_fifo():  # closing a pipe would end its reader
            _core.AtomicFile(os.fsencode(path))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
