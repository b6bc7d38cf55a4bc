"""Find exact nearest neighbours in point clouds. Each file is searched by itself."""

import argparse
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxnear import NeighborIndex
from voxnear._atomic import replacing
from voxnear.cli import options, pictures
from voxnear.cli.files import check_not_a_cloud, check_outputs, join, read_files, write_bytes
from voxnear.cli.report import Report, Stages, table

EXAMPLES = """\
examples:
  voxnear neighbors a.ply b.las -k 16 -o neighbors.npz
  voxnear neighbors scan.pcd --radius 0.2 --exclude-self --plot counts.png
  voxnear neighbors target.ply --queries source.ply -k 1 --radius 0.5 -o matches.npz

The output holds `indices` and `distances`, nearest first. Indices are rows of all files joined
together; `point_splits` and `query_splits` give the row at which each file starts. With --radius
alone, query q has the entries from `row_splits[q]` up to `row_splits[q + 1]`."""

FORMAT_VERSION = 1
_DEFAULT_K = 16
_PAIRS_PER_CHUNK = 1 << 23  # bounds the device's memory, and moves the progress bar

Arrays = dict[str, NDArray[Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser, "the points to search; of a mesh, its vertices")
    add = parser.add_argument
    add(
        "-k",
        type=options.positive_count,
        help=f"the most neighbours of each query (default: {_DEFAULT_K}, or all within --radius)",
    )
    add("--radius", type=options.length, metavar="R", help="the greatest distance, inclusive")
    add(
        "--queries",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="one file of queries for each file of points (default: the points themselves)",
    )
    add("--exclude-self", action="store_true", help="leave each point out of its own neighbours")
    add("--metric", choices=["l2", "l1", "linf"], default="l2", help="the distance (default: l2)")
    options.add_outputs(parser, ".npz", "a histogram of distances or, with --radius, of counts")
    options.add_device(parser)
    options.add_reading(parser)


def _check(arguments: argparse.Namespace) -> None:
    if arguments.queries and len(arguments.queries) != len(arguments.files):
        raise options.UsageError(
            f"argument --queries: needs one file for each of the {len(arguments.files)} to search,"
            f" but has {len(arguments.queries)}"
        )
    if arguments.queries and arguments.exclude_self:
        raise options.UsageError("argument --exclude-self: cannot be used with --queries")
    check_not_a_cloud(arguments.output, ".npz")
    check_outputs(arguments.output, arguments.plot, arguments.files + (arguments.queries or []))


def _count(index: NeighborIndex, search: dict[str, Any], stages: Stages) -> NDArray[Any]:
    with stages("count"):
        counts: NDArray[Any] = index.count(
            **{key: value for key, value in search.items() if key != "index_dtype"}
        )
    return counts


def _all_within(index: NeighborIndex, search: dict[str, Any], dtype: Any, stages: Stages) -> Arrays:
    """Counts first, so that a result too large for memory fails at once."""
    counts = _count(index, search, stages)
    splits = np.concatenate([[0], np.cumsum(counts)])
    indices, distances = np.empty(splits[-1], search["index_dtype"]), np.empty(splits[-1], dtype)
    with stages("search", len(indices), " pairs") as advance:
        for chunk in index.radius_chunks(max_pairs=_PAIRS_PER_CHUNK, **search):
            pairs = slice(splits[chunk.begin], splits[chunk.end])
            indices[pairs], distances[pairs] = chunk.indices, chunk.distances
            advance(len(chunk.indices))
    return {"indices": indices, "distances": distances, "row_splits": splits}


def _search(
    clouds: list[NDArray[Any]], arguments: argparse.Namespace, device: str, stages: Stages
) -> Arrays:
    """The arrays of the output. `clouds` has the points, then the queries."""
    dtype = np.result_type(*{cloud.dtype for cloud in clouds})
    members = len(arguments.files)
    points, point_splits = join(clouds[:members], dtype)
    queries, splits = join(clouds[members:], dtype) if arguments.queries else (None, point_splits)
    with stages("index"):
        index = NeighborIndex(
            points, point_splits, arguments.metric, radius=arguments.radius, device=device
        )
    search: dict[str, Any] = {
        "queries": queries,
        "row_splits": None if queries is None else splits,
        "exclude_self": arguments.exclude_self,
        "index_dtype": "int32" if len(points) < 1 << 31 else "int64",
    }
    if arguments.radius is None:
        with stages("search"):
            found = index.knn(k=arguments.k, **search)._asdict()
    elif arguments.k is None and arguments.output is None:
        found = {"counts": _count(index, {**search, "radius": arguments.radius}, stages)}
    elif arguments.k is None:
        found = _all_within(index, {**search, "radius": arguments.radius}, dtype, stages)
    else:
        with stages("search"):
            found = index.hybrid(radius=arguments.radius, k=arguments.k, **search)._asdict()
    return {**found, "point_splits": point_splits, "query_splits": splits}


def _counts_of(found: Arrays) -> NDArray[Any]:
    if "row_splits" in found:
        return np.diff(found["row_splits"])
    return found["counts"] if "counts" in found else (found["indices"] >= 0).sum(axis=1)


def _draw(found: Arrays, arguments: argparse.Namespace) -> bytes:
    if arguments.radius is None:
        values, label = found["distances"][:, -1], f"distance to neighbour {arguments.k}"
    else:
        values, label = _counts_of(found), f"neighbours within {arguments.radius:g}"
    parts = np.split(values, found["query_splits"][1:-1])
    names = [path.name for path in arguments.queries or arguments.files]
    return pictures.draw_histogram(names, parts, label, arguments.plot.suffix)


def run(arguments: argparse.Namespace) -> Report:
    _check(arguments)
    if arguments.k is None and arguments.radius is None:
        arguments.k = _DEFAULT_K
    device = options.use_device(arguments)
    stages = Stages()
    inputs = read_files(arguments.files + (arguments.queries or []), arguments, False, stages)
    found = _search([each.vertices for each in inputs], arguments, device, stages)

    settings = {key: getattr(arguments, key) for key in ("k", "radius", "metric", "exclude_self")}
    if arguments.plot:
        with stages("plot"):
            write_bytes(arguments.plot, _draw(found, arguments))
    if arguments.output:
        stored: dict[str, Any] = {
            key: value for key, value in settings.items() if value is not None
        }
        stored |= {**found, "files": [str(path) for path in arguments.files]}
        with stages("write"), replacing(arguments.output) as file:
            np.savez(file, format_version=FORMAT_VERSION, **stored)

    counts = _counts_of(found)
    members = [
        {
            "file": str(path),
            "points": int(points),
            "queries": int(end - begin),
            "neighbors": int(counts[begin:end].sum()),
        }
        for path, points, (begin, end) in zip(
            arguments.files,
            np.diff(found["point_splits"]),
            pairwise(found["query_splits"]),
            strict=True,
        )
    ]
    total = int(counts.sum())
    facts = {
        "device": device,
        **settings,
        "members": members,
        "neighbors": total,
        "output": arguments.output and str(arguments.output),
        "seconds": stages.seconds,
    }
    lines = table(list(members[0]), [list(member.values()) for member in members])
    lines.append(f"{total:,} neighbors on {device}: {stages}")
    lines += [f"wrote {path}" for path in (arguments.output, arguments.plot) if path]
    return Report(facts, lines)
