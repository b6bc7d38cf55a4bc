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
from voxnear._files.cloud import Cloud, cast_exactly
from voxnear._files.readers.lines import open_text, quote, tidy
from voxnear._files.readers.request import Request, distinct
from voxnear._files.readers.table.cells import MOST_LINES_IN_CELL, WHOLE, records
from voxnear._files.readers.table.layout import find_layout
from voxnear._files.readers.table.rows import Rows, TextInColumnError
from voxnear._files.spreadsheet import unguard

_BLOCK_CHARACTERS = 1 << 17
_HEAD_LINES = 1100
_IDENTIFIER = re.compile(r"0[0-9]+|-?[0-9]{16,}")  # which a float would change


def _blocks(path: Path, encoding: str | None) -> Iterator[tuple[str, int]]:
    """Whole lines that end outside quotes, with their first number."""
    number, size = 1, _BLOCK_CHARACTERS // 64  # the first block goes line by line
    with open_text(path.open("rb"), encoding) as file:
        while text := file.read(size) + file.readline():
            for more in islice(file, MOST_LINES_IN_CELL if text.count('"') % 2 else 0):
                text += more
                if more.count('"') % 2:
                    break
            yield tidy(text, number), number
            number, size = number + text.count("\n"), _BLOCK_CHARACTERS


def _field(name: str, values: NDArray[Any], sample: list[str]) -> NDArray[Any]:
    """Whole numbers as integers, other numbers as float64, and text as it was before saving."""
    texts = [text.strip() for text in values] if values.dtype == object else []
    if undecoded := next((t for t in (name, *texts) if re.search("[\udc80-\udcff]", t)), None):
        raise FormatError(f"{quote(undecoded)} is not UTF-8; give encoding=, such as 'cp1252'")
    if not texts:
        whole = cast_exactly(values, np.int64) if all(map(WHOLE.fullmatch, sample)) else None
        return values if whole is None else whole
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text) for text in texts):
        for dtype in (np.int64, np.uint64):
            with suppress(OverflowError):
                return np.array(texts).astype(dtype)
    return np.array(list(map(unguard, texts)), str)


def read_table(path: Path, request: Request) -> Cloud:
    blocks = _blocks(path, request.encoding)
    head = list(islice((record for block in blocks for record in records(*block)), _HEAD_LINES))
    layout = find_layout(head, request)
    names = distinct([unguard(name) for name in layout.names])
    samples = [[row[c] for row in layout.sample if c < len(row)] for c in range(len(names))]
    types: dict[int, type] = dict.fromkeys(layout.axes, float)
    for column, name in enumerate(names):
        if column not in types and request.wants(name):
            types[column] = object if any(map(_IDENTIFIER.fullmatch, samples[column])) else float
    while True:
        rows = Rows(layout, types)
        try:
            for block in _blocks(path, request.encoding):
                if not rows.add_plain(*block):
                    rows.add_lines(*block)
            break
        except TextInColumnError as found:
            types[found.args[0]] = object

    points = rows.finish()
    if rows.skipped:
        (number, line), more = min(rows.skipped), len(rows.skipped) - 1
        request.note(
            f"line {number}: {quote(line)} is skipped" + f", as are {more} more" * bool(more)
        )
    if layout.open_ended and request.fields is None:
        request.note(f"rows differ in length, so only their first {len(names)} values are read")
    fields = {}
    for column, parts in rows.columns.items():
        values = np.concatenate(parts)[: len(points)]
        if layout.names[column] or (values == values).any():  # a column of nothing is no field
            fields[names[column]] = _field(names[column], values, samples[column][: len(points)])
    return Cloud(points, fields)
