"""XYZ, CSV and TXT files, as scanners, scripts and spreadsheets write them.

A file is a preamble (titles, comments, a header) and then rows. The header, if it names x, y and z,
says which columns to take; otherwise they are the first three that hold numbers. What could be read
in two ways is refused, with its line.
"""

import re
from pathlib import Path

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.cells import parse_cells
from voxnear._files.readers.geometry import Floats
from voxnear._files.readers.lines import Lines, decode, quote
from voxnear._files.readers.table_layout import (
    Layout,
    check_comments,
    check_preamble,
    named_layout,
    unnamed_layout,
)
from voxnear._files.readers.table_lines import (
    SAMPLE_ROWS,
    all_cells,
    choose_separator,
    data_rows,
    find_start,
    hashed_rows,
)
from voxnear._files.readers.table_summary import check_closing_rows, is_summary

# pandas heads the columns of a bare array with their numbers, and its index with nothing.
_NUMBERED_COLUMNS = re.compile(r'\A(?:"")?([,;\t])("?)0\2\1\2(?:1)\2\1\2(?:2)\2(?=\1|$)')


def _parse_plain(texts: list[str], layout: Layout) -> Floats | None:
    """The points, several times faster, if the rows are equally wide and need no judgement."""
    separator, axes, width, _ = layout
    if separator == ";" and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    try:
        if separator and all(t.count(separator) == width - 1 and '"' not in t for t in texts):
            return np.loadtxt(texts, delimiter=separator, usecols=axes, comments=None, ndmin=2)
        table = np.loadtxt(texts, delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None
    return np.ascontiguousarray(table[:, axes]) if table.shape[1] == width else None


def _parse_rows(rows: Lines, layout: Layout) -> Floats:
    separator, axes, width, named = layout
    if separator == "," and re.fullmatch(r"(\s*-?\d+,\d+,\s)+\s*-?\d+,\d+\s*", rows.texts[0]):
        raise FormatError(
            f"{rows.place(0)}: the commas of {quote(rows.texts[0])} may separate values or mark"
            " decimals; use decimal points, or semicolons between values"
        )
    if (points := _parse_plain(rows.texts, layout)) is not None:
        return points
    # Writers leave out the empty cells at the end of a row, which shifts nothing under a header.
    least = max(axes) + 1 if named and separator else width
    cells = []
    for row, text in enumerate(rows.texts):
        values = all_cells(text, separator)
        if len(values) < least or any(values[width:]):
            source = "the header names" if named else f"{rows.place(0)} has"
            raise FormatError(
                f"{rows.place(row)}: {quote(text)} has {len(values)} values, but {source} {width}"
            )
        cells += [values[axis] for axis in axes]
    numbers = parse_cells(cells, lambda cell: rows.place(cell // 3), separator == ";")
    return numbers.reshape(-1, 3)


def read_table(path: Path) -> Floats:
    lines = decode(path.read_bytes()).split("\n")
    lines[0] = _NUMBERED_COLUMNS.sub(r"\1x\1y\1z", lines[0])
    header, first = find_start(lines)
    rows = data_rows(lines, first, None if header is None else lines[header])
    hashed = hashed_rows(lines, 0 if header is None else header + 1)
    separator = choose_separator((rows.texts or hashed.texts)[:SAMPLE_ROWS])
    while rows.texts and is_summary(rows.texts[-1], separator):
        del rows.texts[-1], rows.numbers[-1]
    if header is not None and hashed.texts and not rows.texts:
        layout = named_layout(lines, header, hashed, separator)
        if layout.named and 0 not in layout.axes:
            return _parse_rows(hashed, layout)
    if not rows.texts:
        return np.empty((0, 3))
    if header is None:
        check_preamble(lines, rows, separator)
        layout = unnamed_layout(lines, rows, separator)
    else:
        layout = named_layout(lines, header, rows, separator)
    check_comments(hashed, layout)
    points = _parse_rows(rows, layout)
    check_closing_rows(rows, points)
    return points
