"""A table's rows. NumPy parses a block of plain rows; any other block goes line by line."""

import re
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import quote
from voxnear._files.readers.table import cells
from voxnear._files.readers.table.layout import Layout
from voxnear._files.readers.table.totals import NAMES_TOTAL, count_totals, label_of

_LAST_ROWS = 8  # which may be totals
_COMMENT_LINE = re.compile("\n" + cells.COMMENT.pattern)


class TextInColumnError(Exception):
    """A column that began with numbers holds text further down."""


class Rows:
    """Gathers the axes and other columns. `types` has float or object for each that is wanted."""

    def __init__(self, layout: Layout, types: dict[int, type]) -> None:
        self.columns: dict[int, list[NDArray[Any]]] = {column: [] for column in types}
        self.skipped: list[tuple[int, str]] = []  # lines that hold numbers
        self._layout, self._types, self._count = layout, types, 0
        self._last: deque[tuple[int, str]] = deque(maxlen=_LAST_ROWS)
        self._hashed: list[tuple[int, str]] = []
        self._scans: list[tuple[int, int, int]] = []  # a count, its line, and the rows before it

    def add_plain(self, text: str, first_number: int) -> bool:
        """Adds a block if it needs no judgement, which is several times faster."""
        layout, width = self._layout, len(next(iter(self._layout.sample), ()))
        if first_number <= layout.first_line or not text.strip() or max(self._types) >= width:
            return False
        if _COMMENT_LINE.search("\n" + text) or f'{layout.delimiter} "' in text:
            return False
        commas = layout.mark == ","
        if commas and ("." in text or layout.delimiter == "," or object in self._types.values()):
            return False
        lines = (text.replace(",", ".") if commas else text).rstrip("\n").split("\n")
        dtype = [(str(column), self._types.get(column, "U1")) for column in range(width)]
        try:
            table = np.loadtxt(lines, dtype, None, layout.delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return False
        is_too_wide = any(any(table[str(column)]) for column in range(len(layout.names), width))
        if is_too_wide or len(table) != len(lines) - lines.count(""):
            return False
        self._count += len(table)
        for column, parts in self.columns.items():
            parts.append(table[str(column)].copy())
        last = enumerate(lines[-_LAST_ROWS:], first_number + max(0, len(lines) - _LAST_ROWS))
        self._last.extend(pair for pair in last if pair[1])
        return True

    def _row(self, number: int, line: str) -> list[str] | None:
        """The cells of a line, if it is a row."""
        layout, width = self._layout, len(self._layout.names)
        if line == layout.header:  # of a file that was joined on, too
            return None
        if (number < layout.first_line or self._scans) and (count := cells.COUNT.fullmatch(line)):
            self._scans.append((int(count[1]), number, self._count))
            return None
        row, comment = cells.row_cells(line, layout.delimiter), cells.COMMENT.match(line)
        is_point = all(axis < len(row) and cells.is_number(row[axis]) for axis in layout.axes)
        if comment and cells.HASHED.match(line) and is_point:
            self._hashed.append((number, line))
        elif comment or number < layout.first_line:
            row = cells.row_cells(line[comment.end() :], layout.delimiter) if comment else row
            if sum(map(cells.is_number, row)) >= (3 if comment else 1):
                self.skipped.append((number, line))
            return None
        fits = len(row) >= layout.least and (layout.open_ended or not any(row[width:]))
        if not (fits and is_point) and NAMES_TOTAL.fullmatch(label_of(line, layout.delimiter)):
            self.skipped.append((number, line))
            return None
        if not fits:
            fault = f"has {len(row)} values, but rows have {width}"
            raise FormatError(f"line {number}: {quote(line)} {fault}")
        self._count += 1
        self._last.append((number, line))
        return row + [""] * (width - len(row))

    def _number(self, number: int, cell: str, column: int) -> float:
        mark = self._layout.mark or cells.decimal_mark([cell]) or "."
        if (value := cells.value_of(cell or "nan", mark)) is not None:
            return value
        if column not in self._layout.axes:
            raise TextInColumnError(column)
        mixed = f"is not a number with the decimal mark {mark!r}; use one mark, and no grouping"
        fault = mixed if cells.is_number(cell) else "is not a number"
        raise FormatError(f"line {number}: {quote(cell)} {fault}")

    def add_lines(self, text: str, first_number: int) -> None:
        lines = cells.records(text, first_number)
        rows = [(number, row) for number, line in lines if (row := self._row(number, line))]
        for column, kind in self._types.items():
            values = [
                self._number(number, row[column], column) if kind is float else row[column]
                for number, row in rows
            ]
            self.columns[column].append(np.array(values, kind))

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
            totals = count_totals(points, self._last, self._layout.delimiter)
        self.skipped += list(self._last)[len(self._last) - totals :]
        return points[: self._count - totals]
