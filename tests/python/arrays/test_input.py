"""Every form of input gives what its plain form gives: `[N, d]` floats with row splits."""

import pickle
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxnear
from voxnear import GridBatch, NeighborIndex, _core

LENGTHS, QUERY_LENGTHS = np.array([70, 0, 3, 90]), np.array([5, 2, 11, 0])


def padded(width, seed):
    return np.random.default_rng(seed).random((4, width, 3), dtype=np.float32)


def ragged(array, lengths):
    """The real rows, their splits, and which rows those are."""
    real = np.arange(array.shape[1]) < lengths[:, None]
    return array[real], np.r_[0, lengths.cumsum()], real


def within_members(indices, splits):
    return np.where(indices < 0, -1, indices - splits[splits.searchsorted(indices, "right") - 1])


class Producer:
    """An array of a library that voxnear has never heard of."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("own", [False, True])
def test_a_padded_batch_is_searched_as_its_real_rows(device, own):
    points, queries = padded(90, 0), padded(11, 1)
    rows, splits, real = ragged(points, LENGTHS)
    plain = NeighborIndex(rows, splits)
    index = NeighborIndex(points, lengths=LENGTHS, device=device)
    if own:
        given, flat = {"queries": None}, {"queries": None}
    else:
        rows, query_splits, real = ragged(queries, QUERY_LENGTHS)
        given = {"queries": queries, "lengths": QUERY_LENGTHS}
        flat = {"queries": rows, "row_splits": query_splits}
    radii = np.random.default_rng(2).random(real.shape) / 2

    for found, expected in [
        (index.knn(k=5, **given), plain.knn(k=5, **flat)),
        (index.hybrid(radius=radii, k=5, **given), plain.hybrid(radius=radii[real], k=5, **flat)),
    ]:
        assert found.indices.shape == (*real.shape, 5)
        assert_array_equal(found.indices[real], within_members(expected.indices, splits))
        assert_array_equal(found.distances[real], expected.distances)
        assert set(found.indices[~real].ravel()) == {-1}
    counts = index.count(radius=0.4, **given)
    assert_array_equal(counts[real], plain.count(radius=0.4, **flat))
    assert not counts[~real].any()
    expected = within_members(plain.radius(radius=0.4, **flat).indices, splits)
    found = index.radius(radius=0.4, **given)
    assert_array_equal(found.indices, expected)
    assert_array_equal(np.diff(found.row_splits), counts.ravel())
    chunks = index.radius_chunks(radius=0.4, max_pairs=50, **given)
    assert_array_equal(np.concatenate([chunk.indices for chunk in chunks]), expected)


@pytest.mark.parametrize(
    "operator",
    [
        lambda *given, **members: voxnear.normals(*given, toward=[0, 0, 9], **members).normals,
        lambda *given, **members: voxnear.outliers(*given, sigma=0.5, **members),
        lambda *given, **members: voxnear.dbscan(*given, 200, 3, **members),
    ],
    ids=["normals", "outliers", "dbscan"],
)
def test_operators_on_points_take_every_form(operator):
    points = (padded(90, 0) * 1000).astype(np.int16)
    rows, splits, real = ragged(points, LENGTHS)
    expected = operator(rows.astype(np.float64), row_splits=splits)
    assert_array_equal(operator(points, lengths=LENGTHS)[real], expected)
    assert_array_equal(operator(NeighborIndex(points, lengths=LENGTHS))[real], expected)
    assert_array_equal(operator(rows, batch=real.nonzero()[0]), expected)


def test_downsampling_takes_padded_points_with_their_features(device):
    points, features = padded(90, 0), padded(90, 1)
    rows, splits, real = ragged(points, LENGTHS)
    expected = voxnear.voxel_downsample(rows, 0.3, splits, features[real])
    found = voxnear.voxel_downsample(points, 0.3, None, features, lengths=LENGTHS, device=device)
    for one, other in zip(found._replace(inverse=found.inverse[real]), expected, strict=True):
        assert_array_equal(one, other)


def test_a_batch_of_equal_members_keeps_its_axes_in_out_and_in_pickles(device):
    points = padded(20, 0)
    index = NeighborIndex(points, device=device)
    out = np.empty((4, 20, 1), np.int32)
    for each in (index, pickle.loads(pickle.dumps(index)), index.to("cpu")):
        out[:] = -5
        assert each.knn(None, 1, out=(out, None)).indices is out
        assert out[..., 0].tolist() == [list(range(20))] * 4
    for shape in [(0, 5, 3), (2, 0, 3), (1, 4, 3)]:
        empty = NeighborIndex(np.zeros(shape, np.float32), device=device)
        assert empty.knn(None, 2).indices.shape == (*shape[:2], 2)


def test_queries_of_one_cloud_may_have_any_leading_axes(device):
    points, queries = padded(30, 0)[0], padded(6, 1)
    index = NeighborIndex(points, device=device)
    expected = index.knn(queries.reshape(-1, 3), 4).indices
    assert_array_equal(index.knn(queries[0, 0], 4).indices, expected[0], strict=True)
    assert_array_equal(index.knn(queries, 4).indices, expected.reshape(4, 6, 4))
    assert_array_equal(index.knn(queries.reshape(2, 2, 6, 3), 4)[0], expected.reshape(2, 2, 6, 4))
    assert index.count([0.5, 0.5, 0.5], 9.0).tolist() == 30
    assert index.radius([0.5, 0.5, 0.5], 9.0).row_splits.tolist() == [0, 30]


def test_keys_may_have_any_leading_axes(device):
    keys = np.arange(24).reshape(2, 4, 3)
    table = voxnear.HashMap(values={"sum": "int64"}, device=device)
    assert table.insert(keys, {"sum": keys.sum(2)}).slots.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert table.insert([9, 9, 9], {"sum": np.int64(27)}).slots.tolist() == 8
    assert table.erase([3, 4, 5]).tolist() is True
    assert table.find(keys[:, :2]).tolist() == [[0, -1], [4, 5]]
    assert np.asarray(table.items().values["sum"])[[1, -1]].tolist() == [21, 27]


def test_a_batch_vector_stands_for_row_splits(device):
    points = padded(9, 0)[0]
    batch, splits = [0, 0, 0, 2, 2, 2, 2, 3, 3], [0, 3, 3, 7, 9]
    index = NeighborIndex(points, batch=batch, device=device)
    assert index.row_splits.tolist() == splits
    assert index.knn(points[[0, 4]], 1, batch=np.int32([0, 2])).indices.tolist() == [[0], [4]]
    assert NeighborIndex(points, batch=batch, batch_size=6).row_splits.tolist() == [*splits, 9, 9]
    grid = GridBatch.from_points(points, voxel_size=1e-3, batch=batch, device=device)
    assert grid.row_splits.tolist() == splits
    assert_array_equal(grid.lookup_points(points, batch=batch), grid.lookup_points(points, splits))


def test_members_that_are_on_the_device_are_read_there(device):
    def there(values, dtype):
        array = _core.copy_of(np.asarray(values, dtype), _core.Device.parse(device), _core.Stream())
        return array.numpy() if device == "cpu" else voxnear.DeviceArray(array)

    points = there(np.arange(12).reshape(2, 6, 1), "int16")
    for check in (True, False):
        index = NeighborIndex(points, lengths=there([2, 6], "int32"), check=check)
        assert np.asarray(index.count(None, 99.0)).tolist() == [[2, 2, 0, 0, 0, 0], [6] * 6]
        queries, batch = there([[7], [7]], "float16"), there([0, 1], "int64")
        waits = _core.counters()[1]
        found = index.knn(queries, 1, batch=batch, check=check)
        assert check or _core.counters()[1] == waits
        assert np.asarray(found.indices).tolist() == [[1], [1]]
    with pytest.raises(ValueError, match="falls from 1 to 0 at row 1"):
        index.knn(queries, 1, batch=there([1, 0], "int32"))
    with pytest.raises(ValueError, match="lengths must be 0 to 6, but is 7 at position 1"):
        NeighborIndex(points, lengths=there([2, 7], "int64"))


def test_grids_take_padded_points_and_coordinates(device):
    points = padded(90, 0)
    rows, splits, real = ragged(points, LENGTHS)
    plain, inverse = GridBatch.from_points(rows, splits, 0.2, return_inverse=True)
    grid, found = GridBatch.from_points(
        points, voxel_size=0.2, lengths=LENGTHS, device=device, return_inverse=True
    )
    ijk = np.floor(points.astype(np.float64) / 0.2 + 0.5).astype(np.int32)
    of_coords = GridBatch.from_coords(ijk, voxel_size=0.2, lengths=LENGTHS, device=device)
    for each in (grid, of_coords):
        assert_array_equal(each.to_nanovdb(), plain.to_nanovdb())
    for each in (
        found,
        grid.lookup(ijk, lengths=LENGTHS),
        grid.lookup_points(points, lengths=LENGTHS),
    ):
        assert_array_equal(each[real], inverse)
        assert set(each[~real]) == {-1}
    assert_array_equal(grid.lookup(ijk)[real], inverse)
    assert grid[0].lookup(ijk[0, 5]).tolist() == inverse[5]
    assert len(GridBatch.from_coords(ijk, device=device)) == 4
    ends = np.array([[[-(2**31), 0, 2**31 - 1], [2**40, 0, 0]]])
    assert GridBatch.from_coords(ends, lengths=[1]).coords().tolist() == ends[0, :1].tolist()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"])
def test_integers_become_float64_and_halves_float32(device, dtype):
    limits = np.finfo(dtype) if dtype == "f2" else np.iinfo(dtype)
    points = np.array([[limits.min], [0], [3], [limits.max]], dtype)
    index = NeighborIndex(points, device=device)
    expected = points.astype("f4" if dtype == "f2" else "f8")
    assert_array_equal(np.asarray(index.points), expected, strict=True)
    for wide in ("f4", "f8"):
        index = NeighborIndex(np.array([[-1], [2]], wide), device=device)
        assert_array_equal(index.knn(points[2], 1).distances, np.ones(1, wide), strict=True)


def test_queries_are_never_rounded_in_silence():
    index = NeighborIndex(np.zeros((1, 1), np.float32))
    assert index.knn(np.array([[2**24], [-(2**40)]]), 1).distances.tolist() == [[2**24], [2**40]]
    with pytest.raises(ValueError, match=r"exact in float32.* row 1 is not; build the index from"):
        index.knn(np.array([[0], [2**24 + 1]]), 1)
    with pytest.raises(TypeError, match=r'is float64; convert it with \.astype\("float32"\)'):
        index.knn(np.zeros((1, 1)), 1)
    assert NeighborIndex([[0.0]]).knn(np.float32([[0.1]]), 1).distances == np.float32(0.1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p: NeighborIndex(p, lengths=[1, 2]), r"lengths must have shape \[4\]"),
        (lambda p: NeighborIndex(p, lengths=[1, -2, 0, 0]), "0 to 5, but is -2 at position 1"),
        (lambda p: NeighborIndex(p, lengths=np.ones(4)), "lengths must be int32 or int64"),
        (lambda p: NeighborIndex(p[0], lengths=[5]), "give row_splits or batch"),
        (lambda p: NeighborIndex(p, [0, 20]), "is a batch already, so it takes no row_splits"),
        (lambda p: NeighborIndex(p[None]), r"must have shape \[N, d\] or \[B, N, d\]"),
        (lambda p: NeighborIndex(p > 0), "integers or reals, but is bool"),
        (lambda p: NeighborIndex(p[0], [0, 5], batch=[0] * 5), "not both"),
        (lambda p: NeighborIndex(p[0], batch=[0, 0, 0, 0, 2**40]), "must number the members"),
        (lambda p: NeighborIndex(p[0], 0.1), "if that is the radius, write radius=0.1"),
        (lambda p: NeighborIndex(p).knn(p[:3], 1), "queries must have 4 members"),
        (lambda p: NeighborIndex(p).knn(p[0], 1, batch=[4] * 5), "names member 4, but there are"),
        (lambda p: NeighborIndex(p).knn(None, 1, lengths=[1] * 4), "lengths needs queries"),
        (lambda p: NeighborIndex(p).count(p, np.ones(20)), r"start with the axes \[4, 5\]"),
        (lambda p: NeighborIndex(np.ma.masked_less(p, 0.5)), r"masked entries.*\.filled"),
        (lambda p: GridBatch.from_points(p[0], 0.1), "write voxel_size=0.1"),
        (lambda p: GridBatch.from_points(p[0], 2), "write voxel_size=2"),
        (lambda p: GridBatch.from_points(p[0], (0.1, 0.1, 0.2)), "write voxel_size="),
        (lambda p: GridBatch.from_coords(p, lengths=[1] * 4), "ijk must be int32 or int64"),
    ],
)
def test_a_refusal_says_how_to_fix_the_call(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(padded(5, 0))


def test_any_dlpack_producer_is_an_array(torch, torch_device):
    wide = torch.rand(40, 8, device=torch_device)
    for view in (wide[:, :3], wide[::2, 1::3], wide.T, wide.half()[:, 1:4]):
        assert_array_equal(np.asarray(NeighborIndex(Producer(view)).points), view.float().cpu())
    halves = Producer(wide.bfloat16()[:, :3])
    halves.dtype = "bfloat16"
    assert_array_equal(
        np.asarray(NeighborIndex(halves).points), wide.bfloat16()[:, :3].float().cpu()
    )


def test_read_only_memory_is_refused_as_out(device):
    index = NeighborIndex(padded(5, 0)[0], device=device)
    for view in (index.points, Producer(index.points)):
        with pytest.raises(ValueError, match=r"out\.distances must be a contiguous, writable"):
            NeighborIndex(padded(5, 1)[0], device=device).knn(None, 3, out=(None, view))


def test_a_dropped_gradient_warns_once_and_names_the_operator(torch):
    plain, learned = torch.rand(9, 3), torch.rand(9, 3, requires_grad=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            NeighborIndex(learned).knn(plain, 2)
            NeighborIndex(plain).radius(learned, 0.5)
            voxnear.voxel_downsample(plain, 0.1, features=learned)
        NeighborIndex(learned).knn(None, 2, return_distances=False)
        NeighborIndex(learned).count(None, 0.5)
        GridBatch.from_points(learned)
        index = NeighborIndex(learned)
        with torch.no_grad():
            index.knn(learned, 2)
    assert [each.filename for each in caught] == [__file__] * 3
    assert "Use voxnear.torch.knn" in str(caught[0].message)
    assert "Use voxnear.torch.radius" in str(caught[1].message)
    assert "Use voxnear.torch.reduce_rows" in str(caught[2].message)


@pytest.mark.parametrize(
    ("operator", "arguments", "ending"),
    [
        (voxnear.normals, (8, 0.5), "write radius=0.5"),
        (voxnear.outliers, (8, 3.0), "write sigma=3.0"),
        (voxnear.farthest_points, (2, 1), "write start=1"),
        (voxnear.dbscan, (0.5, 3, 7), "offsets, but is 7"),
    ],
)
def test_a_number_in_the_place_of_row_splits_gets_the_operators_own_hint(
    operator, arguments, ending
):
    for points in (np.eye(3), voxnear.NeighborIndex(np.eye(3))):
        with pytest.raises(ValueError, match=f"{ending}$"):
            operator(points, *arguments)


def test_batch_size_keeps_the_empty_members_at_the_end(device):
    points, given = np.eye(3, dtype=np.int32), {"batch": [0, 0, 1], "device": device}
    for build in (
        partial(voxnear.GridBatch.from_points, points),
        partial(voxnear.GridBatch.from_coords, points),
        partial(voxnear.voxel_downsample, points, 0.5),
        partial(voxnear.farthest_points, points, 5),
    ):
        assert build(batch_size=4, **given).row_splits.tolist() == [0, 2, 3, 3, 3]
        with pytest.raises(ValueError, match="batch names member 1, but there are only 1"):
            build(batch_size=1, **given)
