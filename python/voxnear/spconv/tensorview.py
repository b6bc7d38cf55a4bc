"""As much of `cumm.tensorview` as the CPU voxel generator's callers use."""

from typing import Any

import numpy.typing as npt


class Tensor:
    """A NumPy array."""

    def __init__(self, array: npt.NDArray[Any]) -> None:
        self._array = array

    def numpy(self) -> npt.NDArray[Any]:
        """A copy of the array."""
        return self._array.copy()

    def numpy_view(self) -> npt.NDArray[Any]:
        """The array itself."""
        return self._array


def from_numpy(array: npt.NDArray[Any]) -> Tensor:
    """Wraps the array, with no copy."""
    return Tensor(array)
