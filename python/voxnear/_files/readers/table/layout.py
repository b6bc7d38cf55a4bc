"""A table's delimiter, its first row, and which of its columns are x, y and z."""

import re
from typing import NamedTuple

from voxnear._core import FormatError
from voxnear._files.readers.lines import quote
from voxnear._files.readers.request import Columns, Request
from voxnear._files.readers.table.cells import (
    COMMENT,
    COUNT,
    HASHED,
    WHOLE,
    decimal_mark,
    is_number,
    row_cells,
    value_of,
)

_DELIMITERS = (";", "\t", "|", ",", None)  # in order of preference
_UNIT = re.compile(r"\s*(\(.*?\)|\[.*?\])")
# pandas heads the columns of a bare array with their numbers, and its index with nothing.
_NUMBERED_COLUMNS = re.compile(r'\A(?:"")?([,;\t])("?)0\2\1\2(?:1)\2\1\2(?:2)\2(?=\1|$)')
_TWO_COMMAS = re.compile(r"(\s*-?\d+,\d+,\s)+\s*-?\d+,\d+\s*")  # as in "1,5, 2,5, 3,5"
_COUNTER = r"(\w*_|p|pt|point)?id|idx|index|no|nr|t|(gps_?)?time(stamp)?|frame|label"
_FIELD = rf"{_COUNTER}|[rgbin]|n[xyz]|red|green|blue|intensity|class|ring|pt|num(ber)?|\S*_\S*"
_PROSE = re.compile(r"(point)?cloud|points|data|scan|survey|of|the|by|from|with", re.I)
_PREFIX = r"(p|pt|pos|position|points?|coords?|coordinates?|vertex)\W?_?"
_SUFFIX = r"\W?_?(pos|position|coord|coordinate|[cm]?m|ft)"
# Names of each axis, the plainest first. A later one counts only where no earlier one is found.
_AXIS_NAMES = [
    ["x", f"{_PREFIX}x|x{_SUFFIX}|points[:_]0", "east(ing)?"],
    ["y", f"{_PREFIX}y|y{_SUFFIX}|points[:_]1", "north(ing)?"],
    ["z", f"{_PREFIX}z|z{_SUFFIX}|points[:_]2", "elev(ation)?|height|alt(itude)?"],
]


class Layout(NamedTuple):
    """Rows have from `least` to `len(names)` cells, or any number more if `open_ended`."""

    delimiter: str | None
    mark: str | None
    axes: list[int]
    names: list[str]
    least: int
    open_ended: bool
    header: str | None
    first_line: int
    sample: list[list[str]]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _choose_delimiter(texts: list[str]) -> str | None:
    """The one that gives the most lines three numbers. Tabs that only align columns are blanks."""
    lines = [text for text in texts if not COMMENT.match(text) or HASHED.match(text)][-50:]

    def score(delimiter: str | None) -> tuple[int, int, bool]:
        counts = [sum(map(is_number, row_cells(line, delimiter))) for line in lines]
        points = sum(count >= 3 for count in counts)
        return points, 0 if points else sum(counts), (delimiter or " ") in "".join(lines)

    best = max(_DELIMITERS, key=score)
    tabbed = [line.strip() for line in texts if "\t" in line.strip()]
    widths = {len(_UNIT.sub("", line).split()) for line in tabbed}
    return None if best == "\t" and len(widths) == 1 and "\t\t" in "".join(tabbed) else best


def _names(line: str, delimiter: str | None) -> list[str]:
    comment = COMMENT.match(line)
    line = line[comment.end() :] if comment else line
    names = _trimmed(row_cells(line, delimiter))
    if len(names) < 3 or delimiter is None:  # a header need not be separated as its rows are
        names = _trimmed(row_cells(re.sub("[,;|]", " ", _UNIT.sub("", line)), None))
    return names[1:] if comment and names and names[0].endswith(":") else names  # "# fields: x y z"


