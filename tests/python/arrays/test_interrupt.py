"""Signals, other threads and the interpreter's exit during a CPU call."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import voxnear


@pytest.mark.parametrize("threads", [1, 0])
def test_ctrl_c_stops_a_search_half_way_and_leaves_the_index_usable(threads):
    points = np.random.default_rng(0).random((400_000, 3))
    index = voxnear.NeighborIndex(points, method="brute")
    counts = np.full(len(points), -1)
    press = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    voxnear.set_num_threads(threads)
    try:
        press.start()
        with pytest.raises(KeyboardInterrupt):
            index.count(points, 0.01, out=counts)
    finally:
        voxnear.set_num_threads(0)
        signal.signal(signal.SIGINT, handler)
    assert np.mean(counts < 0) > 0.5, "the search ran on to its end"
    assert index.knn(points[:3], 1).indices.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("call", ["dilate", "from_mesh"])
def test_ctrl_c_stops_a_grid_operation(call):
    grid = voxnear.GridBatch.from_coords([[0, 0, 0]])
    same_triangles = np.tile([0, 1, 2], (200_000, 1))
    long_call = {
        "dilate": lambda: grid.dilate(3000, 6),
        "from_mesh": lambda: grid.from_mesh(np.eye(3), same_triangles, 0.05, band=10),
    }[call]
    results = []
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            results.append(long_call())
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert not results
    assert grid.dilate().num_voxels == 27


def test_a_table_changed_by_a_signal_handler_is_never_left_half_way():
    points = np.random.default_rng(0).random((400_000, 3))
    index = voxnear.NeighborIndex(points, method="brute")
    keys = np.arange(6_000_000, dtype=np.int32)
    table = voxnear.HashSet(1, capacity=len(keys))

    def insert(*_):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        table.insert(keys)

    handler = signal.signal(signal.SIGALRM, insert)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            index.count(points, 0.01)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert np.count_nonzero(table.find(keys) != -1) == len(table)


def test_a_short_search_does_not_wait_for_another_threads_long_one():
    points = np.random.default_rng(0).random((100_000, 3))
    index = voxnear.NeighborIndex(points, method="brute")
    counts = np.full(30_000 * voxnear.get_num_threads(), -1)
    queries = np.resize(points, (len(counts), 3))
    long = threading.Thread(target=lambda: index.count(queries, 0.01, out=counts))
    short = voxnear.NeighborIndex(points[:2000])
    long.start()
    while long.is_alive() and np.mean(counts >= 0) < 0.05:
        time.sleep(0.001)
    short.knn(points[:2000], 1)
    unfinished = np.mean(counts < 0)
    long.join()
    assert unfinished > 0.1


@pytest.mark.parametrize("call", ["index.knn(points, 4)", "table.find(keys)"])
def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_call(call):
    script = f"""
import threading, numpy as np, voxnear
points = np.random.default_rng(0).random((300, 3))
keys = (points * 100).astype("int32")
index, table, started = voxnear.NeighborIndex(points), voxnear.HashSet(), threading.Event()
def loop():
    while True:
        {call}
        started.set()
threading.Thread(target=loop, daemon=True).start()
started.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
