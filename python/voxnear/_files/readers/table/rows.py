"""A table's rows, a block of lines at a time.

NumPy parses a block in which every line is a plain row. Any other block goes line by line, which
skips what is no row and names what is wrong.
"""

import re
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import quote
from voxnear._files.readers.table.cells import (
    COMMENT,
    COUNT,
    HASHED,
    Numbers,
    is_number,
    records,
    row_cells,
)
from voxnear._files.readers.table.layout import Layout

_CLOSING_ROWS = 8
_COMMENT_LINE = re.compile("\n" + COMMENT.pattern)
_SUM = r"((grand |sub-?)?totals?|sums?|means?|averages?|avg)\b"
_STARTS_AS_SUM = re.compile(rf"\W*{_SUM}", re.I)
_OF_WHAT = r"values?|points?|positions?|coord(inate)?s?|xyz|of .*|\(.*\)"
_NAMES_SUM = re.compile(rf"{_SUM}( ({_SUM}|{_OF_WHAT}))?(\s*[:=].*|\.?)", re.I)


class TextInColumnError(Exception):
    """A column that began with numbers holds text further down."""


def _rounds_to(exact: Floats, written: Floats) -> bool:
    rounded = np.array([np.round(exact, digits) for digits in range(13)])
    return bool(np.isclose(rounded, written, rtol=1e-12, atol=0).any(axis=0).all())


