"""Point clouds to files."""

import os
import warnings

from voxnear._files.cloud import Cloud, FileWarning
from voxnear._files.readers import as_path
from voxnear._files.writers.las import write_las
from voxnear._files.writers.rows import write_csv, write_pcd, write_ply

__all__ = ["write_cloud"]

_WRITERS = {
    ".las": write_las,
    ".laz": write_las,
    ".ply": write_ply,
    ".pcd": write_pcd,
    ".csv": write_csv,
}

SUFFIXES = list(_WRITERS)


def write_cloud(path: str | os.PathLike[str], cloud: Cloud) -> None:
    """Writes a cloud as LAS, LAZ, PLY, PCD or CSV, by the name's suffix.

    The file appears whole or not at all. A cloud that was read from LAS keeps its point format,
    scale, offset and records in LAS, and its new fields become extra bytes.

    A `FileWarning` reports whatever the format cannot hold, before the file is replaced. An unknown
    suffix or arrays that do not fit raise a `ValueError`, and the system's refusals an `OSError`.
    """
    path = as_path(path)
    if not isinstance(cloud, Cloud):
        raise TypeError(f"cloud must be a voxnear.Cloud(points, fields), but is a {type(cloud)}")
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise ValueError(f"path must end in one of {' '.join(SUFFIXES)}, but is {str(path)!r}")
    checked = Cloud(cloud.points, cloud.fields, cloud.crs, cloud.header)  # its parts may be new

    def note(text: str) -> None:
        warnings.warn(f"{path}: {text}", FileWarning, stacklevel=1)

    writer(path, checked, note)
