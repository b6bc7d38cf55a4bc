"""Names of coordinate reference systems, and whether two of them mean the same."""

import re
from typing import Any

from voxnear._extras import need


def parse_crs(crs: str) -> Any:
    """The `pyproj.CRS` for this text, or None if PROJ does not know it."""
    pyproj = need("pyproj", "interpreting a CRS")
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        return None


def crs_name(crs: str) -> str:
    """A short name for people."""
    named = re.match(r'\s*\w+\[\s*"([^"]+)"', crs)
    if named:
        return named[1]
    if crs.startswith("EPSG:") and (parsed := parse_crs(crs)) is not None:
        return f"{parsed.name} ({crs})"
    return crs if len(crs) <= 60 else crs[:57] + "..."


def _parts(crs: Any) -> list[Any]:
    """The horizontal system and then the vertical one, without hints on how to reach WGS 84."""
    if crs.is_bound:
        return _parts(crs.source_crs)
    return [part for each in crs.sub_crs_list for part in _parts(each)] or [crs]


def _same_part(a: Any, b: Any) -> bool:
    if a.equals(b, ignore_axis_order=True):
        return True
    code = a.to_authority()  # finds the same system under other names, such as ESRI's
    return code is not None and code == b.to_authority()


def same_crs(a: str, b: str) -> bool:
    """Whether both mean one system. Vertical systems count only if both have one."""
    if a == b:
        return True
    first, second = parse_crs(a), parse_crs(b)
    if first is None or second is None:
        return False
    return all(map(_same_part, _parts(first), _parts(second)))


def in_degrees(crs: str) -> bool:
    """Whether x and y are angles, between which no distance is a length."""
    parsed = parse_crs(crs)
    return parsed is not None and bool(parsed.is_geographic)
