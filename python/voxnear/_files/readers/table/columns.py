"""Which columns of a table are x, y and z, and what leaves that in doubt."""

import re
from itertools import zip_longest

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.request import Columns
from voxnear._files.readers.table.cells import UNIT, Line, is_number, value_of

_PREFIX = r"(p|pt|pos|position|points?|coords?|coordinates?|vertex)\W?_?"
_SUFFIX = r"\W?_?(pos|position|coord|coordinate|[cm]?m|ft)"
# Names of each axis, the plainest first. A later one counts only where no earlier one is found.
_AXIS_NAMES = [
    ["x", f"{_PREFIX}x|x{_SUFFIX}|points[:_]0", "east(ing)?"],
    ["y", f"{_PREFIX}y|y{_SUFFIX}|points[:_]1", "north(ing)?"],
    ["z", f"{_PREFIX}z|z{_SUFFIX}|points[:_]2", "elev(ation)?|height|alt(itude)?"],
]
_COUNTER = re.compile(r"(\w*_|p|pt|point)?id|idx|index|no|nr|t|\w*(time|stamp)|frame|label", re.I)
_PROSE = re.compile(r"(point)?cloud|points|data|survey|of|the|by|from|with|in|are|and|.*:", re.I)
_SPLIT = "has commas that may separate values or mark decimals"
_WHOLE = re.compile(r"[-+]?[0-9]*")


def find_axes(names: list[str], columns: Columns | None) -> list[list[int]]:
    """For each axis, the columns that bear its name."""
    given = [[re.escape(UNIT.sub("", name))] for name in columns or () if isinstance(name, str)]
    bare = [UNIT.sub("", name).strip("'\"` ") for name in names]
    found = []
    for patterns in given or _AXIS_NAMES:
        matches = ([i for i, n in enumerate(bare) if re.fullmatch(p, n, re.I)] for p in patterns)
        found.append(next(filter(None, matches), []))
    return found


def is_sentence(line: Line) -> bool:
    """Whether a line of words is a sentence, and so no header."""
    is_loose = line.delimiter == " " or len(line.cells) < 3
    return any(is_number(word) or (is_loose and _PROSE.fullmatch(word)) for word in line.names())


def _may_be_decimals(cells: tuple[str, ...]) -> bool:
    """Decimals are written to a fixed length, or without zeros at their end."""
    is_fixed = len(set(map(len, cells))) == 1
    return all(re.fullmatch(r"\d+" if is_fixed else r"\d*[1-9]|0", cell) for cell in cells)


@np.errstate(all="ignore")
def _may_count(columns: list[tuple[str, ...]], whole: list[bool]) -> bool:
    """Whether the first of four or more columns may hold the points' numbers or times."""
    table = np.array([[value_of(c, ".") or value_of(c, ",") or 0 for c in cs] for cs in columns])
    (x, y, _, fourth), steps = table[:4], np.diff(table[0])
    has_normals = np.allclose(np.square(table[3:6]).sum(axis=0), 1, atol=0.03)
    counts = len(x) > 2 and (steps == 1).all() and x[0] % 1 == 0
    may_be_z = (fourth % 1 > 0).any() or whole[:2] == [False, True]
    rises = len(x) > 3 and x[0] >= 0 and (steps >= 0).all() and may_be_z and not has_normals
    return bool(
        ((x >= 1e8) & (x < 1e19)).all()
        or (whole[:2] == [True, False] and (len(y) == 1 or np.ptp(y) != 0))
        or (counts and x[0] in (0, 1) and not all(whole))
        or ((counts or rises) and len(set(x)) * len(set(y)) > 2 * len(x))  # unlike a raster's
    )


def _doubt(rows: list[Line], at: int, above: list[str], is_header: bool) -> str | None:
    """Why the three columns from `at` on may not be x, y and z, under these words."""
    table = [row.cells[at : at + 7] for row in rows if any(map(is_number, row.cells[at : at + 1]))]
    columns = list(zip_longest(*table, fillvalue=""))
    whole = [all(map(_WHOLE.fullmatch, column)) for column in columns]
    named = [column for each in find_axes(above, None) for column in each]
    if sum(map(any, columns[:3])) < 3 or re.match(r"[(\[{] *[-+.\d]", rows[0].text):
        return "does not have three numbers that stand alone"
    if is_header and (named not in ([], [at + 2]) or re.fullmatch("n|lat.*", above[at], re.I)):
        return "is under a header that does not name all of x, y and z"
    below = [cell for row in table[1:] for cell in row[:3]]
    if rows[0].cells[:3] == list("012") and below and not any(map(_WHOLE.fullmatch, below)):
        return "may be a row or may number the columns, which then have those names"
    if len(columns) < 4 or not any(map(is_number, columns[3])):
        return None
    if is_header or any(map(_COUNTER.fullmatch, above[:2])):
        return "is under a header that does not name x, y and z"
    decimals = list(map(_may_be_decimals, columns))
    is_split = [True] * 3 in (decimals[1::2], decimals[2::2]) or re.search(r",\d+, ", rows[0].text)
    if rows[0].delimiter == "," and is_split and all(whole[:6]):
        return _SPLIT
    return "may be led by a time or a point's number" if _may_count(columns, whole) else None


def choose_axes(
    rows: list[Line], above: Line, is_named: bool, fits: bool, columns: Columns | None
) -> list[int]:
    """The columns that the line above names, if `is_named`, or else the first three of numbers."""
    names, found = above.names(), find_axes(above.names(), columns)
    numeric = sorted({i for row in rows[:100] for i, c in enumerate(row.cells) if is_number(c)})
    at, is_title = min(numeric, default=len(names)), is_sentence(above)
    axes = example = [at, at + 1, at + 2]
    if is_named and all(len(each) == 1 for each in found):
        axes = example = [each[0] for each in found]
        # "# id x y z" names a column before x, and "# exported x y z" does not.
        is_loose = above.is_comment and " " in above.text.strip("#/% ") and at < min(axes)
        is_title = is_title or (is_loose and not _doubt(rows, at, names, False))
        is_sure = columns or max(axes) <= at + 2 or not is_title
        doubt = None if is_sure else "is under what may be a header or a sentence"
    elif is_named or columns or (all(found) and found != sorted(found)):
        doubt = f"is under no header that names each of {tuple(columns or 'xyz')} once"
    else:
        doubt = _doubt(rows, at, [] if is_title else names, fits and not is_title)
        example = numeric[1:4] if len(numeric) > 3 and doubt != _SPLIT else axes
    if doubt:
        advice = f"give the names or positions of x, y and z, as in columns={tuple(example)}"
        raise FormatError(f"{rows[0]} {doubt}; {advice}")
    return axes
