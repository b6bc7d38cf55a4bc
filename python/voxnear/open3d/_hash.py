"""`open3d.core.HashMap` and `HashSet`."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from voxnear._arrays.call import Array
from voxnear._structures import hash as _hash
from voxnear.open3d._arrays import answers_in_kind, device_name, element_type, module_of, plain

_Self = TypeVar("_Self", bound="_Container")


def _shape(shape: Any) -> tuple[int, ...]:
    return (shape,) if isinstance(shape, int) else tuple(shape)


def _rows(array: Array, shape: Sequence[int]) -> Array:
    """Open3D looks only at the size of a row. The table refuses one of another size."""
    array = plain(array)
    fits = array.ndim > 0 and np.prod(array.shape[1:]) == np.prod(shape)
    return array.reshape(len(array), *shape) if fits else array


def _masked(slots: Array, masks: Array) -> tuple[Array, Array]:
    return module_of(slots).where(masks, slots, 0), masks


class _Container:
    """What the two share. A "buffer index" is a slot, and keeps its key when the table grows."""

    _table: Any
    _kind: type[_hash.HashMap] | type[_hash.HashSet]

    @classmethod
    def _around(cls: type[_Self], table: Any) -> _Self:
        container = cls.__new__(cls)
        container._table = table
        return container

    @staticmethod
    def _options(capacity: int, dtype: Any, shape: Any, device: Any) -> dict[str, Any]:
        return {
            "key_dim": int(np.prod(_shape(shape))),
            "key_dtype": element_type(dtype, "key_dtype"),
            "capacity": capacity,
            "device": device_name(device),
        }

    def _keys(self, keys: Array) -> Array:
        return _rows(keys, [self._table.key_dim])

    @answers_in_kind
    def find(self, keys: Array) -> tuple[Array, Array]:
        """Buffer indices, 0 where the mask is false, and the mask of keys that are there."""
        slots = self._table.find(self._keys(keys))
        return _masked(slots, slots >= 0)

    @answers_in_kind
    def erase(self, keys: Array) -> Array:
        """The mask of rows that erased an entry."""
        return self._table.erase(self._keys(keys))

    @answers_in_kind
    def active_buf_indices(self) -> Array:
        """The buffer indices in use, ascending."""
        return self._table.active_slots()

    @answers_in_kind
    def key_tensor(self) -> Array:
        """A `[capacity, key elements]` view."""
        return self._table.keys

    def size(self) -> int:
        """The number of keys."""
        return len(self._table)

    def capacity(self) -> int:
        """The number of buffer indices."""
        return int(self._table.capacity)

    def reserve(self, capacity: int) -> None:
        """Makes room for `capacity` keys. Never shrinks."""
        self._table.reserve(capacity)

    def clone(self: _Self) -> _Self:
        """An independent copy."""
        return self.to(self._table.device, copy=True)

    def to(self: _Self, device: Any, copy: bool = False) -> _Self:
        """A copy on `device`, or this container if it is there already and `copy` is off."""
        name = device_name(device)
        if name == self._table.device and not copy:
            return self
        moved = self._around(self._table.to(name))
        if "_tensor_device" in vars(self):
            vars(moved)["_tensor_device"] = moved.device
        return moved

    def cpu(self: _Self) -> _Self:
        """The container on the CPU."""
        return self.to("cpu")

    def cuda(self: _Self, device_id: int = 0) -> _Self:
        """The container on a CUDA device."""
        return self.to(f"cuda:{device_id}")

    def save(self, file_name: str | os.PathLike[str]) -> None:
        """Writes a file that Open3D can load. ".npz" is appended if it is missing."""
        name = os.fspath(file_name)
        self._table.save(name if name.endswith(".npz") else f"{name}.npz")

    @classmethod
    def load(cls: type[_Self], file_name: str | os.PathLike[str]) -> _Self:
        """Reads a file of ours or of Open3D, onto the CPU."""
        return cls._around(cls._kind.load(file_name))

    @property
    def device(self) -> str:
        """Such as "CPU:0"."""
        return "CPU:0" if self.is_cpu else str(self._table.device).upper()

    @property
    def is_cpu(self) -> bool:
        """Whether the container is on the CPU."""
        return bool(self._table.device == "cpu")

    @property
    def is_cuda(self) -> bool:
        """Whether the container is on a CUDA device."""
        return bool(self._table.device.startswith("cuda"))


class HashSet(_Container):
    """A set of keys of 1 to 6 integers."""

    _kind = _hash.HashSet

    def __init__(
        self, init_capacity: int, key_dtype: Any, key_element_shape: Any, device: Any = "CPU:0"
    ) -> None:
        self._table = _hash.HashSet(
            **self._options(init_capacity, key_dtype, key_element_shape, device)
        )

    @answers_in_kind
    def insert(self, keys: Array) -> tuple[Array, Array]:
        """Buffer indices, 0 where the mask is false, and the mask of rows that made an entry."""
        return _masked(*self._table.insert(self._keys(keys)))


class HashMap(_Container):
    """A map with one value array, or with several if it is given a list of types and of shapes."""

    _kind = _hash.HashMap

    def __init__(
        self,
        init_capacity: int,
        key_dtype: Any,
        key_element_shape: Any,
        value_dtype: Any = None,
        value_element_shape: Any = None,
        device: Any = "CPU:0",
        *,
        value_dtypes: Sequence[Any] | None = None,
        value_element_shapes: Sequence[Any] | None = None,
    ) -> None:
        dtypes = value_dtype if value_dtypes is None else value_dtypes
        shapes = value_element_shape if value_element_shapes is None else value_element_shapes
        if dtypes is None or shapes is None:
            raise TypeError("a HashMap needs value_dtype and value_element_shape")
        if not isinstance(dtypes, (list, tuple)):
            dtypes, shapes = [dtypes], [shapes]
        if len(dtypes) != len(shapes):
            raise ValueError(f"there are {len(dtypes)} value types, but {len(shapes)} shapes")
        values = {
            f"value_{i:03d}": (element_type(dtype, "value_dtype"), _shape(shape))
            for i, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True))
        }
        options = self._options(init_capacity, key_dtype, key_element_shape, device)
        self._table = _hash.HashMap(values=values, **options)

    @answers_in_kind
    def insert(
        self, keys: Array, values: Any = None, *, list_values: Sequence[Array] | None = None
    ) -> tuple[Array, Array]:
        """Buffer indices, 0 where the mask is false, and the mask of rows that made an entry."""
        given = values if list_values is None else list_values
        arrays = given if isinstance(given, (list, tuple)) else [given]
        buffers = self._table.values
        if given is None or len(arrays) != len(buffers):
            count = 0 if given is None else len(arrays)
            raise ValueError(f"the map has {len(buffers)} value arrays, but {count} were given")
        rows = {
            name: _rows(array, buffer.shape[1:])
            for (name, buffer), array in zip(buffers.items(), arrays, strict=True)
        }
        return _masked(*self._table.insert(self._keys(keys), rows))

    @answers_in_kind
    def activate(self, keys: Array) -> tuple[Array, Array]:
        """Like `insert`, with new values of zero."""
        return _masked(*self._table.insert(self._keys(keys)))

    @answers_in_kind
    def value_tensors(self) -> list[Array]:
        """Writable `[capacity, ...]` views."""
        return list(self._table.values.values())

    def value_tensor(self, value_buffer_id: int = 0) -> Array:
        """One of `value_tensors`."""
        return self.value_tensors()[value_buffer_id]
