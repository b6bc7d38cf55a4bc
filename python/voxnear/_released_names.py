"""The names that pickles hold. New ones name public paths, so that code is free to move."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

# Pickles of release 0.1.0 name the modules that their classes and functions were in then.
_RELEASED = {
    "_array": ["DeviceArray"],
    "_call": ["restore_source"],
    "_device": [
        "Stream",
        "describe",
        "devices",
        "get_num_threads",
        "release_memory",
        "set_num_threads",
    ],
    "_downsample": ["Downsampled", "voxel_downsample"],
    "_grid": ["GridBatch", "KernelPairs", "Leaves"],
    "_hash": ["HashItems", "HashMap", "HashSet", "Insertion", "_Views"],
    "_nvdb": ["NvdbContents", "NvdbGridInfo", "inspect_nvdb", "load_nvdb", "save_nvdb"],
    "_readers": ["read_mesh", "read_points"],
    "_readers.geometry": ["Mesh"],
    "_search": ["HybridResult", "KnnResult", "NeighborIndex", "RadiusChunk", "RadiusResult"],
}


def publish(package: str, *private: Any) -> None:
    """Makes what a package exports, and the `private` names that it holds, pickle by its name."""
    module = sys.modules[package]
    for value in (*(getattr(module, name) for name in module.__all__), *private):
        if callable(value) and value.__module__.startswith(f"{package}._"):
            value.__module__ = package


def register(names: Mapping[str, Any]) -> None:
    """Makes each released module name find what it held, among the package's `names`."""
    for old, held in _RELEASED.items():
        module = sys.modules[f"voxnear.{old}"] = ModuleType(f"voxnear.{old}")
        vars(module).update({name: names[name] for name in held})
