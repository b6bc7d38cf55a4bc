"""Devices, streams and threads."""

import sys
from functools import cache
from typing import Any

from voxnear import _core
from voxnear._arrays import pending
from voxnear._arrays.arguments import integer

CPU = _core.Device.parse("cpu")


@cache
def _parse(name: str) -> _core.Device:
    if name in ("cpu", "cpu:0"):
        return CPU
    return _core.Device.parse(name.replace("xpu", "sycl", 1) if name.startswith("xpu") else name)


def _current(kind: str) -> _core.Device:
    """The caller's current device. PyTorch may not have told the driver its own yet."""
    module = getattr(sys.modules.get("torch"), kind, None)
    if module is not None and module.is_initialized():
        return _parse(f"{kind}:{module.current_device()}")
    return _core.Device.parse("cuda" if kind == "cuda" else "sycl")


def to_device(device: Any) -> _core.Device:
    """A device from its name or a `torch.device`. "cuda" is the caller's current one."""
    if isinstance(device, _core.Device):
        return device
    if not isinstance(device, str) and not hasattr(device, "type"):
        raise TypeError(f"device must be a name such as 'cpu' or 'cuda:0', but is {device!r}")
    name = str(device)
    return _current(name) if name in ("cuda", "xpu") else _parse(name)


def devices() -> list[str]:
    """The names of the usable devices, "cpu" first."""
    return [device.name for device in _core.devices()]


def describe(device: str) -> str:
    """The hardware's own name. Raises a `DeviceError` that says why if the device is not usable."""
    return _core.describe(to_device(device))


def set_num_threads(n: int) -> None:
    """Bounds each CPU call to `n` threads. 0 restores the default, one for each usable core."""
    _core.set_num_threads(integer(n, "n", bits=32))


def get_num_threads() -> int:
    """The most threads that a CPU call uses."""
    return _core.get_num_threads()


def release_memory(device: str) -> None:
    """Returns the unused memory of voxnear's own pool on this device to the system."""
    pending.drop_finished()
    _core.release_memory(to_device(device))


class Stream:
    """A new CUDA stream or SYCL queue on `device`, to pass as `stream=`.

    `in_order=False` makes a SYCL queue that runs out of order. PyTorch's and CuPy's streams can be
    passed to calls as they are.
    """

    def __init__(self, device: str, *, in_order: bool = True) -> None:
        self._stream = _core.Stream.create(to_device(device), bool(in_order))

    @classmethod
    def default(cls, device: str) -> "Stream":
        """The stream that calls on NumPy arrays use when they name none."""
        stream = cls.__new__(cls)
        stream._stream = _core.Stream.of(to_device(device))
        return stream

    @property
    def device(self) -> str:
        """The name of the stream's device."""
        return self._stream.device.name

    @property
    def handle(self) -> int:
        """The `cudaStream_t`, or the address of the `sycl::queue`."""
        return self._stream.handle

    def synchronize(self) -> None:
        """Blocks until all work on the stream has finished."""
        self._stream.synchronize()
