"""What a LAS file says apart from its points.

laspy parses the fixed header, and knows the point formats. The variable-length records stay bytes
here: laspy would refuse a file over a record that does not concern the points, and rewrites those
that it knows with some loss.
"""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._extras import need
from voxnear._files.checks import check_holds

LASZIP = ("laszip encoded", 22204)
EXTRA_BYTES = ("LASF_Spec", 4)
WAVEFORMS = ("LASF_Spec", 65535)
WKT = ("LASF_Projection", 2112)
_LIBLAS_WKT = ("liblas", 2112)
_GEO_KEYS = ("LASF_Projection", 34735)
_GEO_NUMBERS = ("LASF_Projection", 34736)

_SMALLEST_HEADER = 227
_RECORD = struct.Struct("<2x16sHH32s")
EXTENDED_RECORD = struct.Struct("<2x16sHQ32s")

# An entry of the extra-bytes record, and the types by their numbers there, from 1.
ENTRY = np.dtype(
    {
        "names": ["type", "options", "name", "scale", "offset"],
        "formats": ["u1", "u1", "S32", "(3,)<f8", "(3,)<f8"],
        "offsets": [2, 3, 4, 112, 136],
        "itemsize": 192,
    }
)
_EXTRA_TYPES = [np.dtype("<" + code) for code in "BbHhIiQqfd"]
_HAS_RANGE, _HAS_SCALE, _HAS_OFFSET = 2 | 4, 8, 16


class Record(NamedTuple):
    """A variable-length record."""

    key: tuple[str, int]
    description: bytes
    data: bytes
    extended: bool = False

    @property
    def is_crs(self) -> bool:
        return self.key[0] == WKT[0] or self.key == _LIBLAS_WKT


class Extra(NamedTuple):
    """A field in the extra bytes. Its value is `stored * scale + offset`, if it has those."""

    name: str
    dtype: np.dtype[Any]
    entry: bytes
    scaling: tuple[NDArray[Any], NDArray[Any]] | None = None

    @classmethod
    def new(cls, name: str, dtype: np.dtype[Any]) -> "Extra":
        """A field of one number, or of up to 255 bytes that mean nothing to LAS."""
        entry = np.zeros(ENTRY.itemsize, np.uint8).view(ENTRY)
        entry["name"] = name.encode()
        if dtype.shape:
            entry["options"] = dtype.itemsize
        else:
            entry["type"] = _EXTRA_TYPES.index(dtype) + 1
        return cls(name, dtype, entry.tobytes())


def _parse_extra(data: bytes) -> Extra | None:
    (entry,) = np.frombuffer(data, ENTRY)
    name = entry["name"].partition(b"\0")[0].decode(errors="replace")
    number, options = int(entry["type"]), int(entry["options"])
    if number == 0:
        return Extra(name, np.dtype(("u1", (options,))), data) if options else None
    more, base = divmod(number - 1, len(_EXTRA_TYPES))
    if more > 2:
        return None
    scale = entry["scale"][: more + 1] if options & _HAS_SCALE else np.ones(1)
    offset = entry["offset"][: more + 1] if options & _HAS_OFFSET else np.zeros(1)
    return Extra(
        name,
        np.dtype((_EXTRA_TYPES[base], (more + 1,) if more else ())),
        data[:3] + bytes([options & ~_HAS_RANGE]) + data[4:],  # a range may not outlive a change
        (scale, offset) if options & (_HAS_SCALE | _HAS_OFFSET) else None,
    )


def _parse_extras(data: bytes, size: int, taken: set[str]) -> list[Extra]:
    """Fields for exactly `size` bytes. The record may describe more than that, or fewer."""
    extras: list[Extra] = []

    def add(extra: Extra) -> int:
        name = extra.name or "extra_bytes"
        while name in taken:
            name += "_"
        taken.add(name)
        extras.append(extra._replace(name=name))
        return extra.dtype.itemsize

    for at in range(0, len(data) - ENTRY.itemsize + 1, ENTRY.itemsize):
        extra = _parse_extra(data[at : at + ENTRY.itemsize])
        if extra is None or extra.dtype.itemsize > size:
            break
        size -= add(extra)
    while size > 0:
        size -= add(Extra.new("extra_bytes", np.dtype(("u1", (min(size, 255),)))))
    return extras


