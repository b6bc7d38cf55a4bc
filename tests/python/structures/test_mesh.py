"""GridBatch.from_mesh. tests/grid/mesh_test.cpp compares it with a reference."""

import hashlib
import json

import numpy as np
import pytest

from voxnear import GridBatch

VERTICES = np.array([[0, 0, 0], [9.3, 1, 0], [2, 7.7, 1], [3, 3, -8.1]], np.float32)
FACES = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])


def test_the_bottle_equals_nanovdb(data, device):
    bottle = np.load(data / "nanovdb-results/bottle.npz")
    expected = json.loads((data / "nanovdb-results/expected.json").read_text())["bottle"]["mesh"]
    grid, distances = GridBatch.from_mesh(
        bottle["vertices"], bottle["faces"], 1.0, device=device, return_distance=True
    )
    assert hashlib.sha256(grid.to_nanovdb()).hexdigest() == expected["sha256"]
    rows = grid.lookup(bottle["coords"])
    np.testing.assert_allclose(distances[rows], bottle["distance"], rtol=0, atol=1e-5)


def test_members_equal_those_built_alone(device):
    meshes = [(VERTICES, FACES), (VERTICES[:2], FACES[:0]), (VERTICES[::-1] * 3, FACES[1:3])]
    sizes = np.repeat([[0.5], [1], [0.7]], 3, axis=1)
    origins = np.arange(9.0).reshape(3, 3)
    grid, distances = GridBatch.from_mesh(
        *map(np.concatenate, zip(*meshes, strict=True)),
        voxel_size=sizes,
        band=1.5,
        vertex_splits=[0, 4, 6, 10],
        face_splits=[0, 4, 4, 6],
        origin=origins,
        device=device,
        return_distance=True,
    )
    parts = np.split(distances, grid.row_splits[1:-1])
    assert [len(part) > 0 for part in parts] == [True, False, True]
    for member, mesh, size, origin, part in zip(grid, meshes, sizes, origins, parts, strict=True):
        alone, expected = GridBatch.from_mesh(*mesh, size, 1.5, origin=origin, return_distance=True)
        np.testing.assert_array_equal(member.to_nanovdb(), alone.to_nanovdb())
        np.testing.assert_array_equal(part, expected)


def test_distances_are_in_world_units():
    point = np.array([[1.03, 2.01, -0.4]])
    grid, distances = GridBatch.from_mesh(point, [[0, 0, 0]], 0.1, origin=5, return_distance=True)
    assert distances.dtype == np.float32
    np.testing.assert_allclose(distances, np.linalg.norm(grid.centers() - point, axis=1), atol=1e-6)


def test_the_band_counts_voxels_along_each_axis():
    stretched = GridBatch.from_mesh(VERTICES * [1, 2, 4], FACES, (1, 2, 4))
    plain = GridBatch.from_mesh(VERTICES, FACES, 1.0)
    np.testing.assert_array_equal(stretched.coords(), plain.coords())


def test_triangles_that_are_not_finite_are_skipped(device):
    vertices = np.vstack([VERTICES, [[np.nan, 0, 0], [0, -np.inf, 0]]])
    grid = GridBatch.from_mesh(vertices, [[0, 1, 4], [0, 1, 2], [5, 1, 2]], 1.0, device=device)
    expected = GridBatch.from_mesh(VERTICES, FACES[:1], 1.0)
    np.testing.assert_array_equal(grid.coords(), expected.coords())


def test_no_triangles_or_no_voxels(device):
    for faces, band in [(FACES[:0], 3), ([[0, 0, 0]], 0.1)]:
        grid, distances = GridBatch.from_mesh(
            VERTICES + 0.5, faces, 1.0, band, device=device, return_distance=True
        )
        assert (len(grid), grid.num_voxels, distances.shape) == (1, 0, (0,))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"faces": [[0, 1, 2], [0, 1, 4]]}, ValueError, r"faces\[1\] has an index out of range"),
        ({"faces": [[0, -1, 2]]}, ValueError, r"faces\[0\]"),
        ({"faces": [[0, 1, 1 << 32]]}, ValueError, r"faces\[0\]"),
        ({"vertex_splits": [0, 3, 4], "face_splits": [0, 2, 4]}, ValueError, r"faces\[1\]"),
        ({"face_splits": [0, 2, 4]}, ValueError, "same number of members"),
        ({"faces": FACES * 1.0}, TypeError, "faces"),
        ({"faces": [[0, 1, 2, 3]]}, ValueError, "faces"),
        ({"vertices": VERTICES * 1e30}, ValueError, "outside int32"),
        ({"voxel_size": 1e-320}, ValueError, "outside int32"),
        ({"voxel_size": 1e-7}, MemoryError, "too large for their voxel_size"),
        ({"band": -1}, ValueError, "band must be"),
        ({"band": np.nan}, ValueError, "band must be"),
        ({"band": "3"}, TypeError, "band must be"),
        ({"voxel_size": (1, 1, 2), "return_distance": True}, ValueError, "same along all axes"),
    ],
)
def test_bad_arguments_are_named(device, change, error, words):
    arguments = {"vertices": VERTICES, "faces": FACES, "voxel_size": 1.0, "device": device}
    with pytest.raises(error, match=words):
        GridBatch.from_mesh(**arguments | change)
