import copy
import pickle
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxnear

VALUES = {"tsdf": ("float32", (2, 2)), "wéight/../\0": "uint8"}


def numbered(first, count):
    return (np.arange(first, first + count)[:, None] * [1, 0, -1]).astype(np.int32)


def with_holes(device):
    table = voxnear.HashMap(values=VALUES, device=device)
    table.insert(numbered(0, 200), {"tsdf": np.arange(800, dtype=np.float32).reshape(200, 2, 2)})
    table.erase(numbered(0, 200)[::3])
    return table


def assert_same(table, other):
    ours, theirs = table.items(), other.items()
    assert_array_equal(np.asarray(ours.slots), np.asarray(theirs.slots))
    assert_array_equal(np.asarray(ours.keys), np.asarray(theirs.keys), strict=True)
    assert list(ours.values) == list(theirs.values)
    for name, rows in ours.values.items():
        assert_array_equal(np.asarray(rows), np.asarray(theirs.values[name]), strict=True)


def test_first_row_wins_and_old_keys_keep_their_values(device):
    table = voxnear.HashMap(1, "int64", {"v": "float64"}, device=device)
    slots, inserted = table.insert([7, 9, 7], {"v": [1.0, 2.0, 3.0]})
    assert (slots.tolist(), inserted.tolist()) == ([0, 1, 0], [True, True, False])
    table.insert([9], {"v": [4.0]})
    assert np.asarray(table.values["v"])[:2].tolist() == [1, 2]
    table.insert([9, 9], {"v": [5.0, 6.0]}, overwrite=True)
    assert np.asarray(table.values["v"])[:2].tolist() == [1, 5]
    assert table.erase([7, 7, 8]).tolist() == [True, False, False]
    assert table.find([7, 9]).tolist() == [-1, 1]
    assert np.asarray(table.active_slots()).tolist() == [1]
    table.clear()
    assert len(table) == 0


def test_strided_keys_act_as_contiguous_ones(device):
    wide = np.random.default_rng(0).integers(-99, 99, (100, 4), dtype=np.int32)
    table = voxnear.HashSet(device=device)
    slots, _ = table.insert(wide[:, 1:])
    assert_array_equal(np.asarray(table.keys)[slots], wide[:, 1:])
    assert_array_equal(table.find(np.asfortranarray(wide[::-1, 1:])), slots[::-1])


def test_views_are_the_tables_memory_and_survive_it():
    table = voxnear.HashMap(values={"v": ("int32", 2)}, capacity=4)
    view = table.values["v"]
    view[:] = 9
    table.insert(numbered(0, 1))
    view[0, 1] = 5
    assert table.items().values["v"].tolist() == [[0, 5]]
    with pytest.raises(ValueError, match="read-only"):
        table.keys[0] = 1
    with pytest.raises(KeyError):
        table.values["new"] = view
    table.reserve(100)
    del table
    assert view[0].tolist() == [0, 5]


def test_tensors_come_back_as_tensors(torch, torch_device):
    table = voxnear.HashMap(values={"v": "float32"}, device=torch_device)
    keys = torch.tensor([[1, 2, 3], [4, 5, 6], [1, 2, 3]], device=torch_device)
    slots, inserted = table.insert(keys)
    assert (slots.device, inserted.dtype) == (keys.device, torch.bool)
    torch.from_dlpack(table.values["v"]).index_add_(0, slots, torch.ones(3, device=torch_device))
    assert np.asarray(table.items().values["v"]).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda table: table.insert(np.zeros((1, 3), np.float32)), TypeError, "keys must be int"),
        (lambda table: table.insert([[0, 2**31, 0]]), ValueError, "row 0 holds 2147483648"),
        (lambda table: table.find([1, 2]), ValueError, r"shape \[N, 3\]"),
        (lambda table: table.insert([[0, 0, 0]], [1]), TypeError, "values must map names"),
        (lambda table: table.insert([[0, 0, 0]], {"x": [1]}), ValueError, "no array 'x'"),
        (lambda table: table.reserve(1.5), TypeError, "n must be an integer"),
        (lambda table: voxnear.HashMap(0), ValueError, "key_dim must be 1 to 6"),
        (lambda table: voxnear.HashSet(3, "float32"), TypeError, "key_dtype must be int16"),
        (lambda table: voxnear.HashMap(values={"v": ("int8", (-1,))}), ValueError, "negative"),
        (lambda table: voxnear.HashMap(values={1: "int8"}), TypeError, "must be strings"),
        (lambda table: voxnear.HashMap(values={"v": ("int8", 2**58)}, capacity=2), MemoryError, ""),
    ],
)
def test_bad_arguments_are_refused_and_change_nothing(device, call, error, words):
    table = with_holes(device)
    with pytest.raises(error, match=words or None):
        call(table)
    assert_same(table, with_holes("cpu"))


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda table: pickle.loads(pickle.dumps(table)),
        copy.deepcopy,
        lambda table: table.clone(),
        lambda table: table.to("cpu").to(table.device),
    ],
)
def test_copies_keep_slots_and_are_independent(device, duplicate):
    table = with_holes(device)
    other = duplicate(table)
    assert (other.device, other.capacity) == (device, table.capacity)
    assert_same(table, other)
    assert other.insert(numbered(500, 3)).slots.tolist() == [0, 3, 6]
    assert len(table) == len(other) - 3
    empty = duplicate(voxnear.HashSet(2, "int16", device=device))
    assert (type(empty), len(empty), empty.key_dtype) == (voxnear.HashSet, 0, "int16")


