"""NeighborIndex from Python. The C++ tests hold every method to the reference bit for bit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxnear
from voxnear import NeighborIndex


def lattice_points(rows, dimension=3, dtype=np.float32, seed=0):
    """Small integers, so that NumPy's sums are exact in any order."""
    return np.random.default_rng(seed).integers(0, 12, (rows, dimension)).astype(dtype)


def ranked(points, queries, metric="l2"):
    gaps = queries[:, None] - points[None]
    distances = np.linalg.norm(gaps, {"l2": 2, "l1": 1, "linf": np.inf}[metric], axis=2)
    order = np.argsort(distances, axis=1, kind="stable")
    return order, np.take_along_axis(distances, order, axis=1)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs))


POINTS = lattice_points(300)
QUERIES = lattice_points(40, seed=1)


@pytest.mark.parametrize("metric", ["l2", "l1", "linf"])
def test_every_search_equals_numpy(device, metric):
    index = NeighborIndex(POINTS, metric=metric, device=device)
    order, distances = ranked(POINTS, QUERIES, metric)
    inside = distances <= 3
    counts = inside.sum(axis=1)

    result = index.knn(QUERIES, 5)
    assert isinstance(result.indices, np.ndarray)
    assert (result.indices.dtype, result.distances.dtype) == (np.int32, np.float32)
    assert_same(result, (order[:, :5], distances[:, :5]))
    assert_same(index.radius(QUERIES, 3), (order[inside], distances[inside], [0, *counts.cumsum()]))
    assert_same(
        index.hybrid(QUERIES, 3, 20),
        (
            np.where(inside, order, -1)[:, :20],
            np.where(inside, distances, np.inf)[:, :20],
            counts.clip(max=20),
        ),
    )
    assert_same([index.count(QUERIES, 3)], [counts])
    assert index.count(QUERIES, 3).dtype == np.int64


def test_options_change_only_what_they_name(device):
    index = NeighborIndex(POINTS, device=device)
    plain = index.knn(QUERIES, 4)
    squared = index.knn(QUERIES, 4, squared=True)
    assert_same(plain, (squared.indices, np.sqrt(squared.distances)))
    bare = index.knn(QUERIES, 4, return_distances=False, index_dtype=np.int64)
    assert bare.distances is None
    assert bare.indices.dtype == np.int64
    assert_same([bare.indices], [plain.indices])
    assert index.radius(QUERIES, 2, return_distances=False).distances is None


def test_a_self_search_can_leave_out_the_row_but_not_its_duplicates(device):
    index = NeighborIndex([[0, 0], [0, 0], [3, 4]], device=device)
    assert index.dtype == "float64"
    assert index.knn(None, 1).indices.tolist() == [[0], [0], [2]]
    assert_same(index.knn(None, 1, exclude_self=True), ([[1], [0], [0]], [[0], [0], [5]]))


@pytest.mark.parametrize("kind", [list, np.float32, np.float64, np.int32])
def test_each_query_may_have_its_own_radius(device, kind):
    radii = np.arange(40) % 4
    given = radii.tolist() if kind is list else radii.astype(kind)
    expected = (ranked(POINTS, QUERIES)[1] <= radii[:, None]).sum(axis=1)
    assert_same([NeighborIndex(POINTS, device=device).count(QUERIES, given)], [expected])


def test_members_never_see_each_other(device):
    index = NeighborIndex(POINTS, [0, 100, 100, 300], device=device)
    found = index.knn(QUERIES, 3, np.array([0, 10, 15, 40], np.int32)).indices
    assert_same([found[:10]], [ranked(POINTS[:100], QUERIES[:10])[0][:, :3]])
    assert (found[10:15] == -1).all()
    assert_same([found[15:]], [100 + ranked(POINTS[100:], QUERIES[15:])[0][:, :3]])


def test_strided_input_and_lists_give_the_same_result(device):
    index = NeighborIndex(np.asfortranarray(POINTS), device=device)
    expected = NeighborIndex(POINTS).knn(QUERIES, 3)
    assert_same(index.knn(np.repeat(QUERIES, 2, axis=1)[:, ::2], 3), expected)
    assert_same(index.knn(QUERIES.tolist(), 3), expected)


def test_the_index_owns_its_points(device):
    points = POINTS.copy()
    index = NeighborIndex(points, device=device)
    points[:] = 0
    assert_same([index.points], [POINTS])
    assert_same(index.knn(QUERIES, 3), NeighborIndex(POINTS).knn(QUERIES, 3))


def test_results_go_to_the_callers_arrays(device):
    index = NeighborIndex(POINTS, device=device)
    out = (np.empty((40, 4), np.int32), None, np.empty(40, np.int64))
    result = index.hybrid(QUERIES, 2, 4, out=out)
    assert result.indices is out[0]
    assert result.counts is out[2]
    assert_same(result, index.hybrid(QUERIES, 2, 4))
    assert index.count(QUERIES, 2, out=out[2]) is out[2]
    assert_same([out[2]], [index.count(QUERIES, 2)])


