"""GridBatch from Python. The operations themselves are tested in tests/grid."""

import copy
import hashlib
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxnear
from voxnear import GridBatch

IJK = np.array([[1, 2, 3], [-1, 0, 0], [1, 2, 3], [9, 9, 9], [5000, 0, -1]], dtype=np.int32)
SPLITS = [0, 3, 3, 5]


@pytest.fixture
def grid(device):
    sizes = [[1, 1, 1], [2, 2, 2], [0.5, 0.25, 4]]
    return GridBatch.from_coords(IJK, SPLITS, sizes, (1, 2, 3), device).with_names(["a", "", "ü"])


def assert_same(a, b):
    assert a.names == b.names
    assert_array_equal(a.to_nanovdb(), b.to_nanovdb())


@pytest.mark.parametrize("scene", ["borders", "sweep", "office"])
def test_bytes_equal_those_of_nanovdbs_cuda_tools(device, data, scene):
    folder = data / "nanovdb-results"
    ijk = np.load(folder / "inputs.npz")[scene]
    grid = GridBatch.from_coords(ijk, device=device)
    results = {
        "build": grid,
        "refine": grid.refine().with_transform(1, 0),
        "coarsen": grid.coarsen().with_transform(1, 0),
        "dilate6": grid.dilate(connectivity=6),
        "dilate26": grid.dilate(),
        "merge": grid.merge(GridBatch.from_coords(ijk + np.array([3, 2, 1]), device=device)),
        "prune": grid.prune(grid.coords().sum(axis=1) % 2 == 0),
    }
    found = {
        name: {
            "voxels": result.num_voxels,
            "bytes": result.nanovdb_offsets[-1],
            "sha256": hashlib.sha256(result.to_nanovdb()).hexdigest(),
        }
        for name, result in results.items()
    }
    assert found == json.loads((folder / "expected.json").read_text())[scene]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_round_in_float64(device, dtype):
    # Many points lie within a rounding of a voxel's face.
    steps = np.random.default_rng(0).integers(-400, 400, (5000, 3))
    points = (steps * 0.05 + 0.3).astype(dtype)
    points[::7, 1] = np.nan
    grid, rows = GridBatch.from_points(points, None, 0.1, 0.3, device, return_inverse=True)
    finite = np.isfinite(points).all(axis=1)
    expected = np.floor((points[finite].astype(np.float64) - 0.3) / 0.1 + 0.5)
    assert_array_equal(grid.coords()[rows[finite]], expected)
    assert (rows[~finite] == -1).all()
    assert grid.num_voxels == len(np.unique(expected, axis=0))
    assert_array_equal(grid.lookup_points(grid.centers(dtype)), np.arange(grid.num_voxels))


def test_describes_itself(grid, device):
    assert (len(grid), grid.num_voxels, grid.num_leaves, grid.device) == (3, 4, 4, device)
    assert repr(grid) == f"GridBatch(members=3, voxels=4, device={device!r})"
    assert grid.row_splits.tolist() == [0, 2, 2, 4]
    assert grid.voxel_size[2].tolist() == [0.5, 0.25, 4]
    assert grid.origin.tolist() == [[1, 2, 3]] * 3
    assert grid.coords().tolist() == [[-1, 0, 0], [1, 2, 3], [9, 9, 9], [5000, 0, -1]]
    rows = grid.lookup(IJK[::-1], SPLITS, index_dtype=np.int64)
    assert (rows.dtype, rows.tolist()) == (np.int64, [-1, -1, 1, -1, -1])


def test_indexes_like_a_list(grid):
    assert [member.names for member in grid] == [["a"], [""], ["ü"]]
    assert grid[::-1].row_splits.tolist() == [0, 2, 2, 4]
    assert grid[np.array([2, -3])].names == ["ü", "a"]
    assert len(grid[2:1]) == len(grid[[]]) == grid[7:].to_nanovdb().size == 0
    assert_same(GridBatch.concat([grid[0], grid[1:]]), grid)
    assert_same(grid[1:].dilate(), grid.dilate()[1:])
    with pytest.raises(IndexError, match="member 3 is not within a batch of 3"):
        grid[3]


