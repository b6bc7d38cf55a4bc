"""Exact figures of Dask arrays, which are never gathered."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear.dask._graph import Graph

_DIGIT_BITS = 16


def _digit_counts(block: NDArray[Any], prefixes: tuple[int, ...], shift: int) -> NDArray[Any]:
    """For each prefix, a histogram of the next digit of the values whose bits start with it."""
    bits = block[~np.isnan(block)].view(f"u{block.itemsize}").astype(np.uint64) >> np.uint64(shift)
    heads, digits = bits >> np.uint64(_DIGIT_BITS), bits.astype(np.uint16)
    return np.stack(
        [np.bincount(digits[heads == each], minlength=1 << _DIGIT_BITS) for each in prefixes]
    )


def median(values: Any, count: int) -> float:
    """That of the `count` values that are not NaN. None is negative, so they sort as their bits do.

    Each pass finds one more digit of the two in the middle.
    """
    if count == 0:
        return float("nan")
    ranks, prefixes, width = [(count - 1) // 2, count // 2], [0, 0], values.dtype.itemsize
    for shift in reversed(range(0, 8 * width, _DIGIT_BITS)):
        graph = Graph()
        parts = [
            graph.add(_digit_counts, each, tuple(prefixes), shift) for each in graph.blocks(values)
        ]
        for at, counts in enumerate(graph.compute([graph.fold(np.add, parts)])[0]):
            digit = int(np.searchsorted(np.cumsum(counts), ranks[at], side="right"))
            ranks[at] -= int(counts[:digit].sum())
            prefixes[at] = prefixes[at] << _DIGIT_BITS | digit
    return float(np.array(prefixes, f"u{width}").view(values.dtype).mean())


def _distinct(block: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.unique(block, return_counts=True)


def cluster_sizes(labels: Any) -> NDArray[Any]:
    """The points that are noise, and then those of each cluster."""
    graph = Graph()
    parts = graph.compute([graph.add(_distinct, block) for block in graph.blocks(labels)])
    sizes = np.zeros(max(int(found.max(initial=-1)) for found, _ in parts) + 2, np.int64)
    for found, counts in parts:
        sizes[found + 1] += counts
    return sizes
