"""Point clouds to files."""

import os

from voxnear._files.cloud import Cloud
from voxnear._files.paths import as_path, noting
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
    """Writes a cloud as LAS, LAZ, PLY, PCD or CSV.

    A `FileWarning` reports whatever the format cannot hold, before the file is replaced.

    Args:
        path: the file, whose suffix gives the format. It appears whole or not at all.
        cloud: what to write. One that was read from LAS keeps its point format, scale, offset and
            records in LAS, and its new fields become extra bytes.

    Raises:
        ValueError: the suffix is unknown, or the cloud's arrays do not fit together.
        OSError: the system refuses the file.

    Examples:
        >>> voxnear.write_cloud("a.ply", voxnear.Cloud([[1.5, 2, 3]], {"label": np.uint8([7])}))
        >>> voxnear.read_cloud("a.ply").fields["label"].tolist()
        [7]
    """
    path = as_path(path)
    if not isinstance(cloud, Cloud):
        raise TypeError(f"cloud must be a voxnear.Cloud(points, fields), but is a {type(cloud)}")
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise ValueError(f"path must end in one of {' '.join(SUFFIXES)}, but is {str(path)!r}")
    checked = Cloud(cloud.points, cloud.fields, cloud.crs, cloud.header)  # its parts may be new
    writer(path, checked, noting(path))
