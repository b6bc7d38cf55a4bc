"""Many files as one lazy cloud."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import Cloud
from voxnear._files.crs import crs_name, same_crs
from voxnear._files.las.reader import LasFile
from voxnear._files.paths import as_path, naming, noting
from voxnear._files.readers import LAS, format_of, read_quietly
from voxnear._files.readers.request import Columns, Request
from voxnear.dask._arguments import DEFAULT_ROWS, positive
from voxnear.dask._graph import Graph, Piece

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Source(NamedTuple):
    """What a file holds. `like` has its types and its CRS, and none of its rows."""

    path: Path
    options: dict[str, Any]
    is_las: bool
    rows: int
    like: Cloud
    notes: list[str]

    def read(self, fields: Sequence[str] | None, begin: int, end: int) -> Cloud:
        """Some rows of LAS, or all of another format."""
        with naming(self.path):
            if self.is_las:
                cloud = LasFile(self.path).read(fields, begin, end)
            else:
                cloud = _read_whole(self.path, fields, self.options)[0]
            if len(cloud) != end - begin:
                raise FormatError("the file has changed since it was opened")
        return cloud


def _read_whole(
    path: Path, fields: Sequence[str] | None, options: dict[str, Any]
) -> tuple[Cloud, list[str]]:
    request = Request(fields, whole=True, **options)
    return read_quietly(path, request)[0], request.notes


def _describe(path: Path, options: dict[str, Any]) -> Source:
    notes: list[str] = []
    with naming(path):
        if path.is_fifo():
            raise FormatError("a pipe cannot be read more than once; save it to a file")
        if format_of(path) in LAS and options.get("columns") is None:
            las = LasFile(path, notes.append)
            las.read((), 0, 1)  # which checks the count of a LAZ file, before it sizes a graph
            none = las.read(None, 0, 0)
            return Source(
                path, options, True, len(las), Cloud(none.points, none.fields, none.crs), notes
            )
        cloud, notes = _read_whole(path, None, options)
    return Source(path, options, False, len(cloud), cloud.select(np.empty(0, int)), notes)


def files_in(paths: Paths) -> list[Path]:
    """The paths, with the LAS and LAZ files of a folder in its place, sorted by name."""
    files = []
    for path in map(
        as_path, paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    ):
        if not path.is_dir():
            files.append(path)
        elif found := sorted(each for each in path.iterdir() if _is_listed(each)):
            files += found
        else:
            raise ValueError(f"the folder {path} has no LAS or LAZ files")
    if not files:
        raise ValueError("paths must name at least one file")
    return files


def _is_listed(path: Path) -> bool:
    return path.suffix.lower() in LAS and not path.name.startswith(".") and not path.is_dir()


def _read_chunk(source: Source, fields: tuple[str, ...], begin: int, end: int, dtype: Any) -> Piece:
    cloud = source.read(fields, begin, end)
    return cloud.points.astype(dtype, copy=False), *(cloud.fields[name] for name in fields)


class Survey:
    """Files whose rows, in turn, are one cloud. No chunk has rows of two files."""

    def __init__(
        self, paths: Sequence[Path], options: Callable[[Path], dict[str, Any]], chunk_size: int
    ) -> None:
        graph = Graph()
        tasks = [graph.add(_describe, path.absolute(), options(path)) for path in paths]
        self.sources: list[Source] = graph.compute(tasks)
        self.chunks: list[tuple[int, int, int]] = []  # a file, and the rows in it
        for at, source in enumerate(self.sources):
            step = chunk_size if source.is_las else source.rows or 1
            begins = range(0, source.rows, step)
            self.chunks += [(at, begin, min(begin + step, source.rows)) for begin in begins]
            for note in source.notes:
                noting(source.path)(note)
        self.chunks = self.chunks or [(0, 0, 0)]  # an array needs one

    def crs(self) -> tuple[Path, str | None]:
        """The first file that names a CRS, and that. Files in another raise a `ValueError`."""
        named = {each.like.crs: each.path for each in self.sources[::-1] if each.like.crs}
        first = next((each for each in self.sources if each.like.crs), self.sources[0])
        for crs, path in named.items():
            if first.like.crs and not same_crs(first.like.crs, crs):
                raise ValueError(
                    f"the CRSs differ: {first.path} is in {crs_name(first.like.crs)}, but {path}"
                    f" is in {crs_name(crs)}; reproject one"
                )
        return first.path, first.like.crs

    def read(self, fields: Sequence[str] = ()) -> list[Any]:
        """Dask arrays of the points, and of these fields, which all files have in one type."""
        dtype = np.result_type(*{each.like.points.dtype for each in self.sources})
        like: list[NDArray[Any]] = [self.sources[0].like.fields[name] for name in fields]
        graph = Graph()
        blocks = [
            graph.add(_read_chunk, self.sources[at], tuple(fields), begin, end, dtype)
            for at, begin, end in self.chunks
        ]
        sizes = [end - begin for _, begin, end in self.chunks]
        return graph.arrays(blocks, sizes, [np.empty((0, 3), dtype), *like])


def read_points(
    paths: Paths,
    *,
    chunk_size: int = DEFAULT_ROWS,
    columns: Columns | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    width: int | None = None,
) -> Any:
    """The rows of some files in turn, as a lazy `[N, 3]` Dask array.

    Args:
        paths: a file, a folder of LAS and LAZ files, or several of those. Workers must see them
            under the same absolute paths. The files may overlap.
        chunk_size: the most rows that a task reads of LAS, LAZ or COPC, which may be of any size.
            A file of another format is one chunk, and is read once now to count its rows.
        columns, delimiter, encoding, width: as for `voxnear.read_points`.

    Raises:
        FormatError: a file, which the message names, is corrupt. Damage among the points of LAS and
            LAZ shows only when they are read.
        ValueError: the files name different CRSs, or an argument is not as described.
    """
    options: Any = {
        "columns": columns,
        "delimiter": delimiter,
        "encoding": encoding,
        "width": width,
    }
    Request(**options)
    survey = Survey(files_in(paths), lambda _: options, positive(chunk_size, "chunk_size"))
    survey.crs()
    return survey.read()[0]
