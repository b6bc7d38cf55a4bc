"""E57 and PTX: several scans in one file, each in its scanner's own frame and with its pose.

A ray that hit nothing is a NaN row, so that a scan keeps its grid.
"""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.checks import check_holds
from voxnear._files.cloud import Cloud, Fields, cast_exactly
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import Lines, content_lines, parse_columns, to_count
from voxnear._files.readers.request import Request
from voxnear._files.readers.text import open_text, quote, tidy

_CHUNK_ROWS = 1 << 16
_PTX_HEADER_LINES = 10
_PTX_FIELDS = {
    3: [],
    4: ["intensity"],
    6: ["red", "green", "blue"],
    7: ["intensity", "red", "green", "blue"],
    10: ["intensity", "red", "green", "blue", "normal_x", "normal_y", "normal_z"],
}
_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
_NORMALS = ["normal_x", "normal_y", "normal_z"]
_E57_NAMES = {
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
    "rowIndex": "row",
    "columnIndex": "column",
    "timeStamp": "time",
    **dict(zip(["nor:normalX", "nor:normalY", "nor:normalZ"], _NORMALS, strict=True)),
}


def _placed(
    local: Floats, fields: Fields, rotation: Floats, shift: Floats, scan: int, request: Request
) -> Cloud:
    """A chunk of a scan in the file's frame, with the wanted fields."""
    with np.errstate(all="ignore"):
        if all(name in fields for name in _NORMALS):
            turned = np.stack([fields[name] for name in _NORMALS], axis=1) @ rotation.T
            fields |= {n: turned[:, i].astype(fields[n].dtype) for i, n in enumerate(_NORMALS)}
        points = local @ rotation.T + shift
    return Cloud(points, request.pick([*fields.items(), ("scan", np.full(len(local), scan, "u4"))]))


def _joined(chunks: list[Cloud], request: Request, crs: str | None = None) -> Cloud:
    fields = {}
    for name in dict.fromkeys(name for chunk in chunks for name in chunk.fields):
        model = next(chunk.fields[name] for chunk in chunks if name in chunk.fields)
        if any(name not in chunk.fields for chunk in chunks):
            request.note(f"some scans have no {name}, which is 0 for their points")
        fields[name] = np.concatenate(
            [chunk.fields.pop(name, np.zeros(len(chunk), model.dtype)) for chunk in chunks]
        )
    return Cloud(np.concatenate([np.empty((0, 3)), *(c.points for c in chunks)]), fields, crs)


class _LineSource:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._next_number = 1

    def take(self, count: int) -> Lines:
        """The next lines that hold something. There are fewer only at the file's end."""
        taken = Lines([], [])
        while raw := list(islice(self._file, count - len(taken.texts))):
            more = content_lines(tidy("".join(raw), self._next_number), self._next_number)
            taken = Lines(taken.texts + more.texts, taken.numbers + more.numbers)
            self._next_number += len(raw)
        return taken


def _ptx_rows(lines: Lines) -> tuple[Floats, Fields]:
    """Points in the scanner's frame. Rays that hit nothing are 0 0 0, often with no colour."""
    widths = [len(text.split()) for text in lines.texts]
    width = max(widths)
    if width not in _PTX_FIELDS:
        row = widths.index(width)
        raise FormatError(f"{lines.place(row)}: {quote(lines.texts[row])} is no point of a PTX")
    if min(widths) < width:
        for row, text in enumerate(lines.texts):
            if widths[row] >= 3 and not "".join(text.split()[:3]).strip("-0.,"):
                lines.texts[row] += " 0" * (width - widths[row])
    table = parse_columns(lines, range(width), width)
    local = table[:, :3]
    local[(local == 0).all(axis=1)] = np.nan
    fields: Fields = {}
    for name, values in zip(_PTX_FIELDS[width], table.T[3:], strict=True):
        whole = cast_exactly(values, np.uint8) if name in ("red", "green", "blue") else None
        beyond = np.isfinite(values) & (abs(values) > np.finfo(np.float32).max)
        if beyond.any():
            row = int(beyond.argmax())
            raise FormatError(
                f"{lines.place(row)}: the {name} {values[row]} does not fit in float32"
            )
        fields[name] = values.astype(np.float32) if whole is None else whole
    return local, fields


