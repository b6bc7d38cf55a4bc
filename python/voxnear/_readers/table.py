"""XYZ, CSV and TXT files, as scanners, scripts and spreadsheets write them.

A file is a preamble (titles, comments, a header) and then rows. The header, if it names x, y and z,
says which columns to take; otherwise they are the first three that hold numbers. What could be read
in two ways is refused, with its line.
"""

import csv
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxnear._core import FormatError
from voxnear._readers.cells import is_number, parse_cells
from voxnear._readers.geometry import Floats
from voxnear._readers.lines import Lines, decode, quote

# In order of preference. None stands for runs of blanks.
_SEPARATORS = (";", "\t", "|", ",", None)
_MOST_PREAMBLE_LINES = 1000
_SAMPLE_ROWS = 50

# Spreadsheets' #N/A and #DIV/0! are cells.
_COMMENT = re.compile(r"\s*\"?(#(?!N/A|[A-Z/0]+[!?])|//|%|```)+")
_TRAILING_COMMENT = re.compile(r"\s(#(?!N/A)|//)[^\"]*$")
_SUMMARY = re.compile(r"[\s,;|\"]*((grand )?totals?|sum|mean|average)\b", re.I)
_FILLER = ' \t,;|"\N{NO-BREAK SPACE}'
_UNIT = re.compile(r"\s*(\(.*?\)|\[.*?\])")

# Names of each axis, the plainest first. A later one counts only where no earlier one is found.
_AXIS_NAMES = [
    [
        re.compile(axis),
        re.compile(
            rf"(p|pt|pos|position|points?|coords?|coordinates?|vertex)\W?_?{axis}"
            rf"|{axis}\W?_?(pos|position|coord|coordinate|[cm]?m|ft)|points[:_]{index}"
        ),
        re.compile(survey),
    ]
    for index, (axis, survey) in enumerate(
        [("x", "east(ing)?"), ("y", "north(ing)?"), ("z", "elev(ation)?|height|alt(itude)?")]
    )
]


class _Layout(NamedTuple):
    separator: str | None
    axes: list[int]
    width: int
    named: bool


