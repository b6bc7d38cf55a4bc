"""A cloud's fields as the plain columns that a format can hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._files.cloud import Fields, cast_exactly

Note = Callable[[str], None]


def split_columns(fields: Fields) -> Iterator[tuple[str, NDArray[Any]]]:
    """The fields, with one of several columns as `name_0`, `name_1` and so on."""
    for name, values in fields.items():
        if values.ndim == 1:
            yield name, values
        else:
            columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
            yield from ((f"{name}_{index}", column) for index, column in enumerate(columns))


def _in_types(values: NDArray[Any], types: Sequence[str]) -> NDArray[Any] | None:
    if values.dtype.kind not in "biuf":
        return None
    own = {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.str[1:])
    for code in [own] if own in types else ["i4", "u4", "f8"]:
        if (cast := cast_exactly(values, "<" + code)) is not None:
            return cast
    return None


def fit_columns(
    columns: Iterable[tuple[str, NDArray[Any]]],
    types: Sequence[str] | None,
    spell: Callable[[str], str],
    taken: Iterable[str],
    note: Note,
) -> Fields:
    """The columns in these types, or as they are, under names that are allowed and distinct.

    `spell` gives the nearest name that the format allows. Every loss is noted.
    """
    fitted: Fields = {}
    used = {name.lower() for name in taken}
    for name, values in columns:
        cast = values if types is None else _in_types(values, types)
        if cast is None:
            kind = "text" if values.dtype.kind in "USOT" else f"{values.dtype} values"
            note(f"the field {name!r} is not written: this format cannot hold its {kind}; CSV can")
            continue
        written, number = spell(name), 1
        while not written or written.lower() in used or written in fitted:
            written, number = spell(f"{name[:24]}_{number}"), number + 1
            written = written if number < 100 else f"field_{number}"
        if written != name:
            note(f"the field {name!r} is written as {written!r}")
        fitted[written] = cast
    return fitted
