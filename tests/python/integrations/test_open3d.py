"""voxnear.open3d, call by call against Open3D itself where that is installed."""

import importlib

import numpy as np
import pytest
from absent import unavailable

import voxnear
import voxnear.open3d as ours


@pytest.fixture(scope="module")
def core():
    try:
        return importlib.import_module("open3d.core")
    except ImportError as error:
        return unavailable("open3d", f"Open3D is not installed: {error}")


@pytest.fixture(
    scope="module",
    params=[("lidar_source.ply", 0.3), ("autzen_trim.las", 5.0)],
    ids=["lidar", "autzen"],
)
def scan(request, data):
    name, radius = request.param
    points = np.unique(voxnear.read_points(data / "clouds" / name), axis=0)
    shift = np.random.default_rng(0).normal(0, radius / 3, points[::40].shape)
    return points, (points[::40] + shift).astype(points.dtype), radius


def both(core, points, dtype):
    theirs = core.nns.NearestNeighborSearch(core.Tensor(points), getattr(core, dtype))
    return ours.NearestNeighborSearch(points, getattr(core, dtype)), theirs


def assert_same_neighbors(mine, theirs):
    """Open3D rounds differently and has no rule for ties, so near-equal neighbours may swap."""
    theirs = [tensor.numpy() for tensor in theirs]
    assert [(a.shape, a.dtype) for a in mine] == [(a.shape, a.dtype) for a in theirs]
    np.testing.assert_allclose(mine[1], theirs[1], rtol=1e-5)
    assert np.mean(mine[0] != theirs[0]) < 1e-3
    np.testing.assert_array_equal(mine[2:], theirs[2:])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_searches_equal_open3ds(core, scan, dtype):
    points, queries, radius = scan
    radii = np.linspace(radius / 4, radius, len(queries), dtype=points.dtype)
    calls = [
        ("knn", (), (8,)),
        ("fixed_radius", (radius,), (radius,)),
        ("multi_radius", (), (radii,)),
        ("hybrid", (radius,), (radius, 12)),
    ]
    for kind, build, search in calls:
        mine, theirs = both(core, points, dtype)
        assert getattr(mine, f"{kind}_index")(*build) is getattr(theirs, f"{kind}_index")(*build)
        tensors = [core.Tensor(a) if isinstance(a, np.ndarray) else a for a in (queries, *search)]
        assert_same_neighbors(
            getattr(mine, f"{kind}_search")(queries, *search),
            getattr(theirs, f"{kind}_search")(*tensors),
        )


def test_knn_narrows_to_the_number_of_points(core):
    points = np.array([[0.0, 0], [1, 0], [3, 0]])
    mine, theirs = both(core, points, "int64")
    mine.knn_index()
    theirs.knn_index()
    assert_same_neighbors(mine.knn_search(points, 5), theirs.knn_search(core.Tensor(points), 5))


def test_bad_searches_are_refused():
    points = np.zeros((3, 3))
    search = ours.NearestNeighborSearch(points)
    with pytest.raises(RuntimeError, match="not built"):
        search.knn_search(points, 1)
    search.knn_index()
    with pytest.raises(ValueError, match="knn must be positive, but is 0"):
        search.knn_search(points, 0)
    with pytest.raises(ValueError, match="radii must be positive, but holds -2"):
        search.multi_radius_search(points, np.array([1.0, -2, 1]))


def contents(table, as_numpy=np.asarray):
    rows = as_numpy(table.active_buf_indices())
    arrays = [table.key_tensor(), *getattr(table, "value_tensors", list)()]
    joined = np.column_stack([as_numpy(array)[rows].reshape(len(rows), -1) for array in arrays])
    return sorted(map(tuple, joined))


def test_hash_containers_equal_open3ds(core, scan, tmp_path):
    points, _, size = scan
    keys = np.floor(points / size).astype(np.int32)
    values = [
        keys.sum(1, keepdims=True).astype(np.float32),
        np.c_[keys, keys].astype(np.int64).reshape(-1, 2, 3),
    ]
    arguments = (10, core.int32, (3,), [core.float32, core.int64], [(1,), (2, 3)])
    mine, theirs = ours.HashMap(*arguments), core.HashMap(*arguments)

    def assert_same(a, b, masks_too=True):
        b = [tensor.numpy() for tensor in b]
        assert [(x.shape, x.dtype) for x in a] == [(x.shape, x.dtype) for x in b]
        assert a[-1].sum() == b[-1].sum()
        assert not masks_too or np.array_equal(a[-1], b[-1])
        assert not a[0][~a[-1]].any()
        assert contents(mine) == contents(theirs, core.Tensor.numpy)

    inserted = theirs.insert(core.Tensor(keys), [core.Tensor(array) for array in values])
    assert_same(mine.insert(keys, values), inserted, masks_too=False)  # its winner is any row
    assert_same(mine.find(keys + 1), theirs.find(core.Tensor(keys + 1)))
    gone = np.unique(keys, axis=0)[::3] + np.int32(1)
    assert_same([mine.erase(gone)], [theirs.erase(core.Tensor(gone))])
    assert (mine.size(), mine.device, mine.is_cpu) == (theirs.size(), str(theirs.device), True)

    mine.save(tmp_path / "mine")
    theirs.save(str(tmp_path / "theirs"))
    assert contents(core.HashMap.load(str(tmp_path / "mine.npz")), core.Tensor.numpy) == contents(
        mine
    )
    assert contents(ours.HashMap.load(tmp_path / "theirs.npz").clone()) == contents(mine)

    mine, theirs = ours.HashSet(*arguments[:3]), core.HashSet(*arguments[:3])
    assert_same(mine.insert(keys), theirs.insert(core.Tensor(keys)), masks_too=False)