def read_ptx(path: Path, request: Request) -> Cloud:
    chunks: list[Cloud] = []
    with open_text(path.open("rb"), request.encoding) as file:
        source, scan = _LineSource(file), 0
        while (header := source.take(_PTX_HEADER_LINES)).texts:
            columns = to_count(header.texts[0], header.place(0))
            check_holds(_PTX_HEADER_LINES, f"lines before scan {scan}", len(header.texts))
            rows = to_count(header.texts[1], header.place(1))
            # The matrix acts on rows, so its last row is the shift.
            matrix = parse_columns(header.part(6), range(4), width=4)
            if matrix[:, 3].tolist() != [0, 0, 0, 1]:
                raise FormatError(f"{header.place(6)}: the pose's last column is not 0, 0, 0, 1")
            for done in range(0, columns * rows, _CHUNK_ROWS):
                wanted = min(_CHUNK_ROWS, columns * rows - done)
                lines = source.take(wanted)
                if len(lines.texts) < wanted:
                    check_holds(columns * rows, f"points in scan {scan}", done + len(lines.texts))
                local, fields = _ptx_rows(lines)
                chunks.append(
                    _placed(local, fields, matrix[:3, :3].T, matrix[3, :3], scan, request)
                )
            scan += 1
    return _joined(chunks, request)


def _e57_pose(scan: Any) -> tuple[Floats, Floats]:
    def number(path: str, default: float = 0) -> float:
        return float(scan[path].value()) if scan.isDefined(path) else default

    quaternion = np.array(
        [number("pose/rotation/w", 1), *(number(f"pose/rotation/{a}") for a in "xyz")]
    )
    w, x, y, z = quaternion / np.linalg.norm(quaternion) if quaternion.any() else (1, 0, 0, 0)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rotation, np.array([number(f"pose/translation/{axis}") for axis in "xyz"])


def _e57_type(e57: Any, node: Any) -> np.dtype[Any] | None:
    """The type that holds a field's values, if they are numbers."""
    if isinstance(node, e57.IntegerNode):
        low, high = node.minimum(), node.maximum()
        fits = (np.dtype(code) for code in "BbHhIiq")
        return next(t for t in fits if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
    if isinstance(node, e57.FloatNode) and node.precision() == e57.E57_SINGLE:
        return np.dtype(np.float32)
    return np.dtype(np.float64) if isinstance(node, e57.FloatNode | e57.ScaledIntegerNode) else None


def _e57_chunks(
    e57: Any, image: Any, scan: Any, request: Request
) -> Iterator[tuple[Floats, Fields]]:
    records = scan["points"]
    prototype = e57.StructureNode(records.prototype())
    stored = [prototype.get(index).elementName() for index in range(prototype.childCount())]
    axes = next((names for names in (_CARTESIAN, _SPHERICAL) if set(names) <= set(stored)), None)
    if axes is None:
        raise FormatError(f"a scan has neither Cartesian nor spherical coordinates: {stored}")
    invalid = ("cartesian" if axes is _CARTESIAN else "spherical") + "InvalidState"
    types = {}
    for name in stored:
        if name in axes or name == invalid or not name.startswith(("cartesian", "spherical")):
            types[name] = _e57_type(e57, prototype[name]) if request.fields != [] else None
            if types[name] is None and name not in (*axes, invalid):
                del types[name]
                if request.fields is None:
                    request.note(f"the field {name} is not read: it holds no numbers")
    # pye57 takes the width of other integers wrongly, and float64 holds all that scanners write.
    arrays = {name: np.empty(_CHUNK_ROWS) for name in types}
    buffers = e57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(e57.SourceDestBuffer(image, name, array, _CHUNK_ROWS, True, True))
    if records.childCount() == 0:
        return
    reader, done = records.reader(buffers), 0
    try:
        while count := reader.read():
            done += count
            a, b, c = (arrays[name][:count] for name in axes)
            if axes is _SPHERICAL:
                a, b, c = a * np.cos(c) * np.cos(b), a * np.cos(c) * np.sin(b), a * np.sin(c)
            local = np.stack([a, b, c], axis=1)
            if invalid in arrays:
                local[arrays[invalid][:count] != 0] = np.nan
            others: dict[str, NDArray[Any]] = {
                _E57_NAMES.get(name, name): arrays[name][:count].astype(dtype)
                for name, dtype in types.items()
                if name not in (*axes, invalid)
            }
            yield local, others
    finally:
        reader.close()
    check_holds(records.childCount(), "points in a scan", done)


def read_e57(path: Path, request: Request) -> Cloud:
    e57 = need("pye57.libe57", "reading E57")
    try:
        image = e57.ImageFile(os.fsencode(path), "r")
        try:
            root = image.root()
            scans = root["data3D"] if root.isDefined("data3D") else []
            chunks = [
                _placed(local, fields, *pose, index, request)
                for index in range(len(scans))
                for pose in [_e57_pose(scans[index])]
                for local, fields in _e57_chunks(e57, image, scans[index], request)
            ]
            named = root.isDefined("coordinateMetadata")
            crs = root["coordinateMetadata"].value().strip() if named else ""
        finally:
            image.close()
    except (e57.E57Exception, RuntimeError, AttributeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise FormatError(f"the file is cut, corrupt or not E57: {cause}") from error
    return _joined(chunks, request, crs or None)