def test_chunks_join_to_the_whole_search(device):
    index = NeighborIndex(POINTS, [0, 120, 300], device=device)
    whole = index.radius(None, 3, exclude_self=True)
    chunks = list(index.radius_chunks(None, 3, 500, exclude_self=True))
    assert max(len(chunk.indices) for chunk in chunks) <= 500
    assert [chunk.begin for chunk in chunks] + [300] == [0] + [chunk.end for chunk in chunks]
    for indices, distances, splits, begin, end in chunks:
        rows = whole.row_splits[begin : end + 1]
        part = slice(rows[0], rows[-1])
        assert_same(
            (indices, distances, splits),
            (whole.indices[part], whole.distances[part], rows - rows[0]),
        )


def test_an_index_pickles_copies_and_moves(device):
    index = NeighborIndex(POINTS, [0, 50, 300], "l1", "grid", 2.0, device)
    expected = index.knn(None, 3)
    others = (pickle.loads(pickle.dumps(index)), copy.deepcopy(index), index.to("cpu").to(device))
    for other in others:
        assert repr(other) == repr(index)
        assert other.row_splits.tolist() == [0, 50, 300]
        assert_same(other.knn(None, 3), expected)
    assert index.to("cpu").device == "cpu"


def test_a_newer_pickle_is_refused():
    state = NeighborIndex(POINTS).__getstate__() | {"version": 2}
    with pytest.raises(voxnear.FormatError, match="format 2 by a newer voxnear"):
        object.__new__(NeighborIndex).__setstate__(state)


def test_tensors_give_tensors(torch, torch_device):
    points = torch.tensor(POINTS, device=torch_device)
    queries = torch.tensor(QUERIES, device=torch_device)
    radii = torch.full((40,), 3.0, device=torch_device)
    index = pickle.loads(pickle.dumps(NeighborIndex(points)))
    on_host = NeighborIndex(POINTS)
    for found, expected in (
        (index.knn(None, 3), on_host.knn(None, 3)),
        (index.radius(queries, radii), on_host.radius(QUERIES, 3)),
    ):
        assert all(array.device == points.device for array in found)
        assert_same([array.cpu() for array in found], expected)


def test_threads_share_an_index(device):
    index = NeighborIndex(POINTS, device=device)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda k: index.knn(QUERIES, k).indices, range(1, 17)))
    order = ranked(POINTS, QUERIES)[0]
    assert_same(found, [order[:, :k] for k in range(1, 17)])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"points": POINTS > 0}, TypeError, "points must hold integers or reals"),
        ({"points": POINTS[0]}, ValueError, r"points must have shape \[N, d\]"),
        ({"points": POINTS[:, :0]}, ValueError, "d >= 1"),
        ({"points": None}, TypeError, "points must be an array"),
        ({"metric": "cosine"}, ValueError, "metric must be one of 'l2', 'l1', 'linf'"),
        ({"method": "kd"}, ValueError, "method must be one of"),
        ({"radius": -1}, ValueError, "radius must be 0 or more, but is -1"),
        ({"row_splits": [0, 200, 100, 300]}, ValueError, "row_splits must never fall"),
        ({"row_splits": [0, 299]}, ValueError, "row_splits must end at"),
    ],
)
def test_a_bad_index_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        NeighborIndex(**{"points": POINTS} | arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"k": 0}, ValueError, "k must be at least 1, but is 0"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": 2**55}, MemoryError, "cannot allocate"),
        ({"radius": np.nan}, ValueError, "radius must be 0 or more, but is nan"),
        ({"radius": "1"}, TypeError, "radius must be a number"),
        ({"radius": None}, TypeError, "radius must be a number"),
        ({"radius": [1.0, 2.0]}, ValueError, r"radius must have shape \[40\]"),
        ({"radius": np.linspace(1, -0.01, 40)}, ValueError, "is -0.01 at position 39"),
        ({"queries": QUERIES[:, :2]}, ValueError, r"queries must have shape \[N, 3\]"),
        ({"queries": QUERIES.astype(float)}, TypeError, "queries must be float32 like the points"),
        ({"row_splits": [0, 1, 40]}, ValueError, "as many members as the index has, 1"),
        ({"queries": None, "row_splits": [0, 300]}, ValueError, "row_splits needs queries"),
        ({"exclude_self": True}, ValueError, "exclude_self needs"),
        ({"index_dtype": "int16"}, TypeError, "index_dtype must be int32 or int64"),
        ({"scratch_bytes": 0}, ValueError, "scratch_bytes must be at least 1"),
        ({"out": np.empty((40, 3), np.int32)}, TypeError, "out must be a tuple of 3"),
        ({"out": (np.empty((40, 4), np.int32), None, None)}, ValueError, "out.indices must have"),
        ({"out": (None, np.empty((40, 3)), None)}, TypeError, "out.distances must be float32"),
        ({"out": (None, QUERIES, None)}, ValueError, "must not overlap"),
        ({"out": (None, None, np.empty(80, np.int64)[::2])}, ValueError, "out.counts must be a"),
    ],
)
def test_a_bad_search_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        NeighborIndex(POINTS).hybrid(**{"queries": QUERIES, "radius": 1.0, "k": 3} | arguments)


def test_a_radius_beyond_any_float_is_refused_by_name():
    with pytest.raises(ValueError, match="radius must fit in float64"):
        voxnear.NeighborIndex(POINTS).count(None, 10**400)
