"""Periodic pairs against vesin. tests/algorithms/periodic has the plain loops and hard cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxnear

SKEWED = np.array([[7.0, 0.3, 0], [4.9, 6, -0.8], [-2.6, 3.1, 5.5]])


def vesin_pairs(points, radius, cell, periodic=True):
    """Rows of (i, j, S) in our order, and their distances."""
    vesin = pytest.importorskip("vesin")
    search = vesin.NeighborList(cutoff=radius, full_list=True)
    pairs, shifts, distances = search.compute(points, cell, periodic, quantities="PSd")
    rows = np.hstack([pairs.astype(np.int64), shifts])
    order = np.lexsort(rows.T[::-1])
    return rows[order], distances[order]


def scattered(rows, cell, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 2.5, (rows, 3)) @ cell


@pytest.mark.parametrize(
    ("rows", "cell", "periodic"),
    [
        (400, SKEWED, True),
        (5, SKEWED / 6, True),
        (1, np.eye(3), True),
        (300, SKEWED, [True, False, True]),
        (300, SKEWED, [False, True, False]),
        (300, SKEWED, False),
    ],
)
def test_pairs_are_vesins(device, rows, cell, periodic):
    points = scattered(rows, cell)
    expected, distances = vesin_pairs(points, 3.1, cell, periodic)
    found = voxnear.periodic_pairs(points, 3.1, cell, periodic=periodic, device=device)
    assert len(expected) > 100
    assert_array_equal(np.hstack(found[:2]), expected)
    assert_allclose(found.distances, distances, rtol=1e-12)


def test_a_half_list_has_each_pair_once(device):
    points = scattered(6, SKEWED / 4)
    full = voxnear.periodic_pairs(points, 3, SKEWED / 4, device=device)
    half = voxnear.periodic_pairs(points, 3, SKEWED / 4, half=True, device=device)
    both = np.vstack([np.hstack(half[:2]), np.hstack([half.pairs[:, ::-1], -half.shifts])])
    assert_array_equal(both[np.lexsort(both.T[::-1])], np.hstack(full[:2]))
    assert (half.pairs[:, 0] <= half.pairs[:, 1]).all()


def test_every_form_of_a_batch_gives_each_systems_own_pairs(device):
    cells = np.stack([SKEWED, np.diag([3.0, 4, 5]), np.zeros((3, 3))])
    padded = np.stack([scattered(30, SKEWED, seed) for seed in range(3)])
    sizes = [20, 30, 0]
    alone = [vesin_pairs(padded[g, : sizes[g]], 2.5, cells[g])[0] for g in range(2)]

    def expected(second_start):
        return np.vstack([alone[0], np.add(alone[1], [second_start, second_start, 0, 0, 0])])

    def found(points, cell=cells, **members):
        return np.hstack(voxnear.periodic_pairs(points, 2.5, cell, device=device, **members)[:2])

    rows = np.vstack([padded[0, :20], padded[1]])
    assert_array_equal(found(rows, row_splits=[0, 20, 50, 50]), expected(20))
    assert_array_equal(found(rows, batch=np.repeat([0, 1], [20, 30])), expected(20))
    assert_array_equal(found(padded[:2], cells[:2], lengths=sizes[:2]), expected(30))


def test_a_cell_may_be_three_whole_lengths(device):
    points = np.float32([[0, 0, 0], [9, 0, 0]])
    found = voxnear.periodic_pairs(points, 1, [10, 10, 10], index_dtype="int64", device=device)
    assert [array.dtype for array in found] == [np.int64, np.int32, np.float32]
    assert found.pairs.tolist() == [[0, 1], [1, 0]]
    assert found.shifts.tolist() == [[-1, 0, 0], [1, 0, 0]]


def test_tensors_give_tensors_from_which_a_gradient_can_be_made(torch, torch_device):
    points = torch.tensor(scattered(40, SKEWED), device=torch_device, requires_grad=True)
    cell = torch.tensor(SKEWED, device=torch_device)
    with pytest.warns(UserWarning, match="periodic_pairs was given a tensor that requires a grad"):
        pairs, shifts, distances = voxnear.periodic_pairs(
            points, 3, cell, periodic=torch.tensor([True, True, False])
        )
    vectors = points[pairs[:, 1]] - points[pairs[:, 0]] + shifts.to(cell.dtype) @ cell
    torch.testing.assert_close(vectors.norm(dim=1), distances)
    assert shifts[:, :2].any()
    assert not shifts[:, 2].any()


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"periodic": [True, False]}, ValueError, "periodic must be one bool or three"),
        ({"periodic": "xy"}, ValueError, "periodic must be one bool or three"),
        ({"cell": 5.0}, (ValueError, TypeError), "cell must"),
        ({"cell": None}, TypeError, "cell must be an array"),
        ({"cell": [5, 5, 5, 90, 90, 90]}, ValueError, r"cell must have shape \[3\], \[3, 3\]"),
        ({"cell": np.zeros((3, 3))}, ValueError, "vector 0 is zero"),
        ({"radius": np.nan}, ValueError, "radius must be 0 or more"),
        ({"index_dtype": "int16"}, TypeError, "index_dtype must be int32 or int64"),
    ],
)
def test_a_bad_argument_is_named(given, error, words):
    with pytest.raises(error, match=words):
        voxnear.periodic_pairs(np.zeros((2, 3)), **{"radius": 1, "cell": SKEWED, **given})
