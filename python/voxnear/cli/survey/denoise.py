"""Remove the points that lie unusually far from their neighbours."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import voxnear
from voxnear.cli import maps, options
from voxnear.cli.report import Report
from voxnear.cli.survey import job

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


def compute(points: NDArray[Any], k: int, sigma: float, device: str) -> NDArray[np.bool_]:
    """Which points are outliers."""
    is_outlier: NDArray[np.bool_] = voxnear.outliers(points, k, sigma=sigma, device=device)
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
    with work.stages("denoise"):
        is_outlier = compute(cloud.points, arguments.k, arguments.sigma, work.device)
    work.plot(lambda suffix: draw(cloud.points, is_outlier, arguments.file.name, suffix))
    work.write(cloud, keep=~is_outlier)
    is_finite = np.isfinite(cloud.points[is_outlier]).all(axis=1)
    summary = summarize(len(cloud), len(is_finite), int((~is_finite).sum()))
    return work.report(["k", "sigma"], summary)
