"""Ctrl-C during a long CPU search."""

import signal
import threading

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
