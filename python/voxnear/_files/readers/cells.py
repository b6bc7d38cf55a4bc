"""Numbers as spreadsheets write them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Callable

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import quote, to_number

_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
# Thousands may be set off by the mark that is not the decimal one, an apostrophe or a fixed space.
_GROUPS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_GROUPS}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}


def _value(cell: str, mark: str) -> float | None:
    """The cell's value if `mark` is the decimal mark."""
    if grouped := _GROUPED[mark].fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    if _OTHER_MARK[mark] in cell and "#" not in cell:
        return None
    return to_number(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(_value(cell, mark) is not None for mark in _OTHER_MARK)


def _decimal_mark(
    cells: list[str], place: Callable[[int], str], semicolons: bool
) -> tuple[str, int]:
    """The decimal mark of a file's cells, and the cell that shows it."""
    doubtful = None
    for index, cell in enumerate(cells):
        if "," in cell or "." in cell:
            marks = [mark for mark in _OTHER_MARK if _value(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0], index
            if marks and doubtful is None and "," in cell:
                doubtful = index
    # Every mark has three digits after it. Semicolons separate values where commas mark decimals.
    if doubtful is not None and (not semicolons or any("." in cell for cell in cells)):
        raise FormatError(
            f"{place(doubtful)}: the comma of {quote(cells[doubtful])} may mark decimals or"
            " thousands; write the numbers with decimal points and no grouping"
        )
    return (".", 0) if doubtful is None else (",", doubtful)


def parse_cells(cells: list[str], place: Callable[[int], str], semicolons: bool) -> Floats:
    """The values of cells that share one decimal mark. An empty cell is NaN."""
    mark, witness = _decimal_mark(cells, place, semicolons)
    other = _OTHER_MARK[mark]
    # The other mark groups thousands only in a file where some cell can be read in no other way.
    grouping = any(other in cell and _value(cell, other) is None for cell in cells)
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        value = _value(cell or "nan", mark) if grouping or other not in cell else None
        if value is None and is_number(cell):
            raise FormatError(
                f"{place(index)}: {quote(cell)} has a decimal {_MARK_NAMES[other]}, but"
                f" {quote(cells[witness])} on {place(witness)} has a decimal {_MARK_NAMES[mark]}"
            )
        if value is None:
            raise FormatError(f"{place(index)}: {quote(cell)} is not a number")
        values[index] = value
    return values
