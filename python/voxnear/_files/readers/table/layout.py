"""A table's delimiter, header, first row and decimal mark, from its first lines."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from voxnear._core import FormatError
from voxnear._files.readers.request import Columns, Request
from voxnear._files.readers.table.cells import TWO_READINGS, UNIT, Line, is_number, value_of
from voxnear._files.readers.table.columns import choose_axes, find_axes, is_sentence

_HEAD_LINES = 1100
# pandas heads the columns of a bare array with their numbers, and its index with nothing.
_NUMBERED_COLUMNS = re.compile(r'\A(?:"")?([,;\t])("?)0\2\1\2(?:1)\2\1\2(?:2)\2(?=\1|$)')


def _choose_delimiter(texts: list[str]) -> str:
    """The one that gives the most lines three numbers. Tabs that only align columns are blanks."""

    def score(delimiter: str) -> tuple[int, int, bool]:
        counts = [Line(0, text, delimiter).count_numbers() for text in texts[-50:]]
        points = sum(count >= 3 for count in counts)
        return points, 0 if points else sum(counts), delimiter in "".join(texts)

    best = max(";\t|, ", key=score)
    tabbed = [text.strip() for text in texts if "\t" in text.strip()]
    widths = {len(UNIT.sub("", text).split()) for text in tabbed}
    return " " if best == "\t" and len(widths) == 1 and "\t\t" in "".join(tabbed) else best


def _find_start(lines: list[Line], columns: Columns | None) -> tuple[Line | None, int]:
    """The header that names the axes, and the index of the first row."""
    header = None
    for at, line in enumerate(lines):
        numbers, filled = line.count_numbers(), sum(map(bool, line.cells))
        is_under = header and not header.is_comment
        # A title may hold a few numbers. Only units may come between a header and its rows.
        is_row = numbers > (bool(line.count) if is_under else max(1, filled / 2))
        is_row = is_row or (numbers >= 3 and bool(line.delimiter != " " or columns))
        if re.match(r"\s*ncols\s+[0-9]", line.text, re.I):
            raise FormatError(f"line {line.number}: this is a raster of heights, not of points")
        if all(find_axes(line.names(), columns)):
            header = header if is_under and line.is_comment else line
        elif (is_under and line.is_hashed and numbers >= 3) if line.is_comment else is_row:
            # A line such as "origin 0 0 0" is no row if a header follows it.
            below = [] if is_under or is_number(line.cells[0]) else lines[at : at + 20]
            if all(each.is_comment or not all(find_axes(each.names(), columns)) for each in below):
                return header, at
    if header is None:
        raise FormatError("no line holds the three numbers of a point")
    return header, len(lines)


def _find_marks(rows: list[Line], later: Iterator[tuple[int, str]], axes: list[int]) -> str:
    """The decimal mark that the first coordinate with one shows, after that of thousands if any."""
    delimiter = rows[0].delimiter
    comma = re.compile(r'"[-+.\d]+,' if delimiter == "," else r"\d,\d")
    lines = chain(rows, (Line(*each, delimiter) for each in later if comma.search(each[1])))
    for cell in (cell for line in lines for axis in axes for cell in line.cells[axis : axis + 1]):
        mark = "".join(mark for mark in ".," if value_of(cell, mark) is not None)
        if len(mark) == 1 and (delimiter == ";" or not TWO_READINGS.fullmatch(cell)):
            grouped = (c for row in rows for c in row.cells if "." in c and "," in c)
            return ".,".replace(mark, "") + mark if any(map(is_number, grouped)) else mark
    return "."


class Layout:
    """Rows start with `first`, and have `least` to `len(names)` cells, or more if `open_ended`."""

    def __init__(self, numbered: Iterator[tuple[int, str]], request: Request) -> None:
        head, columns = list(islice(numbered, _HEAD_LINES)), request.columns
        head[:1] = [(at, _NUMBERED_COLUMNS.sub(r"\1x\1y\1z", text)) for at, text in head[:1]]
        self.delimiter = request.delimiter or _choose_delimiter([text for _, text in head])
        lines = [Line(*each, self.delimiter) for each in head]
        self.header, at = _find_start(lines, columns)
        self.first = first = lines[at] if lines[at:] else Line(head[-1][0] + 1, "", self.delimiter)
        rows = [first, *(line for line in lines[at + 1 :] if not (line.is_comment or line.count))]
        used = max((i + 1 for row in rows for i, cell in enumerate(row.cells) if cell), default=0)

        # Without a header that names the axes, the last line of words may be one that does not.
        words = (line for line in reversed(lines[:at]) if re.search(r"[^\W\d]", line.text))
        above = self.header or next(words, Line(0, "", " "))
        names, width = above.names(), min(used, len(first.cells))
        self.open_ended = above is self.header and "[]" in above.text  # as COLMAP's tracks are
        fits = len(names) == width or self.open_ended or not first.text
        is_named = above is self.header and (fits or not above.is_comment)
        if columns and isinstance(columns[0], int):
            self.axes = list(map(int, columns))
            self.open_ended |= not is_named and len({len(row.cells) for row in rows}) > 1
        else:
            self.axes = choose_axes(rows, above, is_named, fits, columns)
        if not is_named:
            width = min(len(row.cells) for row in rows) if self.open_ended else width
            names = names if len(names) == width and not is_sentence(above) else [""] * width
        self.names = names[:-1] if is_named and self.open_ended else names
        if (last := max(self.axes)) >= len(self.names):
            raise FormatError(f"{first} has {len(names)} columns, so none is at position {last}")
        # Writers leave out the empty cells that end a row, which shifts nothing under a header.
        self.least = last + 1 if is_named and self.delimiter != " " else len(self.names)
        self.marks = _find_marks(rows, numbered, self.axes)
