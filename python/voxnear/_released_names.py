"""Keeps pickles of release 0.1.0 opening: they name the modules that their classes were in then."""

import sys
from importlib import import_module

_MOVED = {
    "_array": "_arrays.device_array",
    "_call": "_arrays.call",
    "_downsample": "_algorithms.downsample",
    "_grid": "_structures.grid",
    "_hash": "_structures.hash",
    "_nvdb": "_files.nvdb",
    "_readers": "_files.readers",
    "_readers.geometry": "_files.readers.geometry",
    "_search": "_structures.search",
}


def register() -> None:
    """Makes each old module name find the module that has its classes now."""
    for old, new in _MOVED.items():
        sys.modules[f"voxnear.{old}"] = import_module(f"voxnear.{new}")
