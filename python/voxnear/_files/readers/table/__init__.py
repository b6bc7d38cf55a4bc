"""XYZ, CSV and TXT files, as scanners, scripts and spreadsheets write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import Cloud
from voxnear._files.readers.request import Request, distinct
from voxnear._files.readers.table.cells import numbered_lines, value_of, with_point
from voxnear._files.readers.table.layout import Layout
from voxnear._files.readers.table.rows import Rows
from voxnear._files.readers.text import open_text, quote, tidy
from voxnear._files.spreadsheet import unguard

_BLOCK_CHARACTERS = 1 << 17
_MOST_LINES_IN_CELL = 100
_NOT_WHOLE = re.compile(r"\0(?! *(0|[-+]?[1-9][0-9]*) *(\0|\Z))")
_IDENTIFIER = re.compile(r"\0 *(0[0-9]+|-?[0-9]{16,}) *(\0|\Z)")  # which a float would change


def _blocks(path: Path, encoding: str | None) -> Iterator[tuple[str, int]]:
    """Whole lines that end outside quotes, with their first number."""
    number, size = 1, _BLOCK_CHARACTERS // 64  # the first block goes line by line
    with open_text(path.open("rb"), encoding) as file:
        while text := file.read(size) + file.readline():
            for more in islice(file, _MOST_LINES_IN_CELL if text.count('"') % 2 else 0):
                text += more
                if more.count('"') % 2:
                    break
            yield tidy(text, number), number
            number, size = number + text.count("\n"), _BLOCK_CHARACTERS


def _floats(part: str, marks: str) -> NDArray[Any]:
    with suppress(ValueError):
        return np.loadtxt(["0" + with_point(part, marks)], float, None, "\0", ndmin=1)[1:]
    return np.array([value_of(cell.strip() or "nan", marks) for cell in part.split("\0")[1:]])


def _field(parts: list[str], marks: str) -> NDArray[Any]:
    """A column, from parts with a NUL before each cell, in the first type that loses nothing."""
    for dtype in () if any(map(_NOT_WHOLE.search, parts)) else (np.int64, np.uint64):
        with suppress(OverflowError, ValueError):
            return np.concatenate([np.array(part.split("\0")[1:], dtype) for part in parts])
    numbers = np.concatenate([_floats(part, marks) for part in parts])
    if numbers.dtype == float and not any(map(_IDENTIFIER.search, parts)):
        return numbers
    return np.array([unguard(cell.strip()) for part in parts for cell in part.split("\0")[1:]])


def read_table(path: Path, request: Request) -> Cloud:
    lines = (line for block in _blocks(path, request.encoding) for line in numbered_lines(*block))
    layout = Layout(lines, request)
    names = distinct([unguard(name) for name in layout.names])
    wanted = [at for at, name in enumerate(names) if at not in layout.axes and request.wants(name)]
    rows = Rows(layout, wanted)
    for block in _blocks(path, request.encoding):
        if not rows.add_plain(*block):
            rows.add_lines(*block)
    cloud = Cloud(rows.finish())
    if rows.skipped:
        more = len(rows.skipped) - 1
        request.note(f"{rows.skipped[0]} is skipped" + f", as are {more} more" * bool(more))
    if layout.open_ended and request.fields is None:
        request.note(f"rows differ in length, so only their first {len(names)} values are read")
    for at, parts in rows.fields.items():
        texts = (text for text in (names[at], *parts) if not text.isascii())
        if bad := re.search("[^\0]{0,30}[\udc80-\udcff]", "\0".join(texts)):
            raise FormatError(f"{quote(bad[0])} is not UTF-8; give encoding=, such as 'cp1252'")
        if layout.names[at] or any(part.strip("\0 ") for part in parts):
            cloud.fields[names[at]] = _field(parts, layout.marks)
    return cloud
