"""PLY: text, and binary of both byte orders.

NumPy reads elements whose rows are all of one length, which is nearly all of them, in one step.
plyfile walks binary rows of differing lengths.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.readers.geometry import (
    NO_FACES,
    Integers,
    Mesh,
    check_holds,
    check_nothing_left,
    find_axes,
    stack_axes,
    triangulate,
)
from voxnear._files.readers.lines import (
    Lines,
    as_utf8,
    content_lines,
    decode,
    parse_columns,
    parse_word,
    quote,
    split_header,
    to_count,
)

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    name: code
    for code, names in [
        ("i1", "char int8"),
        ("u1", "uchar uint8"),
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
        match text.lower().split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(_Element(name, to_count(count, header.place(index))))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, dtype(kind), None))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f")[0] != "f"
            ):
                elements[-1].properties.append(_Property(name, dtype(kind), dtype(length)))
            case ["format" | "element" | "property", *_]:
                raise FormatError(f"{header.place(index)}: {quote(text)} is not valid here")
    return encoding, [element for element in elements if element.properties]


def _walk_text(lines: Lines, element: _Element) -> list[_Column]:
    """Text rows that hold lists."""
    values: list[list[float]] = [[] for _ in element.properties]
    lengths: list[list[int]] = [[] for _ in element.properties]
    for row, text in enumerate(lines.texts):
        words, place, at = text.split(), lines.place(row), 0
        for index, entry in enumerate(element.properties):
            length = 1
            if entry.length_dtype is not None and at < len(words):
                length = to_count(words[at], place)
                at += 1
            values[index] += [parse_word(word, place) for word in words[at : at + length]]
            lengths[index].append(length)
            at += length
        if at != len(words):
            raise FormatError(f"{place}: {quote(text)} does not have {at} values")
    return [
        _Column(np.array(v), np.array(n, np.int64)) for v, n in zip(values, lengths, strict=True)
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
    try:
        elements = plyfile.PlyData.read(path, mmap=False).elements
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
            yield [_Column(np.empty(0), np.empty(0, np.int64)) for _ in element.properties]
        elif equal := _read_equal_rows(body, element):
            yield equal[0]
            body = body[equal[1] :]
        else:
            yield from _read_ragged(path)[index:]
            return


def read_ply(path: Path, with_faces: bool) -> Mesh:
    header, body, body_line = split_header(as_utf8(path.read_bytes()), "end_header")
    encoding, elements = _parse_header(header)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise FormatError("the header has no element named vertex")
    wanted = {"vertex", "face"}.intersection(names) if with_faces else {"vertex"}
    if encoding == "ascii":
        reader = _read_text(content_lines(decode(bytes(body)), body_line), elements)
    else:
        reader = _read_binary(path, body, elements)
    columns = [next(reader) for _ in range(max(map(names.index, wanted)) + 1)]

    vertex = names.index("vertex")
    entries = elements[vertex].properties
    axes = find_axes([entry.name if entry.length_dtype is None else "list" for entry in entries])
    with np.errstate(all="ignore"):  # text that overflows its type is infinite
        declared = [np.promote_types(entries[axis].dtype, np.float32) for axis in axes]
        vertices = stack_axes(
            [
                columns[vertex][a].values.astype(t, copy=False)
                for a, t in zip(axes, declared, strict=True)
            ]
        )
    if "face" not in wanted or elements[face := names.index("face")].count == 0:
        return Mesh(vertices, NO_FACES)
    for entry, (corners, sizes) in zip(elements[face].properties, columns[face], strict=True):
        if entry.name in ("vertex_indices", "vertex_index") and sizes is not None:
            return Mesh(vertices, triangulate(sizes, corners, len(vertices), "face {}".format))
    raise FormatError("the element face has no list named vertex_indices")
