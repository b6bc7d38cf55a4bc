"""A point cloud with its fields, as files hold it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._arrays.stored import check_version
from voxnear._files.las.header import Header

Fields = dict[str, NDArray[Any]]

# Files are converted this many rows at a time, which keeps the temporary arrays in the cache.
CHUNK_ROWS = 1 << 18

_PICKLE_VERSION = 1


class FileWarning(UserWarning):
    """Something in a file was skipped, or something in a cloud could not be written."""


class Cloud:
    """Points, and what a file says about them.

    - `points` is `[N, 3]`.
    - `fields` maps names to arrays with one row for each point.
    - `crs` is the coordinate reference system, as WKT or as in "EPSG:25832", or None.
    - `header` is what a LAS file holds besides: its point format, scale, offset and records. Its
      content is private. `write_cloud` gives them to the LAS file that it writes.

    All four may be changed. Arrays whose shapes do not fit raise a `ValueError`.
    """

    __slots__ = ("crs", "fields", "header", "points")

    def __init__(
        self,
        points: Any,
        fields: Mapping[str, Any] | None = None,
        crs: str | None = None,
        header: Any = None,
    ) -> None:
        self.points: NDArray[Any] = np.asarray(points)
        if self.points.ndim != 2 or self.points.shape[1] != 3:
            raise ValueError(f"points must be [N, 3], but is {list(self.points.shape)}")
        if self.points.dtype.kind not in "fiu":
            raise TypeError(f"points must be real numbers, but are {self.points.dtype}")
        fields = {} if fields is None else fields
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
            raise TypeError("fields must be a dictionary from strings to arrays")
        self.fields: Fields = {name: np.asarray(values) for name, values in fields.items()}
        for name, values in self.fields.items():
            if values.shape[:1] != (len(self),):
                raise ValueError(
                    f"the field {name!r} must have a row for each of the {len(self)} points,"
                    f" but is {list(values.shape)}"
                )
        if not isinstance(crs, str | None):
            raise TypeError(f"crs must be a string such as 'EPSG:25832', or WKT, but is {crs!r}")
        if not isinstance(header, Header | None):
            raise TypeError(f"header must be that of a cloud read from LAS, but is {header!r}")
        self.crs = crs
        self.header: Any = header

    def __len__(self) -> int:
        return len(self.points)

    def select(self, rows: Any) -> "Cloud":
        """The cloud of these rows, which are a mask, indices or a slice."""
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Cloud(self.points[rows], fields, self.crs, self.header)

    def __repr__(self) -> str:
        return f"Cloud({len(self)} {self.points.dtype} points, fields={list(self.fields)})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "points": self.points,
            "fields": self.fields,
            "crs": self.crs,
            "las": None if self.header is None else self.header.stored(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], _PICKLE_VERSION, "this Cloud")
        self.points, self.fields, self.crs = state["points"], state["fields"], state["crs"]
        self.header = None if state["las"] is None else Header.restore(*state["las"])


def row_chunks(count: int) -> Iterator[slice]:
    """The rows from 0 up to `count`, a chunk at a time."""
    return (slice(at, min(at + CHUNK_ROWS, count)) for at in range(0, count, CHUNK_ROWS))


def cast_exactly(values: NDArray[Any], dtype: Any) -> NDArray[Any] | None:
    """The values in this type, if it holds every one of them."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        same = (cast == values) & (cast.astype(values.dtype) == values)
    return cast if (same | (cast != cast) & (values != values)).all() else None
