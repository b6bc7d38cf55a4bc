"""Draws the headline workloads of a run, each beside its fastest peer."""

from pathlib import Path

Times = dict[str, float]

# Each workload's label, and the best peer that was measured separately on an H100, if any was.
HEADLINES: dict[str, tuple[str, Times]] = {
    "U-Net training rooms": ("U-Net, training step", {}),
    "U-Net inference rooms": ("U-Net, inference", {}),
    "U-Net inference small room": ("U-Net, inference", {}),
    "5 convs rooms float16 128 forward": ("five layers of width 128", {}),
    "grid dilate batch": ("dilate 256 grids", {"fVDB": 1.63}),
    "grid refine batch": ("refine 256 grids", {"fVDB": 0.89}),
    "grid coarsen batch": ("coarsen 256 grids", {"fVDB": 0.38}),
    "knn uniform 1M k=1": ("kNN, 1M points, k = 1", {"cuBQL": 1.3}),
    "knn uniform 1M k=16": ("kNN, 1M points, k = 16", {"cuBQL": 3.3}),
    "hybrid uniform 1M k=32": ("hybrid search, 1M points", {"FRNN": 5.0}),
    "radius uniform 1M unsorted": ("radius search, 1M points", {"Open3D": 20}),
    "hash insert 50M int64": ("insert 50M keys", {"cuCollections": 50 / 10.4}),
    "hash hits 50M int64": ("find 50M keys", {"cuCollections": 50 / 21.5}),
}


def draw(rows: dict[str, Times], title: str, path: Path) -> None:
    """`rows` has milliseconds by workload and implementation. Those without a peer are left out."""
    bars = []
    for workload, (label, separate) in HEADLINES.items():
        times = rows.get(workload, {})
        peers = [
            (ms, name) for name, ms in times.items() if not name.startswith(("voxnear", "linear"))
        ]
        if "H100" in title:
            peers += [(ms, f"{name}†") for name, ms in separate.items()]
        if peers and "voxnear" in times:
            bars.append((label, times["voxnear"], *min(peers)))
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
    axes.scatter(
        theirs, places, color="0.45", marker="s", label="fastest peer († measured separately)"
    )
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
