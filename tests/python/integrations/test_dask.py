"""voxnear.dask gives the bytes of the calls in memory, however the cloud is cut."""

import pickle
import tracemalloc

import numpy as np
import pytest

import voxnear
from voxnear import NeighborIndex

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
vd = pytest.importorskip("voxnear.dask")


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(array, random, count=5):
    """In chunks of random sizes, of which one is empty."""
    cuts = random.integers(0, len(array) + 1, count - 2)
    sizes = np.diff(np.sort([0, *cuts, cuts[0], len(array)]))
    return da.from_array(array, (tuple(sizes.tolist()), *array.shape[1:]))


def assert_same(found, wanted):
    """The same bytes, apart from rows, which are 64 bits wide."""
    if isinstance(wanted, dict):
        assert list(found) == list(wanted)
        return assert_same(tuple(found.values()), tuple(wanted.values()))
    if isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
        return None
    if wanted is None:
        assert found is None
        return None
    np.testing.assert_array_equal(found, wanted, strict=True)
    assert found.tobytes() == wanted.tobytes()
    return None


def check(lazy, wanted):
    assert_same(dask.compute(lazy)[0], wanted)


def downsampled(*arguments, **options):
    result = voxnear.voxel_downsample(*arguments, **options)
    return result._replace(inverse=result.inverse.astype(np.int64))


def check_all(points, random, tile_size, k=6, radius=0.1, min_points=4, chunks=5):
    lazy, index, tiles = (
        chunked(points, random, chunks),
        NeighborIndex(points),
        {"tile_size": tile_size},
    )
    check(vd.knn(lazy, None, k, **tiles), index.knn(None, k, index_dtype="int64"))
    check(vd.count(lazy, None, radius, **tiles), index.count(None, radius))
    check(vd.normals(lazy, k, **tiles), voxnear.normals(points, k))
    check(vd.outliers(lazy, k, sigma=0.5, **tiles), voxnear.outliers(points, k, sigma=0.5))
    check(vd.dbscan(lazy, radius, min_points, **tiles), voxnear.dbscan(points, radius, min_points))
    if np.abs(points[np.isfinite(points)]).max(initial=0) < 1e15 * radius:
        check(vd.voxel_downsample(lazy, radius, **tiles), downsampled(points, radius))


