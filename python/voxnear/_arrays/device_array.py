"""Results that are on a GPU and belong to no array library."""

from typing import Any

import numpy as np
import numpy.typing as npt

from voxnear import _core

_DLPACK_CPU = (1, 0)


class DeviceArray:
    """A contiguous array on a CUDA or SYCL device.

    voxnear takes it as input, any library takes it through DLPack without a copy, and
    `numpy.asarray` copies it to the host.
    """

    def __init__(self, array: _core.Array) -> None:
        self._array = array

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents."""
        return tuple(self._array.shape)

    @property
    def dtype(self) -> str:
        """NumPy's name for the element type."""
        return self._array.dtype

    @property
    def device(self) -> str:
        """The name of the device."""
        return self._array.device.name

    def __len__(self) -> int:
        return self._array.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self._array.to_host().numpy(), dtype=dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _core.dlpack_device_type(self._array.device), self._array.device.index

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        device = self._array.device
        if options.get("dl_device") == _DLPACK_CPU:
            if options.get("copy") is False:
                raise BufferError(f"an array on {device} cannot reach the CPU without a copy")
            return self._array.to_host().numpy().__dlpack__(**options)
        if not device.is_cuda:  # DLPack has no common form for a SYCL queue, so the host waits
            queue = _core.Stream.of(device)
            self._array.make_ready_on(queue)
            queue.synchronize()
        elif stream != -1:  # which asks for no ordering
            self._array.make_ready_on(_core.Stream.cuda(stream or 0, device.index, None))
        return self._array.producer().__dlpack__(**options)
