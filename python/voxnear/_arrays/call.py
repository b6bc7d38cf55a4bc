"""One call's arrays and stream: the only path between users' arrays and the bindings.

A method reads::

    with Call(self._device, Source.of(queries), stream) as call:
        result = self._index.count(call.array(queries, "queries"), call.stream)
        return call.result(result)
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxnear import _core
from voxnear._arrays import pending
from voxnear._arrays.device import CPU, Stream, to_device
from voxnear._arrays.device_array import DeviceArray
from voxnear._arrays.libraries import (
    CUPY,
    DLPACK,
    NUMPY,
    OPEN3D,
    TORCH,
    Library,
    library_of,
    torch_memory_error,
    torch_stream_of,
)
from voxnear._arrays.stored import is_usable

# An array of NumPy, PyTorch, CuPy or another DLPack producer.
Array = Any

_NO_STREAM = _core.Stream()


class Source(NamedTuple):
    """The library and memory of an array, and so of the results that answer it.

    An object keeps the one of its source data, for calls that have no array argument.
    """

    library: Library
    device: _core.Device

    @staticmethod
    def of(array: Array) -> "Source":
        """The source of a user's array."""
        library = library_of(array)
        if library is NUMPY:
            return HOST
        return (
            _torch_source(array.device)
            if library is TORCH
            else Source(library, library.device(array))
        )

    def moved_to(self, device: _core.Device) -> "Source":
        """The source of an object after `.to(device)`: NumPy stays on the host, others follow."""
        if self.library is NUMPY or device == self.device:
            return self
        if self.library is TORCH and (device.is_cpu or device.is_cuda):
            return Source(TORCH, device)
        return HOST if device.is_cpu else Source(DLPACK, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_source, (_LIBRARY_NAMES[self.library], self.device.name)


HOST = Source(NUMPY, CPU)


@cache
def _torch_source(device: Any) -> Source:
    return Source(TORCH, to_device(device))


# Pickles hold these names, and that of `_restore_source` at the top of the package.
_LIBRARY_NAMES = {NUMPY: "numpy", TORCH: "torch", CUPY: "cupy", OPEN3D: "open3d", DLPACK: "dlpack"}


def _restore_source(library: str, device: str) -> Source:
    """A pickled source. It falls back to NumPy without its library, and the CPU without its GPU."""
    try:
        if library in ("torch", "cupy", "open3d"):
            __import__(library)
    except ImportError:
        return HOST
    by_name = {name: known for known, name in _LIBRARY_NAMES.items()}
    source = Source(by_name[library], to_device(device))
    return source if is_usable(source.device) else source.moved_to(CPU)


_named_torch_stream = lru_cache(maxsize=256)(torch_stream_of)


def _foreign_stream(stream: Any, device: _core.Device) -> _core.Stream:
    if isinstance(stream, Stream):
        return stream._stream
    if device.is_cpu:
        raise ValueError(f"stream must be None for a call on the CPU, but is {stream!r}")
    if not device.is_cuda:
        if hasattr(stream, "sycl_queue"):
            return _core.Stream.sycl(stream.sycl_queue)
    elif isinstance(stream, int) and not isinstance(stream, bool):
        return _core.Stream.cuda(stream, device.index, None)
    elif hasattr(stream, "__cuda_stream__"):
        return _core.Stream.cuda(stream.__cuda_stream__()[1], device.index, stream)
    elif hasattr(stream, "cuda_stream") or hasattr(stream, "ptr"):
        handle = stream.cuda_stream if hasattr(stream, "cuda_stream") else stream.ptr
        return _core.Stream.cuda(handle, device.index, stream)
    raise TypeError(f"stream must be a stream or queue of {device.name}, but is {stream!r}")


def _cast_list(given: Array, name: str, dtype: str) -> Array:
    if np.dtype(dtype).kind == "f":
        return given.astype(dtype)
    if given.dtype.kind == "f" and given.size > 0:
        return given  # the bindings refuse it by name
    cast = given.astype(dtype)
    if (misfits := given[cast != given]).size > 0:
        raise ValueError(f"{name} must fit in {dtype}, but holds {misfits[0]}")
    return cast


class Call:
    """A call that runs on `device` and answers in the manner of `source`."""

    __slots__ = (
        "_outputs",
        "_torch_scope",
        "device",
        "in_flight",
        "owners",
        "source",
        "stream",
        "torch_stream",
    )

    def __init__(self, device: _core.Device, source: Source, stream: Any = None) -> None:
        self.device = device
        self.source = source
        # Owners of memory that must live until the call returns, or until its work is done.
        self.owners: list[object] = []
        self.in_flight: list[object] = []
        # PyTorch's form of the stream, if it is one of PyTorch's and current during the call.
        self.torch_stream: Any = None
        self._outputs: tuple[_core.Array, ...] = ()
        self._torch_scope: Any = None
        if stream is None and device.is_cpu:
            self.stream = _NO_STREAM
            return
        library = source.library if source.device == device else DLPACK
        if stream is None:
            if library is TORCH:
                self.stream, self.torch_stream = TORCH.streams(device)
            else:
                self.stream = library.current_stream(device)
        elif library is TORCH and TORCH.is_stream(stream, device):
            self._torch_scope = TORCH.make_current(stream, device)
            self.stream, self.torch_stream = _named_torch_stream(stream, device), stream
        else:
            self.stream = _foreign_stream(stream, device)

    @classmethod
    def build(cls, data: Array, device: Any, stream: Any) -> "Call":
        """A call that makes an object from `data`, on the data's device unless one is named."""
        source = Source.of(data)
        return cls(source.device if device is None else to_device(device), source, stream)

    def __enter__(self) -> "Call":
        if self._torch_scope is not None:
            self._torch_scope.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._torch_scope is not None:
            self._torch_scope.__exit__(kind, error, traceback)
        if self.stream is _NO_STREAM:
            return
        for output in self._outputs:
            output.record_write(self.stream)
        if self.in_flight or pending.held:
            pending.hold(self.in_flight, self.stream)
        if kind is MemoryError and error is not None and self.source.library is TORCH:
            raise torch_memory_error()(*error.args) from None

    def array(self, array: Array, name: str, list_dtype: str | None = None) -> object:
        """A user's array as an argument for the bindings.

        Nested lists have no element type of their own, and take `list_dtype` if they fit it.
        """
        if array is None:
            raise TypeError(f"{name} must be an array, but is None")
        if list_dtype is not None and isinstance(array, (list, tuple)):
            return _cast_list(np.asarray(self.array(array, name)), name, list_dtype)
        return library_of(array).take(array, name, self)

    def operand(self, array: Array, name: str) -> object:
        """Like `array`, and quicker for a tensor, which is taken as PyTorch's own operators take
        it: if another stream allocated it, the caller must keep it alive or call `record_stream`.
        """
        if self.torch_stream is None or Source.of(array) is not self.source:
            return self.array(array, name)
        return TORCH.borrow(array, name, self)[1]

    def optional(self, array: Array | None, name: str) -> object | None:
        """Like `array`, for an argument that may be None."""
        return None if array is None else self.array(array, name)

    def output(self, array: Array, name: str) -> object:
        """A user's array that the call writes to."""
        library = library_of(array)
        if not library.can_write(array):
            raise ValueError(f"{name} must be a contiguous, writable array")
        library.note_write(array)
        if isinstance(array, DeviceArray) and array._array.device == self.device:
            self._outputs += (array._array,)
        return self.array(array, name)

    def result(self, array: _core.Array) -> Array:
        """A new array from the bindings, in the library and memory of the call's source."""
        library, device = self.source
        if device is CPU:
            return library.give(array if array.is_cpu else array.to_host())
        if array.device != device:
            array = array.to_host()
            if not device.is_cpu:
                array = _core.copy_of(array, device, library.current_stream(device))
        elif (
            self.torch_stream is None
            and device != self.device
            and library is not DLPACK
            and not device.is_cpu
        ):
            # From another device it arrives on the default stream, and would be freed in its order.
            stream, arrived = library.current_stream(device), array
            array = _core.copy_of(arrived, device, stream)
            arrived.record_use(stream)
        return library.give(array)

    def view(self, array: _core.Array) -> Array:
        """An object's own memory, never copied: in the source's library if that is there too."""
        library = self.source.library if self.source.device == array.device else DLPACK
        array.make_ready_on(self.stream)
        return library.give(array)
