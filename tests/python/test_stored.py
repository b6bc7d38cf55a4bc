"""Every release's files, in tests/stored/<version>/, open whole in this one.

To add a release's: `python tests/python/test_stored.py`. Never change those of an earlier one.
"""

import importlib
import pickle
import pickletools
import tempfile
from pathlib import Path

import numpy as np
import pytest

import voxnear
import voxnear.open3d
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
    made = voxnear.Cloud(IJK, {"height": np.float32(ROWS)[:, 0]}, "EPSG:25832")
    voxnear.write_cloud(folder / "cloud.las", made)
    cloud = voxnear.read_cloud(folder / "cloud.las")
    objects = {"grid": grid, "map": table, "set": keys, "index": index, "cloud": cloud}
    for name, each in objects.items():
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


def test_a_cloud(folder, tmp_path):
    if folder.name == "0.1.0":
        pytest.skip("that release had no clouds")
    for cloud in (unpickle(folder / "cloud.pickle"), voxnear.read_cloud(folder / "cloud.las")):
        voxnear.write_cloud(tmp_path / "again.las", cloud)
        for each in (cloud, voxnear.read_cloud(tmp_path / "again.las")):
            np.testing.assert_allclose(each.points, IJK, rtol=0, atol=1e-9)
            assert each.fields["height"].tolist() == [row[0] for row in ROWS]
            assert "25832" in each.crs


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


# All that a pickle of release 0.1.0 can name, by the module that it named.
NAMED_BY_0_1_0 = {
    "_array": "DeviceArray",
    "_core": "DeviceError FormatError",
    "_device": "Stream describe devices get_num_threads release_memory set_num_threads",
    "_downsample": "Downsampled voxel_downsample",
    "_grid": "GridBatch KernelPairs Leaves",
    "_hash": "HashItems HashMap HashSet Insertion _Views",
    "_nvdb": "NvdbContents NvdbGridInfo inspect_nvdb load_nvdb save_nvdb",
    "_readers": "read_mesh read_points",
    "_readers.geometry": "Mesh",
    "_search": "HybridResult KnnResult NeighborIndex RadiusChunk RadiusResult",
    "open3d._hash": "HashMap HashSet",
    "open3d._nns": "NearestNeighborSearch",
    "open3d._ops": "Neighbors SpatialHashTable",
}


@pytest.mark.parametrize("module", NAMED_BY_0_1_0)
def test_every_name_in_a_released_pickle_is_found(module):
    package = voxnear.open3d if module.startswith("open3d") else voxnear
    for name in NAMED_BY_0_1_0[module].split():
        found = pickle.loads(f"cvoxnear.{module}\n{name}\n.".encode())
        assert found is getattr(package, name)


def modules_named_by(objects):
    """Those of voxnear and of laspy that a pickle names."""
    codes = pickletools.genops(pickle.dumps(objects, protocol=2))
    modules = {name.split()[0] for code, name, _ in codes if code.name == "GLOBAL"}
    return {name for name in modules if name.startswith(("voxnear", "laspy"))}


def test_new_pickles_name_no_private_module():
    grid, table = GridBatch.from_coords(IJK), HashMap(values={"rows": "int8"})
    index = NeighborIndex(np.float32(IJK))
    objects = [grid, grid.leaves(), table, table.values, index, index.knn(None, 1)]
    for package in (voxnear, voxnear.open3d):
        objects += [getattr(package, name) for name in package.__all__]
    assert modules_named_by(objects) == {"voxnear", "voxnear.open3d"}
    assert pickle.loads(pickle.dumps(objects, protocol=2))[0].coords().tolist() == IJK


def test_a_cloud_from_las_pickles_with_a_version_and_without_private_classes(tmp_path):
    made = voxnear.Cloud(IJK, {"height": np.float32(ROWS)[:, 0]}, "EPSG:25832")
    voxnear.write_cloud(tmp_path / "made.las", made)
    cloud = voxnear.read_cloud(tmp_path / "made.las")
    assert modules_named_by(cloud) == {"voxnear"}
    voxnear.write_cloud(tmp_path / "copy.las", pickle.loads(pickle.dumps(cloud)))
    assert (tmp_path / "copy.las").read_bytes() == (tmp_path / "made.las").read_bytes()
    with pytest.raises(voxnear.FormatError, match="stored in format 2 by a newer voxnear"):
        cloud.__setstate__(cloud.__getstate__() | {"version": 2})


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("name", ["voxnear.torch", "voxnear.dask"])
def test_operators_pickle_by_their_public_names(name):
    package = importlib.import_module(name)
    operators = [getattr(package, each) for each in package.__all__]
    assert modules_named_by(operators) == {name}


if __name__ == "__main__":
    release = (STORED / voxnear.__version__).resolve()
    release.mkdir()
    write_all(release)
