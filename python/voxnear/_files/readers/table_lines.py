"""The lines of a text table: their cells, and which are titles, the header, comments and rows."""

import csv
import re
from itertools import islice

from voxnear._core import FormatError
from voxnear._files.readers.cells import is_number
from voxnear._files.readers.lines import Lines

# In order of preference. None stands for runs of blanks.
_SEPARATORS = (";", "\t", "|", ",", None)
_MOST_PREAMBLE_LINES = 1000
SAMPLE_ROWS = 50

# Spreadsheets' #N/A and #DIV/0! are cells.
COMMENT = re.compile(r"\s*\"?(#(?!N/A|[A-Z/0]+[!?])|//|%|```)+")
_TRAILING_COMMENT = re.compile(r"\s(#(?!N/A)|//)[^\"]*$")
_HASHED = re.compile(r"\s*\"?#[^\s#]")
FILLER = ' \t,;|"\N{NO-BREAK SPACE}'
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


def all_cells(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        try:
            line = line if separator else " ".join(line.split())
            cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
        except csv.Error:
            cells = [line]
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def split_cells(line: str, separator: str | None) -> list[str]:
    """The cells up to the last one that is not empty."""
    cells = all_cells(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def count_numbers(line: str, separator: str | None) -> int:
    return sum(map(is_number, split_cells(line, separator)))


def choose_separator(rows: list[str]) -> str | None:
    """The first separator that gives the most rows three numbers."""
    return max(_SEPARATORS, key=lambda s: sum(min(count_numbers(r, s), 3) for r in rows))


def split_names(line: str, separator: str | None) -> list[str]:
    if comment := COMMENT.match(line):
        line = line[comment.end() :]
    line = _UNIT.sub("", line.lower())
    names = split_cells(line, separator)
    if len(names) < 3:  # a header need not be separated as its rows are
        names = re.split(r"[\s,;|]+", line.strip())
    return [name.strip("'\"` ") for name in names]


def match_axes(names: list[str]) -> list[list[int]]:
    """For each axis, the columns that bear its name."""
    found = []
    for patterns in _AXIS_NAMES:
        matches = ([i for i, name in enumerate(names) if p.fullmatch(name)] for p in patterns)
        found.append(next(filter(None, matches), []))
    return found


def _is_row(line: str) -> bool:
    """Whether the line is data, sound or not. A title may hold a few numbers among its words."""
    if COMMENT.match(line):
        return False
    for separator in _SEPARATORS:
        cells = [cell for cell in split_cells(line, separator) if cell]
        numbers = sum(map(is_number, cells))
        if numbers >= 2 and (2 * numbers > len(cells) or (numbers >= 3 and separator)):
            return True
    return False


def _is_header(line: str) -> bool:
    return any(all(match_axes(split_names(line, separator))) for separator in _SEPARATORS)


def find_start(lines: list[str]) -> tuple[int | None, int]:
    """The indices of the header that names x, y and z, if there is one, and of the first row."""
    header = None
    for index, line in enumerate(islice(lines, _MOST_PREAMBLE_LINES)):
        if _is_header(line):
            if header is None or COMMENT.match(lines[header]) or not COMMENT.match(line):
                header = index
        elif header is not None and not COMMENT.match(lines[header]):
            # Under a header only its units may come before the rows.
            if not COMMENT.match(line) and any(count_numbers(line, s) for s in _SEPARATORS):
                return header, index
        elif _is_row(line) and not _header_follows(lines, index):
            return header, index
    if header is None or len(lines) > _MOST_PREAMBLE_LINES:
        raise FormatError("no line holds the three numbers of a point")
    return header, len(lines)


def _header_follows(lines: list[str], index: int) -> bool:
    """Whether a line of numbers belongs to the preamble, as "origin 0 0 0" above a header does."""
    if is_number(re.split(r"[\s,;|]+", lines[index].strip(FILLER))[0]):
        return False
    return any(_is_header(line) and not COMMENT.match(line) for line in lines[index : index + 20])


def data_rows(lines: list[str], first: int, header: str | None) -> Lines:
    """Rows without comments, empty rows and the headers of files joined on."""
    rows = Lines([], [])
    for number, line in enumerate(islice(lines, first, None), first + 1):
        if "#" in line or "/" in line or "%" in line or "`" in line:
            line = "" if COMMENT.match(line) else _TRAILING_COMMENT.sub("", line)
        if line.strip(FILLER) and line != header:
            rows.texts.append(line)
            rows.numbers.append(number)
    return rows


def hashed_rows(lines: list[str], first: int) -> Lines:
    """Comments that would also be rows if a first cell could start with #, as a colour does."""
    found = [
        (line, number)
        for number, line in enumerate(islice(lines, first, None), first + 1)
        if "#" in line and _HASHED.match(line) and COMMENT.match(line)
        if any(count_numbers(line, separator) >= 3 for separator in _SEPARATORS)
    ]
    return Lines([line for line, _ in found], [number for _, number in found])
