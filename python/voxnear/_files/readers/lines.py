"""Text files as numbered lines, and blank-separated numbers in them."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxnear._core import FormatError
from voxnear._files.readers.geometry import Floats

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.A)
# How Microsoft's C library and spreadsheets print values that are not numbers.
_NOT_A_NUMBER = re.compile(r"[-+]?(nan\(\w*\)|1\.#(qnan|snan|ind)0*)|#?n/?a|null|none", re.I)


class Lines(NamedTuple):
    """Lines of text, and their numbers in the file."""

    texts: list[str]
    numbers: list[int]

    def part(self, begin: int, end: int | None = None) -> "Lines":
        return Lines(self.texts[begin:end], self.numbers[begin:end])

    def place(self, index: int) -> str:
        return f"line {self.numbers[index]}"


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or an 8-bit encoding, with plain line ends."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    text = text.rstrip("\0\x1a")  # padding, and the end-of-file mark of DOS
    if "\0" in text:
        raise FormatError("the file is binary where text is expected")
    text = text.replace("\ufeff", "").replace("\N{MINUS SIGN}", "-")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def content_lines(text: str, first_number: int = 1) -> Lines:
    """The lines that hold something, without blanks around them or `#` comments."""
    if "#" in text:
        text = re.sub(r"(?<!1\.)#.*|#(?![QSI]).*", "", text)  # 1.#QNAN is a value
    texts = [line.strip() for line in text.split("\n")]
    numbers = [number for number, line in enumerate(texts, first_number) if line]
    return Lines([line for line in texts if line], numbers)


def to_number(word: str) -> float | None:
    """The value of a word with a decimal point, if it is a number."""
    if _NUMBER.fullmatch(word):
        return float(word)
    return float("nan") if _NOT_A_NUMBER.fullmatch(word) else None


def to_count(word: str, place: str) -> int:
    """The value of a word that must be a count."""
    if not re.fullmatch(r"[0-9]{1,18}", word):
        raise FormatError(f"{place}: {quote(word)} is not a count")
    return int(word)


def quote(text: str) -> str:
    """A piece of a file, fit for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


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


def parse_word(word: str, place: str) -> float:
    """A number between blanks. Programs that print through the locale give it a decimal comma."""
    value = to_number(word.replace(",", "."))
    if value is None:
        raise FormatError(f"{place}: {quote(word)} is not a number")
    return value


def split_header(data: bytes, last_keyword: str) -> tuple[Lines, memoryview, int]:
    """A header through the line of `last_keyword`, the bytes after it, and their line number."""
    # A lone CR ends the header only in a file that has no other line ends before it: binary data
    # may well start with the byte of a line feed.
    end_of_line = (
        rb"\r?\n" if b"\n" in data[: data.find(b"\r") + 2] or b"\r" not in data else rb"\r"
    )
    pattern = rb"[\r\n][ \t]*%b\b[^\r\n]*(%b|\Z)" % (last_keyword.encode(), end_of_line)
    end = re.search(pattern, data, re.I)
    if end is None:
        raise FormatError(f"the file is cut, or of another format: no line starts {last_keyword}")
    text = decode(data[: end.end()])
    return content_lines(text), memoryview(data)[end.end() :], text.count("\n") + 1


def as_utf8(data: bytes) -> bytes:
    """A file with a text header, in UTF-8 if an editor has saved all of it in a wider encoding."""
    return decode(data).encode() if data.startswith(tuple(_MARKS)) or b"\0" in data[:2] else data
