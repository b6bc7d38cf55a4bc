"""Every release's files, in tests/stored/<version>/, open whole in this one.

To add a release's: `python tests/python/test_stored.py`. Never change those of an earlier one.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest

import voxnear
from voxnear import GridBatch, HashMap, HashSet, NeighborIndex
from voxnear.cli import main

STORED = Path(__file__).parents[1] / "stored"

IJK = [[-9, 2, 1], [0, 0, 0], [0, 0, 7], [4096, 5, 5]]  # in NanoVDB's order
SPLITS = [0, 3, 3, 4]
SIZE, ORIGIN = [0.1, 0.2, 0.3], [5e5, -2.0, 0.25]
NAMES = ["größe", "", "last"]
ROWS = [[1.5, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, -8.0]]
NEAREST = [[1], [2], [1], [-1]]


def write_all(folder):
    grid = GridBatch.from_coords(IJK, SPLITS, SIZE, ORIGIN).with_names(NAMES)
    for codec in ("zip", "blosc"):
        voxnear.save_nvdb(folder / f"{codec}.nvdb", grid, {"rows": np.float16(ROWS)}, codec)
    table, keys = HashMap(values={"rows": ("float32", 2)}), HashSet(key_dtype="int64")
    table.insert(IJK, {"rows": ROWS})
    keys.insert(IJK)
    for each, name in [(table, "map"), (keys, "set")]:
        each.erase(IJK[1:2])
        each.save(folder / f"{name}.npz")
    index = NeighborIndex(np.float32(IJK), SPLITS, "l1", "grid", 2.5)
    for name, each in [("grid", grid), ("map", table), ("set", keys), ("index", index)]:
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(each, protocol=4))
    with tempfile.TemporaryDirectory() as away, pytest.MonkeyPatch.context() as patch:
        patch.chdir(away)
        np.save("scan.npy", np.float32(IJK))
        output = str(folder / "neighbors.npz")
        assert main(["neighbors", "scan.npy", "-k", "1", "--exclude-self", "-o", output]) == 0


@pytest.fixture(params=[*sorted(path.name for path in STORED.iterdir()), "now"])
def folder(request, tmp_path):
    if request.param != "now":
        return STORED / request.param
    write_all(tmp_path)
    return tmp_path


def unpickle(path):
    return pickle.loads(path.read_bytes())


def check_grid(grid):
    assert (grid.coords().tolist(), grid.row_splits.tolist(), grid.names) == (IJK, SPLITS, NAMES)
    assert (grid.voxel_size.tolist(), grid.origin.tolist()) == ([SIZE] * 3, [ORIGIN] * 3)


def test_grids(folder):
    check_grid(unpickle(folder / "grid.pickle"))
    for codec in ("zip", "blosc"):
        grid, channels = voxnear.load_nvdb(folder / f"{codec}.nvdb")
        check_grid(grid)
        np.testing.assert_array_equal(channels["rows"], np.float16(ROWS), strict=True)


def test_tables(folder):
    for table in (unpickle(folder / "map.pickle"), HashMap.load(folder / "map.npz")):
        assert table.find(IJK).tolist() == [0, -1, 2, 3]
        assert table.items().values["rows"].tolist() == [ROWS[0], *ROWS[2:]]
    for keys in (unpickle(folder / "set.pickle"), HashSet.load(folder / "set.npz")):
        assert (keys.find(IJK).tolist(), keys.key_dtype) == ([0, -1, 2, 3], "int64")


def test_an_index(folder):
    index = unpickle(folder / "index.pickle")
    assert (index.metric, index.method, index.dtype) == ("l1", "grid", "float32")
    assert (index.points.tolist(), index.row_splits.tolist()) == (IJK, SPLITS)
    assert index.knn(None, 1, exclude_self=True).indices.tolist() == NEAREST


def test_the_command_lines_neighbours(folder):
    found = np.load(folder / "neighbors.npz")
    assert found["format_version"] == 1
    assert found["indices"].tolist() == [[1], [2], [1], [2]]
    assert (found["point_splits"].tolist(), found["files"].tolist()) == ([0, 4], ["scan.npy"])


@pytest.mark.parametrize("name", ["grid", "map", "index"])
def test_a_pickle_from_a_gpu_that_is_absent_opens_on_the_cpu(name):
    original = unpickle(STORED / "0.1.0" / f"{name}.pickle")
    copy = type(original).__new__(type(original))
    with pytest.warns(UserWarning, match="cuda:99 is not usable"):
        copy.__setstate__(original.__getstate__() | {"device": "cuda:99"})
    assert repr(copy) == repr(original)


if __name__ == "__main__":
    release = (STORED / voxnear.__version__).resolve()
    release.mkdir()
    write_all(release)
