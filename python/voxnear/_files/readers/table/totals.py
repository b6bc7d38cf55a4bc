"""Rows of sums or means under a table."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import quote
from voxnear._files.readers.table.cells import is_number, row_cells

_SUM = r"\b((grand |sub-?)?totals?|sums?|means?|averages?|avg)\b"
_OF_WHAT = r"values?|points?|positions?|coord(inate)?s?|xyz|(number )?of .*|\(.*\)"
NAMES_TOTAL = re.compile(rf"{_SUM}( ({_SUM}|{_OF_WHAT}))?(\s*[:=].*|\.?)", re.I)


def label_of(line: str, delimiter: str | None) -> str:
    """The words before a line's first number."""
    return " ".join(takewhile(lambda cell: not is_number(cell), row_cells(line, delimiter))).strip()


def _rounds_to(exact: Floats, written: Floats) -> bool:
    rounded = np.array([np.round(exact, digits) for digits in range(13)])
    return bool(np.isclose(rounded, written, rtol=1e-12, atol=0).any(axis=0).all())


def count_totals(points: Floats, last: Sequence[tuple[int, str]], delimiter: str | None) -> int:
    """How many of the last rows, which these numbered lines gave, are no points."""
    first, totals = len(points) - len(last), 0
    before = [axis.sum(where=np.isfinite(axis)) for axis in points[:first].T]
    for index, (number, line) in enumerate(last, first):
        above, row, label = points[: index - totals], points[index], label_of(line, delimiter)
        sums = before + np.nansum(above[first:], axis=0)
        is_sum, is_mean = _rounds_to(sums, row), _rounds_to(sums / len(above), row)
        is_named, is_last = NAMES_TOTAL.fullmatch(label), index == len(points) - 1
        # One bare word may be a point's name, so the values must bear it out.
        if is_named and len(above) > 0 and (is_sum or is_mean or not label.isalpha()):
            totals += 1
            continue
        is_alike = len(above) > 1 and (is_sum or is_mean) and re.search(_SUM, line, re.I)
        # A sum may be named in any language, or not at all. It lies outside its points.
        enough = len(above) > (1 if re.fullmatch(r"\D{3,}|[^ -~]+", label) else 2)
        stands_out = enough and is_sum and (np.abs(row) > np.abs(above).max(axis=0)).any()
        if totals or is_alike or (is_last and (stands_out or is_named)):
            raise FormatError(
                f"line {number}: {quote(line)} may be a point or may sum up the rows above it;"
                " remove it or, if it is a point, move it up"
            )
    return totals
