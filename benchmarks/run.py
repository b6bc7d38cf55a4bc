"""Runs the benchmarks, with whichever peers are installed, and prints them side by side.

A run with no pattern also redraws the charts in docs/.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from charts import Times, draw
from harness import median_ms

import voxnear

HERE = Path(__file__).parent


def run_programs(options: argparse.Namespace) -> bool:
    """Runs the C++ programs. Returns whether every result was right."""
    flags = ["--repeats", str(options.repeats), "--threads", str(options.threads)]
    codes = [
        subprocess.call([program, options.pattern, *flags, "--json", options.output])
        for program in sorted((options.build / "bin").glob("bench_*"))
    ]
    return not any(codes)


def run_modules(options: argparse.Namespace) -> bool:
    """Runs the Python cases. Returns whether every result was right."""
    all_right = True
    for path in sorted(HERE.glob("*/*.py")):
        module = importlib.import_module(f"{path.parent.name}.{path.stem}")
        if not hasattr(module, "cases"):
            continue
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
                row = {"workload": entry.workload, "device": device, "ms": ms, "figures": {}}
                with options.output.open("a") as output:
                    print(json.dumps({**row, "implementation": entry.implementation}), file=output)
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
    all_right = run_programs(options)
    all_right &= run_modules(options)
    for device, rows in read_rows(options.output).items():
        print_table(device, rows)
        if not options.pattern:
            kind = device.split(":")[0]
            draw(rows, voxnear.describe(device), HERE.parent / f"docs/speed-{kind}.svg")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
