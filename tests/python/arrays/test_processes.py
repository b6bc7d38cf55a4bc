"""Forks, caps on memory, and memory that goes back to the system. Each runs in its own process."""

import os
import platform
import subprocess
import sys

import pytest

import voxnear


def output_of(script):
    program = "import os, resource, signal, threading, numpy as np, voxnear\n" + script
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("call", "outcomes"),
    [
        ("table.find(keys)", {"works"}),
        ("table.insert(keys); table.erase(keys[1:])", {"works", "refuses"}),
    ],
)
def test_a_child_never_hangs_on_a_table_that_another_thread_was_using(call, outcomes):
    seen = output_of(f"""
keys = np.arange(500_000)
table, started = voxnear.HashSet(1), threading.Event()
table.insert(keys[:1])
def loop():
    while True:
        started.set()
        {call}
threading.Thread(target=loop, daemon=True).start()
for _ in range(12):
    started.clear()
    started.wait()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            print("works" if table.insert([0]).slots[0] == 0 else "wrong", flush=True)
        except RuntimeError as error:
            print("refuses" if "when the process forked" in str(error) else error, flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "the child hung"
""").split()
    assert len(seen) == 12
    assert set(seen) <= outcomes


@pytest.mark.skipif(voxnear.get_num_threads() == 1, reason="one core starts no thread")
def test_a_thread_that_has_no_room_is_a_memory_error():
    lines = output_of("""
points = np.random.default_rng(0).random((3000, 3))
voxnear.set_num_threads(1)
index = voxnear.NeighborIndex(points)
expected = index.knn(None, 2).indices
voxnear.set_num_threads(0)
_, hard = resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 20), hard))  # a thread's stack takes 4 MB
try:
    index.knn(None, 2)
except MemoryError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
print((index.knn(None, 2).indices == expected).all())
""").splitlines()
    assert lines[0].startswith("there is no room to start")
    assert lines[1] == "True"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the heap in question is glibc's")
def test_released_memory_leaves_the_c_librarys_heap_too():
    kept = output_of("""
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
index = voxnear.NeighborIndex(np.zeros((1, 1), "f4"))
queries = np.zeros((1000, 1), "f4")
before = resident()
results = [index.knn(queries, 1 + i % 15) for i in range(2000)]
last = results[-1]  # which holds the top of the heap
assert resident() - before > 100 << 20
del results
voxnear.release_memory("cpu")
print((resident() - before) >> 20)
""")
    assert int(kept) < 20
