"""The libraries of the `cli` extra, imported when first needed."""

import importlib
from typing import Any


def need(module: str, purpose: str) -> Any:
    """The module, or an `ImportError` that says what it is for and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the module {module}: pip install 'voxnear[cli]'", name=module
        ) from error
