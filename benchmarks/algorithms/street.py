"""The input that the operators on points share."""

from typing import Any

import numpy as np
from search.kd_trees import Points, street


def sweeps(members: int, size: int, seed: int = 1) -> Points:
    """`members` clouds of `size` street rays each, one after the other; a million rays at most."""
    return street(seed)[: members * size]


def on(device: str, array: Any) -> Any:
    """The array where a benchmark's input should be: NumPy's on the CPU, else a tensor."""
    if device == "cpu":
        return array
    import torch

    return torch.from_numpy(array).to(device)


def on_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def takes_tensors(device: str) -> bool:
    return not device.startswith("sycl")
