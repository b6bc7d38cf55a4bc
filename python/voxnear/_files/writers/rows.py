"""PLY, PCD and CSV: a header that names the columns, and then the rows."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxnear._atomic import replacing
from voxnear._files.cloud import Cloud, Fields, row_chunks
from voxnear._files.spreadsheet import guard
from voxnear._files.writers.columns import Note, fit_columns, split_columns

_PLY_TYPES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_PCD_TYPES = [*_PLY_TYPES, "i8", "u8"]
_COLOURS = ("blue", "green", "red", "alpha")  # as PCL packs them


def _axes(cloud: Cloud, note: Note) -> Fields:
    if cloud.crs is not None:
        note("the CRS is not written: only LAS and LAZ can hold it")
    narrow = cloud.points.dtype.kind == "f" and cloud.points.itemsize <= 4
    return dict(zip("xyz", np.asarray(cloud.points, "<f4" if narrow else "<f8").T, strict=True))


def _one_word(name: str) -> str:
    """Printable ASCII without blanks or a comment's #. PCD takes a lone underscore for padding."""
    return re.sub(r"^_$|[^!\"$-~]", "_", name)[:200] if name.strip("_ ") else f"field{len(name)}"


def _write_binary(path: Path, header: list[str], columns: Fields) -> None:
    dtype = np.dtype([(name, each.dtype, each.shape[1:]) for name, each in columns.items()])
    with replacing(path) as file:
        file.write("".join(line + "\n" for line in header).encode("ascii"))
        for rows in row_chunks(len(columns["x"])):
            records = np.empty(rows.stop - rows.start, dtype)
            for name, values in columns.items():
                records[name] = values[rows]
            file.write(records.view(np.uint8).data)


def _cells(values: NDArray[Any]) -> list[Any]:
    """Numbers in the fewest digits that give them back, and text that stays text."""
    if values.dtype.kind in "biuf":
        narrow = values.dtype.kind == "f" and values.itemsize < 8
        wide = values.astype(str).astype(np.float64) if narrow else values
        cells: list[Any] = (wide.astype(np.uint8) if wide.dtype == bool else wide).tolist()
        return cells
    texts = (
        v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.tolist()
    )
    return list(map(guard, texts))


def _lines(rows: Iterable[Iterable[Any]], **style: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **style).writerows(rows)
    return text.getvalue().encode(errors="replace")


def _write_text(file: BinaryIO, columns: list[NDArray[Any]], **style: Any) -> None:
    for rows in row_chunks(len(columns[0])):
        file.write(_lines(zip(*(_cells(each[rows]) for each in columns), strict=True), **style))


def write_ply(path: Path, cloud: Cloud, note: Note) -> None:
    columns = _axes(cloud, note)
    columns |= fit_columns(split_columns(cloud.fields), list(_PLY_TYPES), _one_word, "xyz", note)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(cloud)}",
        *(f"property {_PLY_TYPES[each.dtype.str[1:]]} {name}" for name, each in columns.items()),
        "end_header",
    ]
    _write_binary(path, header, columns)


def _with_packed_colour(fields: Fields, as_text: bool) -> Fields:
    """8-bit red, green and blue as the one field that PCL and Open3D take for a colour."""
    channels = [
        name
        for name in _COLOURS
        if name in fields and fields[name].dtype == np.uint8 and fields[name].ndim == 1
    ]
    if tuple(channels[:3]) != _COLOURS[:3] or "rgb" in fields or "rgba" in fields:
        return fields
    packed = np.zeros((len(fields["red"]), 4), np.uint8)
    for index, name in enumerate(channels):
        packed[:, index] = fields[name]
    name, dtype = ("rgba", "<u4") if len(channels) == 4 else ("rgb", "<u4" if as_text else "<f4")
    others = {name: values for name, values in fields.items() if name not in channels}
    return {name: packed.view(dtype)[:, 0], **others}


def write_pcd(path: Path, cloud: Cloud, note: Note) -> None:
    columns = _axes(cloud, note)
    # Open3D's legacy reader takes binary float64 for zeros, and gives no error.
    as_text = columns["x"].itemsize == 8
    fields = _with_packed_colour(cloud.fields, as_text).items()
    columns |= fit_columns(fields, _PCD_TYPES, _one_word, "xyz", note)
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        "VERSION 0.7",
        "FIELDS " + " ".join(columns),
        "SIZE " + " ".join(str(each.itemsize) for each in columns.values()),
        "TYPE " + " ".join(each.dtype.kind.upper() for each in columns.values()),
        "COUNT " + " ".join(str(int(np.prod(each.shape[1:]))) for each in columns.values()),
        f"WIDTH {len(cloud)}",
        "HEIGHT 1",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {len(cloud)}",
        "DATA ascii" if as_text else "DATA binary",
    ]
    if not as_text:
        return _write_binary(path, header, columns)
    with replacing(path) as file:
        file.write("".join(line + "\n" for line in header).encode("ascii"))
        return _write_text(file, [each for _, each in split_columns(columns)], delimiter=" ")


def write_csv(path: Path, cloud: Cloud, note: Note) -> None:
    columns = _axes(cloud, note)
    columns |= fit_columns(split_columns(cloud.fields), None, str.strip, "xyz", note)
    texts = [each for each in columns.values() if each.dtype.kind not in "biuf"]
    # A spreadsheet in a country of decimal commas splits at semicolons, unless they are quoted.
    is_plain = not texts and all(re.fullmatch(r"\w+", name) for name in columns)
    quoting = csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_NONNUMERIC
    with replacing(path) as file:
        if not all("".join(part).isascii() for part in (columns, *map(_cells, texts))):
            file.write(codecs.BOM_UTF8)  # without which Excel takes it for an 8-bit file
        file.write(_lines([map(guard, columns)], quoting=quoting))
        _write_text(file, list(columns.values()), quoting=quoting)
