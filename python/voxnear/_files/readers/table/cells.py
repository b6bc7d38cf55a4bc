"""A table's lines and cells, and numbers as spreadsheets write them."""

import csv
import re
from collections.abc import Iterator

from voxnear._core import FormatError
from voxnear._files.readers.lines import quote, to_number

MOST_LINES_IN_CELL = 100
_FILLER = ' \t,;|"\N{NO-BREAK SPACE}'
COMMENT = re.compile(r"[ \t]*\"?(#(?!N/A|[A-Z/0]+[!?])|//|%|```)+")  # #DIV/0! is a cell
HASHED = re.compile(r"\s*\"?#[^\s#]")  # may be a colour or a point's number
COUNT = re.compile(rf"\s*\"?([0-9]{{1,18}})[{_FILLER}]*")
WHOLE = re.compile(r"[-+]?[0-9]+")
_AFTER_ROW = re.compile(r"(?<=\d)(\s+(#\s|//)| +#(?!N/A))[^\"]*$")
_OPEN_QUOTE = re.compile(r'(^|[,;|\t]) *"([^"]|"")*\Z')
_THREE_NUMBERS = re.compile(r"(^|[\s,;|])([-+.\d]+[\s,;|]+){2}[-+.\d]")

_OTHER_MARK = {".": ",", ",": "."}
# Thousands may be set off by the other mark, an apostrophe or a fixed space, also an 8-bit one.
_GROUPS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\udca0"
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_GROUPS}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}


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
    if ("#" in line or "//" in line) and (comment := _AFTER_ROW.search(line)):
        before = row_cells(line[: comment.start()], delimiter)
        if len(before) >= 3 and is_number(before[-1]):
            return before
    line = line if delimiter else " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB, or a line end outside quotes
        cells = [line]
    return [cell.strip() for cell in cells]


def _value(cell: str, mark: str) -> float | None:
    """The cell's value if `mark` is the decimal mark."""
    if grouped := _GROUPED[mark].fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    if _OTHER_MARK[mark] in cell and "#" not in cell:
        return None
    return to_number(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _value(cell, ".") is not None or _value(cell, ",") is not None


class Numbers:
    """Reads the cells of one file, which share one decimal mark."""

    def __init__(self, semicolons: bool) -> None:
        self.mark: str | None = None
        self._semicolons, self._grouping = semicolons, False

    def learn(self, cells: list[tuple[int, str]]) -> None:
        """Takes the mark from the first of these numbered cells that has one reading only."""
        marked = [(number, cell) for number, cell in cells if "," in cell or "." in cell]
        readings = ([m for m in _OTHER_MARK if _value(cell, m) is not None] for _, cell in marked)
        self.mark = self.mark or next((marks[0] for marks in readings if len(marks) == 1), None)
        if self.mark is None and marked:  # every mark has three digits after it
            commas = [(n, cell) for n, cell in marked if "," in cell and is_number(cell)]
            if commas and not (self._semicolons and len(commas) == len(marked)):
                raise FormatError(
                    f"line {commas[0][0]}: the comma of {quote(commas[0][1])} may mark decimals or"
                    " thousands; write the numbers with decimal points and no grouping"
                )
            self.mark = "," if commas else "."
        # The other mark groups thousands only where some cell can be read in no other way.
        other = _OTHER_MARK[self.mark or "."]
        self._grouping |= any(other in cell and _value(cell, other) is None for _, cell in marked)

    def value(self, cell: str) -> float | None:
        """The number in a cell. An empty one is NaN."""
        mark = self.mark or ("," if "," in cell and self._semicolons else ".")
        if _OTHER_MARK[mark] in cell and not self._grouping and "#" not in cell:
            return None
        return _value(cell or "nan", mark)

    def fault(self, cell: str) -> str:
        """Why a cell has no value."""
        mixed = f"does not have the decimal mark {self.mark!r} of the other numbers"
        return f"{quote(cell)} {mixed if is_number(cell) else 'is not a number'}"
