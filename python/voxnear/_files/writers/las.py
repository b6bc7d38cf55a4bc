"""A cloud as LAS: its header, made or kept, and a place for each field."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._extras import need
from voxnear._files.cloud import Cloud, Fields, cast_exactly, row_chunks
from voxnear._files.crs import parse_crs
from voxnear._files.las.header import WKT, Extra, Header, Record
from voxnear._files.las.writer import MOST_EXTRAS, write_records
from voxnear._files.writers.columns import Note, fit_columns, split_columns

_EXTRA_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
_LARGEST_STEP = (1 << 31) - 2
_COARSEST_DIGITS, _FINEST_DIGITS = 3, 9


def _steps(
    points: NDArray[Any], scales: NDArray[Any] | float, offsets: NDArray[Any]
) -> NDArray[Any]:
    steps: NDArray[Any] = np.rint((points - offsets) / scales)
    return steps


def _holds(points: NDArray[Any], scale: float, offsets: NDArray[Any]) -> bool:
    """Whether the points lie on this lattice, as far as their own type can tell."""
    for rows in row_chunks(len(points)):
        part = points[rows]
        error = np.abs(_steps(part, scale, offsets) * scale + offsets - part)
        slack = np.spacing(np.abs(part)) / 2 + 2 * np.spacing(np.abs(offsets) + np.abs(part))
        if (error > slack).any():
            return False
    return True


def _lattice(points: NDArray[Any], bounds: NDArray[Any]) -> tuple[float, NDArray[Any]]:
    """The coarsest decimal scale that holds the points, or else the finest that reaches them."""
    offsets = np.round(bounds[0] / 2 + bounds[1] / 2)
    reach = max(np.abs(bounds - offsets).max(), 1e-30)
    finest = min(_FINEST_DIGITS, int(np.floor(np.log10(_LARGEST_STEP / reach))))
    scales = (10.0**-digits for digits in range(_COARSEST_DIGITS, finest))
    return next((s for s in scales if _holds(points, s, offsets)), 10.0**-finest), offsets


def _placed(header: Header, is_new: bool, points: NDArray[Any], note: Note) -> Header:
    """The header with a scale and an offset that reach the points."""
    if len(points) == 0:
        return header
    bounds = np.array([[axis.min() for axis in points.T], [axis.max() for axis in points.T]], float)
    fixed = header.fixed
    with np.errstate(all="ignore"):
        steps = _steps(bounds, fixed.scales, fixed.offsets)
    if not is_new and ((steps >= -(1 << 31)) & (steps < 1 << 31)).all():
        return header
    fixed = copy.deepcopy(fixed)
    scale, fixed.offsets = _lattice(points, bounds)
    fixed.scales = np.full(3, scale)
    if not is_new:
        note(f"the old scale and offset do not reach the points; the scale is now {scale:g}")
    elif scale > 10.0**-_COARSEST_DIGITS:
        note(f"the points lie so far apart that they are rounded to steps of {scale:g}")
    return replace(header, fixed=fixed)


def _new_header(fields: Fields) -> Header:
    has_colour = {"red", "green", "blue"} <= fields.keys()
    number = 6 if not has_colour else 8 if "nir" in fields else 7
    fixed = need("laspy", "writing LAS").LasHeader(version="1.4", point_format=number)
    fixed.global_encoding.wkt = True  # which these point formats demand
    return Header(fixed, [], [])


def _with_crs(header: Header, crs: str | None, note: Note) -> Header:
    if crs == header.crs:
        return header
    records = [record for record in header.records if not record.is_crs]
    if crs is None:
        return replace(header, records=records)
    parsed = parse_crs(crs)
    if parsed is None and "[" not in crs:
        note(f"the CRS {crs!r} is not written: it is neither WKT nor a code that PROJ knows")
        return replace(header, records=records)
    fixed = copy.deepcopy(header.fixed)
    fixed.global_encoding.wkt = fixed.version.minor >= 4
    wkt = crs if "[" in crs else parsed.to_wkt("WKT1_GDAL") or parsed.to_wkt()
    records.append(Record(WKT, b"OGC coordinate system", wkt.encode() + b"\0"))
    if fixed.version.minor < 4 and parsed is not None and parsed.to_epsg() is not None:
        laspy = need("laspy", "writing LAS")  # older versions know only GeoTIFF's keys
        for keys in laspy.vlrs.geotiff.create_geotiff_projection_vlrs(parsed):
            records.append(Record((keys.user_id, keys.record_id), b"", keys.record_data_bytes()))
    return replace(header, fixed=fixed, records=records)


def _as_standard(values: NDArray[Any], dimension: Any) -> NDArray[Any] | None:
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    cast = cast_exactly(values, dimension.dtype or np.uint8)
    if cast is not None and dimension.dtype is None and cast.max(initial=0) > dimension.max:
        return None
    return cast


def _as_extra(values: NDArray[Any], extra: Extra) -> NDArray[Any] | None:
    """The values as an old field stores them, if they are of its type and in its range."""
    if values.shape[1:] != extra.dtype.shape or values.dtype.kind not in "iuf":
        return None
    if extra.scaling is None:
        return values if values.dtype == extra.dtype.base else None
    scale, offset = extra.scaling
    with np.errstate(all="ignore"):
        stored = (values - offset) / scale
        stored = (stored if extra.dtype.base.kind == "f" else np.rint(stored)).astype(
            extra.dtype.base
        )
        return stored if np.array_equal(stored * scale + offset, values, equal_nan=True) else None


def _short(name: str) -> str:
    return name.replace("\0", "_").encode(errors="replace")[:32].decode(errors="ignore")


def _place_fields(header: Header, fields: Fields, note: Note) -> tuple[Header, Fields, Fields]:
    """The header with its extra bytes, the values of its standard fields, and those of the rest."""
    standard: Fields = {}
    stored: Fields = {}
    extras = []
    for name in header.standard_fields:
        dimension = header.fixed.point_format.dimension_by_name(name)
        if name in fields and (cast := _as_standard(fields[name], dimension)) is not None:
            standard[name] = cast
    for extra in header.extras:
        if extra.name in fields and (cast := _as_extra(fields[extra.name], extra)) is not None:
            stored[extra.name] = cast
            extras.append(extra)
    rest = {name: v for name, v in fields.items() if name not in standard and name not in stored}
    taken = [*header.standard_fields, *(replace(header, extras=extras).dtype.names or ())]
    new = fit_columns(split_columns(rest), _EXTRA_TYPES, _short, taken, note)
    if len(extras) + len(new) > MOST_EXTRAS:
        raise ValueError(f"LAS holds {MOST_EXTRAS} extra fields, not {len(extras) + len(new)}")
    extras += [Extra.new(name, values.dtype) for name, values in new.items()]
    return replace(header, extras=extras), standard, stored | new


def write_las(path: Path, cloud: Cloud, note: Note) -> None:
    if not (finite := np.isfinite(cloud.points)).all():
        cloud = cloud.select(finite.all(axis=1))
        note(f"{len(finite) - len(cloud):,} points are not written: LAS holds only finite ones")
    header = cloud.header or _new_header(cloud.fields)
    header = _with_crs(_placed(header, cloud.header is None, cloud.points, note), cloud.crs, note)
    header, standard, extra = _place_fields(header, cloud.fields, note)

    def chunks() -> Iterator[NDArray[Any]]:
        for rows in row_chunks(len(cloud)):
            records = np.zeros(rows.stop - rows.start, header.dtype)
            steps = _steps(cloud.points[rows], header.fixed.scales, header.fixed.offsets)
            records["X"], records["Y"], records["Z"] = steps.T
            view = header.standard_view(records)
            for name in ("return_number", "number_of_returns"):  # which LAS counts from 1
                if name not in standard:
                    view[name][:] = np.ones(len(records), np.uint8)
            for name, values in standard.items():
                view[name][:] = values[rows]
            for name, values in extra.items():
                records[name] = values[rows]
            yield records

    write_records(path, header, chunks(), note)
