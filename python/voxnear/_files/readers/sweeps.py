"""Bare rows of float32 in a .bin, as KITTI and nuScenes have them.

Nothing in such a file gives the width of a row, so the values are asked. In rows of the right
width, a value resembles the one above it, and each column has a distribution of its own.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear._core import FormatError
from voxnear._files.cloud import Cloud
from voxnear._files.readers.arrays import cloud_of_columns, column_names
from voxnear._files.readers.request import Request

_WIDTHS = range(3, 17)
_NAMES = {4: ["intensity"], 5: ["intensity", "ring"]}
# The sample is a few runs of values from all over the file.
_RUNS, _RUN_VALUES = 8, 384
# Another width must bring values this much closer to those above, by this many standard errors.
_CLOSER, _STANDARD_ERRORS = 0.75, 4.5
# Or its columns must tell this much more about which of these quantiles a value is in.
_MORE_EXPLAINED, _QUANTILES = 0.05, 6
# Beams that take turns make two rows explain more than one. On real sweeps one row still explains
# over half of that, and a part of a wider row about a third.
_MULTIPLE = 0.42
# Columns of one distribution explain about 3 / n of n values, and seldom over 10 / n. Those of a
# sweep explain more than that from this many values on.
_BY_CHANCE, _FEWEST_VALUES = 10, 96
# Points share the cells of a coarse grid this much more often than values of two points do.
_SHAPED, _CELLS = 1.25, 8
# Other bytes read as float32 are often tiny or huge.
_LEAST_VALUE, _GREATEST_VALUE, _MOST_STRANGE = 1e-30, 1e15, 0.05


def _sample_places(count: int) -> NDArray[Any]:
    if count <= _RUNS * _RUN_VALUES:
        return np.arange(count)[None]
    return np.linspace(0, count - _RUN_VALUES, _RUNS, dtype=int)[:, None] + np.arange(_RUN_VALUES)


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    """From 0 to 1, so that no column outweighs another by its units."""
    _, inverse, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    ranks: NDArray[Any] = (np.cumsum(counts) - counts / 2)[inverse] / values.size
    return ranks.reshape(values.shape)


def _explained(ranks: NDArray[Any], columns: NDArray[Any]) -> float:
    """Goodman and Kruskal's tau: from 0 if a column says nothing about its values, to 1."""
    cells = columns.ravel() * _QUANTILES + (ranks.ravel() * _QUANTILES).astype(int)
    table = np.bincount(cells, minlength=(columns.max() + 1) * _QUANTILES).reshape(-1, _QUANTILES)
    shares = table / ranks.size
    chance = (shares.sum(axis=0) ** 2).sum()
    knowing = ((shares**2).sum(axis=1) / shares.sum(axis=1)).sum()
    return float((knowing - chance) / max(1 - chance, 1e-9))


def _better_width(ranks: NDArray[Any], places: NDArray[Any], width: int, count: int) -> int | None:
    """The width that the values form, if plainly not `width`."""
    widths = [w for w in _WIDTHS if count % w == 0 and 2 * w <= ranks.shape[1]]
    steps = {w: np.abs(ranks[:, w:] - ranks[:, :-w]) for w in widths}
    explained = {w: _explained(ranks, places % w) for w in widths}

    def is_better(rival: int) -> bool:
        mine, theirs = steps[width], steps[rival]
        error = max(np.sqrt((mine.var() + theirs.var()) / theirs.size), 1 / theirs.size)
        closer = theirs.mean() < min(_CLOSER * mine.mean(), mine.mean() - _STANDARD_ERRORS * error)
        gain = explained[rival] - explained[width] - _STANDARD_ERRORS * rival / ranks.size
        if rival % width == 0:
            return bool(closer and gain > 0 and explained[width] < _MULTIPLE * explained[rival])
        return bool(closer or gain > _MORE_EXPLAINED)

    if count % width == 0 and (width not in widths or not any(map(is_better, widths))):
        return None
    rivals = [w for w in widths if w != width]
    if not rivals:
        return None
    best = max(rivals, key=lambda w: explained[w] - steps[w].mean() - 3 * w / ranks.size)
    # Two rows taken as one fit as well as one does.
    enough = 0.75 * explained[best] - 3 * best / ranks.size
    parts = [w for w in rivals if best % w == 0 and steps[w].mean() <= 2 * steps[best].mean()]
    return min(w for w in parts if explained[w] >= enough)


def _form_triples(ranks: NDArray[Any], places: NDArray[Any]) -> bool:
    """Whether the values make a shape when taken in threes from the start, as noise does not."""
    x, y, z = ((ranks[:, at : at + ranks.shape[1] - 2] * _CELLS).astype(int) for at in range(3))
    cells, starts = (x * _CELLS + y) * _CELLS + z, places[:, :-2] % 3
    counts = (np.bincount(cells[starts == start]) for start in range(3))
    aligned, *shifted = ((count * (count - 1)).sum() / 2 for count in counts)
    return bool(aligned > _SHAPED * min(shifted) + _STANDARD_ERRORS * np.sqrt(aligned))


def _check_rows(values: NDArray[Any], width: int, note: Callable[[str], None]) -> None:
    places = _sample_places(len(values))
    sample = values[places]
    with np.errstate(all="ignore"):
        sizes = np.abs(sample[(places % width < 3) & np.isfinite(sample) & (sample != 0)])
    is_strange = (sizes < _LEAST_VALUE) | ((sizes > _GREATEST_VALUE) & (sizes < 3e38))
    if is_strange.sum() > _MOST_STRANGE * sample.size:
        raise FormatError(
            "the values are not float32 coordinates: the file holds integers, float64 or a"
            " program's own format, such as COLMAP's; export it as PLY, or give width= to insist"
        )
    ranks = _ranks(sample)
    likely = _better_width(ranks, places, width, len(values))
    advice = "give width=" + (f"{likely}, which is likely" if likely else "")
    if len(values) % width:
        raise FormatError(
            f"{values.nbytes} bytes are not a whole number of rows of {width} float32;"
            f" the file is cut, or else {advice}"
        )
    if likely:
        raise FormatError(f"the values do not form rows of {width} float32; {advice}")
    # Shuffled rows of three that are cut wrongly give columns that are all alike.
    may_be_three = len(values) % 3 == 0 and len(values) >= _FEWEST_VALUES and np.ptp(ranks) > 0
    if may_be_three and _explained(ranks, places % width) < _BY_CHANCE / ranks.size:
        doubt = f"all {width} columns look alike, so rows may have 3 values"
        if ((sample < 0) | (sample > 1)).any() or _form_triples(ranks, places):
            raise FormatError(f"{doubt}; give width=3, or width={width}")
        note(f"{doubt}; the fourth is taken as an intensity from 0 to 1, unless you give width=")


def read_sweep(path: Path, request: Request) -> Cloud:
    data = path.read_bytes()
    if data.startswith(b"CCB"):
        raise FormatError("this is CloudCompare's own format; export it as PLY or LAS")
    # nuScenes adds the laser's ring to x, y, z and intensity.
    usual = 5 if path.name.lower().endswith(".pcd.bin") else 4
    width = request.width or usual
    if len(data) % (4 * (request.width or 1)):
        raise FormatError(f"{len(data)} bytes are not a whole number of rows of {width} float32")
    values = np.frombuffer(data, "<f4")
    if request.width is None:
        _check_rows(values, width, request.note)
    names = column_names(width, request)
    if width in (4, usual) and names[0] == "x":
        names[3:] = _NAMES[width]
    return cloud_of_columns(names, list(values.reshape(-1, width).T), request)
