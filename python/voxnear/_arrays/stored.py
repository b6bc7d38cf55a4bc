"""What every reader of pickles and files shares."""

from voxnear import _core
from voxnear._arrays.device import CPU, to_device
from voxnear._warnings import warn


def check_version(version: int, newest: int, what: str) -> None:
    """Refuses a format that is newer than this code."""
    if version > newest:
        raise _core.FormatError(
            f"{what} was stored in format {version} by a newer voxnear; "
            f"this one reads up to {newest}"
        )


def is_usable(device: _core.Device) -> bool:
    """Whether this machine has the device."""
    try:
        _core.Stream.of(device)
    except _core.DeviceError:
        return False
    return True


def restore_device(name: str) -> _core.Device:
    """A pickled object's device, or the CPU if this machine lacks that."""
    device = to_device(name)
    if is_usable(device):
        return device
    warn(f"{name} is not usable, so an object pickled there is on the CPU")
    return CPU