def mixed_cloud(random, count, dtype):
    """Clumps of all widths, a sheet, copies of points, and rows that are not finite."""
    centres, widths = random.random((6, 3)), 10 ** random.uniform(-2.5, -0.5, (6, 1))
    clump = random.integers(0, 6, count)
    points = centres[clump] + widths[clump] * random.normal(size=(count, 3))
    points[::3] = random.random((len(points[::3]), 3)) * [1, 1, 0]
    points[random.integers(0, count, count // 20)] = points[random.integers(0, count, count // 20)]
    points[random.integers(0, count, 3), [0, 1, 2]] = np.nan, np.inf, -np.inf
    return points.astype(dtype)


@pytest.mark.parametrize("seed", range(6))
def test_random_tilings(seed):
    random = np.random.default_rng(seed)
    points = mixed_cloud(random, 3000, ["f4", "f8"][seed % 2])
    if seed % 3 == 0:
        points = points[np.argsort(points[:, 0])]
    k, min_points = int(random.integers(3, 20)), [4, 1, 25][seed % 3]
    check_all(points, random, int(random.integers(200, 900)), k, 0.04, min_points)


def lattice(random):
    return random.permutation(np.mgrid[:9, :9, :6].reshape(3, -1).T.astype("f4"))


def snake(random):
    """One chain that winds through the whole square, from its last row to its first."""
    along = np.arange(0, 8, 0.01)
    x = np.where(along // 1 % 2, 1 - along % 1, along % 1)
    return np.stack([x, along / 8, 0 * x], axis=1)[::-1]


def far_point(random):
    return np.insert(random.random((700, 3)), 300, [1e7, -1e7, 0], axis=0)


HARD = {
    "a lone far point": (far_point, {"tile_size": 100}),
    "k above a tile's size": (lambda r: r.random((300, 3)), {"tile_size": 40, "k": 90}),
    "k above the cloud's size": (lambda r: r.random((60, 3)), {"tile_size": 16, "k": 70}),
    "ties on a border": (lattice, {"tile_size": 70, "k": 9, "radius": 1.0, "min_points": 7}),
    "a cluster through all tiles": (snake, {"tile_size": 80, "radius": 0.011, "min_points": 3}),
    "a radius over all tiles": (lambda r: r.random((400, 3)), {"tile_size": 70, "radius": 5.0}),
    "copies of one point": (lambda r: np.ones((400, 3)), {"tile_size": 80}),
    "UTM": (
        lambda r: np.round(r.random((700, 3)) + np.array([5e5, 5e6, 0]), 2),
        {"tile_size": 150},
    ),
    "squares that overflow": (lambda r: r.random((200, 3), "f4") * 1e20, {"tile_size": 50}),
    "squares that underflow": (
        lambda r: r.random((200, 3), "f4") * 1e-22,
        {"tile_size": 50, "radius": 1e-24},
    ),
    "no finite point": (lambda r: np.full((20, 3), np.nan), {"tile_size": 5}),
    "no point": (lambda r: np.empty((0, 3)), {"tile_size": 5}),
    "one point": (lambda r: np.zeros((1, 3)), {"tile_size": None}),
    "integers": (lambda r: r.integers(0, 9, (300, 3)), {"tile_size": 90, "radius": 1.0}),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_cases(case):
    random = np.random.default_rng(1)
    make, options = HARD[case]
    check_all(make(random), random, **options)


def test_shuffled_rows_go_through_relays(monkeypatch):
    random = np.random.default_rng(2)
    points = random.random((2400, 3))

    def pieces():
        lazy = vd.normals(da.from_array(points, (60, 3)), 4, tile_size=60).normals
        return sum(key[0].startswith("pick") for key in dict(lazy.dask))

    direct = pieces()
    monkeypatch.setattr("voxnear.dask._graph._MOST_DIRECT_PIECES", 1)
    assert pieces() < direct * 0.7
    check_all(points[:900], random, 100, chunks=9)


@pytest.mark.parametrize("case", ["ties on a border", "k above a tile's size", "a lone far point"])
def test_many_answers_are_shortened_in_steps(case, monkeypatch):
    monkeypatch.setattr("voxnear.dask._nearest._TILES_AT_ONCE", 2)
    make, options = HARD[case]
    points, k = make(np.random.default_rng(1)), options.get("k", 6)
    tiles = {"tile_size": options["tile_size"]}
    lazy = vd.knn(points, None, k, **tiles)
    tasks = dict(lazy.indices.dask)
    steps = [
        task for key, task in tasks.items() if key[0].startswith(("answer", "shortlist", "settle"))
    ]
    assert {len(task.dependencies) for task in steps} <= {2, 3}  # its own tile's, and the others'
    assert any(key[0].startswith("shortlist") for key in tasks)
    check(lazy, NeighborIndex(points).knn(None, k, index_dtype="int64"))
    check(vd.normals(points, k, radius=1.0, **tiles), voxnear.normals(points, k, radius=1.0))


@pytest.mark.parametrize("axes", [1, 2, 3, 11])
def test_queries_apart_from_the_points(axes, device):
    random = np.random.default_rng(axes)
    points = random.random((900, axes), "f4")
    queries = np.concatenate([random.random((200, axes)), 3 + random.random((300, axes))])
    queries = queries.astype("f2")
    queries[7, 0] = np.nan
    lazy = chunked(points, random), da.from_array(queries, (130, 1))
    index, options = NeighborIndex(points), {"tile_size": 200, "device": device}
    check(vd.knn(*lazy, 5, **options), index.knn(queries, 5, index_dtype="int64"))
    check(vd.count(*lazy, 0.7, **options), index.count(queries, 0.7))


def test_options(device):
    random = np.random.default_rng(3)
    points = mixed_cloud(random, 900, "f8")
    points[:40] = points[50]
    lazy, index = chunked(points, random), NeighborIndex(points)
    tiles = {"tile_size": 250, "device": device}
    check(
        vd.knn(lazy, None, 5, exclude_self=True, **tiles),
        index.knn(None, 5, exclude_self=True, index_dtype="int64"),
    )
    check(
        vd.count(lazy, None, 0.1, exclude_self=True, **tiles),
        index.count(None, 0.1, exclude_self=True),
    )
    check(vd.dbscan(lazy, 0.05, 4, **tiles), voxnear.dbscan(points, 0.05, 4))
    check(vd.outliers(lazy, 8, **tiles), voxnear.outliers(points, 8))
    check(vd.voxel_downsample(lazy, 0.1, **tiles), downsampled(points, 0.1))
    for fit in ({"radius": 0.05, "toward": [0, 0, -9]}, {"toward": random.random((900, 3))}):
        check(vd.normals(lazy, 8, **fit, **tiles), voxnear.normals(points, 8, **fit))


def test_voxels_with_features():
    random = np.random.default_rng(4)
    points = mixed_cloud(random, 4000, "f4")
    features = {
        "colour": random.random((4000, 3), "f4"),
        "class": random.integers(0, 4, 4000, "u1"),
        "time": random.random((4000, 2, 2)),
        "row": np.arange(4000),
    }
    ways = {"colour": "mean", "class": "mode", "time": "sum", "row": "lowest"}
    lazy = {name: chunked(values, random) for name, values in features.items()}
    size, options = [0.5, 0.4, 9], {"origin": 0.1, "keep": "lowest"}
    found = vd.voxel_downsample(
        chunked(points, random), size, features=lazy, reduce=ways, tile_size=500, **options
    )
    wanted = downsampled(points, size, features=features, reduce=ways, **options)
    assert np.bincount(wanted.inverse[wanted.inverse >= 0]).max() > 256  # a sum of two levels
    check(found, wanted)
    check(
        vd.voxel_downsample(points, 0.1, features=features["class"], tile_size=900),
        downsampled(points, 0.1, features=features["class"]),
    )
    # Its chunks have unknown sizes, and still serve as points.
    check(vd.count(found.points, None, 0.6), NeighborIndex(wanted.points).count(None, 0.6))


def test_rows_above_32_bits():
    from voxnear.dask import _nearest, _space, _tiles

    points, first = np.random.default_rng(5).random((50, 3)), 5 << 32
    partition = _space.Partition(points[:0], np.arange(0), 1)
    (tile,) = _tiles._split(partition, [points], 0, first, None, np.array([0])).values()
    indices, distances = NeighborIndex(points).knn(None, 3)
    found = _nearest._rows_and_distances(False, tile, tile, indices, distances)
    parcel = _tiles._deal(
        (tile[0], *found), None, 0, np.array([0]), np.array([[first, first + 50]])
    )
    rows, _ = _tiles._place([parcel], first, 50, found)
    assert_same(rows, indices.astype(np.int64) + first)


CALLS = {
    "knn": lambda points, **tiles: vd.knn(points, None, 8, **tiles).indices,
    "count": lambda points, **tiles: vd.count(points, None, 0.5, **tiles),
    "normals": lambda points, **tiles: vd.normals(points, 8, **tiles).normals,
    "outliers": lambda points, **tiles: vd.outliers(points, 8, **tiles),
    "dbscan": lambda points, **tiles: vd.dbscan(points, 0.5, 4, **tiles),
    "voxels": lambda points, **tiles: vd.voxel_downsample(points, 0.3, **tiles).inverse,
}


def strip(chunks, size=3000):
    """Squares in a row, with ten points on each unit of area."""
    random, side = np.random.default_rng(6), (size / 10) ** 0.5
    squares = [
        (random.random((size, 3)) + np.array([at, 0, 0])) * [side, side, 0] for at in range(chunks)
    ]
    return da.from_array(np.concatenate(squares), (size, 3))


@pytest.mark.parametrize("name", CALLS)
def test_no_task_gathers_the_cloud_and_tasks_grow_with_it(name):
    from dask.callbacks import Callback
    from dask.sizeof import sizeof

    def measure(chunks):
        held = []

        def before(key, graph, state):
            held.append(sum(sizeof(state["cache"][each]) for each in state["dependencies"][key]))

        result = CALLS[name](strip(chunks), tile_size=3000)
        with Callback(pretask=before):
            result.persist(optimize_graph=False)
        return len(held), max(held)

    (few_tasks, few_bytes), (tasks, most_bytes) = measure(4), measure(24)
    assert tasks < 9 * few_tasks
    assert most_bytes < 1.5 * few_bytes


def test_a_tile_is_used_once_for_itself_and_once_for_its_neighbours():
    """Each use may read it back from disk."""
    side = np.arange(120.0)
    points = np.stack(np.meshgrid(side, side, [0.0]), axis=-1).reshape(-1, 3)
    tasks = dict(vd.knn(points, None, 4, tile_size=1000).indices.dask)
    tiles = {key for key in tasks if key[0].startswith("gather")}
    uses = sum(len(tiles & task.dependencies) for task in tasks.values() if hasattr(task, "key"))
    assert len(tiles) > 10
    assert uses < 2.5 * len(tiles)


@pytest.mark.parametrize("name", CALLS)
def test_only_the_workers_need_the_device(name):
    with pytest.raises(ValueError, match="quantum"):
        CALLS[name](strip(1, 100), device="quantum")
    lazy = pickle.loads(pickle.dumps(CALLS[name](strip(1, 100), device="cuda:60")))
    with pytest.raises(voxnear.DeviceError):
        lazy.compute()


def test_arrays_of_other_libraries(torch):
    points = np.random.default_rng(8).random((300, 3), "f4")

    class Producer:
        __dlpack__, __dlpack_device__ = points.__dlpack__, points.__dlpack_device__

    tensor = torch.tensor(points, requires_grad=True)
    wanted = NeighborIndex(points).knn(None, 3, index_dtype="int64")
    lazy = vd.knn(tensor, Producer(), 3, tile_size=200)
    tensor.detach().zero_()
    check(lazy, wanted)
    places = torch.tensor(points[::-1].copy())
    check(vd.normals(points, toward=places), voxnear.normals(points, toward=points[::-1]))


def test_bfloat16_points_become_float32_as_in_memory(torch):
    points = torch.rand(50, 3, generator=torch.Generator().manual_seed(0)).bfloat16()
    wanted = voxnear.NeighborIndex(points).knn(points[:9], 4, index_dtype="int64")
    found = dask.compute(*vd.knn(points, points[:9], 4, tile_size=20))
    assert_same(found, tuple(each.numpy() for each in wanted))
    with pytest.raises(TypeError, match="features cannot be bfloat16 on Dask"):
        vd.voxel_downsample(points, 0.5, features=points)


@pytest.mark.parametrize("form", [list, np.array, lambda query: da.from_array(query, 2)])
def test_a_single_query_drops_the_leading_axis(form):
    points = np.random.default_rng(0).random((50, 3))
    index, query = voxnear.NeighborIndex(points), np.full(3, 0.5)
    found = dask.compute(*vd.knn(points, form(query), 4, tile_size=20))
    assert_same(found, index.knn(query, 4, index_dtype="int64"))
    assert_same(vd.count(points, form(query), 0.4, tile_size=20).compute(), index.count(query, 0.4))


def test_masked_chunks_are_refused_if_they_hide_anything():
    points = np.random.default_rng(0).random((300, 3))
    points[250, 2] = -9999
    lazy = da.from_array(points, (70, 3))
    masked = da.ma.masked_equal(lazy, -9999)
    with pytest.raises(ValueError, match="points has masked entries"):
        vd.knn(masked, None, 4)
    with pytest.raises(ValueError, match="features has masked entries"):
        vd.voxel_downsample(lazy, 1.0, features=masked[:, 2]).features.compute()
    check(vd.outliers(masked[:200]), voxnear.outliers(points[:200]))


@pytest.mark.parametrize("sizes", [(0, 1, 0), (0, 0)])
def test_one_row_or_none_among_empty_chunks(sizes):
    points = np.zeros((sum(sizes), 3))
    lazy = da.from_array(points, (sizes, 3))
    check(vd.count(lazy, None, 1.0, exclude_self=True), np.zeros(len(points), np.int64))
    merged = vd.voxel_downsample(lazy, 1.0, features=points[:, 0])
    check(merged, downsampled(points, 1.0, features=points[:, 0]))


def test_queries_in_a_list_take_the_type_of_the_points():
    points, queries = np.eye(3, dtype="f4"), [[0.1, 0.2, 0.3]]
    check(vd.knn(points, queries, 2), NeighborIndex(points).knn(queries, 2, index_dtype="int64"))


def test_a_stored_array_is_read_in_chunks(monkeypatch):
    monkeypatch.setattr("voxnear.dask._arguments.DEFAULT_ROWS", 100)
    points, sizes = np.random.default_rng(9).random((300, 3)), []

    class Stored:
        shape, ndim, dtype = points.shape, 2, points.dtype

        def __getitem__(self, rows):
            sizes.append(len(points[rows]))
            return points[rows]

    check(vd.count(Stored(), None, 0.2), NeighborIndex(points).count(None, 0.2))
    assert max(sizes) == 100


def test_a_mapped_file_is_not_copied_into_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("voxnear.dask._arguments.DEFAULT_ROWS", 20_000)
    points = strip(21, 10_000).compute()
    np.save(tmp_path / "points.npy", points)
    mapped = np.load(tmp_path / "points.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        counts = vd.count(mapped, None, 0.3)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < points.nbytes / 2
    check(counts, NeighborIndex(points).count(None, 0.3))


def test_copies_of_one_point_fill_several_tiles():
    from voxnear.dask._tiles import Tiling

    tiling = Tiling(da.ones((40_000, 3), chunks=(9000, 3)), None, 4000)
    sizes = [len(rows) for rows, _ in tiling.graph.compute(list(tiling.points.pieces.values()))]
    assert sum(sizes) == 40_000
    assert max(sizes) < 5000


POINTS = np.zeros((4, 3), "f4")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vd.knn(POINTS[0], None, 1), r"points must be \[N, d\], but is \[3\]"),
        (lambda: vd.knn(POINTS, None, 0), "k must"),
        (lambda: vd.knn(POINTS, POINTS[:, :2], 1), r"queries must be \[N, 3\], but is \[4, 2\]"),
        (lambda: vd.normals(POINTS[:, :2]), r"points must be \[N, 3\], but is \[4, 2\]"),
        (lambda: vd.knn("a.laz", None, 1), "points must be an array of"),
        (lambda: vd.normals(NeighborIndex(POINTS)), "points must be an array of"),
        (lambda: vd.count(np.ma.masked_equal(POINTS, 0), None, 1), "points has masked entries"),
        (lambda: vd.knn(POINTS, POINTS.astype("f8"), 1), "float64"),
        (lambda: vd.knn(POINTS, POINTS, 1, exclude_self=True), "exclude_self"),
        (lambda: vd.knn(POINTS, None, 1, tile_size=0), "tile_size must be at least 1"),
        (lambda: vd.count(POINTS, None, -1), "radius"),
        (lambda: vd.normals(POINTS, 2), "k must be at least 3"),
        (lambda: vd.normals(POINTS, toward=POINTS[:2]), "toward must have a row for each of the 4"),
        (lambda: vd.outliers(POINTS, sigma=-1), "sigma"),
        (lambda: vd.dbscan(POINTS, 1, 0), "min_points"),
        (lambda: vd.voxel_downsample(POINTS, 0), "voxel_size"),
        (lambda: vd.voxel_downsample(POINTS, 1, features={"a": [1]}), r"features\['a'\] must"),
        (lambda: vd.voxel_downsample(np.eye(3)[::-1] * [1e30, 1, 1], 1), "but row 2 does not"),
        (lambda: vd.read_points([]), "at least one file"),
    ],
)
def test_wrong_arguments_fail_at_the_call(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_points_that_change_after_the_call_are_noticed():
    points = strip(2).compute()
    lazy = da.concatenate(
        [
            da.from_delayed(dask.delayed(lambda at=at: points[at : at + 3000])(), (3000, 3), float)
            for at in (0, 3000)
        ]
    )
    counts = vd.count(lazy, None, 1, tile_size=1000)
    points[:] = points[::-1].copy()
    with pytest.raises(ValueError, match="have changed since the call"):
        counts.compute()


class TestFiles:
    @pytest.fixture(autouse=True)
    def files(self, tmp_path, monkeypatch):
        pytest.importorskip("laspy")
        monkeypatch.chdir(tmp_path)
        random = np.random.default_rng(7)
        for name, count in {"a.las": 700, "b.laz": 60_000, "c.las": 0, "d.ply": 90}.items():
            voxnear.write_cloud(name, voxnear.Cloud(np.round(random.random((count, 3)), 3)))

    def test_rows_come_in_turn(self):
        names = ["b.laz", "c.las", "d.ply", "a.las"]
        points = vd.read_points(names, chunk_size=26_000)
        assert points.chunks[0] == (26_000, 26_000, 8000, 90, 700)
        check(points, np.concatenate([voxnear.read_points(name) for name in names]))
        assert vd.read_points(".").chunks[0] == (700, 60_000)
        assert vd.read_points("a.las").shape == (700, 3)

    def test_chunks_of_many_sizes_as_copc_has_them(self, tmp_path):
        import laspy
        import lazrs

        source = laspy.read("b.laz")
        whole = (tmp_path / "b.laz").read_bytes()[: source.header.offset_to_point_data]
        old, new = (lazrs.LazVlr.new_for_compression(6, 0, varies) for varies in (False, True))
        assert old.record_data() in whole
        with open("e.copc.laz", "wb") as file:
            file.write(whole.replace(old.record_data(), new.record_data()))
            compressor = lazrs.LasZipCompressor(file, new)
            nodes = np.split(source.points.array, [700, 9000, 9001, 41_000])
            compressor.compress_chunks([node.tobytes() for node in nodes])
            compressor.done()
        check(vd.read_points("e.copc.laz", chunk_size=25_000), voxnear.read_points("b.laz"))

    def test_a_corrupt_file_is_named(self, tmp_path):
        points = vd.read_points(["a.las", "b.laz"])
        (tmp_path / "a.las").write_bytes((tmp_path / "a.las").read_bytes()[:-100])
        for call in (points.compute, lambda: vd.read_points(["b.laz", "a.las"])):
            with pytest.raises(voxnear.FormatError, match=r"a\.las: .*700 points"):
                call()

    def test_files_in_different_systems_are_refused(self):
        for name, crs in {"a.las": "EPSG:25832", "c.las": "EPSG:25833"}.items():
            voxnear.write_cloud(name, voxnear.Cloud(POINTS, crs=crs))
        with pytest.raises(ValueError, match=r"CRSs differ: .*a\.las .* but .*c\.las"):
            vd.read_points(".")
