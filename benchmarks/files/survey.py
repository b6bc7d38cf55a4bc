"""Times the survey commands from LAS to LAS, beside scripts of laspy and Open3D.

Each job is one run of a process of its own, start-up included, with the input in the page cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

K, SIGMA, VOXEL, RADIUS, MIN_POINTS = 16, 2.0, 1.0, 0.5, 5
DENSITY = 20  # points on a square metre
FLAGS = {
    "downsample": f"--voxel-size {VOXEL}",
    "denoise": f"-k {K} --sigma {SIGMA}",
    "normals": f"-k {K}",
    "cluster": f"--radius {RADIUS} --min-points {MIN_POINTS}",
    "distance": "--to old.las",
}
SAMPLE = slice(None, None, 97)


def make_survey(name: str, count: int, seed: int) -> None:
    """Hills with trees and a few birds, flown in lines, in UTM and in point format 6."""
    random = np.random.default_rng(seed)
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = [0.001] * 3, [5e5, 5e6, 0]
    side = np.sqrt(count / DENSITY)
    with laspy.open(name, "w", header=header) as file:
        for rows in np.array_split(np.arange(count), 5):
            line, along = np.divmod(rows / count * 5, 1)
            x, y = (line + random.random(len(rows))) * side / 5, along * side
            tree = np.maximum(np.sin(x / 5) * np.sin(y / 7) - 0.7, 0) * 50
            z = 20 * np.sin(x / 90) * np.cos(y / 130) + tree * random.random(len(rows)) ** 0.3
            z += random.normal(0, 0.02, len(rows)) + 60 * (random.random(len(rows)) < 1e-4)
            points = laspy.ScaleAwarePointRecord.zeros(len(rows), header=header)
            points.x, points.y, points.z = x + 5e5, y + 5e6, z + 300
            points.intensity, points.gps_time = random.integers(0, 4096, len(rows)), rows / 1e5
            file.write_points(points)


def run_peer(job: str) -> None:
    """The job as a careful user writes it: near the origin, which Open3D's covariance needs."""
    import open3d

    survey = laspy.read("new.las")

    def cloud_of(data: laspy.LasData) -> open3d.geometry.PointCloud:
        local = data.xyz - survey.header.offsets
        return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(local))

    cloud, added = cloud_of(survey), {}
    if job == "downsample":
        low = np.floor(cloud.get_min_bound() / VOXEL) * VOXEL - VOXEL / 2
        rows = cloud.voxel_down_sample_and_trace(VOXEL, low, cloud.get_max_bound())[1]
        survey.points = survey.points[np.sort(rows.max(axis=1))]
    elif job == "denoise":
        survey.points = survey.points[np.array(cloud.remove_statistical_outlier(K, SIGMA)[1])]
    elif job == "normals":
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K))
        cloud.orient_normals_to_align_with_direction()
        columns = np.asarray(cloud.normals, np.float32).T
        added = dict(zip(["normal_x", "normal_y", "normal_z"], columns, strict=True))
    elif job == "cluster":
        added = {"cluster": np.asarray(cloud.cluster_dbscan(RADIUS, MIN_POINTS))}
    else:
        old = cloud_of(laspy.read("old.las"))
        added = {"distance": np.asarray(cloud.compute_point_cloud_distance(old))}
    if added:
        survey.add_extra_dims([laspy.ExtraBytesParams(n, v.dtype) for n, v in added.items()])
    for name, values in added.items():
        survey[name] = values
    survey.write("peer.las")


def compare() -> None:
    """Fails unless both outputs agree, apart from ties that the two settle differently."""
    ours, theirs = laspy.read("ours.las"), laspy.read("peer.las")
    assert abs(len(ours) - len(theirs)) <= 1e-3 * len(ours), (len(ours), len(theirs))
    for name in ours.point_format.extra_dimension_names:
        a, b = np.asarray(ours[name])[SAMPLE], np.asarray(theirs[name])[SAMPLE]
        same = (a < 0) == (b < 0) if name == "cluster" else np.abs(a - b) < 1e-3
        assert same.mean() > 0.995, (name, same.mean())


def measure(*arguments: str) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{' '.join(arguments)} failed with {process.returncode}")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(FLAGS), help=", ".join(FLAGS))
    parser.add_argument("--points", type=int, default=20_000_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--step", choices=["make", "peer", "compare"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "make":
        make_survey("new.las", options.points, seed=1)
        return make_survey("old.las", options.points, seed=2)
    if options.step:
        return run_peer(*options.jobs) if options.step == "peer" else compare()

    script = str(Path(__file__).resolve())
    print("| Job | voxnear, s | bytes a point | laspy and Open3D, s | bytes a point | Gain |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(script, "--step", "make", "--points", str(options.points))
        for job in options.jobs:
            line = f"-m voxnear {job} new.las {FLAGS[job]} -o ours.las --device {options.device}"
            runs = [measure(*line.split())]
            if not options.alone:
                runs.append(measure(script, job, "--step", "peer"))
                measure(script, "--step", "compare")
            cells = [f"{seconds:.1f} | {peak / options.points:.0f}" for seconds, peak in runs]
            print(f"| `{job}`", *cells, f"{runs[-1][0] / runs[0][0]:.1f} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
