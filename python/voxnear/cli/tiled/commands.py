"""The five survey commands on Dask. Each gives the points and fields that it gives in memory."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute
from numpy.typing import NDArray

import voxnear.dask as vd
from voxnear import Cloud
from voxnear._files.paths import noting
from voxnear.cli import maps
from voxnear.cli.report import Report
from voxnear.cli.survey import cluster, denoise, distance, downsample, normals
from voxnear.cli.tiled import statistics
from voxnear.cli.tiled.job import Job
from voxnear.cli.tiled.outputs import Changes
from voxnear.dask._downsample import voxel_tiling
from voxnear.dask._graph import Piece
from voxnear.dask._nearest import from_normals

# What a task holds for each point: the tile, its index and its results, and then the lists.
_TILE_BYTES, _NEIGHBOR_BYTES, _FIELD_BYTES = 260, 12, 300


def _merged_fields(work: Job) -> list[str]:
    """The fields that --keep mean reduces. The others stay those of a voxel's first point."""
    kinds = [
        {
            name: (values.dtype, values.shape)
            for name, values in source.like.fields.items()
            if downsample.reduction_of(name, values) != "first"
        }
        for source in work.survey.sources
    ]
    shared = [name for name in kinds[0] if all(each.get(name) == kinds[0][name] for each in kinds)]
    for source, own in zip(work.survey.sources, kinds, strict=True):
        if left := [name for name in own if name not in shared]:
            noting(source.path)(
                f"not all files have {', '.join(left)} in this type, so a voxel gets the values of"
                " its first point"
            )
    return shared


def _thin(tile: Piece, names: Any, voxels: dict[str, Any], keep: str, device: str) -> Piece:
    """The rows that stand for a tile's voxels; for "mean", with the new points and fields."""
    rows, points, *fields = tile
    kept = rows[downsample.compute(points, voxels, "first" if keep == "mean" else keep, device)]
    if keep != "mean":
        return kept, np.ones(len(kept), bool)
    cloud = Cloud(points, dict(zip(names, fields, strict=True)))
    means = downsample.compute_means(cloud, voxels, device)
    return kept, np.ones(len(kept), bool), means.points, *means.fields.values()


def _downsample(work: Job, arguments: argparse.Namespace) -> Report:
    voxels = {"voxel_size": arguments.voxel_size, "origin": arguments.origin}
    is_mean = arguments.keep == "mean"
    names = _merged_fields(work) if is_mean and arguments.output else []
    points, *fields = work.survey.read(names)
    with work.stages("plan"):
        tiling = voxel_tiling(
            points, arguments.voxel_size, arguments.origin, work.tile_size, fields
        )
    thinned = {
        at: tiling.graph.add(_thin, tile, tuple(names), voxels, arguments.keep, work.device)
        for at, tile in tiling.points.pieces.items()
    }
    zeros = [np.zeros((1, *each.shape[1:]), each.dtype) for each in [points, *fields] * is_mean]
    is_kept, *moved = work.compute(
        "downsample", tiling.points.arrays(thinned, (np.zeros(1, bool), *zeros))
    )
    kept = int(is_kept.sum().compute())
    if arguments.plot:
        remaining = (moved[0] if is_mean else points)[is_kept]
        work.plot(downsample.draw, remaining.compute_chunk_sizes())
    replaced = {name: at for at, name in enumerate(names, 2)}
    work.write(Changes(keep=0, points=1 if is_mean else None, replaced=replaced))
    return work.report(["voxel_size", "origin", "keep"], downsample.summarize(len(points), kept))


def _denoise(work: Job, arguments: argparse.Namespace) -> Report:
    (points,) = work.survey.read()
    with work.stages("plan"):
        k = max(2, min(arguments.k, len(points)))
        is_outlier = vd.outliers(points, k, sigma=arguments.sigma, **work.tiles)
    (is_kept,) = work.compute("denoise", [~is_outlier])
    is_las = all(source.is_las for source in work.survey.sources)  # whose points are finite
    kept, finite = compute(
        is_kept.sum(), len(points) if is_las else da.isfinite(points).all(axis=1).sum()
    )
    work.plot(denoise.draw, points, ~is_kept)
    work.write(Changes(keep=0))
    summary = denoise.summarize(len(points), len(points) - int(kept), len(points) - int(finite))
    return work.report(["k", "sigma"], summary)


