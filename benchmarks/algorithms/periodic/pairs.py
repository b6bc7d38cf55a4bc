"""Periodic pairs with their shifts and distances, beside vesin."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from algorithms.street import on, on_host, takes_tensors
from harness import Case, Entry

import voxnear

NEIGHBORS = 42
CHECKED = 5
SHEAR = np.array([[1, 0, 0], [0.4, 1, 0], [-0.3, 0.5, 1]])


class Systems(NamedTuple):
    """Uniform points at density 1, in equal cells that are over twice as wide as the radius."""

    members: int
    size: int
    skewed: bool = False

    @property
    def radius(self) -> float:
        return float(np.cbrt(NEIGHBORS / (4 / 3 * np.pi)))

    @property
    def cell(self) -> Any:
        return np.cbrt(self.size) * (SHEAR if self.skewed else np.eye(3))

    def points(self) -> Any:
        fractions = np.random.default_rng(1).random((self.members * self.size, 3))
        return (fractions @ self.cell).astype(np.float32)


def check(systems: Systems, pairs: Any, distances: Any) -> None:
    """The first few points' distances, against every point in the nearest cells."""
    points = systems.points()[: systems.size].astype(np.float64)
    offsets = np.array(list(product((-1, 0, 1), repeat=3))) @ systems.cell
    for row in range(CHECKED):
        every = np.hstack([np.linalg.norm(points + at - points[row], axis=1) for at in offsets])
        expected = np.sort(every[every <= systems.radius])[1:]
        np.testing.assert_allclose(np.sort(distances[pairs[:, 0] == row]), expected, rtol=1e-6)


def with_voxnear(systems: Systems, device: str) -> Case:
    splits = np.arange(systems.members + 1) * systems.size
    points = on(device, systems.points())
    return Case(
        partial(voxnear.periodic_pairs, points, systems.radius, systems.cell, splits),
        lambda found: check(systems, on_host(found.pairs), on_host(found.distances)),
    )


def with_vesin(systems: Systems, *, sort: bool) -> Case:
    import vesin

    members = np.split(systems.points().astype(np.float64), systems.members)
    search = vesin.NeighborList(
        cutoff=systems.radius, full_list=True, sorted=sort, n_threads=voxnear.get_num_threads()
    )
    # One system's lists need no copy out of the memory that it reuses.
    run = partial(search.compute, box=systems.cell, periodic=True, quantities="PSd")
    return Case(
        lambda: [run(points, copy=len(members) > 1) for points in members],
        lambda found: check(systems, found[0][0], found[0][2]),
    )


def cases(device: str) -> Iterator[Entry]:
    size = 100_000 if device == "cpu" else 1_000_000
    workloads = {
        f"uniform {size:,}": Systems(1, size),
        f"uniform {size:,} in a skewed cell": Systems(1, size, skewed=True),
        f"{size // 200:,} systems of 200": Systems(size // 200, 200, skewed=True),
    }
    for name, systems in workloads.items() if takes_tensors(device) else ():
        workload = f"periodic pairs, {name}"
        yield Entry(workload, "voxnear", partial(with_voxnear, systems, device))
        if device == "cpu":
            yield Entry(workload, "vesin", partial(with_vesin, systems, sort=False))
            yield Entry(workload, "vesin, sorted", partial(with_vesin, systems, sort=True))
