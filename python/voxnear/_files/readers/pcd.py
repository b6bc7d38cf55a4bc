"""The Point Cloud Library's PCD: text, binary and compressed."""

import struct
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.readers.geometry import (
    Floats,
    check_holds,
    check_nothing_left,
    find_axes,
    precision_of,
    stack_axes,
)
from voxnear._files.readers.lines import (
    Lines,
    as_utf8,
    content_lines,
    decode,
    parse_columns,
    quote,
    split_header,
    to_count,
)

_TYPES = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
# LZF's longest match copies 264 bytes and takes 3.
_LZF_MOST_GROWTH = 88


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length: int

    @property
    def size(self) -> int:
        return self.length * self.dtype.itemsize


def _parse_header(header: Lines) -> tuple[list[_Field], int, str]:
    """The fields, the number of points and the encoding. Old versions leave entries out."""
    entries = {words[0].upper(): words[1:] for words in map(str.split, header.texts)}
    names = entries.get("FIELDS") or entries.get("COLUMNS", [])

    def per_field(key: str, default: str) -> list[str]:
        values = entries.get(key, [default] * len(names))
        if len(values) != len(names):
            raise FormatError(f"{key} has {len(values)} entries, but FIELDS has {len(names)}")
        return values

    def count(key: str, default: str = "") -> int:
        return to_count(" ".join(entries.get(key, [default])), key)

    fields = []
    for name, kind, size, length in zip(
        names, per_field("TYPE", "F"), per_field("SIZE", "4"), per_field("COUNT", "1"), strict=True
    ):
        if (code := kind.lower() + size) not in _TYPES:
            raise FormatError(f"the field {quote(name)} has the unknown type {quote(kind + size)}")
        fields.append(_Field(name, np.dtype("<" + code), to_count(length, "COUNT")))
    points = count("POINTS") if "POINTS" in entries else count("WIDTH") * count("HEIGHT", "1")
    return fields, points, " ".join(entries.get("DATA", [])).lower()


def _decompress(body: memoryview, expected: int) -> bytes:
    check_holds(8, "bytes of sizes", len(body))
    packed, size = struct.unpack_from("<II", body)
    check_holds(packed, "compressed bytes", len(body) - 8)
    if size != expected or size > _LZF_MOST_GROWTH * packed:
        raise FormatError(
            f"the header's points take {expected} bytes, but the data claims {size} from {packed}"
        )
    try:
        data = need("lzf", "reading compressed PCD").decompress(bytes(body[8 : 8 + packed]), size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise FormatError("the compressed data is corrupt")
    return bytes(data)


def read_pcd(path: Path) -> Floats:
    header, body, body_line = split_header(as_utf8(path.read_bytes()), "DATA")
    fields, points, encoding = _parse_header(header)
    if encoding == "binary_compressed":
        fields = [field for field in fields if field.name != "_"]  # padding is not stored
    axes = find_axes([field.name for field in fields])
    if any(fields[axis].length != 1 for axis in axes):
        raise FormatError("x, y and z must each have a COUNT of 1")
    precision = precision_of([fields[axis].dtype for axis in axes])
    offsets = [0, *accumulate(field.size for field in fields)]

    if encoding == "ascii":
        lines = content_lines(decode(bytes(body)), body_line)
        check_holds(points, "points", len(lines.texts))
        if len(lines.texts) > points:
            raise FormatError(f"{lines.place(points)}: the header gives only {points} points")
        columns = [0, *accumulate(field.length for field in fields)]
        table = parse_columns(lines, [columns[axis] for axis in axes], width=columns[-1])
        return table.astype(precision)
    if encoding == "binary" or points == 0:
        check_nothing_left(body[points * offsets[-1] :], offsets[-1], points, "points")
    if points == 0:
        return np.empty((0, 3), precision)
    if encoding == "binary":
        check_holds(points, "points", len(body) // offsets[-1])
        return stack_axes(
            [np.ndarray(points, fields[a].dtype, body, offsets[a], (offsets[-1],)) for a in axes]
        )
    if encoding == "binary_compressed":  # field after field
        data = _decompress(body, points * offsets[-1])
        return stack_axes(
            [np.frombuffer(data, fields[a].dtype, points, points * offsets[a]) for a in axes]
        )
    raise FormatError(f"DATA must be ascii, binary or binary_compressed, but is {quote(encoding)}")
