"""Results on their way to files, as workers handle them.

One file may have more rows than a task can hold. So each chunk of results is saved by itself, as a
*part*, and the task that writes a file reads its parts one after another.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._atomic import replacing
from voxnear._files import writers
from voxnear._files.cloud import Fields, cast_exactly
from voxnear._files.las.reader import LasFile
from voxnear._files.las.writer import copy_las
from voxnear._files.paths import naming
from voxnear._files.readers import LAS
from voxnear.dask._reading import Source


def save_part(folder: Path, array: int, chunk: int, values: NDArray[Any]) -> None:
    with replacing(folder / f"{array}-{chunk}.npy") as file:  # a task may run twice at once
        np.save(file, values)


def load_part(folder: Path, array: int, chunk: int, rows: slice | None = None) -> NDArray[Any]:
    return np.array(np.load(folder / f"{array}-{chunk}.npy", mmap_mode="r")[rows or slice(None)])


class Changes(NamedTuple):
    """What a command does to the rows, as the numbers of its arrays of results."""

    added: Mapping[str, int] = {}
    keep: int | None = None
    points: int | None = None
    replaced: Mapping[str, int] = {}  # fields that keep their place and their type
    other_names: Mapping[str, str] = {}  # which PLY, and a file that has them all, also gets


class Parts(NamedTuple):
    """The results of one file: the number, the first row and the end of each of its chunks."""

    folder: Path
    chunks: Sequence[tuple[int, int, int]]

    def read(self, array: int, rows: slice) -> NDArray[Any]:
        pieces = [
            load_part(
                self.folder, array, chunk, slice(max(rows.start - begin, 0), rows.stop - begin)
            )
            for chunk, begin, end in self.chunks
            if begin <= rows.stop and rows.start <= end
        ]
        return np.concatenate(pieces)

    def fields(self, arrays: Mapping[str, int], rows: slice) -> Fields:
        return {name: self.read(array, rows) for name, array in arrays.items()}


class _ChangedLas(LasFile):
    """A file whose records have the new points and the replaced fields."""

    parts: Parts
    changes: Changes

    def records(
        self, begin: int = 0, end: int | None = None
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        header, changes = self.header, self.changes
        for rows, records in super().records(begin, end):
            if changes.points is not None and changes.keep is not None:
                is_kept = self.parts.read(changes.keep, rows)
                moved = self.parts.read(changes.points, rows)[is_kept] - header.fixed.offsets
                steps = cast_exactly(np.rint(moved / header.fixed.scales), np.int32)
                if steps is None:
                    raise ValueError(
                        f"{self.path}: its scale and offset do not reach the new points"
                    )
                for name, values in zip("XYZ", steps.T, strict=True):
                    records[name][is_kept] = values
            for name, values in self.parts.fields(changes.replaced, rows).items():
                is_standard = name in header.standard_fields
                (header.standard_view(records) if is_standard else records)[name][:] = values
            yield rows, records


def _copy(source: Source, path: Path, parts: Parts, changes: Changes, notes: list[str]) -> None:
    las = _ChangedLas(source.path, lambda _: None)
    # Steps of a scale cannot hold a mean, so such a field is added anew, as floats.
    scaled = {extra.name for extra in las.header.extras if extra.scaling and not extra.dtype.shape}
    replaced = {name: at for name, at in changes.replaced.items() if name not in scaled}
    added = {name: at for name, at in changes.replaced.items() if name in scaled} | {
        **changes.added
    }
    las.parts, las.changes = parts, changes._replace(replaced=replaced)

    def edit(rows: slice) -> tuple[NDArray[np.bool_] | None, Fields]:
        keep = None if changes.keep is None else parts.read(changes.keep, rows)
        return keep, parts.fields(added, rows)

    types = {name: values.dtype for name, values in parts.fields(added, slice(0, 0)).items()}
    with naming(source.path):
        copy_las(las, path, types, edit, notes.append)


def write_file(source: Source, path: Path, parts: Parts, changes: Changes) -> list[str]:
    """Writes the source with the changes, whole or not at all. Gives what should be warned of."""
    notes: list[str] = []
    if source.is_las and path.suffix.lower() in LAS:
        _copy(source, path, parts, changes, notes)
        return notes
    rows = slice(0, source.rows)
    cloud = source.read(None, 0, source.rows)
    has_names = path.suffix.lower() == ".ply" or cloud.fields.keys() >= {*changes.other_names}
    cloud.fields |= parts.fields({**changes.replaced, **changes.added}, rows)
    if has_names:
        cloud.fields |= {other: cloud.fields[name] for other, name in changes.other_names.items()}
    if changes.points is not None:
        cloud.points = parts.read(changes.points, rows)
    if changes.keep is not None:
        cloud = cloud.select(parts.read(changes.keep, rows))
    writers._WRITERS[path.suffix.lower()](path, cloud, notes.append)
    return notes
