"""OBJ, OFF and STL, with every vertex kept in the file's order."""

import re
import struct
from bisect import bisect_left
from pathlib import Path

import numpy as np

from voxnear._core import FormatError
from voxnear._files.checks import check_holds, check_nothing_left
from voxnear._files.readers.faces import triangulate
from voxnear._files.readers.geometry import NO_FACES, Floats, Mesh, stack_axes
from voxnear._files.readers.lines import Lines, content_lines, parse_columns, to_count
from voxnear._files.readers.request import Request
from voxnear._files.readers.text import decode, quote

_STL_HEADER_BYTES = 84
# A solid's name may hold any word, and ends with its line or at its first facet.
_STL_STATEMENT = re.compile(
    r"#.*|(?:end ?)?solid(?:(?!facet\s+normal).)*|vertex(?:\s+(?!vertex|end)\S+){0,3}|end ?loop"
)
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def _with_keyword(lines: Lines, keyword: str) -> Lines:
    """The lines that start with this word."""
    starts = (keyword + " ", keyword + "\t")
    rows = [row for row, text in enumerate(lines.texts) if (text + " ").startswith(starts)]
    return Lines([lines.texts[row] for row in rows], [lines.numbers[row] for row in rows])


def _parse_corners(words: list[str], lines: Lines, row: int) -> list[int]:
    try:
        return [int(word.partition("/")[0]) for word in words]
    except ValueError:
        raise FormatError(
            f"{lines.place(row)}: the corners of {quote(lines.texts[row])} are not whole numbers"
        ) from None


def _as_floats(corners: list[int]) -> Floats:
    try:
        return np.array(corners, np.float64)
    except OverflowError:
        return np.array([corner if abs(corner) < 1 << 40 else np.inf for corner in corners])


def _join_continued(text: str) -> str:
    """Joins lines that end in a backslash, adding empty ones so the rest keep their numbers."""
    if "\\\n" not in text:
        return text
    return re.sub(
        r"^[vf][ \t](.*\\\n)+.*",
        lambda found: found[0].replace("\\\n", " ") + "\n" * found[0].count("\n"),
        text,
        flags=re.M,
    )


def read_obj(path: Path, request: Request) -> Mesh:
    lines = content_lines(_join_continued(decode(path.read_bytes(), request.encoding)))
    vertex_lines = _with_keyword(lines, "v")
    if not vertex_lines.texts:
        raise FormatError("the file has no vertices: no line starts with v")
    vertices = parse_columns(vertex_lines, [1, 2, 3])
    if not request.faces:
        return Mesh(vertices, NO_FACES)
    faces = _with_keyword(lines, "f")
    sizes, corners = [], []
    for row, text in enumerate(faces.texts):
        polygon = _parse_corners(text.split()[1:], faces, row)
        if "-" in text:  # counted back from the last vertex so far
            so_far = bisect_left(vertex_lines.numbers, faces.numbers[row])
            polygon = [corner + so_far + 1 if corner < 0 else corner for corner in polygon]
        sizes.append(len(polygon))
        corners += polygon
    from_zero = _as_floats(corners) - 1
    return Mesh(vertices, triangulate(np.array(sizes), from_zero, vertices, faces.place))


def _unwrap(lines: Lines, vertices: int, faces: int) -> Lines:
    """The lines with each vertex and face on one. OFF lets them run over several."""
    joined = Lines([], [])
    missing = 0
    for text, number in zip(*lines, strict=True):
        words = text.split()
        if missing > 0:
            joined.texts[-1] += " " + text
        else:
            missing = 3 if len(joined.texts) < vertices else 0
            if vertices <= len(joined.texts) < vertices + faces:
                missing = 1 + to_count(words[0], f"line {number}")
            joined.texts.append(text)
            joined.numbers.append(number)
        missing -= len(words)
    return joined


