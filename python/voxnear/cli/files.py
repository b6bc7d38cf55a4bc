"""A command's inputs as one batch, and outputs that appear whole or not at all."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import _core
from voxnear._atomic import replacing
from voxnear._extras import need
from voxnear._files.crs import in_degrees
from voxnear._files.las.reader import LasFile
from voxnear._files.paths import naming, noting
from voxnear._files.readers import LAS, SUFFIXES, TABLES, Mesh, format_of, read_file
from voxnear._files.readers.request import Request
from voxnear.cli.options import UsageError
from voxnear.cli.report import Stages

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def request_for(
    path: Path, arguments: argparse.Namespace, inputs: Sequence[Path], **wanted: Any
) -> Request:
    """How to read one of a command's inputs. Among mixed files, --columns is for the tables."""
    bare = [each for each in inputs if each.suffix.lower() in (*TABLES, ".bin", ".npy")]
    return Request(
        columns=arguments.columns if path in bare or not bare else None,
        delimiter=arguments.delimiter,
        encoding=arguments.encoding,
        width=arguments.width,
        **wanted,
    )


def read_files(
    paths: Sequence[Path], arguments: argparse.Namespace, with_faces: bool, stages: Stages
) -> list[Mesh]:
    sizes = [path.stat().st_size for path in paths]
    meshes = []
    with stages("read", sum(sizes), "B") as advance:
        for path, size in zip(paths, sizes, strict=True):
            cloud, faces = read_file(path, request_for(path, arguments, paths, faces=with_faces))
            meshes.append(Mesh(cloud.points, faces))
            advance(size)
    return meshes


def warn_of_degrees(path: Path, crs: str | None) -> None:
    if crs is not None and in_degrees(crs):
        noting(path)("x and y are degrees, so distances are no lengths; project the file first")


def is_las(path: Path) -> bool:
    """Whether the file is LAS or LAZ, and so can be read a chunk at a time. A pipe cannot."""
    with naming(path):
        return path.is_file() and format_of(path) in LAS


def open_las(path: Path) -> LasFile:
    with naming(path):
        return LasFile(path, noting(path))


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


def check_not_a_cloud(output: Path | None, suffix: str) -> None:
    """Refuses the name of a cloud or a mesh for an output that is neither."""
    if output is not None and output.suffix.lower() in SUFFIXES:
        raise UsageError(
            f"argument -o: this command writes {suffix}, so give -o {output.with_suffix(suffix)};"
            f" to write points, use `voxnear downsample IN --voxel-size SIZE -o {output}`"
        )


def check_outputs(output: Path | None, plot: Path | None, inputs: Sequence[Path]) -> None:
    """Refuses, before any work, outputs that cannot be written or would destroy data."""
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
