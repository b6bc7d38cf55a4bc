"""Runs clang-tidy on C++, CUDA and SYCL sources, each once and with the flags of its back end."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
COMMON = [
    *("-std=c++20", f"-I{ROOT}/include", f"-I{ROOT}/src", f"-I{ROOT}/tests"),
    "-DHWY_COMPILE_ONLY_STATIC",  # Highway's other targets are the same source again
    "-Wno-deprecated-declarations",  # clang reports those inside libstdc++ 12 and SYCL
]
# Reading these is a third or more of a file's time, so files with the same flags share one reading.
HEADERS = "algorithm array atomic cmath functional map memory mutex optional span string vector"
TEST_HEADERS = "gmock/gmock.h gtest/gtest.h random"
FEWEST_TO_SHARE = 3


def built_flags(build: Path) -> dict[Path, list[str]]:
    """The include folders and macros of each file that the host compiler builds."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        kept = [word for word in words if word.startswith(("-I", "-D", "-m"))]
        kept += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
        if "nvcc" not in entry["command"] or entry["file"].endswith(".cu"):
            flags[Path(entry["file"])] = kept
    return flags


def cuda_flags() -> list[str]:
    return [
        *("-x", "cuda", f"--cuda-path={CUDA}", "--cuda-host-only", "-nocudalib"),
        *("-Wno-unknown-cuda-version", f"-isystem{CUDA}/include/cccl"),
        f"-I{ROOT}/src/backend/cuda",
    ]


def sycl_flags(build: Path) -> list[str] | None:
    """SYCL's headers as plain C++, which is how the compiler's host pass reads them."""
    found = re.search(r"^VOXNEAR_SYCL_ROOT:\w+=(.+)$", (build / "CMakeCache.txt").read_text(), re.M)
    if not found:
        return None
    return [
        *(f"-isystem{found[1]}/include", f"-isystem{found[1]}/onedpl/include"),
        *("-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-DSYCL_LANGUAGE_VERSION=202012"),
        *("-Wno-unknown-attributes", f"-I{ROOT}/src/backend/sycl"),
    ]


def flags_for(source: Path, build: Path, built: dict[Path, list[str]]) -> list[str] | None:
    """None if this build lacks the file's compiler or library."""
    if "sycl" in str(source.relative_to(ROOT)):
        return sycl_flags(build)
    if source.suffix == ".cu" or source.parent.name == "gpu":
        known = source in built or source.suffix != ".cu"
        return cuda_flags() + built.get(source, []) if known and CUDA.exists() else None
    return built.get(source)


def precompile(flags: tuple[str, ...], sources: list[Path], output: Path) -> list[str]:
    """More flags for these sources, with which they skip reading others' headers."""
    if len(sources) < FEWEST_TO_SHARE:
        return []
    are_tests = all(source.is_relative_to(ROOT / "tests") for source in sources)
    headers = f"{HEADERS} {TEST_HEADERS if are_tests else ''}".split()
    listing = output.with_suffix(".cpp")
    listing.write_text("".join(f"#include <{header}>\n" for header in headers))
    emit = ["-w", "-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates"]
    subprocess.run(["clang++-22", *COMMON, *flags, *emit, listing, "-o", output], check=True)
    return ["-include-pch", str(output)]


def check(flags: list[str], source: Path) -> bool:
    command = ["clang-tidy-22", "--quiet", str(source), "--", *COMMON, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, every tracked source")
    parser.add_argument("--build", type=Path, default=ROOT / "build/dev")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    tracked = subprocess.check_output(["git", "ls-files", "*.cpp", "*.cu"], cwd=ROOT, text=True)
    sources = [path.resolve() for path in options.files] or [ROOT / f for f in tracked.splitlines()]
    built = built_flags(options.build)

    alike: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for source in sources:
        if source.name == "nanovdb_cuda.cu":
            print(f"{source.relative_to(ROOT)}: clang rejects NanoVDB's headers, so not checked")
        elif (flags := flags_for(source, options.build, built)) is None:
            print(f"{source.relative_to(ROOT)}: not part of this build, so not checked")
        else:
            alike[tuple(flags)].append(source)

    results = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        for number, (shared, group) in enumerate(alike.items()):
            more = precompile(shared, group, Path(scratch, f"{number}.pch"))
            results.append(pool.map(partial(check, [*shared, *more]), group))
        failures = sum(not passed for each in results for passed in each)
    print(f"clang-tidy: {len(sources)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
