"""Remove the points that lie unusually far from their neighbours."""

import argparse
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex
from voxnear._algorithms.outliers import mark, scores, tally
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job
from voxnear.cli.survey.tiles import Advance, tiles

EXAMPLES = """\
examples:
  voxnear denoise scan.laz -o clean.laz --plot removed.png
  voxnear denoise scan.e57 -k 8 --sigma 3 -o clean.las

A point goes if its mean distance to its K nearest, itself included, exceeds the cloud's mean of
those by S standard deviations. Points that are not finite go too."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job.add_input(parser)
    add = parser.add_argument
    add("-k", type=options.at_least(2), default=16, help="the neighbours to measure (default: 16)")
    add(
        "--sigma",
        type=options.finite_length,
        default=2.0,
        metavar="S",
        help="a larger one removes fewer points (default: 2)",
    )
    job.add_shared(parser, "a map of the removed points")


def compute(
    index: NeighborIndex, points: NDArray[Any], k: int, sigma: float, advance: Advance
) -> NDArray[np.bool_]:
    """What `voxnear.outliers` gives for the index of these points."""
    if len(points) == 0:
        return np.zeros(0, bool)
    k = min(k, len(points))
    parts = (index.knn(points[rows], k) for rows in tiles(len(points), k, advance))
    means = np.concatenate(list(starmap(scores, parts)))
    is_finite = np.isfinite(means)
    if not is_finite.any():
        return ~is_finite
    low, high = means.min(), means.max(where=is_finite, initial=0)
    is_outlier: NDArray[np.bool_] = mark(means, low, high, tally(means, low, high), sigma)
    return is_outlier


def summarize(points: int, removed: int, not_finite: int) -> Report:
    facts = {
        "points": points,
        "removed": removed,
        "not_finite": not_finite,
        "kept": points - removed,
    }
    of_which = f", of which {not_finite:,} are not finite" if not_finite else ""
    return Report(facts, [f"removed {job.share(removed, points)}{of_which}"])


def draw(points: NDArray[Any], is_outlier: NDArray[np.bool_], name: str, suffix: str) -> bytes:
    title = f"{name}: {int(is_outlier.sum()):,} of {len(points):,} points removed"
    return maps.draw_marked(points, is_outlier, title, suffix)


def run(arguments: argparse.Namespace) -> Report:
    work = job.Job(arguments)
    cloud = work.read()
    index = work.index(cloud)
    with work.stages("denoise", len(cloud), " points") as advance:
        is_outlier = compute(index, cloud.points, arguments.k, arguments.sigma, advance)
    del index
    work.plot(lambda suffix: draw(cloud.points, is_outlier, arguments.file.name, suffix))
    work.write(cloud, keep=~is_outlier)
    is_finite = np.isfinite(cloud.points[is_outlier]).all(axis=1)
    summary = summarize(len(cloud), len(is_finite), int((~is_finite).sum()))
    return work.report(["k", "sigma"], summary)
