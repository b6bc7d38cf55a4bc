"""Point clouds and meshes from files."""

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from voxnear._core import FormatError
from voxnear._files.readers.arrays import read_kitti, read_npy
from voxnear._files.readers.geometry import NO_FACES, Floats, Mesh
from voxnear._files.readers.las import read_las
from voxnear._files.readers.meshes import read_obj, read_off, read_stl
from voxnear._files.readers.pcd import read_pcd
from voxnear._files.readers.ply import read_ply
from voxnear._files.readers.table import read_table

__all__ = ["SUFFIXES", "Mesh", "read_geometry", "read_mesh", "read_points"]

_POINT_READERS: dict[str, Callable[[Path], Floats]] = {
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
    ".bin": read_kitti,
    ".npy": read_npy,
    **dict.fromkeys(
        [".xyz", ".csv", ".txt", ".tsv", ".pts", ".asc", ".xyzn", ".xyzrgb"], read_table
    ),
}

# The second argument says whether the faces are wanted.
_MESH_READERS: dict[str, Callable[[Path, bool], Mesh]] = {
    ".ply": read_ply,
    ".obj": read_obj,
    ".stl": read_stl,
    ".off": read_off,
}

SUFFIXES = sorted([*_POINT_READERS, *_MESH_READERS])

_SIGNATURES = {
    ".ply": rb"ply\s*[\r\n]",
    ".pcd": rb"# \.PCD",
    ".las": rb"LASF",
    ".npy": rb"\x93NUMPY",
}


def _format_of(path: Path) -> str:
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


def _read(path: Path, with_faces: bool) -> Mesh:
    kind = _format_of(path)
    if kind in _MESH_READERS:
        return _MESH_READERS[kind](path, with_faces)
    return Mesh(_POINT_READERS[kind](path), NO_FACES)


def read_geometry(path: str | os.PathLike[str], *, with_faces: bool) -> Mesh:
    """A file's points, and its triangles if it has any and they are wanted."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a path, but is {path!r}")
    path = Path(path)
    try:
        if not path.is_fifo():
            return _read(path, with_faces)
        with tempfile.TemporaryDirectory() as folder:  # the readers open a file more than once
            copy = Path(folder, path.name)
            copy.write_bytes(path.read_bytes())
            return _read(copy, with_faces)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error.__cause__


def read_points(path: str | os.PathLike[str]) -> Floats:
    """The `[N, 3]` points of a cloud, or the vertices of a mesh, in the file's order.

    Reads PLY, PCD, LAS, LAZ, KITTI .bin, .npy, XYZ, CSV, TXT, OBJ, STL and OFF. The result is
    float32 where the file's own type fits in that, and float64 otherwise. NaN rows are kept.
    A cut, corrupt or ambiguous file raises a `FormatError` that names the place.
    """
    return read_geometry(path, with_faces=False).vertices


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    """The `[V, 3]` vertices and `[F, 3]` int32 triangles of a PLY, OBJ, STL or OFF file.

    Vertices are those of `read_points`. Polygons become fans of triangles.
    """
    mesh = read_geometry(path, with_faces=True)
    if len(mesh.faces) == 0:
        raise FormatError(f"{path}: the file has no faces; read_points reads its points")
    return mesh