def _columns(vectors: NDArray[Any], eigenvalues: NDArray[Any], features: bool) -> Piece:
    return tuple(
        each.astype(np.float32) for each in normals.columns_of(vectors, eigenvalues, features)
    )


def _normals(work: Job, arguments: argparse.Namespace) -> Report:
    (points,) = work.survey.read()
    with work.stages("plan"):
        k = max(3, min(arguments.k, len(points)))
        finish = partial(_columns, features=arguments.features)
        columns = from_normals(finish, points, k, arguments.radius, arguments.toward, **work.tiles)
    names = normals.NORMALS + normals.FEATURES * arguments.features
    upward = work.compute("normals", columns)[2]
    with work.stages("summary"):
        found = int((~da.isnan(upward)).sum().compute())
        median = statistics.median(upward.map_blocks(normals.slopes_of), found)
    work.plot(lambda at, z, *rest: normals.draw(at, {"normal_z": z}, *rest), points, upward)
    other_names = dict(zip(normals.OTHER_NAMES, normals.NORMALS, strict=True))
    work.write(Changes({name: at for at, name in enumerate(names)}, other_names=other_names))
    return work.report(
        ["k", "radius", "toward"], normals.describe(len(points), found, median, names)
    )


def _cluster(work: Job, arguments: argparse.Namespace) -> Report:
    (points,) = work.survey.read()
    with work.stages("plan"):
        labels = vd.dbscan(points, arguments.radius, arguments.min_points, **work.tiles)
    (labels,) = work.compute("cluster", [labels])
    sizes = statistics.cluster_sizes(labels)

    def draw(sample: NDArray[Any], own: NDArray[Any], name: str, suffix: str) -> bytes:
        title = f"{name}: {len(sizes) - 1:,} clusters, with noise in grey"
        return maps.draw_labels(sample, own, title, suffix)

    work.plot(draw, points, labels)
    work.write(Changes({"cluster": 0}))
    return work.report(["radius", "min_points"], cluster.summarize(sizes))


def _distance(work: Job, arguments: argparse.Namespace) -> Report:
    other = work.open(work.references)
    if not arguments.ignore_crs:
        distance.check_crs(*work.survey.crs(), *other.crs())
    (points,), (reference,) = work.survey.read(), other.read()
    has_las_rows = any(source.is_las and source.rows for source in other.sources)
    if not (has_las_rows or da.isfinite(reference).all(axis=1).any().compute()):
        raise ValueError(f"{arguments.to} has no finite points to measure to")
    with work.stages("plan"):
        reference = reference.astype(np.result_type(points.dtype, reference.dtype))
        rows, found = vd.knn(reference, points, 1, **work.tiles)
    (distances,) = work.compute(
        "distance", [da.where(rows < 0, found.dtype.type("nan"), found)[:, 0]]
    )
    with work.stages("summary"):
        wide, is_known = distances.astype(np.float64), ~da.isnan(distances)
        known = da.where(is_known, wide, 0)
        count, total, squares = compute(is_known.sum(), known.sum(), (known * known).sum())
        figures = {}
        if count:
            figures = {
                "mean": float(total / count),
                "rms": float(np.sqrt(squares / count)),
                "max": float(known.max().compute()),
                "median": statistics.median(wide, int(count)),
            }

    def draw(sample: NDArray[Any], own: NDArray[Any], name: str, suffix: str) -> bytes:
        return distance.draw(sample, own, [name, arguments.to.name], suffix)

    work.plot(draw, points, distances)
    work.write(Changes({"distance": 0}))
    facts, lines = distance.describe(len(points), int(count), figures)
    return work.report([], Report({"to": str(arguments.to), **facts}, lines))


_COMMANDS: dict[str, Callable[[Job, argparse.Namespace], Report]] = {
    "downsample": _downsample,
    "denoise": _denoise,
    "normals": _normals,
    "cluster": _cluster,
    "distance": _distance,
}


def run(name: str, arguments: argparse.Namespace) -> Report:
    given = vars(arguments)
    point_bytes = _TILE_BYTES + _NEIGHBOR_BYTES * given.get("k", 0)
    point_bytes += _FIELD_BYTES * (given.get("keep") == "mean")
    with ExitStack() as stack:
        return _COMMANDS[name](Job(stack, arguments, point_bytes), arguments)