def _all_cells(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        try:
            line = line if separator else " ".join(line.split())
            cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
        except csv.Error:
            cells = [line]
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _split(line: str, separator: str | None) -> list[str]:
    """The cells up to the last one that is not empty."""
    cells = _all_cells(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(line: str, separator: str | None) -> int:
    return sum(map(is_number, _split(line, separator)))


def _choose_separator(rows: list[str]) -> str | None:
    """The first separator that gives the most rows three numbers."""
    return max(_SEPARATORS, key=lambda s: sum(min(_count_numbers(r, s), 3) for r in rows))


def _split_names(line: str, separator: str | None) -> list[str]:
    if comment := _COMMENT.match(line):
        line = line[comment.end() :]
    line = _UNIT.sub("", line.lower())
    names = _split(line, separator)
    if len(names) < 3:  # a header need not be separated as its rows are
        names = re.split(r"[\s,;|]+", line.strip())
    return [name.strip("'\"` ") for name in names]


def _match_axes(names: list[str]) -> list[list[int]]:
    """For each axis, the columns that bear its name."""
    found = []
    for patterns in _AXIS_NAMES:
        matches = ([i for i, name in enumerate(names) if p.fullmatch(name)] for p in patterns)
        found.append(next(filter(None, matches), []))
    return found


def _is_row(line: str) -> bool:
    """Whether the line is data, sound or not. A title may hold a few numbers among its words."""
    if _COMMENT.match(line):
        return False
    for separator in _SEPARATORS:
        cells = [cell for cell in _split(line, separator) if cell]
        numbers = sum(map(is_number, cells))
        if numbers >= 2 and (2 * numbers > len(cells) or (numbers >= 3 and separator)):
            return True
    return False


def _is_header(line: str) -> bool:
    return any(all(_match_axes(_split_names(line, separator))) for separator in _SEPARATORS)


def _find_start(lines: list[str]) -> tuple[int | None, int]:
    """The indices of the header that names x, y and z, if there is one, and of the first row."""
    header = None
    for index, line in enumerate(islice(lines, _MOST_PREAMBLE_LINES)):
        if _is_header(line):
            if header is None or _COMMENT.match(lines[header]) or not _COMMENT.match(line):
                header = index
        elif header is not None and not _COMMENT.match(lines[header]):
            # Under a header only its units may come before the rows.
            if not _COMMENT.match(line) and any(_count_numbers(line, s) for s in _SEPARATORS):
                return header, index
        elif _is_row(line) and not _header_follows(lines, index):
            return header, index
    if header is None or len(lines) > _MOST_PREAMBLE_LINES:
        raise FormatError("no line holds the three numbers of a point")
    return header, len(lines)


def _header_follows(lines: list[str], index: int) -> bool:
    """Whether a line of numbers belongs to the preamble, as "origin 0 0 0" above a header does."""
    if is_number(re.split(r"[\s,;|]+", lines[index].strip(_FILLER))[0]):
        return False
    return any(_is_header(line) and not _COMMENT.match(line) for line in lines[index : index + 20])


def _data_rows(lines: list[str], first: int, header: str | None) -> Lines:
    """Rows without comments, empty rows, closing totals and the headers of files joined on."""
    rows = Lines([], [])
    for number, line in enumerate(islice(lines, first, None), first + 1):
        if "#" in line or "/" in line or "%" in line or "`" in line:
            line = "" if _COMMENT.match(line) else _TRAILING_COMMENT.sub("", line)
        if line.strip(_FILLER) and line != header:
            rows.texts.append(line)
            rows.numbers.append(number)
    while rows.texts and _SUMMARY.match(rows.texts[-1]):
        del rows.texts[-1], rows.numbers[-1]
    return rows


def _named_layout(lines: list[str], header: int, rows: Lines, separator: str | None) -> _Layout:
    names = _split_names(lines[header], separator)
    if _COMMENT.match(lines[header]) and names[0].endswith(":"):  # as in "# columns: x y z"
        names = names[1:]
    found = _match_axes(names)
    if any(len(columns) != 1 for columns in found):
        raise FormatError(
            f"line {header + 1}: {quote(lines[header])} must name each of x, y and z once"
        )
    axes = [columns[0] for columns in found]
    width = len(_split(rows.texts[0], separator))
    if _COMMENT.match(lines[header]) and width != len(names):
        if axes != sorted(axes):
            raise FormatError(
                f"line {header + 1}: {quote(lines[header])} does not fit rows of {width} values"
            )
        return _unnamed_layout(lines, rows, separator)  # prose that mentions x, y and z
    return _Layout(separator, axes, len(names), named=True)


def _unnamed_layout(lines: list[str], rows: Lines, separator: str | None) -> _Layout:
    sample = [_split(text, separator) for text in rows.texts[:_SAMPLE_ROWS]]
    width = min(max(map(len, sample)), len(_all_cells(rows.texts[0], separator)))
    # Labels and empty columns before the numbers are skipped, if they are so in every row.
    numeric = [any(i < len(row) and is_number(row[i]) for row in sample) for i in range(width)]
    first = numeric.index(True) if any(numeric) else 0
    if width - first < 3:
        raise FormatError(f"{rows.place(0)}: {quote(rows.texts[0])} does not have three numbers")

    above = next((i for i in range(rows.numbers[0] - 2, -1, -1) if lines[i].strip(_FILLER)), None)
    if above is not None and not _COMMENT.match(lines[above]):
        names = _split_names(lines[above], separator)
        is_header = len(_split(lines[above], separator)) == width
        if is_header and (any(_match_axes(names)) or (width - first > 3 and separator)):
            raise FormatError(
                f"line {above + 1}: {quote(lines[above])} does not name all of x, y and z"
            )
    counts = [row[first] for row in sample if len(row) > first]
    if width - first > 3 and len(counts) > 2 and counts[0] in ("0", "1"):
        is_counter = counts == [str(int(counts[0]) + row) for row in range(len(counts))]
        if is_counter and not all(cell.lstrip("-").isdigit() for row in sample for cell in row):
            raise FormatError(
                f"{rows.place(0)}: the first column may be x or may number the rows;"
                " add a header that names x, y and z"
            )
    return _Layout(separator, [first, first + 1, first + 2], width, named=False)


def _check_stated_count(lines: list[str], rows: Lines) -> None:
    """PTS files give the number of points on the line above them."""
    above = lines[rows.numbers[0] - 2].strip() if rows.numbers[0] == 2 else ""
    if re.fullmatch(r"[0-9]{1,18}", above) and int(above) != len(rows.texts):
        raise FormatError(f"line 1 gives {above} points, but the file holds {len(rows.texts)}")


def _parse_plain(texts: list[str], layout: _Layout) -> Floats | None:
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


def _parse_rows(rows: Lines, layout: _Layout) -> Floats:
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
        values = _all_cells(text, separator)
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
    header, first = _find_start(lines)
    rows = _data_rows(lines, first, None if header is None else lines[header])
    if not rows.texts:
        return np.empty((0, 3))
    separator = _choose_separator(rows.texts[:_SAMPLE_ROWS])
    if header is None:
        _check_stated_count(lines, rows)
        return _parse_rows(rows, _unnamed_layout(lines, rows, separator))
    return _parse_rows(rows, _named_layout(lines, header, rows, separator))
