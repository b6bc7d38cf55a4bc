"""PLY: text, and binary of both byte orders.

NumPy reads elements whose rows are all of one length, which is nearly all of them, in one step.
plyfile walks binary rows of differing lengths.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.checks import check_holds, check_nothing_left
from voxnear._files.cloud import Cloud
from voxnear._files.readers.faces import triangulate, unroll_strips
from voxnear._files.readers.geometry import NO_FACES, Integers, narrow_text, stack_axes
from voxnear._files.readers.lines import (
    Lines,
    as_declared,
    content_lines,
    parse_columns,
    parse_word,
    split_header,
    to_count,
)
from voxnear._files.readers.request import Request
from voxnear._files.readers.text import decode, quote

_CORNER_LISTS = ("vertex_indices", "vertex_index")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    name: code
    for code, names in [
        ("i1", "char int8"),
        ("u1", "uchar uint8 bool"),
        ("i2", "short int16"),
        ("u2", "ushort uint16"),
        ("i4", "int int32"),
        ("u4", "uint uint32"),
        ("i8", "int64"),
        ("u8", "uint64"),
        ("f4", "float float32"),
        ("f8", "double float64"),
    ]
    for name in names.split()
}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None  # of a list


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


class _Column(NamedTuple):
    """A property's values, row after row, and for a list the length of each row's."""

    values: NDArray[Any]
    lengths: Integers | None = None


def _parse_header(header: Lines) -> tuple[str, list[_Element]]:
    encoding = ""
    elements: list[_Element] = []

    def dtype(name: str) -> np.dtype[Any]:
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name])

    for index, text in enumerate(header.texts):
        words = text.split()
        match text.lower().split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(_Element(name, to_count(count, header.place(index))))
            case ["property", kind, _, *_] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(" ".join(words[2:]), dtype(kind), None))
            case ["property", "list", length, kind, _] if (
                elements and kind in _TYPES and _TYPES.get(length, "f")[0] != "f"
            ):
                elements[-1].properties.append(_Property(words[-1], dtype(kind), dtype(length)))
            case ["format" | "element" | "property", *_]:
                raise FormatError(f"{header.place(index)}: {quote(text)} is not valid here")
    return encoding, [element for element in elements if element.properties]


def _walk_text(lines: Lines, element: _Element) -> list[_Column]:
    """Text rows that hold lists."""
    # VCGLIB writes other colours after a face's corners than it declares. They are not needed.
    loose = element.name == "face" and len(element.properties) > 1
    loose = loose and element.properties[0].name.lower() in _CORNER_LISTS
    values: list[list[float]] = [[] for _ in element.properties]
    lengths: list[list[int]] = [[] for _ in element.properties]
    for row, text in enumerate(lines.texts):
        words, place, at = text.split(), lines.place(row), 0
        for index, entry in enumerate(element.properties[: 1 if loose else None]):
            length = 1
            if entry.length_dtype is not None and at < len(words):
                length = to_count(words[at], place)
                at += 1
            values[index] += [parse_word(word, place) for word in words[at : at + length]]
            lengths[index].append(length)
            at += length
        if at > len(words) or (at < len(words) and not loose):
            raise FormatError(f"{place}: {quote(text)} does not have {at} values")
    return [
        _Column(np.array(v), None if entry.length_dtype is None else np.array(n, np.int64))
        for entry, v, n in zip(element.properties, values, lengths, strict=True)
    ]


def _read_text_element(lines: Lines, element: _Element) -> list[_Column]:
    entries = element.properties
    if all(entry.length_dtype is None for entry in entries):
        table = parse_columns(lines, range(len(entries)), width=len(entries))
        return [_Column(values) for values in table.T]
    if len(entries) == 1 and all(text[:2] == "3 " for text in lines.texts):  # only triangles
        return [
            _Column(parse_columns(lines, [1, 2, 3], width=4).ravel(), np.full(element.count, 3))
        ]
    return _walk_text(lines, element)


def _read_text(lines: Lines, elements: list[_Element]) -> Iterator[list[_Column]]:
    at = 0
    for element in elements:
        check_holds(element.count, f"rows of {element.name}", len(lines.texts) - at)
        at += element.count
    if at < len(lines.texts):
        raise FormatError(f"{lines.place(at)}: the header gives only {at} rows")
    at = 0
    for element in elements:
        yield _read_text_element(lines.part(at, at + element.count), element)
        at += element.count


def _read_equal_rows(body: memoryview, element: _Element) -> tuple[list[_Column], int] | None:
    """The columns and bytes of a binary element, if every list is as long as in the first row."""
    layout = []
    size = 0
    for entry in element.properties:
        length = 1
        if entry.length_dtype is not None:
            if size + entry.length_dtype.itemsize > len(body):
                return None
            length = max(int(np.frombuffer(body, entry.length_dtype, 1, size)[0]), 0)
            size += entry.length_dtype.itemsize
        layout.append((entry, size, length))
        size += length * entry.dtype.itemsize
    if element.count * size > len(body):
        return None
    columns = []
    for entry, at, length in layout:
        strides = (size, entry.dtype.itemsize)
        values = np.ndarray((element.count, length), entry.dtype, body, at, strides).reshape(-1)
        lengths = None
        if (kind := entry.length_dtype) is not None:
            lengths = np.ndarray(element.count, kind, body, at - kind.itemsize, (size,))
            if (lengths != length).any():
                return None
        columns.append(_Column(values, lengths))
    return columns, element.count * size


def _read_ragged(path: Path) -> list[list[_Column]]:
    """Every element of a binary file."""
    plyfile = need("plyfile", "reading PLY with polygons of several sizes")
    header, end, body = path.read_bytes().partition(b"end_header")
    header = re.sub(rb"(?m)^property bool\b", b"property uchar", header)
    header = re.sub(rb"[\x80-\xff]", b"?", header)  # plyfile takes only ASCII, even in comments
    try:
        elements = plyfile.PlyData.read(io.BytesIO(header + end + body), mmap=False).elements
    except (plyfile.PlyParseError, ValueError) as error:
        raise FormatError(f"the file is cut or corrupt: {error}") from error

    def column(rows: NDArray[Any]) -> _Column:
        if rows.dtype != object:
            return _Column(rows)
        return _Column(np.concatenate([[], *rows]), np.array([len(row) for row in rows], np.int64))

    return [[column(e[entry.name]) for entry in e.properties] for e in elements if e.properties]


def _check_nothing_left(rest: memoryview, elements: list[_Element]) -> None:
    vertex = next(element for element in elements if element.name == "vertex")
    row_bytes = sum(entry.dtype.itemsize for entry in vertex.properties)
    check_nothing_left(rest, row_bytes, sum(element.count for element in elements), "rows")


def _read_binary(path: Path, body: memoryview, elements: list[_Element]) -> Iterator[list[_Column]]:
    left = len(body)
    for element in elements:
        least = sum((p.length_dtype or p.dtype).itemsize for p in element.properties)
        check_holds(element.count, f"rows of {element.name}", left // least)
        left -= element.count * least
    if all(
        p.length_dtype is None for element in elements if element.count for p in element.properties
    ):
        _check_nothing_left(body[len(body) - left :], elements)
    for index, element in enumerate(elements):
        if element.count == 0:
            yield [_Column(np.empty(0, entry.dtype)) for entry in element.properties]
        elif equal := _read_equal_rows(body, element):
            yield equal[0]
            body = body[equal[1] :]
        else:
            yield from _read_ragged(path)[index:]
            return


def _cloud_of(element: _Element, columns: list[_Column], is_text: bool, request: Request) -> Cloud:
    entries = element.properties
    axes = request.find_axes([entry.name for entry in entries])
    if any(entries[axis].length_dtype is not None for axis in axes):
        raise FormatError("x, y and z must be numbers, but one is a list")
    points = stack_axes([columns[axis].values for axis in axes])
    if is_text:
        points = narrow_text(points, [entries[axis].dtype for axis in axes])
    fields = []
    for index, (entry, (values, lengths)) in enumerate(zip(entries, columns, strict=True)):
        if index in axes or request.fields == []:
            continue
        if lengths is not None and len(lengths) > 0:
            if lengths.min() != lengths.max():
                request.note(f"the property {entry.name} is not read: its lists differ in length")
                continue
            values = values.reshape(len(lengths), lengths[0])
        fields.append((entry.name, as_declared(values, entry.dtype) if is_text else values))
    return Cloud(points, request.pick(fields))


def _faces_of(element: _Element, columns: list[_Column], cloud: Cloud) -> Integers:
    for entry, (corners, sizes) in zip(element.properties, columns, strict=True):
        if entry.name.lower() in _CORNER_LISTS and sizes is not None:
            if element.name == "tristrips":
                return unroll_strips(sizes, corners, cloud.points)
            return triangulate(sizes, corners, cloud.points, "face {}".format)
    raise FormatError(f"the element {element.name} has no list named vertex_indices")


def read_ply(path: Path, request: Request) -> tuple[Cloud, Integers]:
    header, body, body_line = split_header(path.read_bytes(), "end_header", request.encoding)
    encoding, elements = _parse_header(header)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise FormatError("the header has no element named vertex")
    vertex = names.index("vertex")
    kinds = ("face", "tristrips") if request.faces else ()
    surfaces = [index for index, e in enumerate(elements) if e.name in kinds and e.count > 0]
    if encoding == "ascii":
        lines = content_lines(decode(bytes(body), "utf-8", body_line), body_line)
        reader = _read_text(lines, elements)
    else:
        reader = _read_binary(path, body, elements)
    columns = [next(reader) for _ in range(max([vertex, *surfaces]) + 1)]
    cloud = _cloud_of(elements[vertex], columns[vertex], encoding == "ascii", request)
    faces = [_faces_of(elements[index], columns[index], cloud) for index in surfaces]
    return cloud, np.concatenate([NO_FACES, *faces])
