"""A table's rows. NumPy parses a block of plain rows; any other block goes line by line."""

import re
from collections import deque
from itertools import compress, takewhile
from typing import Any

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.table import cells
from voxnear._files.readers.table.cells import Line, is_number, with_point
from voxnear._files.readers.table.layout import Layout
from voxnear._files.readers.text import quote

_MAY_COMMENT = re.compile(r"(\n\s*\"?|\d\s+)(#|//|%|`)")
_LAST_ROWS = 8  # which may be totals
_SUM = r"\b((grand |sub-?)?totals?|sums?|means?|averages?|avg)\b"
_OF_WHAT = r"values?|points?|positions?|coord(inate)?s?|xyz|(number )?of .*|\(.*\)"
_TOTAL = re.compile(rf"{_SUM}( ({_SUM}|{_OF_WHAT}))?(\s*[:=].*|\.?)", re.I)


def _label(line: Line) -> str:
    return " ".join(takewhile(lambda cell: not is_number(cell), line.cells)).strip()


def _without_empty_rows(text: str) -> str:
    """Leaves their lines blank. A line with a lone quote stays, as it may open or close a cell."""
    lines = text.split("\n")
    return "\n".join(each * bool(each.strip(cells.FILLER) or each.count('"') % 2) for each in lines)


@np.errstate(all="ignore")
def _count_totals(points: Floats, last: list[Line]) -> int:
    """How many of the last rows, which these lines gave, are totals or means."""
    first, labels = len(points) - len(last), list(map(_label, last))
    before = [axis.sum(where=np.isfinite(axis)) for axis in points[:first].T]
    for at, (line, label, row) in enumerate(zip(last, labels, points[first:], strict=True)):
        above = points[: first + at]
        exact = (before + np.nansum(above[first:], axis=0)) / np.array([[1], [len(above)]])
        rounded = [np.round(exact, digits) for digits in range(13)]
        is_sum, is_mean = np.isclose(rounded, row, rtol=1e-12, atol=0).any(axis=0).all(axis=1)
        is_named = all(map(_TOTAL.fullmatch, labels[at:]))
        # One bare word may be a point's name, so the values must bear it out.
        if is_named and len(above) > 0 and (is_sum or is_mean or not label.isalpha()):
            return len(last) - at
        # A total may be named in any language, or not at all. A sum lies outside its points.
        is_word = re.fullmatch(r"\D{3,}|[^ -~]+", label) and labels.count(label) == 1
        is_sum = is_sum and len(above) > 0 and (np.abs(row) > np.abs(above).max(axis=0)).any()
        if is_named or (len(above) > (1 if is_word else 3) and (is_sum or (is_mean and is_word))):
            advice = "remove it or, if it is a point, move it up"
            raise FormatError(f"{line} may be a point or may sum up the rows above it; {advice}")
    return 0


