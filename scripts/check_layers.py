"""Checks that includes in src/ run one way, and that no structure includes another."""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"

# From the bottom up. A folder may include itself and those of earlier lines.
LAYERS = [["core"], ["backend"], ["primitives"], ["grid", "search", "hash"], ["io"], ["algorithms"]]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}

# Within search, these folders may include only themselves and search/common.
APART = {"common", "tree", "cells", "brute", "gemm", "kd_tree"}


def search_faults(path: Path) -> list[str]:
    structure, own, *_ = (*path.relative_to(SOURCE).parts, "")
    if structure != "search" or own not in APART:
        return []
    return [
        f"{path}: search/{own} may not include search/{name}"
        for name in re.findall(r'^#include "search/(.+)"', path.read_text(), re.M)
        if name.split("/")[0] not in (own, "common")
    ]


def faults(path: Path) -> list[str]:
    own = path.relative_to(SOURCE).parts[0]
    if own not in LEVEL:
        return [f"{path}: src/{own} is in no layer"]
    return [
        f"{path}: {own} may not include {folder}/{name}"
        for folder, name in re.findall(r'^#include "(\w+)/(.+)"', path.read_text(), re.M)
        if folder in LEVEL and folder != own and LEVEL[folder] >= LEVEL[own]
    ]


def main() -> int:
    files = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".cu"))
    found = [fault for path in files for fault in faults(path) + search_faults(path)]
    print(*found, f"includes: {len(files)} files, {len(found)} against the layers", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