def _find_axes(names: list[str], columns: Columns | None) -> list[list[int]]:
    """For each axis, the columns that bear its name."""
    given = [name for name in columns or () if isinstance(name, str)]
    bare = [_UNIT.sub("", name).strip("'\"` ") for name in names]
    found = []
    for patterns in [[re.escape(_UNIT.sub("", name))] for name in given] or _AXIS_NAMES:
        matches = ([i for i, n in enumerate(bare) if re.fullmatch(p, n, re.I)] for p in patterns)
        found.append(next(filter(None, matches), []))
    return found


def _find_start(
    texts: list[str], delimiter: str | None, columns: Columns | None
) -> tuple[int, int]:
    """The indices of the header that names the axes, or -1, and of the first row."""

    def is_row(text: str, under_header: bool) -> bool:
        cells = row_cells(text, delimiter)
        numbers = sum(map(is_number, cells))
        if COMMENT.match(text) or COUNT.fullmatch(text):
            return under_header and numbers >= 3 and HASHED.match(text) is not None
        if under_header or (numbers >= 3 and (delimiter or columns)):
            return numbers > 0  # only units may come between
        return numbers >= 2 and 2 * numbers > sum(map(bool, cells))  # a title may hold a few

    first = next((i for i, text in enumerate(texts) if is_row(text, False)), len(texts))
    # A line such as "origin 0 0 0" is no row if a header follows it.
    labelled = first < len(texts) and not is_number(row_cells(texts[first], delimiter)[0])
    near = enumerate(texts[: first + (20 if labelled else 1)])
    headers = [i for i, text in near if all(_find_axes(_names(text, delimiter), columns))]
    firm = [index for index in headers if not COMMENT.match(texts[index])]
    if not firm:
        return max((index for index in headers if index < first), default=-1), first
    header = max((index for index in firm if index < first), default=firm[0])
    below = range(header + 1, len(texts))
    return header, next((index for index in below if is_row(texts[index], True)), len(texts))


def _may_be_prose(names: list[str], axes: list[int], row: list[str]) -> bool:
    """Whether a word that is no usual name stands over a number, and before an axis."""
    before = enumerate(zip(names[: max(axes)], row, strict=False))
    words = [name for at, (name, cell) in before if at not in axes and is_number(cell)]
    return not all(re.fullmatch(_FIELD, word, re.I) for word in words)


def _doubt(sample: list[list[str]], first: int, above: list[str]) -> str | None:
    """Why the three columns from `first` on may not be x, y and z."""
    is_header = len(above) == max(len(_trimmed(row)) for row in sample)
    rows = [row for row in sample[:100] if is_number("".join(row[first : first + 1]))]
    x, y, z, fourth = ([row[i] for row in rows if i < len(row)] for i in range(first, first + 4))
    if not (any(y) and any(z)) or re.match(r"[(\[{] *[-+.\d]", sample[0][0]):
        return "does not have three numbers that stand alone"
    named = [column for columns in _find_axes(above, None) for column in columns]
    is_north_first = is_header and re.fullmatch("n|lat(itude)?", above[first], re.I)
    if is_north_first or (is_header and named not in ([], [first + 2])):
        return "is under a header that does not name all of x, y and z"
    below = x[1:] + y[1:] + z[1:]
    if sample[0][:3] == list("012") and below and not any(map(WHOLE.fullmatch, below)):
        return "may be a row or may number the columns, which then have those names"
    if not any(map(is_number, fourth)):
        return None
    if is_header or any(re.fullmatch(_COUNTER, name, re.I) for name in above[:2]):
        return "is under a header that does not name x, y and z"
    values = [value_of(cell, ".") or value_of(cell, ",") or 0 for cell in x]
    if all(1e8 <= value < 1e19 for value in values):
        return "starts with a number that may be x or a time"
    # The x of a raster is whole too, but so is its y, or that stays the same.
    is_raster = all(map(WHOLE.fullmatch, y)) or (len(set(y)) == 1 and len(y) > 1)
    counts = [value - values[0] // 1 for value in values[:3]] == [0, 1, 2] and (
        len(set(y[:3])) > 1
        or (x[0] in ("0", "1") and not all(map(WHOLE.fullmatch, y + z + fourth)))
    )
    if counts or (all(map(WHOLE.fullmatch, x)) and not is_raster):
        return "starts with a number that may be x or may number the rows"
    return None


