"""Rows of totals or means at the end of a text table."""

import re
from itertools import takewhile

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.cells import is_number
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import Lines, quote
from voxnear._files.readers.table_lines import SAMPLE_ROWS, count_numbers, split_cells

_SUMMARY_WORD = r"((grand |sub-?)?totals?|sums?|means?|averages?|avg)\b"
_SUMMARY = re.compile(
    rf"[\s,;|\"]*{_SUMMARY_WORD}"
    rf"( ({_SUMMARY_WORD}|values?|points?|positions?|coord(inate)?s?|xyz|of .*|\(.*\)))?"
    r"(\s*[:=].*|[\s.\"]*)",
    re.I,
)


def is_summary(line: str, separator: str | None) -> bool:
    """Whether the line is one of totals. A point may be named "Total Station 1"."""
    if not _SUMMARY.match(line):
        return False
    cells = [cell for cell in split_cells(line, separator) if cell]
    label = cells[0] if separator else " ".join(takewhile(lambda c: not is_number(c), cells))
    return bool(_SUMMARY.fullmatch(label)) or count_numbers(line, separator) < 3


def check_closing_rows(rows: Lines, points: Floats) -> None:
    """Refuses a row near the end that is named like a summary and holds the sums or means too."""
    for index in range(len(points) - 1, max(1, len(points) - 1 - SAMPLE_ROWS), -1):
        if not _SUMMARY.match(rows.texts[index]):
            return
        with np.errstate(all="ignore"):
            sums = points[:index].sum(axis=0)
            for values in (sums, sums / index):
                rounded = np.array([np.round(values, digits) for digits in range(13)])
                if np.isclose(rounded, points[index], rtol=1e-12, atol=0).any(axis=0).all():
                    raise FormatError(
                        f"{rows.place(index)}: {quote(rows.texts[index])} may be a point or may"
                        " sum up the rows above it; remove or rename it"
                    )
