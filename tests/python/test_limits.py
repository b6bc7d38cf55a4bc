"""Each limit of docs/limits.md is refused in a process that has little memory and CPU time."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource, sys
import numpy as np
import voxnear
from voxnear import GridBatch, HashSet, NeighborIndex

def huge(dtype, *shape):
    '''Zeros in a sparse file, which the cap on memory does not count.'''
    with open("zeros", "ab") as file:
        file.truncate(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return np.memmap("zeros", dtype, "r", shape=shape)

def lying(name, header):
    with open(name, "wb") as file:
        file.write(header + bytes(120))
    return name

voxnear.set_num_threads(1)
points = np.eye(3, dtype=np.float32)
grid = GridBatch.from_coords([[0, 0, 0]])
plan = grid.conv_plan(1)
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
try:
    eval(sys.argv[1])
except Exception as error:
    print(f"{type(error).__name__}: {error}")
assert grid.dilate().num_voxels == 27
"""

PLY = (
    b"ply\nformat binary_little_endian 1.0\nelement vertex 4000000000\n"
    b"property float x\nproperty float y\nproperty float z\nend_header\n"
)
PCD = (
    b"VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    b"WIDTH 4000000000\nHEIGHT 1\nPOINTS 4000000000\nDATA binary\n"
)

REFUSALS = {
    "NeighborIndex(huge('f4', 2**31, 3))": "ValueError: points may have at most 2147483647",
    "NeighborIndex(points).knn(huge('f4', 2**31, 3), 1)": "ValueError: queries may have at most",
    "NeighborIndex(points).knn(points, 2**40)": "MemoryError",
    "NeighborIndex(points).knn(points, 2**62)": "MemoryError",
    "NeighborIndex(np.zeros((20_000, 3), 'f4')).radius(None, 1)": "MemoryError",
    "GridBatch.from_coords([[2**31, 0, 0]])": "ValueError: ijk[0]",
    "grid.refine(2**20)": "MemoryError",
    "grid.dilate(steps=2**20)": "MemoryError",
    "grid.kernel_map(grid, 2000)": "ValueError: kernel_size must give at most",
    "grid.with_names(['a' * 256])": "ValueError: names[0] must have at most 255",
    "GridBatch.from_mesh(points, huge('i4', 2**31, 3))": "ValueError: faces has 2147483648 rows",
    "GridBatch.from_mesh(points, [[0, 1, 2]], band=8193)": "ValueError: band must be",
    "GridBatch.from_mesh(points, [[0, 1, 2]], voxel_size=1e-8)": "MemoryError",
    "GridBatch.from_mesh(points, [[0, 1, 2]], voxel_size=2e-5)": "MemoryError",
    "HashSet(capacity=2**30 + 1)": "ValueError: capacity must be",
    "HashSet(capacity=2**30)": "MemoryError",
    "HashSet(key_dim=7)": "ValueError: key_dim",
    "HashSet(key_dim=3).insert(huge('i4', 2**30 + 1, 3))": "ValueError: keys may have",
    "grid.conv_plan(2000)": "ValueError: kernel_size must give at most",
    "grid.conv_plan(1000, output=grid)": "MemoryError",
    "voxnear.Sites(huge('i4', 2**31, 4))": "ValueError: indices must have at most",
    "voxnear.Sites([[0, 0, 0, 0]], 2**31)": "ValueError: batch_size must be from 1",
    "voxnear.pool(huge('f4', 1, 2**20 + 1), plan)": "ValueError: features must have from 1 to",
    "voxnear.conv([[1.0]], huge('f8', 1, 1, 2**20 + 1), plan)": "ValueError: weight must have",
    "voxnear.reduce_rows(huge('f4', 2**31), huge('i4', 2**31), 1)": "ValueError: rows may have",
    "voxnear.reduce_rows([1.0], [0], 2**31)": "ValueError: count must be from 0 to",
    "voxnear.farthest_points(huge('f4', 2**31, 3), 1)": "ValueError: points may have at most",
    "voxnear.normals(huge('f4', 2**31, 3))": "ValueError: points may have at most",
    "voxnear.outliers(huge('f4', 2**31, 3))": "ValueError: points may have at most",
    "voxnear.dbscan(huge('f4', 2**31, 3), 1, 1)": "ValueError: points may have at most",
    "voxnear.voxel_downsample(huge('f4', 2**30 + 1, 3), 1)": "ValueError: points may have",
    "voxnear.periodic_pairs(points, 1e4, [1, 1, 1])": "ValueError: radius 10000 is too large",
    "voxnear.periodic_pairs(points * 2**29, 1, [1, 1, 1])": "ValueError: points must lie within",
    f"voxnear.read_points(lying('a.ply', {PLY!r}))": "FormatError: a.ply",
    f"voxnear.read_points(lying('a.pcd', {PCD!r}))": "FormatError: a.pcd",
}


@pytest.mark.parametrize("call", REFUSALS, ids=lambda call: call[:60])
def test_a_call_past_a_limit_is_refused(call, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-c", PROGRAM, call]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    (tmp_path / "zeros").unlink(missing_ok=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(REFUSALS[call])
