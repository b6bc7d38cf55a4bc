"""kNN among Gaussian points from Python, build and query together, beside faiss, PyTorch and SciPy.

Also the cost of one small call. The sizes are those of any_dimension.cpp.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Case, Entry

import voxnear

Search = Callable[[Any, Any, int], Any]

# Rows of the Q x N matrix that PyTorch holds at once.
TORCH_TILE = 1024
SMALL_CALLS = 1000


def with_voxnear(points: Any, queries: Any, k: int) -> Any:
    return voxnear.NeighborIndex(points).knn(queries, k).indices


def with_faiss(points: Any, queries: Any, k: int) -> Any:
    import faiss

    faiss.omp_set_num_threads(voxnear.get_num_threads())
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    return index.search(queries, k)[1]


def with_scipy(points: Any, queries: Any, k: int) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points).query(queries, k, workers=voxnear.get_num_threads())[1]


def with_torch(points: Any, queries: Any, k: int) -> Any:
    import torch

    norms = points.square().sum(dim=1)
    tiles = (torch.addmm(norms, tile, points.T, alpha=-2) for tile in queries.split(TORCH_TILE))
    return torch.cat([tile.topk(k, largest=False).indices for tile in tiles])


def placed(array: Any, device: str) -> Any:
    if device == "cpu":
        return array
    import torch

    if not torch.cuda.is_available():
        raise ImportError("this PyTorch was built without CUDA")
    return torch.from_numpy(array).to(device)


def prepare(search: Search, device: str, size: tuple[int, int, int, int], calls: int = 1) -> Case:
    dimension, rows, asked, k = size
    random = np.random.default_rng(1)
    points = random.standard_normal((rows, dimension), dtype=np.float32)
    queries = random.standard_normal((asked, dimension), dtype=np.float32)
    inputs = placed(points, device), placed(queries, device)
    search(inputs[0][:k], inputs[1][:1], k)  # raises ImportError for a missing peer

    def run() -> Any:
        for _ in range(calls - 1):
            search(*inputs, k)
        return search(*inputs, k)

    def check(indices: Any) -> None:
        for query in (0, asked // 2, asked - 1):
            distances = np.linalg.norm(points - queries[query], axis=1)
            found = distances[indices[query].tolist()]
            np.testing.assert_allclose(found, np.sort(distances)[:k], rtol=1e-4)

    return Case(run, check)


def single_queries() -> Case:
    points = np.random.default_rng(1).random((100_000, 3), dtype=np.float32)
    index = voxnear.NeighborIndex(points)
    queries = np.split(points[:SMALL_CALLS], SMALL_CALLS)

    def check(found: Any) -> None:
        np.testing.assert_array_equal([row.indices[0, 0] for row in found], np.arange(SMALL_CALLS))

    return Case(lambda: [index.knn(query, 8) for query in queries], check)


def cases(device: str) -> Iterator[Entry]:
    if device == "cpu":
        problems = {(64, 100_000, 2000, 16): with_faiss, (6, 100_000, 100_000, 16): with_scipy}
        yield Entry(f"{SMALL_CALLS} calls of one query k=8, Python", "voxnear", single_queries)
    elif device.startswith("cuda"):
        problems = {(dimension, 1_000_000, 10_000, 10): with_torch for dimension in (64, 128)}
        small = partial(prepare, with_voxnear, device, (3, 1000, 1000, 16), SMALL_CALLS)
        yield Entry(f"{SMALL_CALLS} calls of knn N=1000 k=16, Python", "voxnear", small)
    else:
        return
    for size, peer in problems.items():
        workload = "gaussian d={} N={} Q={} k={}, Python".format(*size)
        for search in (with_voxnear, peer):
            name = search.__name__.removeprefix("with_")
            yield Entry(workload, name, partial(prepare, search, device, size))