def _geo_keys_crs(keys: bytes, numbers: bytes) -> str | None:
    """An EPSG code if GeoTIFF's keys give one, or else the keys, which can still be compared."""
    doubles = np.frombuffer(numbers, "<f8", len(numbers) // 8).tolist()
    values: dict[int, float] = {}
    for key, place, _, value in struct.iter_unpack("<4H", keys[8 : len(keys) // 8 * 8]):
        if place == 0 and key >= 2048:
            values[key] = value
        elif place == _GEO_NUMBERS[1] and value < len(doubles):
            values[key] = doubles[value]
    is_projected = any(3072 <= key < 4096 for key in values)
    horizontal, vertical = values.get(3072 if is_projected else 2048, 0), values.get(4096, 0)
    if 1024 <= horizontal < 32767:
        return f"EPSG:{horizontal}" + (f"+{vertical}" if 1024 <= vertical < 32767 else "")
    if len(values) < 3:  # units alone name no system
        return None
    return "GeoTIFF keys " + ", ".join(f"{key}={values[key]:.12g}" for key in sorted(values))


@dataclass(frozen=True)
class Header:
    """`fixed` is a `laspy.LasHeader` with no records and no extra bytes. If it was read from a
    file, `source` is its bytes there."""

    fixed: Any
    extras: list[Extra]
    records: list[Record]
    source: bytes = b""

    def stored(self) -> tuple[bytes, list[tuple[Any, ...]]]:
        """A header that was read, in built-in types alone, which any later release can open."""
        return self.source, list(map(tuple, self.records))

    @staticmethod
    def restore(source: bytes, records: list[tuple[Any, ...]]) -> "Header":
        """The inverse of `stored`."""
        every = [Record(*record) for record in records]
        header = _parse_header(source, [record for record in every if not record.extended])
        return replace(header, records=every)

    def find(self, key: tuple[str, int]) -> bytes:
        return next((record.data for record in self.records if record.key == key), b"")

    @property
    def crs(self) -> str | None:
        wkt = (self.find(WKT) or self.find(_LIBLAS_WKT)).partition(b"\0")[0]
        if b"[" in wkt:
            return wkt.decode(errors="replace").strip()
        return _geo_keys_crs(self.find(_GEO_KEYS), self.find(_GEO_NUMBERS))

    @property
    def standard_fields(self) -> list[str]:
        return list(self.fixed.point_format.dimension_names)[3:]

    @property
    def field_names(self) -> list[str]:
        return [*self.standard_fields, *(extra.name for extra in self.extras)]

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of a point's record."""
        extras = [(extra.name, extra.dtype) for extra in self.extras]
        return np.dtype([*self.fixed.point_format.dtype().descr, *extras])

    def points_of(self, records: NDArray[Any]) -> NDArray[np.float64]:
        points = np.empty((len(records), 3))
        with np.errstate(all="ignore"):
            for axis, name in enumerate("XYZ"):
                points[:, axis] = records[name] * self.fixed.scales[axis] + self.fixed.offsets[axis]
        return points

    def standard_view(self, records: NDArray[Any]) -> Any:
        """The records as laspy's, which reads and writes the fields that share a byte."""
        return need("laspy", "LAS").PackedPointRecord(records, self.fixed.point_format)

    def field_of(self, records: NDArray[Any], name: str) -> NDArray[Any]:
        extra = next((extra for extra in self.extras if extra.name == name), None)
        if extra is None:
            return np.asarray(self.standard_view(records)[name])
        values: NDArray[Any] = records[name]
        return values if extra.scaling is None else values * extra.scaling[0] + extra.scaling[1]

    def with_extended_records(self, file: BinaryIO, note: Callable[[str], None]) -> "Header":
        """This header with the records that follow the points, as far as they are whole."""
        size = file.seek(0, io.SEEK_END)
        count = self.fixed.number_of_evlrs
        file.seek(min(size, self.fixed.start_of_first_evlr or size))
        found = _read_records(file, count, size, extended=True)
        if len(found) < count:
            note(f"only {len(found)} of the {count} records after the points are whole")
        return replace(self, records=self.records + found)


def _read_records(file: BinaryIO, count: int, end: int, extended: bool) -> list[Record]:
    layout = EXTENDED_RECORD if extended else _RECORD
    records: list[Record] = []
    while len(records) < count and file.tell() + layout.size <= end:
        user, number, size, description = layout.unpack(file.read(layout.size))
        if size > end - file.tell():
            break
        key = (user.partition(b"\0")[0].decode("ascii", "ignore"), number)
        records.append(Record(key, description.partition(b"\0")[0], file.read(size), extended))
    return records


def read_header(file: BinaryIO) -> Header:
    """The header, with the records that come before the points."""
    need("laspy", "reading LAS")  # whose lack is told before any fault of the file
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(_SMALLEST_HEADER)
    if len(start) < _SMALLEST_HEADER or not start.startswith(b"LASF"):
        raise FormatError("the file is cut, or is not LAS: it has no header that starts with LASF")
    header_bytes, points_at, count = struct.unpack_from("<HII", start, 94)
    check_holds(points_at, "bytes before the points", size)
    check_holds(count, "variable-length records", points_at // _RECORD.size)
    if not _SMALLEST_HEADER <= header_bytes <= points_at:
        raise FormatError(f"the header is corrupt: it gives its own size as {header_bytes}")
    source = start + file.read(header_bytes - len(start))
    return _parse_header(source, _read_records(file, count, points_at, extended=False))


def _parse_header(source: bytes, records: list[Record]) -> Header:
    laspy = need("laspy", "reading LAS")
    header_bytes, points_at, _, _, record_bytes = struct.unpack_from("<HIIBH", source, 94)
    alone = bytearray(source)
    struct.pack_into("<II", alone, 96, header_bytes, 0)
    try:
        fixed = laspy.LasHeader.read_from(io.BytesIO(alone))
    except (laspy.LaspyException, ArithmeticError, struct.error) as error:
        raise FormatError(f"the header is corrupt or unsupported: {error!r}") from error
    fixed.offset_to_point_data = points_at
    fixed.point_format.dimensions = list(fixed.point_format.standard_dimensions)
    header = Header(fixed, [], records, source)
    taken = {*header.standard_fields, *(header.dtype.names or ())}
    extras = _parse_extras(header.find(EXTRA_BYTES), record_bytes - fixed.point_format.size, taken)
    return replace(header, extras=extras)
