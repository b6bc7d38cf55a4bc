"""A table's lines and cells, and numbers as spreadsheets write them."""

import csv
import re
from collections.abc import Iterable, Iterator

from voxnear._files.readers.lines import to_number

MOST_LINES_IN_CELL = 100
_FILLER = ' \t,;|"\N{NO-BREAK SPACE}'
COMMENT = re.compile(r"[ \t]*\"?(#(?!N/A|[A-Z/0]+[!?])|//|%|```)+")  # #DIV/0! is a cell
HASHED = re.compile(r"\s*\"?#[^\s#]")  # may be a colour or a point's number
COUNT = re.compile(rf"\s*\"?([0-9]{{1,18}})[{_FILLER}]*")
WHOLE = re.compile(r"[-+]?[0-9]+")
_COMMENT_AFTER_ROW = re.compile(r"(?<=\d)(\s+(#\s|//)| +#(?!N/A))[^\"]*$")
_OPEN_QUOTE = re.compile(r'(^|[,;|\t]) *"([^"]|"")*\Z')
_THREE_NUMBERS = re.compile(r"(^|[\s,;|])([-+.\d]+[\s,;|]+){2}[-+.\d]")

_OTHER_MARK = {".": ",", ",": "."}
# Thousands may be set off by the other mark, an apostrophe or a fixed space, also an 8-bit one.
_GROUPS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\udca0"
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_GROUPS}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # as 1,234 and 1.234 have


def records(text: str, first_number: int) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold something, with those of a quoted cell joined."""
    lines, end = text.split("\n"), 0
    for index, line in enumerate(lines):
        if index >= end and line.count('"') % 2 and _OPEN_QUOTE.search(line):
            rest = enumerate(lines[index + 1 : index + MOST_LINES_IN_CELL], index + 2)
            stop = next((after for after, other in rest if other.count('"') % 2), index + 1)
            # A stray quote, such as a ditto mark, must not swallow the points below it.
            if sum(bool(_THREE_NUMBERS.search(each)) for each in lines[index:stop]) <= 1:
                yield first_number + index, "\n".join(lines[index : (end := stop)])
        if index >= end and line.strip(_FILLER):
            yield first_number + index, line


def row_cells(line: str, delimiter: str | None) -> list[str]:
    """A line's cells, up to a comment after a number. No delimiter stands for runs of blanks."""
    if ("#" in line or "//" in line) and (comment := _COMMENT_AFTER_ROW.search(line)):
        before = row_cells(line[: comment.start()], delimiter)
        if len(before) >= 3 and is_number(before[-1]):
            return before
    line = line if delimiter else " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB, or a line end outside quotes
        cells = [line]
    return [cell.strip() for cell in cells]


def value_of(cell: str, mark: str) -> float | None:
    """The cell's number, if `mark` is its decimal mark. The other mark alone is no grouping."""
    grouped = _GROUPED[mark].fullmatch(cell)
    if grouped and not _TWO_READINGS.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    if _OTHER_MARK[mark] in cell and "#" not in cell:  # 1.#QNAN keeps its point
        return None
    return to_number(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return value_of(cell, ".") is not None or value_of(cell, ",") is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can have only one."""
    for cell in cells:
        marks = [mark for mark in _OTHER_MARK if value_of(cell, mark) is not None]
        if len(marks) == 1 and not _TWO_READINGS.fullmatch(cell):
            return marks[0]
    return None
