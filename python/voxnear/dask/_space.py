"""Space cut into cells, and tests of balls against boxes that never miss for rounding.

A box is `[2, d]` float64: its least corner and its greatest.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class _Cut(NamedTuple):
    """Points below (value, row) along the axis go to `low`. A side is a cut, or a cell's number."""

    axis: int
    value: Any
    row: int
    low: Any
    high: Any


def _is_low(values: NDArray[Any], value: Any, rows: NDArray[Any], row: int) -> NDArray[np.bool_]:
    tied_until = np.searchsorted(rows, row)
    return np.concatenate([values[:tied_until] <= value, values[tied_until:] < value])


class Partition:
    """A k-d tree whose cells each hold about `share` points of a sample.

    Equal coordinates are told apart by their ascending `rows`, so that even copies of one point
    fill several cells. Rows that are all 0 keep them together.
    """

    def __init__(self, sample: NDArray[Any], rows: NDArray[Any], share: float) -> None:
        self.cells: list[NDArray[Any]] = []
        everywhere = np.repeat([[-np.inf], [np.inf]], sample.shape[1], axis=1)
        with np.errstate(all="ignore"):
            self._root = self._build(sample, rows, share, everywhere)

    def _build(self, sample: NDArray[Any], rows: NDArray[Any], share: float, cell: Any) -> Any:
        cells = min(int(np.ceil(len(sample) / share)), len(sample))
        if cells > 1:
            # The spread of the bulk, since one far point would make every cell a thin slab.
            spread = np.ptp(np.quantile(sample, [0.1, 0.9], axis=0, method="nearest"), axis=0)
            axis = int(np.argmax(spread if spread.any() else np.ptp(sample, axis=0)))
            values = sample[:, axis]
            order = np.argsort(values, kind="stable")
            for at in (order[len(order) * (cells // 2) // cells], order[-1]):
                value, row = values[at], int(rows[at])
                is_low = _is_low(values, value, rows, row)
                if is_low.any() and not is_low.all():
                    below, above = cell.copy(), cell.copy()
                    below[1, axis] = above[0, axis] = value
                    low = self._build(sample[is_low], rows[is_low], share, below)
                    high = self._build(sample[~is_low], rows[~is_low], share, above)
                    return _Cut(axis, value, row, low, high)
        self.cells.append(cell)
        return len(self.cells) - 1

    def assign(self, axes: NDArray[Any], first_row: int) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each cell that has finite points of a `[d, n]` chunk, and their ascending positions."""
        positions = np.flatnonzero(np.isfinite(axes).all(axis=0))
        least, most = (
            np.fmin.reduce(axes, 1, initial=np.inf),
            np.fmax.reduce(axes, 1, initial=-np.inf),
        )
        pending = [(self._root, positions)]
        while pending:
            node, positions = pending.pop()
            if len(positions) == 0:
                continue
            if not isinstance(node, _Cut):
                yield node, positions
            elif most[node.axis] < node.value:
                pending.append((node.low, positions))
            elif least[node.axis] > node.value:
                pending.append((node.high, positions))
            else:
                values = axes[node.axis].take(positions)
                is_low = _is_low(values, node.value, positions, node.row - first_row)
                pending.append((node.high, positions.take(np.flatnonzero(~is_low))))
                pending.append((node.low, positions.take(np.flatnonzero(is_low))))


def widened(radius: Any, like: NDArray[Any]) -> NDArray[np.float64]:
    """A true distance that no points of this kind exceed if a search finds them within `radius`.

    A search rounds, takes squares that underflow for 0, and ties all those that overflow.
    """
    numbers, axes = np.finfo(like.dtype), like.shape[1]
    with np.errstate(over="ignore"):
        wider = np.asarray(radius, np.float64) * (1 + 2 * (axes + 8) * float(numbers.eps))
    wider += (axes * float(numbers.tiny)) ** 0.5
    return np.where(wider < float(numbers.max) ** 0.5 / 2, wider, np.inf)


def gaps(low: Any, high: Any, boxes: NDArray[Any]) -> Any:
    """The distances between boxes, or points, from `low` to `high` and others. They broadcast."""
    with np.errstate(over="ignore"):
        apart = np.maximum(np.maximum(boxes[..., 0, :] - high, low - boxes[..., 1, :]), 0)
        return np.sqrt(np.square(apart).sum(axis=-1))


def touching(points: NDArray[Any], reach: Any, box: NDArray[Any]) -> NDArray[Any]:
    """The positions of the points that are within their `reach` of the box."""
    return np.flatnonzero(gaps(points, points, box) <= reach)


def near_walls(points: NDArray[Any], reach: Any, cell: NDArray[Any]) -> NDArray[Any]:
    """The positions of a cell's points that may be within their `reach` of another cell."""
    is_near = np.zeros(len(points), bool)
    with np.errstate(over="ignore"):
        for side, axis in np.argwhere(np.isfinite(cell)):
            is_near |= np.abs(points[:, axis] - cell[side, axis : axis + 1]) <= reach
    return np.flatnonzero(is_near)


def within(points: NDArray[Any], box: NDArray[Any], bounds: NDArray[Any]) -> NDArray[Any]:
    """The positions of the points in `box`, given `bounds` around them all."""
    with np.errstate(all="ignore"):
        shares = (np.minimum(box, bounds)[1] - np.maximum(box, bounds)[0]) / (bounds[1] - bounds[0])
    axis = np.argmin(np.nan_to_num(shares, nan=1))  # which leaves few points for the other axes
    low, high = box[:, axis : axis + 1]
    positions = np.flatnonzero((points[:, axis] >= low) & (points[:, axis] <= high))
    rest = points.take(positions, axis=0)
    inside: NDArray[Any] = positions[((rest >= box[0]) & (rest <= box[1])).all(axis=1)]
    return inside


def probes(box: NDArray[Any], halvings: int) -> tuple[NDArray[Any], float]:
    """The centres of 2^halvings equal parts of a box, and how far a part reaches from its own."""
    centres, half = (box[:1] / 2 + box[1:] / 2), box[1] / 2 - box[0] / 2
    for _ in range(halvings):
        axis = np.argmax(half)
        half[axis] /= 2
        step = half * (np.arange(len(half)) == axis)
        centres = np.concatenate([centres - step, centres + step])
    rounding = (halvings + 2) * np.spacing(np.abs(box).max(axis=0))
    with np.errstate(over="ignore"):
        return centres, float(np.linalg.norm(half + rounding))