def test_an_empty_batch_passes_through_every_operation(device):
    for splits in ([0], [0, 0, 0]):
        grid = GridBatch.from_points(np.zeros((0, 3)), splits, device=device)
        grid = grid.refine(3).coarsen().dilate(2, 6).dilate().erode().conv_grid(3, 2)
        grid = grid.merge(grid).intersect(grid).prune(np.zeros(0, bool))
        assert grid.kernel_map(grid, 3).shape == (0, 27)
        assert grid.kernel_map(grid, 1, pairs=True).tap_splits.tolist() == [0, 0]
        assert grid.centers().shape == (0, 3)
        assert_same(pickle.loads(pickle.dumps(grid)), grid)


def test_pickles_copies_and_moves(grid, device):
    for other in (pickle.loads(pickle.dumps(grid)), copy.deepcopy(grid), grid.to("cpu").to(device)):
        assert other.device == device
        assert_same(other, grid)
    assert_same(
        GridBatch.from_leaves(*grid.leaves(), grid.voxel_size, grid.origin),
        grid.with_names([""] * 3),
    )
    with pytest.raises(voxnear.FormatError, match="format 2 by a newer voxnear"):
        object.__new__(GridBatch).__setstate__({**grid.__getstate__(), "version": 2})


def test_runs_on_the_stream_given(grid, device):
    stream = voxnear.Stream(device)
    assert_array_equal(grid.dilate(stream=stream).coords(stream=stream), grid.dilate().coords())


def test_answers_tensors_with_tensors(torch, torch_device):
    ijk = torch.tensor(IJK, device=torch_device)
    grid = GridBatch.from_coords(ijk, torch.tensor(SPLITS), torch.ones(3, 3, device=torch_device))
    grid = pickle.loads(pickle.dumps(grid.prune(grid.coords()[:, 0] > 0)))
    for result in (grid.coords(), grid.row_splits, grid.origin, grid.to_nanovdb(), *grid.leaves()):
        assert result.device == ijk.device
    assert grid.lookup(ijk, SPLITS).tolist() == [0, -1, 0, 1, 2]
    assert isinstance(grid.lookup(IJK, SPLITS), np.ndarray)


