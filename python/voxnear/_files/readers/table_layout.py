"""Which columns of a text table are x, y and z, and the tables that leave it in doubt."""

import re
from itertools import pairwise
from typing import NamedTuple

from voxnear._core import FormatError
from voxnear._files.readers.cells import is_number
from voxnear._files.readers.lines import Lines, quote
from voxnear._files.readers.table_lines import (
    COMMENT,
    FILLER,
    SAMPLE_ROWS,
    all_cells,
    match_axes,
    split_cells,
    split_names,
)

_NOT_AN_AXIS = re.compile(r"id|idx|index|no|nr|number|t|time(stamp)?|frame")
_NOT_A_COLUMN = re.compile(r"(point)?cloud|points|coord(inate)?s|vertices|the|as|are|.*:")


class Layout(NamedTuple):
    separator: str | None
    axes: list[int]
    width: int
    named: bool


def named_layout(lines: list[str], header: int, rows: Lines, separator: str | None) -> Layout:
    names = split_names(lines[header], separator)
    if COMMENT.match(lines[header]) and names[0].endswith(":"):  # as in "# columns: x y z"
        names = names[1:]
    found = match_axes(names)
    if any(len(columns) != 1 for columns in found):
        raise FormatError(
            f"line {header + 1}: {quote(lines[header])} must name each of x, y and z once"
        )
    axes = [columns[0] for columns in found]
    width = len(split_cells(rows.texts[0], separator))
    if COMMENT.match(lines[header]) and width != len(names):
        shifted = axes[0] > 0 and not _NOT_A_COLUMN.fullmatch(names[axes[0] - 1])
        if axes != sorted(axes) or (shifted and width > len(names)):
            raise FormatError(
                f"line {header + 1}: {quote(lines[header])} does not fit rows of {width} values"
            )
        return unnamed_layout(lines, rows, separator)  # prose that mentions x, y and z
    return Layout(separator, axes, len(names), named=True)


def unnamed_layout(lines: list[str], rows: Lines, separator: str | None) -> Layout:
    sample = [split_cells(text, separator) for text in rows.texts[:SAMPLE_ROWS]]
    width = min(max(map(len, sample)), len(all_cells(rows.texts[0], separator)))
    # Labels and empty columns before the numbers are skipped, if they are so in every row.
    numeric = [any(i < len(row) and is_number(row[i]) for row in sample) for i in range(width)]
    first = numeric.index(True) if any(numeric) else 0
    if width - first < 3:
        raise FormatError(f"{rows.place(0)}: {quote(rows.texts[0])} does not have three numbers")

    above = next((i for i in range(rows.numbers[0] - 2, -1, -1) if lines[i].strip(FILLER)), None)
    if above is not None and not COMMENT.match(lines[above]):
        names = split_names(lines[above], separator)
        is_header = len(split_cells(lines[above], separator)) == width
        is_title = any(map(is_number, names))  # as "Frame 12 of 300" is
        leads = _NOT_AN_AXIS.fullmatch(names[0]) and not is_title
        in_doubt = width - first > 3 and (separator or leads)
        if is_header and (any(match_axes(names)) or in_doubt):
            raise FormatError(
                f"line {above + 1}: {quote(lines[above])} does not name all of x, y and z"
            )
    if width - first > 3 and _may_count_rows([row[first:] for row in sample]):
        raise FormatError(
            f"{rows.place(0)}: the first column may be x or may number the rows;"
            " add a header that names x, y and z"
        )
    if _may_number_columns(sample):
        raise FormatError(
            f"{rows.place(0)}: {quote(rows.texts[0])} may be a row or may number the columns;"
            " add or write in its place a header that names x, y and z"
        )
    return Layout(separator, [first, first + 1, first + 2], width, named=False)


def _all_whole(rows: list[list[str]]) -> bool:
    return all(re.fullmatch(r"-?[0-9]{1,18}", cell) for row in rows for cell in row)


def _may_count_rows(rows: list[list[str]]) -> bool:
    """Whether the first column rises in whole numbers, beside columns that have fractions."""
    if len(rows) < 3 or not all(row and _all_whole([row[:1]]) for row in rows):
        return False
    counts = [int(row[0]) for row in rows]
    if counts[0] in (0, 1) and counts == list(range(counts[0], counts[0] + len(counts))):
        return not _all_whole(rows)
    # The x of a raster rises too, but its y is whole as well, or stays the same.
    is_raster = _all_whole([row[:2] for row in rows]) or len({tuple(row[1:2]) for row in rows}) == 1
    return all(a < b for a, b in pairwise(counts)) and not is_raster


def _may_number_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is 0, 1, 2 and so on, above reals as pandas writes them."""
    reals = [not _all_whole([[cell]]) for row in rows[1:] for cell in row[:3]]
    return rows[0] == [str(column) for column in range(len(rows[0]))] and any(reals) and all(reals)


def check_preamble(lines: list[str], rows: Lines, separator: str | None) -> None:
    """PTS files give the number of points on the line above them. Other numbers may be a row."""
    for number, line in enumerate(lines[: rows.numbers[0] - 1], 1):
        if re.match(r"\s*ncols\s+[0-9]", line, re.I):
            raise FormatError(f"line {number}: this is a raster of heights, not a list of points")
        cells = all_cells(line, separator)
        is_count = rows.numbers[0] == 2 and re.fullmatch(r"[0-9]{1,18}", line.strip(FILLER))
        if is_count and int(line.strip(FILLER)) == len(rows.texts):
            continue
        if len(cells) >= 3 and any(cells) and all(is_number(cell) for cell in cells if cell):
            raise FormatError(
                f"line {number}: {quote(line)} may be a title or a row with empty cells;"
                " add a header that names x, y and z"
            )
        if is_count:
            raise FormatError(
                f"line 1 gives {line.strip(FILLER)} points, but the file holds {len(rows.texts)}"
            )


def check_comments(hashed: Lines, layout: Layout) -> None:
    for index, text in enumerate(hashed.texts):
        cells = all_cells(text, layout.separator)
        if all(axis < len(cells) and is_number(cells[axis]) for axis in layout.axes):
            raise FormatError(
                f"{hashed.place(index)}: {quote(text)} may be a comment or a row;"
                " remove the #, or put a blank after it"
            )
