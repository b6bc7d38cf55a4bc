"""3D kNN on a GPU from Python, build and query together, beside jz-tree and cupy-knn.

The peers' kernels are compiled beforehand. They need `pip install "jztree[cuda13]" cupy-knn`.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

from harness import Case, Entry
from search.kd_trees import Points, check, clouds

import voxnear

Run = Callable[[], Any]


def with_voxnear(points: Any, queries: Any, k: int) -> Run:
    return lambda: voxnear.NeighborIndex(points).knn(queries, k).indices


def with_cupy_knn(points: Any, queries: Any, k: int) -> Run:
    import cupy

    # It asks for C++11, which CUDA 13's headers refuse.
    def as_cpp17(options: tuple[str, ...], make: Any = cupy.RawModule, **rest: Any) -> Any:
        return make(options=tuple(word.replace("c++11", "c++17") for word in options), **rest)

    with mock.patch("cupy.RawModule", as_cpp17):
        from cupy_knn import LBVHIndex

        index = LBVHIndex(leaf_size=32, compact=True, shrink_to_fit=True, sort_queries=True)
        index.build(points)
        index.prepare_knn_default(k)

    def run() -> Any:
        index.build(points)
        return index.query_knn(queries)[0]

    return run


def with_jztree(points: Any, queries: Any, k: int) -> Run:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jztree

    points, queries = jax.numpy.asarray(points.get()), jax.numpy.asarray(queries.get())
    return lambda: jax.block_until_ready(jztree.knn.knn.jit(points, k, part_query=queries))[1]


def prepare(
    search: Callable[[Any, Any, int], Run],
    make_points: Callable[[], Points],
    make_queries: Callable[[], Points],
    k: int,
) -> Case:
    import cupy

    points, queries = make_points().astype("float32"), make_queries().astype("float32")
    run = search(cupy.asarray(points), cupy.asarray(queries), k)
    return Case(run, lambda indices: check(points, queries, k, cupy.asnumpy(indices)))


def cases(device: str) -> Iterator[Entry]:
    if device != "cuda:0":
        return
    searches = {"voxnear": with_voxnear, "cupy-knn": with_cupy_knn, "jz-tree": with_jztree}
    for cloud, points, queries in clouds():
        for name, search in searches.items():
            # On the LiDAR pair jz-tree 1.2 faults, which ends the process's use of the GPU.
            if name == "jz-tree" and not cloud.endswith(" 1M"):
                continue
            yield Entry(
                f"knn {cloud} k=16, Python", name, partial(prepare, search, points, queries, 16)
            )