class Rows:
    """Gathers the points, and the text of the wanted columns with a NUL before each cell."""

    def __init__(self, layout: Layout, wanted: list[int]) -> None:
        self.fields: dict[int, list[str]] = {column: [] for column in wanted}
        self.skipped: list[Line] = []  # those that hold numbers
        self._layout, self._delimiter, self._count = layout, layout.delimiter, 0
        self._points: list[Floats] = []
        self._last: deque[tuple[int, str]] = deque(maxlen=_LAST_ROWS)
        self._scans: list[tuple[int, int, int]] = []  # a count, its line, and the rows before it

    def add_plain(self, text: str, first_number: int, has_gaps: bool = False) -> bool:
        """Adds a block if it needs no judgement, which is many times faster."""
        layout, marks, width = self._layout, self._layout.marks, len(self._layout.names)
        width = max(width, len(layout.first.cells))
        if first_number <= layout.first.number or not text.strip(cells.FILLER):
            return False
        has_comment = any(sign in text for sign in "#/%`") and _MAY_COMMENT.search("\n" + text)
        if has_comment or layout.first.is_hashed or f'{self._delimiter} "' in text:
            return False
        lines = with_point(_without_empty_rows(text) if has_gaps else text, marks).split("\n")
        gaps: Any = dict.fromkeys(layout.axes * has_gaps, lambda cell: float(cell or "nan"))
        types = dict.fromkeys(self.fields, "O") | dict.fromkeys(layout.axes, "f8")
        dtype = [(str(column), types.get(column, "U1")) for column in range(width)]
        delimiter = with_point(self._delimiter, marks) if self._delimiter != " " else None
        try:
            table = np.loadtxt(lines, dtype, None, delimiter, gaps, quotechar='"', ndmin=1)
        except ValueError:  # empty cells parse more slowly, and may be those of a total
            may_be_plain = not (
                has_gaps or re.search(r"total|sum|mean|avg|average|\d_", text.lower())
            )
            return may_be_plain and self.add_plain(text, first_number, has_gaps=True)
        is_too_wide = any(any(table[str(column)]) for column in range(len(layout.names), width))
        if is_too_wide or len(table) != len(lines) - lines.count(""):
            return False
        self._count += len(table)
        self._points.append(np.stack([table[str(axis)] for axis in layout.axes], axis=1))
        for column, parts in self.fields.items():
            parts.append(with_point("\0" + "\0".join(table[str(column)].tolist()), marks))
        self._last.extend(compress(enumerate(text.split("\n"), first_number), lines))
        return True

    def _is_row(self, line: Line) -> bool:
        layout, row, width = self._layout, line.cells, len(self._layout.names)
        is_point = all(axis < len(row) and is_number(row[axis]) for axis in layout.axes)
        fits = len(row) >= layout.least and (layout.open_ended or not any(row[width:]))
        is_comment = line.is_comment and not (line.is_hashed and is_point)
        if layout.header and line.text == layout.header.text:  # of a file that was joined on, too
            return False
        if line.count and (self._scans or self._count == 0):
            self._scans.append((int(line.count[0]), line.number, self._count))
            return False
        is_total = not (fits and is_point) and _TOTAL.fullmatch(_label(line))
        if is_comment or is_total or (line.number < layout.first.number and not line.is_hashed):
            if cells.THREE_NUMBERS.search(line.text) if is_comment else line.count_numbers():
                self.skipped.append(line)
            return False
        if not fits:
            raise FormatError(f"{line} has {len(row)} values, but rows have {width}")
        if line.is_hashed != layout.first.is_hashed:
            fault = "may be a comment or a row; remove the #, or put a blank after it"
            raise FormatError(f"{line if line.is_hashed else layout.first} {fault}")
        self._count += 1
        self._last.append((line.number, line.text))
        return True

    def _coordinate(self, line: Line, axis: int) -> float:
        cell, marks = line.cells[axis], self._layout.marks
        if (value := cells.value_of(cell or "nan", marks)) is None:
            why = f" with the decimal mark {marks[-1]!r}, as the others have" * is_number(cell)
            raise FormatError(f"line {line.number}: {quote(cell)} is not a number{why}")
        return value

    def add_lines(self, text: str, first_number: int) -> None:
        lines = (Line(*each, self._delimiter) for each in cells.numbered_lines(text, first_number))
        rows = list(filter(self._is_row, lines))
        values = [self._coordinate(row, axis) for row in rows for axis in self._layout.axes]
        self._points.append(np.reshape(values, (-1, 3)))
        for at, parts in self.fields.items():
            parts.append("".join("\0" + "".join(row.cells[at : at + 1]) for row in rows))

    def finish(self) -> Floats:
        """The points. Closing rows of totals leave them and the fields."""
        ends = [rows_before for _, _, rows_before in self._scans[1:]] + [self._count]
        for (count, number, begin), end in zip(self._scans, ends, strict=False):
            if end - begin != count:
                raise FormatError(f"line {number} gives {count} points, but {end - begin} follow")
        points = np.concatenate(self._points)
        last = [Line(*each, self._delimiter) for each in self._last]
        totals = _count_totals(points, last)
        self.skipped += last[len(last) - totals :]
        for parts in self.fields.values() if totals else ():
            parts[:] = "".join(parts).rsplit("\0", totals)[:1]
        return points[: len(points) - totals]