def find_layout(head: list[tuple[int, str]], request: Request) -> Layout:
    """The layout of a table, from its first numbered lines that hold something."""
    texts = [text for _, text in head]
    texts[:1] = [_NUMBERED_COLUMNS.sub(r"\1x\1y\1z", text) for text in texts[:1]]
    if texts and re.match(r"\s*ncols\s+[0-9]", texts[0], re.I):
        raise FormatError(f"line {head[0][0]}: this is a raster of heights, not a list of points")
    delimiter = None if request.delimiter == " " else request.delimiter or _choose_delimiter(texts)
    header, first = _find_start(texts, delimiter, request.columns)
    if header < 0 and first == len(texts):
        raise FormatError("no line holds the three numbers of a point")
    row = f"line {head[first][0]}: {quote(texts[first])}" if first < len(texts) else "the header"
    others = [t for t in texts[first + 1 :] if not (COMMENT.match(t) or COUNT.fullmatch(t))]
    sample = [row_cells(text, delimiter) for text in texts[first : first + 1] + others]
    width = min(max(len(_trimmed(cells)) for cells in sample), len(sample[0])) if sample else 0
    if not request.delimiter and sample and _TWO_COMMAS.fullmatch(texts[first]):
        raise FormatError(f"{row} has commas that may separate values or mark decimals")

    above = texts[header] if header >= 0 else ""
    names = _names(above, delimiter)
    found = _find_axes(names, request.columns)
    open_ended = "[]" in above  # as COLMAP's tracks make its rows
    fits = len(names) == width or open_ended or not sample
    is_named = header >= 0 and (fits or not COMMENT.match(above))
    if not is_named:  # the last line of words may be a header that does not name the axes
        above = next((text for text in reversed(texts[:first]) if re.search(r"[^\W\d]", text)), "")
        names = _names(above, delimiter)
        is_prose = ":" in above or (
            (not delimiter or delimiter not in above) and any(map(_PROSE.fullmatch, names))
        )
        if is_prose or any(map(is_number, names)):
            names = []
    if request.columns and isinstance(request.columns[0], int):
        axes = list(request.columns)
        open_ended |= not is_named and len({len(cells) for cells in sample}) > 1
    elif is_named and all(len(columns) == 1 for columns in found):
        axes = [columns[0] for columns in found]
        is_loose = " " in above.strip("#/% ") and (COMMENT.match(above) or not delimiter)
        if is_loose and sample and not request.columns and _may_be_prose(names, axes, sample[0]):
            raise FormatError(
                f"{row} is under {quote(above)}, which may be a header or a sentence; give"
                f" columns={tuple(axes)} for a header, or the positions of x, y and z from 0"
            )
    elif is_named or request.columns or found != sorted(found):
        raise FormatError(
            f"{row} is under no header that fits it and names each of"
            f" {', '.join(request.columns or 'xyz')} once; give their positions from 0 as columns="
        )
    else:
        numeric = sorted({i for cells in sample[:100] for i, c in enumerate(cells) if is_number(c)})
        axes = list(range(numeric[0], numeric[0] + 3))
        if doubt := _doubt(sample, numeric[0], names):
            example = tuple(numeric[1:4] if len(numeric) > 3 else axes)
            raise FormatError(f"{row} {doubt}; give names or positions, as in columns={example}")

    if open_ended:
        names = names[:-1] if is_named else [""] * min(map(len, sample))
    elif not is_named and len(names) != width:
        names = [""] * width
    if max(axes) >= len(names):
        raise FormatError(f"{row} has {len(names)} columns, so none is at position {max(axes)}")
    # Writers leave out the empty cells at the end of a row, which shifts nothing under a header.
    least = max(axes) + 1 if is_named and delimiter else len(names)
    first_line = head[first][0] if sample else head[-1][0] + 1
    title = head[header][1] if header >= 0 else None
    numbers = [cells[axis] for cells in sample for axis in axes if axis < len(cells)]
    # Semicolons are the delimiter where commas mark decimals.
    usual = (mark for mark in (",." if delimiter == ";" else ".") if mark in "".join(numbers))
    mark = decimal_mark(numbers) or next(usual, None)
    return Layout(delimiter, mark, axes, names, least, open_ended, title, first_line, sample)
