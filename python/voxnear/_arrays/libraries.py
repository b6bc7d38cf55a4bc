"""What differs between array libraries: how arrays come in and go out, and on which stream.

No library but NumPy is imported here. The others are loaded already if their arrays arrive.
"""

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from voxnear import _core
from voxnear._arrays.device import CPU, to_device
from voxnear._arrays.device_array import DeviceArray

if TYPE_CHECKING:
    from voxnear._arrays.call import Call

_NUMPY_TYPES = frozenset("?bhilqBHILQefd")
_MAX_RANK = 8


class Library:
    """Any DLPack producer. Its results are NumPy arrays on the CPU, else `DeviceArray`s."""

    def device(self, array: Any) -> _core.Device:
        """Where the array's memory is."""
        kind, index = array.__dlpack_device__()
        device = _core.device_of_dlpack(
            int(getattr(kind, "value", kind)), index
        )  # an Enum or an int
        if device is None:
            raise TypeError(f"an array is on a kind of device that voxnear lacks: DLPack's {kind}")
        return device

    def current_stream(self, device: _core.Device) -> _core.Stream:
        """The stream for a call on a GPU that names none."""
        return _core.Stream.of(device)

    def take(self, array: Any, name: str, call: "Call") -> object:
        """The array, contiguous and ready on the call's stream, in a form for the bindings."""
        device, stream = self.device(array), call.stream
        if device.is_cpu and str(getattr(array, "dtype", "")) != "bfloat16":  # which NumPy lacks
            return NUMPY.take(np.from_dlpack(array), name, call)
        if isinstance(array, DeviceArray):
            array._array.make_ready_on(stream if stream.device == device else _core.Stream())
            call.in_flight.append(array)
            return array._array
        handle = stream.handle if stream.device == device else 0
        # DLPack calls CUDA's default stream 1.
        capsule = array.__dlpack__(stream=handle or 1) if device.is_cuda else array.__dlpack__()
        adopted = _core.adopt(capsule, stream if stream.device == device else _core.Stream())
        if adopted is None:
            raise TypeError(f"{name} must be an array of bools, integers or reals")
        call.in_flight.append(adopted)
        return adopted[0]

    def can_write(self, array: Any) -> bool:
        """Whether `take` gives the array's own memory, and that may be written."""
        if self.device(array).is_cpu:
            return NUMPY.can_write(np.from_dlpack(array))
        if isinstance(array, DeviceArray):
            return array._array.writable
        # An array may say that it is read-only in CUDA's array interface, or from DLPack 1.0 on.
        _, read_only = getattr(array, "__cuda_array_interface__", {"data": (0, False)})["data"]
        return not read_only and _core.can_write(array)

    def note_write(self, array: Any) -> None:
        """Tells the library that the array is about to be written."""

    def give(self, array: _core.Array) -> Any:
        """A result as this library's array, in the same memory."""
        return array.numpy() if array.is_cpu else DeviceArray(array)


class NumPy(Library):
    """NumPy, and whatever `numpy.asarray` takes."""

    def device(self, array: Any) -> _core.Device:
        return CPU

    def take(self, array: Any, name: str, call: "Call") -> object:
        if type(array) is not np.ndarray:
            if "numpy.ma" in sys.modules and np.ma.is_masked(array):
                raise ValueError(
                    f"{name} has masked entries, which would be read as if they were not; "
                    "for points, pass .filled(numpy.nan), since such rows are skipped"
                )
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
        return _torch_device(array.device)

    def is_stream(self, stream: Any, device: _core.Device) -> bool:
        """Whether `stream` is one of PyTorch's on this GPU."""
        return (
            not device.is_cpu
            and isinstance(stream, _torch_module(device).Stream)
            and _torch_device(stream.device) == device
        )

    def make_current(self, stream: Any, device: _core.Device) -> Any:
        """A context manager under which PyTorch's allocator serves `stream`."""
        return _torch_module(device).stream(stream)

    def streams(self, device: _core.Device) -> tuple[_core.Stream, Any]:
        """The current stream in our form, for use only while it is current, and in PyTorch's."""
        return _stream_reader(device)()

    def current_stream(self, device: _core.Device) -> _core.Stream:
        return self.streams(device)[0]

    def borrow(self, tensor: Any, name: str, call: "Call") -> tuple[Any, _core.Array]:
        """The tensor or a contiguous copy, which lives until the call returns, and its memory."""
        dtype = _torch_dtypes().get(tensor.dtype)
        if dtype is None or tensor.layout is not sys.modules["torch"].strided:
            raise TypeError(f"{name} must be a dense tensor of bools, integers or reals")
        if tensor.is_neg() or not tensor.is_contiguous():
            tensor = tensor.detach().resolve_neg().contiguous()
        address, shape = tensor.data_ptr(), tensor.shape
        if address == 0 and tensor.numel() > 0:
            raise TypeError(f"{name} must hold its own data, but is a {type(tensor).__name__}")
        if len(shape) > _MAX_RANK:
            raise ValueError(f"{name} has {len(shape)} axes; the most is {_MAX_RANK}")
        call.owners.append(tensor)
        return tensor, _core.borrow(address, dtype, shape, _torch_device(tensor.device))

    def take(self, array: Any, name: str, call: "Call") -> object:
        tensor, memory = self.borrow(array, name, call)
        if tensor.is_cpu:
            return memory
        device = memory.device
        if call.torch_stream is None or device != call.device:
            reader = call.stream if call.device == device else _core.Stream.of(device)
            reader.wait(self.current_stream(device).record())
            call.in_flight.append(tensor)
        elif tensor.untyped_storage().resizable():
            tensor.record_stream(call.torch_stream)  # in case another stream allocated it
        else:  # memory from another library, which PyTorch's allocator does not know
            call.in_flight.append(tensor)
        return memory

    def can_write(self, array: Any) -> bool:
        return bool(array.is_contiguous() and not array.is_neg() and not array.requires_grad)

    def note_write(self, array: Any) -> None:
        # Autograd then refuses a backward pass that needs the old values.
        if not array.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(array)

    def give(self, array: _core.Array) -> Any:
        tensor = None if array.is_cpu else _core.tensor_of(array)
        return sys.modules["torch"]._C._from_dlpack(array.capsule()) if tensor is None else tensor