def test_a_map_with_one_value_array_on_every_device(device):
    table = ours.HashMap(0, "int64", 1, "float32", (1,), device.upper())
    indices, masks = table.insert(np.array([7, 9, 7]), np.array([1, 2, 3], np.float32))
    assert (indices.tolist(), masks.tolist()) == ([0, 1, 0], [True, True, False])
    assert table.activate(np.array([4]))[0].tolist() == [2]
    assert table.cpu().value_tensor()[:3].ravel().tolist() == [1, 2, 0]


# The operators exist only in Open3D builds that match one PyTorch, so their documented behaviour is
# the reference. Members of 3, 0 and 2 points on a line; the first point is there twice.
POINTS = np.array([[0, 0, 0], [0, 0, 0], [2, 0, 0], [0, 0, 0], [3, 0, 0]], np.float32)
QUERIES = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 0]], np.float32)
SPLITS = np.array([0, 3, 3, 5]), np.array([0, 1, 2, 3])


def as_lists(found):
    assert str(found.neighbors_index.dtype).endswith("int32")
    assert str(found.neighbors_row_splits.dtype).endswith("int64")
    return [array.tolist() for array in found]


@pytest.fixture(params=["numpy", "cpu", "cuda:0"])
def wrap(request):
    if request.param == "numpy":
        return np.asarray
    torch = request.getfixturevalue("torch")
    if request.param != "cpu":
        request.getfixturevalue("cuda")
    return lambda array: torch.as_tensor(array, device=request.param)


def test_knn_operator_gives_ragged_rows(wrap):
    def search(**options):
        return as_lists(ours.knn_search(wrap(POINTS), wrap(QUERIES), 3, *SPLITS, **options))

    assert search(return_distances=True) == [[0, 1, 2, 3, 4], [0, 3, 3, 5], [0, 0, 4, 1, 4]]
    assert search(ignore_query_point=True) == [[2, 3, 4], [0, 1, 1, 3], []]
    assert search(metric="L1", return_distances=True)[2] == [0, 0, 2, 1, 2]


def test_radius_operators(wrap):
    points, queries, radii = wrap(POINTS), wrap(QUERIES), wrap(np.array([4, 9, 2], np.float32))
    found = ours.radius_search(
        points, queries, radii, *SPLITS, return_distances=True, normalize_distances=True
    )
    assert as_lists(found) == [[0, 1, 2, 3, 4], [0, 3, 3, 5], [0, 0, 0.25, 0.25, 1]]

    index, cells, members = ours.build_spatial_hash_table(points, 1.0, SPLITS[0], 1.0)
    assert (len(index), cells.tolist(), members.tolist()) == (
        5,
        [0, 3, 3, 3, 3, 5, 5],
        [0, 3, 4, 6],
    )
    found = ours.fixed_radius_search(
        points, queries, 1.0, *SPLITS, members, index, cells, metric="Linf", ignore_query_point=True
    )
    assert as_lists(found) == [[3], [0, 0, 0, 1], []]


def test_errors_blame_open3ds_arguments():
    points = np.zeros((4, 3))
    with pytest.raises(ValueError, match=r"^points_row_splits must end"):
        ours.knn_search(points, points, 1, [0, 3], [0, 4])
    with pytest.raises(ValueError, match=r"^queries_row_splits must end"):
        ours.fixed_radius_search(points, points, 1.0, [0, 4], [0, 3])
    with pytest.raises(TypeError, match="k must be a number, but is None"):
        ours.knn_search(points, points, None, [0, 4], [0, 4])


def test_open3ds_tensors_are_answered_with_tensors(core):
    points = core.Tensor(np.float32([[0, 9, 0], [1, 9, 0], [3, 9, 0]]))[:, ::2]
    found = voxnear.NeighborIndex(points).knn(points, 2).indices
    assert found.numpy().tolist() == [[0, 1], [1, 0], [2, 1]]
    assert voxnear.GridBatch.from_points(points[:, [0, 1, 1]], voxel_size=2).coords().shape[0] == 3

    mine, theirs = ours.NearestNeighborSearch(points), core.nns.NearestNeighborSearch(points)
    assert mine.knn_index() == theirs.knn_index()
    for method, *limits in [
        ("knn_search", 5),
        ("fixed_radius_search", 1.5),
        ("hybrid_search", 1.5, 3),
        ("multi_radius_search", core.Tensor(np.float32([0.5, 1.5, 9]))),
    ]:
        results = (getattr(each, method)(points, *limits) for each in (mine, theirs))
        for one, other in zip(*results, strict=True):
            np.testing.assert_array_equal(one.cpu().numpy(), other.numpy(), strict=True)


def test_a_map_that_is_given_tensors_shows_its_contents_as_tensors(core):
    table = ours.HashMap(8, core.int64, [1], core.float32, [2], core.Device("CPU:0"))
    keys = core.Tensor([40, 10, 40])
    slots, is_new = table.insert(keys, core.Tensor(np.float32([[1, 2], [3, 4], [5, 6]])))
    rows = slots[is_new].to(core.int64)
    assert table.key_tensor()[rows].numpy().tolist() == [[40], [10]]
    table.value_tensor()[rows] = table.value_tensor()[rows] * 2
    assert table.erase(keys[1:2]).numpy().tolist() == [True]
    copy = table.clone()
    assert copy.value_tensor()[copy.active_buf_indices().to(core.int64)].numpy().tolist() == [
        [2, 4]
    ]
    assert isinstance(table.find(np.array([40]))[0], np.ndarray)
