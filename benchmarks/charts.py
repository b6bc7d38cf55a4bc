"""Draws the headline workloads of a run, each beside its fastest peer."""

import re
from pathlib import Path

Times = dict[str, float]

HEADLINES = re.compile(
    r"grid (from_coords|dilate|merge|pyramid) (big|batch)|mesh"
    r"|knn (uniform 1M|street 1M|lidar pair|room) k=16(, Python)?"
    r"|(radius|hybrid) uniform 1M (sorted|k=32)"
    r"|gaussian d=(64|128) .*, Python|hash (insert|hits) .*3xint32"
)


def draw(rows: dict[str, Times], title: str, path: Path) -> None:
    """`rows` has milliseconds by workload and implementation. Those without a peer are left out."""
    bars = []
    for workload, times in rows.items():
        peers = [(ms, name) for name, ms in times.items() if not name.startswith("voxnear")]
        if HEADLINES.fullmatch(workload) and peers and "voxnear" in times:
            bars.append((workload.removesuffix(", Python"), times["voxnear"], *min(peers)))
    if not bars:
        return

    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.1 + 0.3 * len(bars)), layout="constrained")
    axes = figure.subplots()
    names, ours, theirs, _ = zip(*bars, strict=True)
    places = range(len(bars))
    axes.hlines(places, ours, theirs, color="0.8", zorder=1)
    axes.scatter(ours, places, color="tab:blue", label="voxnear")
    axes.scatter(theirs, places, color="0.45", marker="s", label="fastest peer in the same run")
    for place, (_, own, other, peer) in enumerate(bars):
        label = f"{peer}, {other / own:.3g} x"
        axes.annotate(label, (max(own, other), place), (7, -3), textcoords="offset points")
    axes.set(xscale="log", xlabel="milliseconds", xlim=(min(ours) / 2, max(theirs + ours) * 30))
    axes.set_yticks(places, names)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "voxnear"}):
        figure.savefig(path, metadata={"Date": None})
    print(f"Drew {path}")