def read_off(path: Path, request: Request) -> Mesh:
    lines = content_lines(decode(path.read_bytes(), request.encoding))
    # ModelNet's files have the counts right after the keyword, with no blank between.
    keyword = re.match(r"(?:ST)?C?N?OFF\s*(.*)", lines.texts[0], re.I) if lines.texts else None
    if keyword is None:
        raise FormatError("the file does not start with OFF")
    first = 1 if keyword[1] else 2
    counts = (keyword[1] or "".join(lines.texts[1:2])).split()
    if len(counts) < 2:
        raise FormatError("OFF is not followed by the numbers of vertices and faces")
    vertex_count, face_count = (to_count(word, lines.place(first - 1)) for word in counts[:2])
    body, end = lines.part(first), vertex_count + face_count
    if len(body.texts) > end:
        body = _unwrap(body, vertex_count, face_count)
    check_holds(end, "vertices and faces", len(body.texts))
    if str(len(body.texts) - end) not in ("0", *counts[2:3]):  # the edges are seldom listed
        raise FormatError(
            f"{body.place(end)}: the header gives only {vertex_count} vertices and"
            f" {face_count} faces"
        )
    vertices = parse_columns(body.part(0, vertex_count), [0, 1, 2])
    if not request.faces:
        return Mesh(vertices, NO_FACES)
    faces = body.part(vertex_count, end)
    sizes, corners = [], []
    for row, text in enumerate(faces.texts):
        words = text.split()
        sizes.append(to_count(words[0], faces.place(row)))
        if len(words) <= sizes[-1]:
            raise FormatError(
                f"{faces.place(row)}: {quote(text)} does not have {sizes[-1]} corners"
            )
        corners += _parse_corners(words[1 : 1 + sizes[-1]], faces, row)  # a colour may follow
    return Mesh(vertices, triangulate(np.array(sizes), _as_floats(corners), vertices, faces.place))


def _stl_statements(text: str) -> Lines:
    """Each vertex and each end of a loop or a solid, on whatever lines they lie."""
    statements, number, at = Lines([], []), 1, 0
    for found in _STL_STATEMENT.finditer(text):
        if found[0].startswith("#"):
            continue
        number += text.count("\n", at, found.start())
        at = found.start()
        statements.texts.append(" ".join(found[0].replace("end ", "end", 1).split()))
        statements.numbers.append(number)
    return statements


def _read_text_stl(text: str) -> Mesh:
    lines = _stl_statements(text.lower())
    if not lines.texts[-1].startswith("endsolid"):
        last = text.rstrip().count("\n") + 1
        raise FormatError(f"the file is cut: line {last} is its last, and is not endsolid")
    is_vertex = np.array([statement.startswith("vertex") for statement in lines.texts])
    vertex_lines = _with_keyword(lines, "vertex")
    ends = _with_keyword(lines, "endloop")
    sizes = np.diff(np.cumsum(is_vertex)[[text == "endloop" for text in lines.texts]], prepend=0)
    if (wrong := np.flatnonzero(sizes != 3)).size:
        raise FormatError(f"{ends.place(wrong[0])}: a facet has {sizes[wrong[0]]} vertices, not 3")
    if len(vertex_lines.texts) != 3 * len(sizes):
        raise FormatError(f"{vertex_lines.place(3 * len(sizes))}: a facet has no endloop")
    vertices = parse_columns(vertex_lines, [1, 2, 3])
    if len(vertices) == 0 and re.search(r"facet\s+normal", text, re.I):
        raise FormatError("the file has facets, but no vertices")
    return Mesh(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))


def read_stl(path: Path, request: Request) -> Mesh:
    """Three vertices for each facet, as stored. The faces cost nothing, so they always come."""
    data = path.read_bytes()
    held = (len(data) - _STL_HEADER_BYTES) // _STL_FACET.itemsize
    facets = struct.unpack_from("<I", data, 80)[0] if held >= 0 else 0
    if facets != held:  # a binary file may start with "solid" too
        try:
            text = decode(data, request.encoding)
        except FormatError:
            text = ""
        if re.match(r"(\s|#.*\n)*solid", text, re.I):
            return _read_text_stl(text)
    check_holds(_STL_HEADER_BYTES, "bytes before the facets", len(data))
    check_holds(facets, "facets", held)
    end = _STL_HEADER_BYTES + facets * _STL_FACET.itemsize
    check_nothing_left(memoryview(data)[end:], _STL_FACET.itemsize, facets, "facets")
    corners = np.frombuffer(data, _STL_FACET, facets, _STL_HEADER_BYTES)["corners"].reshape(-1, 3)
    vertices = stack_axes([corners[:, axis] for axis in range(3)])
    return Mesh(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))
