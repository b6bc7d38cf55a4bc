"""The libraries of the extras, imported when first needed."""

import importlib
from typing import Any


def need(module: str, purpose: str, extra: str = "cli") -> Any:
    """The module, or an `ImportError` that says what it is for and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the module {module}: pip install 'voxnear[{extra}]'", name=module
        ) from error
