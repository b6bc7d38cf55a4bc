"""Point clouds and meshes from files."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from voxnear._core import FormatError
from voxnear._files.cloud import Cloud
from voxnear._files.las.reader import LasFile
from voxnear._files.paths import as_path, naming, noting
from voxnear._files.readers.arrays import read_npy
from voxnear._files.readers.geometry import NO_FACES, Floats, Integers, Mesh
from voxnear._files.readers.meshes import read_obj, read_off, read_stl
from voxnear._files.readers.pcd import read_pcd
from voxnear._files.readers.ply import read_ply
from voxnear._files.readers.request import Columns, Request
from voxnear._files.readers.scans import read_e57, read_ptx
from voxnear._files.readers.sweeps import read_sweep
from voxnear._files.readers.table import read_table

__all__ = ["Mesh", "read_cloud", "read_mesh", "read_points"]


def _read_las(path: Path, request: Request) -> Cloud:
    file = LasFile(path, request.note if request.whole else None)
    return file.read([name for name in file.header.field_names if request.wants(name)])


TABLES = [".xyz", ".csv", ".txt", ".tsv", ".pts", ".asc", ".xyzn", ".xyzrgb"]
LAS = [".las", ".laz"]

_CLOUD_READERS: dict[str, Callable[[Path, Request], Cloud]] = {
    ".pcd": read_pcd,
    ".e57": read_e57,
    ".ptx": read_ptx,
    ".bin": read_sweep,
    ".npy": read_npy,
    **dict.fromkeys(LAS, _read_las),
    **dict.fromkeys(TABLES, read_table),
}
_MESH_READERS = {".obj": read_obj, ".stl": read_stl, ".off": read_off}
_WITH_COLUMNS = [*TABLES, ".bin", ".npy", ".ply", ".pcd"]

SUFFIXES = sorted([*_CLOUD_READERS, *_MESH_READERS, ".ply"])

_SIGNATURES = {
    ".ply": rb"ply\s*[\r\n]",
    ".pcd": rb"# \.PCD",
    ".las": rb"LASF",
    ".npy": rb"\x93NUMPY",
    ".e57": rb"ASTM-E57",
}


def format_of(path: Path) -> str:
    """The usual suffix of the file's format."""
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise FormatError("the file is empty")
    for suffix, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return suffix
    if start.startswith(b"version https://"):
        raise FormatError("this is a Git LFS pointer, not the data; run `git lfs pull`")
    if path.suffix.lower() not in SUFFIXES:
        raise FormatError(
            f"the format is unknown; the name must end in one of {' '.join(SUFFIXES)}"
        )
    return path.suffix.lower()


def read_quietly(path: Path, request: Request) -> tuple[Cloud, Integers]:
    """`read_file`, with its warnings left in `request.notes` and no path in its errors."""
    kind = format_of(path)
    if request.columns is not None and kind not in _WITH_COLUMNS:
        raise FormatError(f"a {kind} file has its own x, y and z, so columns= does not apply")
    if kind == ".ply":
        return read_ply(path, request)
    if kind in _MESH_READERS:
        vertices, faces = _MESH_READERS[kind](path, request)
        return Cloud(vertices), faces
    return _CLOUD_READERS[kind](path, request), NO_FACES


def read_file(path: str | os.PathLike[str], request: Request) -> tuple[Cloud, Integers]:
    """A file's cloud, and its triangles if it has any and they are wanted."""
    path = as_path(path)
    with naming(path):
        if path.is_fifo():  # the readers open a file more than once
            with tempfile.TemporaryDirectory() as folder:
                with path.open("rb") as pipe, Path(folder, path.name).open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                cloud, faces = read_quietly(Path(folder, path.name), request)
        else:
            cloud, faces = read_quietly(path, request)
    for name in request.fields or ():
        if name not in cloud.fields:
            raise ValueError(f"{path} has no field {name!r}; it has {request.offered}")
    for note in request.notes:
        noting(path)(note)
    return cloud, faces


def read_cloud(
    path: str | os.PathLike[str],
    fields: Iterable[str] | None = None,
    *,
    columns: Columns | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    width: int | None = None,
) -> Cloud:
    """The points of `read_points`, with their fields and the file's CRS.

    Args:
        path, columns, delimiter, encoding, width: as for `read_points`.
        fields: the names of those to read; by default all. Each keeps the file's type.

    Raises:
        ValueError: the file lacks one of `fields`.
        FormatError, OSError: as for `read_points`.
    """
    request = Request(
        fields, columns=columns, delimiter=delimiter, encoding=encoding, width=width, whole=True
    )
    return read_file(path, request)[0]


def read_points(
    path: str | os.PathLike[str],
    *,
    columns: Columns | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    width: int | None = None,
) -> Floats:
    """The `[N, 3]` points of a cloud, or the vertices of a mesh, in the file's order.

    A `FileWarning` reports lines that hold numbers and are skipped.

    Args:
        path: a LAS, LAZ, E57, PTX, PLY, PCD, KITTI .bin, .npy, XYZ, CSV, TXT, OBJ, STL or OFF file.
        columns: x, y and z, as three names or as three positions from 0.
        delimiter: the character between a table's cells; " " stands for any run of blanks.
        encoding: that of a text file. UTF-8, UTF-16 and UTF-32 need not be named.
        width: the number of float32 in a row of a .bin.

    Returns:
        float32 where the file's own type fits in that, and float64 otherwise. NaN rows are kept.

    Raises:
        FormatError: the file is cut, corrupt or ambiguous. The message names the place.
        OSError: the system refuses the file.
    """
    request = Request(columns=columns, delimiter=delimiter, encoding=encoding, width=width)
    return read_file(path, request)[0].points


def read_mesh(
    path: str | os.PathLike[str], *, columns: Columns | None = None, encoding: str | None = None
) -> Mesh:
    """The `[V, 3]` vertices and `[F, 3]` int32 triangles of a PLY, OBJ, STL or OFF file.

    Polygons, concave ones too, and triangle strips become triangles that cover the same surface.
    `path`, `columns`, `encoding` and the errors are those of `read_points`. A file without faces
    raises a `FormatError` too.
    """
    cloud, faces = read_file(path, Request(faces=True, columns=columns, encoding=encoding))
    if len(faces) == 0:
        raise FormatError(f"{path}: the file has no faces; read_points reads its points")
    return Mesh(cloud.points, faces)