@pytest.mark.parametrize(
    ("size", "stride"), [(3, 1), (2, 2), (3, 2), (4, 4), (1, 2), ((2, 5, 3), (1, 3, 2))]
)
def test_sparse_convolution_equals_the_dense_one(torch, device, size, stride):
    random = np.random.default_rng(0)
    sizes, strides = np.broadcast_to(size, 3), np.broadcast_to(stride, 3)
    options = {"stride": strides.tolist(), "padding": ((sizes - 1) // 2).tolist()}
    weights = random.integers(1, 9, (3, 2, *sizes)).astype(np.float64)  # exact in any order
    by_tap = weights.reshape(3, 2, -1).T  # [taps, in, out]

    def at(grid):
        members = np.repeat(np.arange(len(grid)), np.diff(grid.row_splits))
        return members, slice(None), *grid.coords().T

    def dense(grid, features, shape):
        volume = np.zeros(shape)
        volume[at(grid)] = features
        return volume

    # A margin keeps everything that the relation reaches inside the dense arrays.
    active = np.pad(random.random((2, 9, 9, 9)) < 0.1, [(0, 0), *[(8, 10)] * 3])
    fine = GridBatch.from_dense(active, device=device)
    features = random.integers(1, 9, (fine.num_voxels, 2)).astype(np.float64)
    volume = torch.tensor(dense(fine, features, (2, 2, 27, 27, 27)))
    expected = torch.conv3d(volume, torch.tensor(weights), **options)

    coarse = fine.conv_grid(size, stride)
    gathered = np.vstack([features, [0, 0]])[fine.kernel_map(coarse, size, stride)]
    output = np.einsum("vti,tio->vo", gathered, by_tap)
    assert output.all()
    assert_array_equal(dense(coarse, output, expected.shape), expected)

    expected = torch.conv_transpose3d(expected, torch.tensor(weights), **options)
    reached = coarse.conv_transpose_grid(size, stride)
    pairs, splits = reached.kernel_map(coarse, size, stride, pairs=True)
    spread = np.zeros((reached.num_voxels, 2))
    for tap, group in enumerate(np.split(pairs, splits[1:-1])):
        spread[group[:, 0]] += output[group[:, 1]] @ by_tap[tap].T
    assert spread.all()
    assert_array_equal(dense(reached, spread, expected.shape), expected)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda g: GridBatch(), TypeError, "from_points"),
        (
            lambda g: g.from_points(IJK > 0),
            TypeError,
            "points must hold integers or reals, but is bool",
        ),
        (lambda g: g.from_coords(IJK * 1.0), TypeError, "ijk must be int32 or int64"),
        (lambda g: g.from_coords(IJK[:, :2]), ValueError, r"ijk must have shape \[N, 3\]"),
        (lambda g: g.from_coords(IJK, [0, 4]), ValueError, "row_splits must end at"),
        (lambda g: g.from_dense(np.ones((2, 2), bool)), ValueError, r"mask must .* has \[2, 2\]"),
        (
            lambda g: g.from_leaves(IJK, np.zeros((4, 8), int)),
            ValueError,
            r"masks must .* \[5, 8\]",
        ),
        (lambda g: g.with_transform(0, 0), ValueError, "voxel_size must be positive.* is 0"),
        (lambda g: g.with_transform(1, np.nan), ValueError, "origin must be finite, but is nan"),
        (lambda g: g.with_transform([1, 2], 0), ValueError, r"voxel_size .* has shape \[2\]"),
        (
            lambda g: g.with_transform(1, np.ones((2, 3))),
            ValueError,
            r"origin .*\[3, 3\].*\[2, 3\]",
        ),
        (lambda g: g.with_transform("1", 0), TypeError, "voxel_size must be a number"),
        (lambda g: g.with_names("abc"), TypeError, "names must be a list"),
        (lambda g: g.with_names(["a"]), ValueError, "each of 3 members, but has 1"),
        (lambda g: g.with_names(["", "ü" * 128, ""]), ValueError, r"names\[1\] .* but has 256"),
        (lambda g: g.with_names(["", "", "a\0"]), ValueError, r"names\[2\] must hold no NUL"),
        (lambda g: g.refine(0), ValueError, "factor must be from 1 .* is 0"),
        (lambda g: g.coarsen(1.5), TypeError, "factor must be an integer"),
        (lambda g: g.conv_grid((3, 3)), ValueError, "kernel_size must be one integer or three"),
        (lambda g: g.conv_grid(3, -1), ValueError, "stride must be from 1"),
        (lambda g: g.kernel_map(g, 2000), ValueError, "at most 2147483647 taps"),
        (lambda g: g.dilate(-1), ValueError, "steps must be from 0"),
        (lambda g: g.erode(1, 8), ValueError, "connectivity must be 6, 18 or 26, but is 8"),
        (lambda g: g.prune([True]), ValueError, r"keep must have shape \[4\]"),
        (lambda g: g.prune([1, 0, 1, 0]), TypeError, "keep must be bool"),
        (lambda g: g.merge(g[:2]), ValueError, "other must have 3 members, but has 2"),
        (lambda g: g.subtract(IJK), TypeError, "other must be a GridBatch"),
        (lambda g: g.intersect(g.refine()), ValueError, r"voxel_size\[0, 0\] is 0.5, not 1"),
        (lambda g: g.lookup(IJK), ValueError, "the grid's 3 members, but is not given"),
        (lambda g: g.rows_in(g, index_dtype="int16"), TypeError, "index_dtype must be"),
        (lambda g: g.centers("int32"), TypeError, "dtype must be float32 or float64"),
        (lambda g: g.concat([]), ValueError, "at least one"),
        (lambda g: g["a"], TypeError, "must be an integer"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(GridBatch.from_coords(IJK, SPLITS))
