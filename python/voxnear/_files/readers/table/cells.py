"""A table's lines and cells, and numbers as spreadsheets write them."""

import csv
import re
from collections.abc import Iterator

from voxnear._files.readers.text import quote, to_number

COMMENT = re.compile(r"\A[ \t]*\"?(#(?!N/A|[A-Z/0]+[!?])|//|%|```)+")  # #DIV/0! is a cell
THREE_NUMBERS = re.compile(r"(?<![\w.])(\d[\d.]*([eE][-+]?\d+)?[ \t,;|\"]+[-+]?\.?){2}\d")
TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # as 1,234 has
UNIT = re.compile(r"\s*(\(.*?\)|\[.*?\])")
FILLER = ' \t\n,;|"\N{NO-BREAK SPACE}'
_COMMENT_AFTER_ROW = re.compile(r"(\s+(#\s|//)| +#(?!N/A))[^\"]*$")
# A quoted cell may span lines. A stray quote, such as a ditto mark, must not swallow points.
_LINE = re.compile(rf'((?:(?<![^\s,;|])"(?:(?!{THREE_NUMBERS.pattern})[^"]|"")*"|.)*)\n?')
# Thousands may be set off by a comma, an apostrophe or a fixed space, also an 8-bit one.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'\u2019\xa0\u202f\udca0])\d{3}(\1\d{3})*(\.\d*)?")


def numbered_lines(text: str, number: int) -> Iterator[tuple[int, str]]:
    """The lines that hold something."""
    lines = (match[1] for match in _LINE.finditer(text)) if '"' in text else text.split("\n")
    for line in lines:
        if line.strip(FILLER):
            yield number, line
        number += line.count("\n") + 1


def _split(text: str, delimiter: str) -> list[str]:
    text = " ".join(text.split()) if delimiter == " " else text
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB, or a line end outside quotes
        return [text]
    return [cell.strip() for cell in cells]


class Line:
    """A line and its cells. It prints as the start of a message."""

    def __init__(self, number: int, text: str, delimiter: str) -> None:
        self.number, self.text, self.delimiter = number, text, delimiter
        self.cells, self.is_comment = _split(text, delimiter), bool(COMMENT.match(text))
        if ("#" in text or "//" in text) and (comment := _COMMENT_AFTER_ROW.search(text)):
            before = _split(text[: comment.start()], delimiter)
            if len(before) >= 3 and (delimiter == " " or is_number(before[-1])):  # not "Lot #3"
                self.cells = before
        # A # with no blank after it may also start a colour or a point's number.
        self.is_hashed = self.is_comment and bool(re.match(r"\s*\"?#[^\s#]", text))
        self.count = re.fullmatch(r"[0-9]{1,18}", text.strip(FILLER))  # as a PTS file gives

    def __str__(self) -> str:
        return f"line {self.number}: {quote(self.text)}"

    def count_numbers(self) -> int:
        return sum(map(is_number, self.cells))

    def names(self) -> list[str]:
        """Its names as a header, which need not be separated as the rows are."""
        text = COMMENT.sub("", self.text)
        names = _split(text.rstrip(" \t,;|"), self.delimiter)
        if len(names) < 3 or self.delimiter == " ":
            names = _split(re.sub("[,;|]", " ", UNIT.sub("", text)), " ")
        return names[1:] if self.is_comment and names and names[0].endswith(":") else names


def with_point(text: str, marks: str) -> str:
    """Swaps commas and points if the last of the `marks`, which is the decimal one, is a comma."""
    return text.translate({ord(","): ".", ord("."): ","}) if marks[-1] == "," else text


def value_of(cell: str, marks: str) -> float | None:
    """The cell's number. `marks` has the mark of thousands, if any, and that of decimals."""
    cell = cell if "#" in cell else with_point(cell, marks)  # 1.#QNAN keeps its point
    if (found := _GROUPED.fullmatch(cell)) and (marks[1:] or not TWO_READINGS.fullmatch(cell)):
        cell = cell.replace(found[1], "")
    return to_number(cell)


def is_number(cell: str) -> bool:
    return value_of(cell, ".") is not None or value_of(cell, ",") is not None