class Rows:
    """Gathers the axes and other columns. `types` has float or object for each that is wanted."""

    def __init__(self, layout: Layout, types: dict[int, type]) -> None:
        self.columns: dict[int, list[NDArray[Any]]] = {column: [] for column in types}
        self.skipped: list[tuple[int, str]] = []  # lines that hold numbers
        self._layout, self._types, self._count = layout, types, 0
        self._numbers = Numbers(layout.delimiter == ";")
        self._closing: deque[tuple[int, str]] = deque(maxlen=_CLOSING_ROWS)
        self._hashed: list[tuple[int, str]] = []
        self._scans: list[tuple[int, int, int]] = []  # a count, its line, and the rows before it
        self._footer = ""  # what is wrong with a line of totals, should a row follow it

    def add_plain(self, text: str, first_number: int) -> bool:
        """Adds a block if it needs no judgement, which is several times faster."""
        layout, mark = self._layout, self._numbers.mark
        if first_number <= layout.first_line or self._footer or not text.strip():
            return False
        if _COMMENT_LINE.search("\n" + text) or f'{layout.delimiter} "' in text:
            return False
        if mark == "," and (
            "." in text or layout.delimiter == "," or object in self._types.values()
        ):
            return False
        lines = (text.replace(",", ".") if mark == "," else text).rstrip("\n").split("\n")
        width = len(layout.sample[0])
        dtype = [(str(column), self._types.get(column, "U1")) for column in range(width)]
        try:
            table = np.loadtxt(lines, dtype, None, layout.delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return False
        if len(table) != len(lines) - lines.count("") or max(self._types) >= width:
            return False
        if any(any(table[str(column)]) for column in range(len(layout.names), width)):
            return False
        if mark is None and any(
            (table[str(a)] > np.floor(table[str(a)])).any() for a in layout.axes
        ):
            return False  # the first fraction shows the decimal mark
        self._count += len(table)
        for column, parts in self.columns.items():
            parts.append(table[str(column)].copy())
        last = enumerate(lines[-_CLOSING_ROWS:], first_number + max(0, len(lines) - _CLOSING_ROWS))
        self._closing.extend(pair for pair in last if pair[1])
        return True

    def _cells(self, number: int, line: str) -> list[str] | None:
        """The cells of a line, if it is a row."""
        layout, width = self._layout, len(self._layout.names)
        if line == layout.header:  # of a file that was joined on, too
            return None
        if (number < layout.first_line or self._scans) and (count := COUNT.fullmatch(line)):
            self._scans.append((int(count[1]), number, self._count))
            return None
        cells, comment = row_cells(line, layout.delimiter), COMMENT.match(line)
        at_axes = (axis < len(cells) and is_number(cells[axis]) for axis in layout.axes)
        if comment and HASHED.match(line) and all(at_axes):
            self._hashed.append((number, line))
        elif comment or number < layout.first_line:
            cells = row_cells(line[comment.end() :], layout.delimiter) if comment else cells
            if sum(map(is_number, cells)) >= (3 if comment else 1):
                self.skipped.append((number, line))
            return None
        fits = len(cells) >= layout.least and (layout.open_ended or not any(cells[width:]))
        is_footer = _STARTS_AS_SUM.match(line) and not (fits and sum(map(is_number, cells)) >= 3)
        if is_footer or not fits:
            fault = "too few numbers" if fits else f"{len(cells)} values, but rows have {width}"
            self._footer = self._footer or f"line {number}: {quote(line)} has {fault}"
        if is_footer:
            self.skipped.append((number, line))
            return None
        if self._footer:
            raise FormatError(self._footer)
        self._count += 1
        self._closing.append((number, line))
        return cells + [""] * (width - len(cells))

    def add_lines(self, text: str, first_number: int) -> None:
        found = ((n, self._cells(n, line)) for n, line in records(text, first_number))
        rows = [(number, cells) for number, cells in found if cells]
        axes, numbers = self._layout.axes, self._numbers
        numbers.learn([(number, cells[axis]) for number, cells in rows for axis in axes])
        for column, parts in self.columns.items():
            values: list[Any] = [cells[column] for _, cells in rows]
            if self._types[column] is float and None in (
                values := list(map(numbers.value, values))
            ):
                if column not in axes:
                    raise TextInColumnError(column)
                number, cells = rows[values.index(None)]
                raise FormatError(f"line {number}: {numbers.fault(cells[column])}")
            parts.append(np.array(values, self._types[column]))

    def _count_before_totals(self, points: Floats) -> int:
        """Skips the closing rows that are named as sums or means."""
        end, first = len(points), len(points) - len(self._closing)
        before = [axis.sum(where=np.isfinite(axis)) for axis in points[:first].T]
        for index, (number, line) in enumerate(self._closing, first):
            words = [c for c in row_cells(line, self._layout.delimiter) if c and not is_number(c)]
            label = " ".join(words[: 1 if self._layout.delimiter else None])
            above, row, is_last = points[: min(index, end)], points[index], index == len(points) - 1
            sums = before + np.nansum(above[first:], axis=0)
            is_sum, is_mean = _rounds_to(sums, row), _rounds_to(sums / len(above), row)
            # One bare word may be a point's name, so the values must bear it out.
            is_borne_out = is_sum or is_mean or not label.isalpha()
            if _NAMES_SUM.fullmatch(label) and len(above) > 0 and is_borne_out:
                end = min(end, index)
                self.skipped.append((number, line))
                continue
            # A sum may be named in any language, or not at all. It lies outside its points.
            enough = len(above) > (1 if re.fullmatch(r"\D{3,}|[^ -~]+", label) else 2)
            stands_out = enough and is_sum and (np.abs(row) > np.abs(above).max(axis=0)).any()
            is_like = _STARTS_AS_SUM.match(label) and len(above) > 1 and (is_sum or is_mean)
            if end < index or is_like or (is_last and (stands_out or _NAMES_SUM.fullmatch(label))):
                raise FormatError(
                    f"line {number}: {quote(line)} may be a point or may sum up the rows above it;"
                    " remove it or, if it is a point, move it up"
                )
        return end

    def finish(self) -> Floats:
        """The points. The other columns may have rows of totals after them."""
        ends = [rows_before for _, _, rows_before in self._scans[1:]] + [self._count]
        for (count, number, begin), end in zip(self._scans, ends, strict=False):
            if end - begin != count:
                raise FormatError(f"line {number} gives {count} points, but {end - begin} follow")
        if 0 < len(self._hashed) < self._count:
            number, line = self._hashed[0]
            raise FormatError(
                f"line {number}: {quote(line)} may be a comment or a row;"
                " remove the #, or put a blank after it"
            )
        points = np.empty((self._count, 3))
        for index, axis in enumerate(self._layout.axes):
            np.concatenate(self.columns.pop(axis), out=points[:, index])
        with np.errstate(all="ignore"):
            return points[: self._count_before_totals(points)]