def test_files_keep_slots_and_names(device, tmp_path):
    for table in with_holes(device), voxnear.HashMap(values=VALUES), voxnear.HashSet(1):
        table.save(tmp_path / "table")
        loaded = type(table).load(tmp_path / "table", device=device)
        assert loaded.device == device
        assert_same(table, loaded)
    assert [path.name for path in tmp_path.iterdir()] == ["table"]


def test_loads_open3ds_layout(tmp_path):
    np.savez(tmp_path / "a.npz", key=numbered(0, 3), n_values=[1], value_000=np.eye(3))
    table = voxnear.HashMap.load(tmp_path / "a.npz")
    assert_array_equal(table.values["value_000"][table.find(numbered(0, 3))], np.eye(3))
    with pytest.raises(voxnear.FormatError, match=r"use HashMap\.load"):
        voxnear.HashSet.load(tmp_path / "a.npz")


def test_open3d_reads_our_files_and_we_read_its(tmp_path):
    core = pytest.importorskip("open3d").core
    table = with_holes("cpu")
    table.save(tmp_path / "ours.npz")
    core.HashMap.load(str(tmp_path / "ours.npz")).save(str(tmp_path / "theirs.npz"))
    back = voxnear.HashMap.load(tmp_path / "theirs.npz")
    _, keys, values = table.items()
    assert len(back) == len(table)
    assert_array_equal(back.values["value_000"][back.find(keys)], values["tsdf"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"voxnear_version": [2]}, "format 2 by a newer voxnear"),
        ({"key": np.zeros((133, 3), np.int32)}, "keys must be distinct"),
        ({"key": np.zeros((133, 3))}, "key_dtype must be"),
        ({"voxnear_slots": np.zeros(133, np.int32)}, "slots must ascend"),
        ({"value_000": np.zeros(5)}, "must have shape"),
        ({"n_values": [3]}, "must name 3"),
        ({"n_values": [2**60]}, "it counts"),
    ],
)
def test_corrupt_files_are_refused_by_name(tmp_path, change, words):
    path = tmp_path / "table.npz"
    with_holes("cpu").save(path)
    with np.load(path) as archive:
        arrays = dict(archive) | change
    np.savez(path, **arrays)
    with pytest.raises(voxnear.FormatError, match=rf"table\.npz.*{words}"):
        voxnear.HashMap.load(path)


def test_cut_and_missing_files_and_newer_pickles_are_refused(tmp_path):
    table, path = with_holes("cpu"), tmp_path / "table.npz"
    with pytest.raises(FileNotFoundError):
        voxnear.HashMap.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        table.save(tmp_path / "absent" / "table.npz")
    table.save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(voxnear.FormatError, match="cut short"):
        voxnear.HashMap.load(path)
    with pytest.raises(voxnear.FormatError, match="format 2 by a newer voxnear"):
        table.__setstate__(table.__getstate__() | {"version": 2})


def test_changes_from_several_threads_take_turns(device):
    table = voxnear.HashSet(device=device)

    def fill(part):
        for batch in range(20):
            table.insert(numbered(10000 * part + 500 * batch, 500))

    threads = [threading.Thread(target=fill, args=(part,)) for part in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(np.sort(table.find(numbered(0, 30000))), np.arange(30000))


def test_the_fusion_example_recovers_its_scene():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "tsdf_fusion.py"))
    points = example["surface"](example["fuse"](16))
    assert len(points) > 10000
    assert example["errors"](points).mean() < example["VOXEL"] / 5


def test_lists_take_the_type_of_their_array_and_views_add_in_place():
    table = voxnear.HashMap(key_dim=1, values={"hits": "uint8", "weight": "float32"})
    slots, _ = table.insert([[5], [6]], {"hits": [1, 255], "weight": [2, 3]})
    table.values["weight"] += 1
    assert table.values["weight"][slots].tolist() == [3, 4]
    assert table.values["hits"][slots].tolist() == [1, 255]
    with pytest.raises(ValueError, match="must fit in uint8, but holds 256"):
        table.insert([[7]], {"hits": [256]})


def test_saving_to_a_pipe_lets_a_python_thread_read_it(tmp_path):
    script = """
import os, sys, threading, voxnear
os.mkfifo("pipe")
threading.Timer(0.2, lambda: sys.stdout.buffer.write(open("pipe", "rb").read()[:2])).start()
voxnear.HashSet().save("pipe")
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=True)
    assert done.stdout == b"PK"


def test_a_corrupt_offset_in_a_file_is_a_format_error(tmp_path):
    voxnear.HashSet().save(tmp_path / "a.npz")
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[-3] ^= 0x40  # the top byte of the directory's offset
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(voxnear.FormatError, match="it is corrupt"):
        voxnear.HashSet.load(tmp_path / "a.npz")


def test_values_on_a_device_say_how_to_write_them(sycl):
    table = voxnear.HashMap(values={"a": ("int32", ())}, capacity=4, device=sycl)
    with pytest.raises(TypeError, match="insert with overwrite=True"):
        table.values["a"] = 1