_torch_device = cache(to_device)


def _torch_module(device: _core.Device) -> Any:
    return getattr(sys.modules["torch"], "cuda" if device.is_cuda else "xpu")


@cache
def _torch_dtypes() -> dict[Any, int]:
    torch = sys.modules["torch"]
    return {getattr(torch, name, None): i for i, name in enumerate(_core.dtype_names())}


@cache
def torch_memory_error() -> type[MemoryError]:
    """A `MemoryError` that handlers of PyTorch's own error catch too."""
    bases = MemoryError, sys.modules["torch"].cuda.OutOfMemoryError
    return type("OutOfMemoryError", bases, {"__reduce__": lambda self: (MemoryError, self.args)})


def torch_stream_of(stream: Any, device: _core.Device) -> _core.Stream:
    """Our form of a stream of PyTorch's, for use only while that is the current one."""
    if device.is_cuda:
        return _core.with_torch_memory(_core.Stream.cuda(stream.cuda_stream, device.index, stream))
    return _core.with_torch_memory(_core.Stream.sycl(stream.sycl_queue))


@cache
def _stream_reader(device: _core.Device) -> Callable[[], tuple[_core.Stream, Any]]:
    """Asks PyTorch for the handle alone: its stream objects take microseconds to make."""
    index, kind = device.index, "cuda" if device.is_cuda else "xpu"
    _torch_module(device).init()
    current_handle = getattr(sys.modules["torch"]._C, f"_{kind}_getCurrentRawStream")

    @lru_cache(maxsize=256)
    def with_handle(_handle: int) -> tuple[_core.Stream, Any]:
        stream = _torch_module(device).current_stream(index)
        return torch_stream_of(stream, device), stream

    return lambda: with_handle(current_handle(index))


class CuPy(Library):
    """CuPy, on its current stream."""

    def current_stream(self, device: _core.Device) -> _core.Stream:
        stream = sys.modules["cupy"].cuda.get_current_stream(device.index)
        return _core.Stream.cuda(stream.ptr, device.index, stream)

    def take(self, array: Any, name: str, call: "Call") -> object:
        with array.device:
            contiguous = array if array.flags.c_contiguous else array.copy(order="C")
            return super().take(contiguous, name, call)

    def can_write(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def give(self, array: _core.Array) -> Any:
        if array.is_cpu:
            return array.numpy()
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(array.device.index):
            return cupy.from_dlpack(DeviceArray(array))


class Open3D(Library):
    """`open3d.core.Tensor`, which works on the default stream."""

    def give(self, array: _core.Array) -> Any:
        capsule = array.capsule() if array.is_cpu else DeviceArray(array).__dlpack__()
        return sys.modules["open3d"].core.Tensor.from_dlpack(capsule)


DLPACK = Library()
NUMPY = NumPy()
TORCH = PyTorch()
CUPY = CuPy()
OPEN3D = Open3D()

_ARRAY_TYPES = (
    ("numpy", "ndarray", NUMPY),
    ("torch", "Tensor", TORCH),
    ("cupy", "ndarray", CUPY),
    ("open3d.core", "Tensor", OPEN3D),
)
_BY_TYPE: dict[type, Library] = {}


def library_of(array: Any) -> Library:
    """The library that the array belongs to."""
    if (library := _BY_TYPE.get(type(array))) is not None:
        return library
    for module, name, library in _ARRAY_TYPES:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return _BY_TYPE.setdefault(type(array), library)
    return DLPACK if hasattr(array, "__dlpack__") else NUMPY
