"""The warning that a plain call leaves autograd's graph."""

import sys
from typing import Any

from voxnear._warnings import caller, warn

# Python's own record of warnings is wiped whenever any library touches the filters.
_warned: set[tuple[str, str, int]] = set()


def needs_gradient(array: Any) -> bool:
    """Whether the array is a tensor whose uses autograd is recording."""
    return getattr(array, "requires_grad", False) is True and is_recording()


def is_recording() -> bool:
    """Whether autograd is on."""
    return "torch" in sys.modules and sys.modules["torch"].is_grad_enabled()


def warn_if_dropped(call: str, operator: str | None, *arrays: Any) -> None:
    """For a call whose float results depend on `arrays`: warns if one of them needs a gradient."""
    if any(map(needs_gradient, arrays)):
        warn_of_dropped_gradient(call, operator)


def warn_of_dropped_gradient(call: str, operator: str | None) -> None:
    """Warns once for each line of the caller's program. `operator` is what keeps the gradient."""
    frame, _ = caller()
    place = call, frame.f_code.co_filename, frame.f_lineno
    if place in _warned:
        return
    _warned.add(place)
    use = f"Use {operator} for one, or pass" if operator else "Pass"
    warn(
        f"{call} was given a tensor that requires a gradient, but its results have none. "
        f"{use} tensor.detach() if none is wanted."
    )
