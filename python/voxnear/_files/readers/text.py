"""Bytes as text, and words as numbers."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from voxnear._core import FormatError

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.A)
# How Microsoft's C library and spreadsheets print values that are not finite.
_INFINITY = re.compile(r"([-+]?)1\.#inf0*(e\+0+)?", re.I)
_NOT_A_NUMBER = re.compile(
    r"[-+]?(nan\(\w*\)|1\.#(qnan|snan|ind)0*(e\+0+)?)|#?n/?a|null|none", re.I
)


@contextmanager
def open_text(file: BinaryIO, encoding: str | None) -> Iterator[TextIO]:
    """A file as text with plain line ends. Bytes that do not decode become surrogates, so that
    the numbers of a file in any 8-bit encoding can be read."""
    encoding = encoding or json.detect_encoding(file.read(4))  # the UTFs, with or without a mark
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
            yield text
    except UnicodeError as error:
        raise FormatError(f"the file is cut, or is not {encoding}; give its encoding=") from error


def tidy(text: str, first_number: int = 1) -> str:
    """The text without padding, DOS's end mark, the marks of joined files and typeset minuses."""
    text = text.rstrip("\0\x1a")
    if (at := text.find("\0")) >= 0:
        number = first_number + text.count("\n", 0, at)
        raise FormatError(f"line {number} holds a NUL byte: the file is damaged, or binary")
    return text.replace("\ufeff", "").replace("\N{MINUS SIGN}", "-")


def decode(data: bytes, encoding: str | None, first_number: int = 1) -> str:
    with open_text(io.BytesIO(data), encoding) as file:
        return tidy(file.read(), first_number)


def to_number(word: str) -> float | None:
    """The value of a word with a decimal point, if it is a number."""
    if _NUMBER.fullmatch(word):
        return float(word)
    if infinity := _INFINITY.fullmatch(word):
        return float(infinity[1] + "inf")
    return float("nan") if _NOT_A_NUMBER.fullmatch(word) else None


def quote(text: str) -> str:
    """A piece of a file, fit for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
