"""What a caller asks of a reader, and what the reader has to tell them."""

import io
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import Fields

Columns = Sequence[str] | Sequence[int]


def _check_columns(columns: Any) -> tuple[Any, ...]:
    given = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else ()
    if not all(isinstance(column, str) for column in given):
        given = tuple(int(c) if isinstance(c, Integral) and int(c) >= 0 else None for c in given)
    if len(given) != 3 or len(set(given) - {None}) != 3:
        raise ValueError(
            f"columns must be three different names, or positions from 0, but is {columns!r}"
        )
    return given


class Request:
    """The arguments of `read_cloud`, checked. `fields` is None for all, and empty for none."""

    def __init__(
        self,
        fields: Iterable[str] | None = (),
        *,
        faces: bool = False,
        whole: bool = False,
        columns: Columns | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        width: int | None = None,
    ) -> None:
        if isinstance(fields, str) or not isinstance(fields, Iterable | None):
            raise TypeError(f"fields must be a list of names, but is {fields!r}")
        if delimiter is not None and not (
            isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n\0'
        ):
            raise ValueError(f"delimiter must be one character, but is {delimiter!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except (LookupError, TypeError):
            raise ValueError(
                f"encoding must be a name such as 'cp1252', but is {encoding!r}"
            ) from None
        if width is not None and not (isinstance(width, Integral) and width >= 3):
            raise ValueError(f"width must be a whole number, 3 or more, but is {width!r}")
        self.fields = None if fields is None else list(fields)
        self.faces = faces
        self.whole = whole or fields is None  # whether the CRS and the header are wanted
        self.columns = None if columns is None else _check_columns(columns)
        self.delimiter = delimiter
        self.encoding = encoding
        self.width = width
        self.offered: list[str] = []
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        """Reports something that was skipped."""
        self.notes.append(text)

    def wants(self, name: str) -> bool:
        """Whether to read this field, which the file has."""
        if name not in self.offered:
            self.offered.append(name)
        return self.fields is None or name in self.fields

    def pick(self, fields: Iterable[tuple[str, NDArray[Any]]]) -> Fields:
        """The wanted fields, as arrays of their own in this machine's byte order."""
        pairs = list(fields)
        return {
            name: values.astype(values.dtype.newbyteorder("="), order="C")
            for name, (_, values) in zip(distinct([name for name, _ in pairs]), pairs, strict=True)
            if self.wants(name)
        }

    def find_axes(self, names: Sequence[str]) -> list[int]:
        """The places of the `columns`, or of x, y and z, among a header's names in either case."""
        lowered = [name.lower() for name in names]
        wanted = self.columns or ("x", "y", "z")
        if isinstance(wanted[0], int) and max(wanted) < len(names):
            return list(wanted)
        if all(lowered.count(str(axis).lower()) == 1 for axis in wanted):
            return [lowered.index(str(axis).lower()) for axis in wanted]
        if self.columns is None and all(names.count(axis) == 1 for axis in "xyz"):
            return [names.index(axis) for axis in "xyz"]
        first, second, third = wanted
        raise FormatError(
            f"{first}, {second} and {third} must each be a field once, but they are {list(names)};"
            " give three of those as columns="
        )


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with each empty or repeated one numbered by its column."""
    return [
        name if name and name not in names[:index] else f"{name or 'column'}_{index}"
        for index, name in enumerate(names)
    ]
