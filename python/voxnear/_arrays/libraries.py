"""What differs between array libraries: how arrays come in and go out, and on which stream.

No library but NumPy is imported here. The others are loaded already if their arrays arrive.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from voxnear import _core
from voxnear._arrays.device import CPU, to_device
from voxnear._arrays.device_array import DeviceArray

_NUMPY_TYPES = frozenset("?bhilqBHILQefd")
_MAX_RANK = 8

# keep(owner, in_flight) holds an owner of memory until the call returns or, if `in_flight`, until
# the call's work on the device is done.
Keep = Callable[[object, bool], None]


class Library:
    """Any DLPack producer. Its results are NumPy arrays on the CPU, else `DeviceArray`s."""

    def device(self, array: Any) -> _core.Device:
        """Where the array's memory is."""
        kind, index = array.__dlpack_device__()
        device = _core.device_of_dlpack(int(kind), index)
        if device is None:
            raise TypeError(f"an array is on a kind of device that voxnear lacks: DLPack's {kind}")
        return device

    def current_stream(self, device: _core.Device) -> _core.Stream:
        """The stream for a call on a GPU that names none."""
        return _core.Stream.of(device)

    def take(self, array: Any, name: str, stream: _core.Stream, keep: Keep) -> object:
        """The array, contiguous and ready on `stream`, in a form that the bindings accept."""
        device = self.device(array)
        if device.is_cpu:
            return NUMPY.take(np.from_dlpack(array), name, stream, keep)
        if isinstance(array, DeviceArray):
            array._array.make_ready_on(stream if stream.device == device else _core.Stream())
            keep(array, True)
            return array._array
        handle = stream.handle if stream.device == device else 0
        # DLPack calls CUDA's default stream 1.
        capsule = array.__dlpack__(stream=handle or 1) if device.is_cuda else array.__dlpack__()
        adopted = _core.adopt(capsule)
        if adopted is None:
            raise TypeError(f"{name} must be a contiguous array of bools, integers or reals")
        keep(adopted, True)
        return adopted[0]

    def can_write(self, array: Any) -> bool:
        """Whether `take` gives the array's own memory, and that may be written."""
        if self.device(array).is_cpu:
            return NUMPY.can_write(np.from_dlpack(array))
        return True

    def note_write(self, array: Any) -> None:
        """Tells the library that the array is about to be written."""

    def give(self, array: _core.Array) -> Any:
        """A result as this library's array, in the same memory."""
        return array.numpy() if array.device.is_cpu else DeviceArray(array)


class NumPy(Library):
    """NumPy, and whatever `numpy.asarray` takes."""

    def device(self, array: Any) -> _core.Device:
        return CPU

    def take(self, array: Any, name: str, stream: _core.Stream, keep: Keep) -> object:
        if type(array) is not np.ndarray:
            try:
                array = np.asarray(array)
            except ValueError as error:
                raise ValueError(f"{name} is not a rectangular array: {error}") from None
        dtype = array.dtype
        if dtype.char not in _NUMPY_TYPES:
            raise TypeError(f"{name} must be an array of bools, integers or reals, not of {dtype}")
        if array.ndim > _MAX_RANK:
            raise ValueError(f"{name} has {array.ndim} axes; the most is {_MAX_RANK}")
        flags = array.flags
        if flags.c_contiguous and flags.aligned and dtype.isnative:
            return array
        return np.array(array, dtype=dtype.newbyteorder("="), order="C")

    def can_write(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and array.flags.carray and array.dtype.isnative


class PyTorch(Library):
    """PyTorch, on its current stream and with its allocator."""

    def device(self, array: Any) -> _core.Device:
        return CPU if array.is_cpu else to_device(array.device)

    @staticmethod
    def _module(device: _core.Device) -> Any:
        return getattr(sys.modules["torch"], "cuda" if device.is_cuda else "xpu")

    def is_stream(self, stream: Any, device: _core.Device) -> bool:
        """Whether `stream` is one of PyTorch's on this GPU."""
        return (
            not device.is_cpu
            and isinstance(stream, self._module(device).Stream)
            and to_device(stream.device) == device
        )

    def make_current(self, stream: Any, device: _core.Device) -> Any:
        """A context manager under which PyTorch's allocator serves `stream`."""
        return self._module(device).stream(stream)

    def stream_of(self, stream: Any, device: _core.Device) -> _core.Stream:
        """Our form of PyTorch's stream, for use only while that is the current one."""
        return _torch_stream(stream, device)

    def current_stream(self, device: _core.Device) -> _core.Stream:
        return _torch_stream(self._module(device).current_stream(device.index), device)

    def take(self, array: Any, name: str, stream: _core.Stream, keep: Keep) -> object:
        torch = sys.modules["torch"]
        if array.layout is not torch.strided or array.is_complex() or array.is_quantized:
            raise TypeError(f"{name} must be a dense tensor of bools, integers or reals")
        device = self.device(array)
        if array.is_neg() or not array.is_contiguous():
            array = array.detach().resolve_neg().contiguous()
        in_flight = False
        if not device.is_cpu:
            current = self._module(device).current_stream(device.index)
            producer = _torch_stream(current, device)
            if producer is stream:
                # PyTorch then delays the tensor's reuse, unless it came through DLPack as ours do.
                array.record_stream(current)
                in_flight = not array.untyped_storage().resizable()
            else:
                reader = stream if stream.device == device else _core.Stream.of(device)
                reader.wait(producer.record())
                in_flight = True
        keep(array, in_flight)
        address = array.data_ptr()
        if address == 0 and array.numel() > 0:
            raise TypeError(f"{name} must hold its own data, but is a {type(array).__name__}")
        return _core.borrow(address, str(array.dtype)[6:], array.shape, device)

    def can_write(self, array: Any) -> bool:
        return bool(array.is_contiguous() and not array.is_neg() and not array.requires_grad)

    def note_write(self, array: Any) -> None:
        # Autograd then refuses a backward pass that needs the old values.
        if not array.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(array)

    def give(self, array: _core.Array) -> Any:
        return sys.modules["torch"].from_dlpack(array.capsule())


@lru_cache(maxsize=256)
def _torch_stream(stream: Any, device: _core.Device) -> _core.Stream:
    if device.is_cuda:
        ours = _core.Stream.cuda(stream.cuda_stream, device.index, stream)
        return _core.with_torch_memory(ours, "cuda")
    return _core.with_torch_memory(_core.Stream.sycl(stream.sycl_queue), "xpu")


class CuPy(Library):
    """CuPy, on its current stream."""

    def current_stream(self, device: _core.Device) -> _core.Stream:
        stream = sys.modules["cupy"].cuda.get_current_stream(device.index)
        return _core.Stream.cuda(stream.ptr, device.index, stream)

    def take(self, array: Any, name: str, stream: _core.Stream, keep: Keep) -> object:
        with array.device:
            contiguous = array if array.flags.c_contiguous else array.copy(order="C")
            return super().take(contiguous, name, stream, keep)

    def can_write(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def give(self, array: _core.Array) -> Any:
        if array.device.is_cpu:
            return array.numpy()
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(array.device.index):
            return cupy.from_dlpack(DeviceArray(array))


DLPACK = Library()
NUMPY = NumPy()
TORCH = PyTorch()
CUPY = CuPy()


def library_of(array: Any) -> Library:
    """The library that the array belongs to."""
    if isinstance(array, np.ndarray):
        return NUMPY
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        return TORCH
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return CUPY
    return DLPACK if hasattr(array, "__dlpack__") else NUMPY
