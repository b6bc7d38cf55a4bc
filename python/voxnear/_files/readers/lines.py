"""Text files as numbered lines, and blank-separated numbers in them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import cast_exactly
from voxnear._files.readers.geometry import Floats, outgrows_float32
from voxnear._files.readers.text import decode, quote, to_number


class Lines(NamedTuple):
    """Lines of text, and their numbers in the file."""

    texts: list[str]
    numbers: list[int]

    def part(self, begin: int, end: int | None = None) -> "Lines":
        return Lines(self.texts[begin:end], self.numbers[begin:end])

    def place(self, index: int) -> str:
        return f"line {self.numbers[index]}"


def content_lines(text: str, first_number: int = 1) -> Lines:
    """The lines that hold something, without blanks around them or `#` comments."""
    if "#" in text:
        text = re.sub(r"(?<!1\.)#.*|#(?![QSI]).*", "", text)  # 1.#QNAN is a value
    texts = [line.strip() for line in text.split("\n")]
    numbers = [number for number, line in enumerate(texts, first_number) if line]
    return Lines([line for line in texts if line], numbers)


def to_count(word: str, place: str) -> int:
    """The value of a word that must be a count."""
    if not re.fullmatch(r"[0-9]{1,18}", word):
        raise FormatError(f"{place}: {quote(word)} is not a count")
    return int(word)


def parse_columns(lines: Lines, columns: Sequence[int], width: int | None = None) -> Floats:
    """These columns of blank-separated lines, as float64. A line must have `width` values."""
    if lines.texts:
        try:
            if width is None:
                return np.loadtxt(lines.texts, usecols=columns, comments=None, ndmin=2)
            table = np.loadtxt(lines.texts, comments=None, ndmin=2)
            if table.shape[1] == width:
                return np.ascontiguousarray(table[:, columns])
        except ValueError:
            pass  # NumPy takes clean files only, and its messages have no line numbers
    table = np.empty((len(lines.texts), len(columns)))
    for row, text in enumerate(lines.texts):
        words = text.split()
        if len(words) <= max(columns) or width not in (None, len(words)):
            expected = width or max(columns) + 1
            raise FormatError(f"{lines.place(row)}: {quote(text)} does not have {expected} values")
        table[row] = [parse_word(words[column], lines.place(row)) for column in columns]
    return table


def as_declared(values: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Numbers from text in their declared type, or as they are if that would change them."""
    if dtype.kind != "f":
        exact = cast_exactly(values, dtype)
        return values if exact is None else exact
    with np.errstate(all="ignore"):
        return values if outgrows_float32(values.reshape(-1, 1)) else values.astype(dtype)


def parse_word(word: str, place: str) -> float:
    """A number between blanks. Programs that print through the locale give it a decimal comma."""
    value = to_number(word.replace(",", "."))
    if value is None:
        raise FormatError(f"{place}: {quote(word)} is not a number")
    return value


def split_header(
    data: bytes, last_keyword: str, encoding: str | None
) -> tuple[Lines, memoryview, int]:
    """A header through the line of `last_keyword`, the bytes after it, and their line number."""
    if b"\0" in data[:4]:  # an editor has saved all of it in UTF-16 or UTF-32
        data, encoding = decode(data, encoding).encode(errors="surrogateescape"), None
    # A lone CR ends the header only in a file that has no other line ends before it: binary data
    # may well start with the byte of a line feed.
    end_of_line = (
        rb"\r?\n" if b"\n" in data[: data.find(b"\r") + 2] or b"\r" not in data else rb"\r"
    )
    pattern = rb"[\r\n][ \t]*%b\b[^\r\n]*(%b|\Z)" % (last_keyword.encode(), end_of_line)
    end = re.search(pattern, data, re.I)
    if end is None:
        raise FormatError(f"the file is cut, or of another format: no line starts {last_keyword}")
    text = decode(data[: end.end()], encoding)
    return content_lines(text), memoryview(data)[end.end() :], text.count("\n") + 1
