"""Runs the benchmarks, with whichever peers are installed, and prints them side by side.

A run with no pattern also redraws the charts in docs/.
"""

import argparse
import importlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from charts import Times, draw
from harness import median_ms

import voxnear

HERE = Path(__file__).parent

# What Google Benchmark reports of every run. Any other field is a figure of the case's own.
STANDARD_FIELDS = {
    *("name", "family_index", "per_family_instance_index", "run_name", "run_type", "threads"),
    *("repetitions", "repetition_index", "iterations", "real_time", "cpu_time", "time_unit"),
}


def record(output: Path, name: str, ms: float, figures: dict[str, float]) -> None:
    """Appends the result of the case "workload/device/implementation"."""
    workload, device, implementation = name.rsplit("/", 2)
    row = {"workload": workload, "device": device, "implementation": implementation}
    with output.open("a") as file:
        print(json.dumps({**row, "ms": ms, "figures": figures}), file=file)


def run_program(program: Path, options: argparse.Namespace) -> bool:
    """Runs one Google Benchmark program. Returns whether every result was right."""
    with tempfile.NamedTemporaryFile() as report:
        flags = {
            "benchmark_filter": options.pattern or ".",
            "benchmark_repetitions": options.repeats,
            "benchmark_out": report.name,
            "threads": options.threads,
        }
        code = subprocess.call([program, *(f"--{flag}={value}" for flag, value in flags.items())])
        if code < 0:  # it was killed, and its report is unfinished
            return False
        runs = json.loads(report.read() or b"{}").get("benchmarks", [])
    repetitions = defaultdict(list)
    for run in runs:
        if run["run_type"] == "iteration" and not run.get("error_occurred"):
            repetitions[run["run_name"].partition("/iterations:")[0]].append(run)
    for name, each in repetitions.items():
        figures = {key: value for key, value in each[0].items() if key not in STANDARD_FIELDS}
        record(options.output, name, statistics.median(run["real_time"] for run in each), figures)
    return code == 0


def run_modules(options: argparse.Namespace) -> bool:
    """Runs the Python cases. Returns whether every result was right."""
    all_right = True
    for path in sorted(HERE.glob("*/**/*.py")):
        if "def cases(" not in path.read_text():  # a helper or a script, with needs of its own
            continue
        module = importlib.import_module(".".join(path.relative_to(HERE).with_suffix("").parts))
        for device in voxnear.devices():
            for entry in module.cases(device):
                name = f"{entry.workload}/{device}/{entry.implementation}"
                if not re.search(options.pattern, name):
                    continue
                try:
                    ms = median_ms(entry.prepare(), device, options.repeats)
                except ImportError as error:
                    print(f"{name:58} skipped: {error}")
                    continue
                except Exception as error:
                    print(f"{name:58} FAILED: {error!r}")
                    all_right = False
                    continue
                print(f"{name:58} {ms:10.3f} ms", flush=True)
                record(options.output, name, ms, {})
    return all_right


def read_rows(results: Path) -> dict[str, dict[str, Times]]:
    """Milliseconds by device, workload and implementation."""
    rows: dict[str, dict[str, Times]] = defaultdict(lambda: defaultdict(dict))
    for line in results.read_text().splitlines():
        row = json.loads(line)
        rows[row["device"]][row["workload"]][row["implementation"]] = row["ms"]
    return rows


def print_table(device: str, rows: dict[str, Times]) -> None:
    """One row for each workload: our time, then each other time as a multiple of it."""
    print(f"\n| On {device} | voxnear, ms | Others, ms |\n|---|---|---|")
    for workload, times in rows.items():
        ours = times.get("voxnear")
        others = ", ".join(
            f"{name} {ms:.3g}" + (f" ({ms / ours:.2f} x)" if ours else "")
            for name, ms in times.items()
            if name != "voxnear"
        )
        print(f"| {workload} | {f'{ours:.3g}' if ours else ''} | {others} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regex on workload/device/name")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build/dev")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--threads", type=int, default=0, help="for us and peers; 0 is all cores")
    parser.add_argument("--output", type=Path, default=HERE.parent / "build/benchmarks.jsonl")
    options = parser.parse_args()

    voxnear.set_num_threads(options.threads)
    for device in voxnear.devices():
        print(f"{device}: {voxnear.describe(device)}")
    print(f"CPU threads: {voxnear.get_num_threads()}", flush=True)
    options.output.write_text("")
    all_right = True
    for program in sorted((options.build / "bin").glob("bench_*")):
        all_right &= run_program(program, options)
    all_right &= run_modules(options)
    for device, rows in read_rows(options.output).items():
        print_table(device, rows)
        if not options.pattern:
            kind = device.split(":")[0]
            draw(rows, voxnear.describe(device), HERE.parent / f"docs/speed-{kind}.svg")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
