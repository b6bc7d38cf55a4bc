"""Inputs whose memory a device may still be reading."""

import threading
from collections import deque

from voxnear import _core

# Oldest first.
held: deque[tuple[_core.Event, list[object]]] = deque()
_lock = threading.RLock()


def hold(inputs: list[object], stream: _core.Stream) -> None:
    """Keeps the inputs alive until the work now on `stream` is done, and lets earlier ones go."""
    with _lock:
        if inputs:
            held.append((stream.record(), inputs))
        drop_finished()


def drop_finished() -> None:
    """Lets go of the inputs that have been read."""
    with _lock:
        while held and held[0][0].done():
            held.popleft()
