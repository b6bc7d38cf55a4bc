"""The Point Cloud Library's PCD: text, binary and compressed."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.checks import check_holds, check_nothing_left
from voxnear._files.cloud import Cloud, cast_exactly
from voxnear._files.readers.geometry import narrow_text, stack_axes
from voxnear._files.readers.lines import (
    Lines,
    as_declared,
    content_lines,
    parse_columns,
    split_header,
    to_count,
)
from voxnear._files.readers.request import Request
from voxnear._files.readers.text import decode, quote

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


def _read_text(lines: Lines, fields: list[_Field], points: int) -> list[NDArray[Any]]:
    check_holds(points, "points", len(lines.texts))
    if len(lines.texts) > points:
        raise FormatError(f"{lines.place(points)}: the header gives only {points} points")
    ends = list(accumulate(field.length for field in fields))
    check_holds(ends[-1], "values in a row", len(lines.texts[0]))
    columns = np.split(parse_columns(lines, range(ends[-1]), width=ends[-1]), ends[:-1], axis=1)
    for index, (field, end) in enumerate(zip(fields, ends, strict=True)):
        if field.dtype.kind != "f" and (np.abs(columns[index]) >= 1 << 53).any():
            with suppress(ValueError):  # whole numbers that float64 has rounded
                wanted = range(end - field.length, end)
                columns[index] = np.loadtxt(lines.texts, field.dtype, usecols=wanted, ndmin=2)
    return columns


def _read_binary(
    body: memoryview, fields: list[_Field], points: int, compressed: bool
) -> list[NDArray[Any]]:
    *offsets, row = accumulate((field.size for field in fields), initial=0)
    if compressed:  # field after field
        body = memoryview(_decompress(body, points * row))
    check_nothing_left(body[points * row :], row, points, "points")
    check_holds(points, "points", len(body) // row)
    return [
        np.ndarray(
            (points, field.length),
            field.dtype,
            body,
            at * points if compressed else at,
            (field.size if compressed else row, field.dtype.itemsize),
        )
        for field, at in zip(fields, offsets, strict=True)
    ]


def _named(field: _Field, values: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """A field as the cloud has it. PCL packs the channels of a colour into four bytes."""
    is_colour = field.name in ("rgb", "rgba") and field.size == field.dtype.itemsize == 4
    if values.dtype != field.dtype:  # text, where PCL prints a colour's bits as a whole number
        bits = cast_exactly(values, "<u4") if is_colour and (values >= 1 << 24).all() else None
        values = as_declared(values, field.dtype) if bits is None else bits
    if is_colour and values.itemsize == 4:
        blue, green, red, alpha = np.ascontiguousarray(values).view(np.uint8).T
        yield from [("red", red), ("green", green), ("blue", blue)]
        if field.name == "rgba":
            yield "alpha", alpha
    elif field.name != "_" and field.length > 0:
        yield field.name, values[:, 0] if field.length == 1 else values


def read_pcd(path: Path, request: Request) -> Cloud:
    header, body, body_line = split_header(path.read_bytes(), "DATA", request.encoding)
    fields, count, encoding = _parse_header(header)
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise FormatError(
            f"DATA must be ascii, binary or binary_compressed, but is {quote(encoding)}"
        )
    if encoding == "binary_compressed":
        fields = [field for field in fields if field.name != "_"]  # padding is not stored
    axes = request.find_axes([field.name for field in fields])
    if any(fields[axis].length != 1 for axis in axes):
        raise FormatError("x, y and z must each have a COUNT of 1")

    if count == 0:
        row = 1 if encoding == "ascii" else sum(field.size for field in fields)
        check_nothing_left(body, row, 0, "points")
        columns = [np.empty((0, field.length), field.dtype) for field in fields]
    elif encoding == "ascii":
        lines = content_lines(decode(bytes(body), "utf-8", body_line), body_line)
        columns = _read_text(lines, fields, count)
    else:
        columns = _read_binary(body, fields, count, encoding == "binary_compressed")
    points = stack_axes([columns[axis][:, 0] for axis in axes])
    if encoding == "ascii":
        points = narrow_text(points, [fields[axis].dtype for axis in axes])
    others = [] if request.fields == [] else [i for i in range(len(fields)) if i not in axes]
    return Cloud(points, request.pick(f for i in others for f in _named(fields[i], columns[i])))
