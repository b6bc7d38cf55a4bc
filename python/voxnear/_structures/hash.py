"""Bulk maps and sets over small integer vectors."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from voxnear import _core
from voxnear._arrays.arguments import dtype_name, integer
from voxnear._arrays.call import Array, Call, Source
from voxnear._arrays.device import to_device
from voxnear._arrays.device_array import DeviceArray
from voxnear._arrays.libraries import DLPACK
from voxnear._arrays.points import Leading, flattened, shaped
from voxnear._arrays.stored import check_version, restore_device
from voxnear._structures import hash_files
from voxnear._structures.hash_files import Contents

_Self = TypeVar("_Self", bound="_HashTable")
_Specs = list[tuple[str, str, list[int]]]


class Insertion(NamedTuple):
    """Every row's slot, new or old, and whether the row is the first of a new key."""

    slots: Array
    inserted: Array


class HashItems(NamedTuple):
    """A copy of what a table holds, by ascending slot."""

    slots: Array
    keys: Array
    values: dict[str, Array]


class _Views(Mapping[str, Array]):
    """Assigning to a name writes into its view, so that `values[name] += 1` works."""

    def __init__(self, views: dict[str, Array]) -> None:
        self._views = views

    def __getitem__(self, name: str) -> Array:
        return self._views[name]

    def __setitem__(self, name: str, rows: Array) -> None:
        view = self._views[name]
        if rows is view:
            return
        if isinstance(view, DeviceArray):
            raise TypeError(
                f"values[{name!r}] is on {view.device}, so it cannot be assigned to; write to it"
                " through DLPack, or call insert with overwrite=True"
            )
        view[...] = rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return repr(self._views)


def _named(values: Any, what: str) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise TypeError(f"values must map names to {what}, but is a {type(values).__name__}")
    for name in values:
        if not isinstance(name, str):
            raise TypeError(f"the names in values must be strings, but one is {name!r}")
        try:
            name.encode()
        except UnicodeEncodeError:
            raise ValueError(f"the names in values must be Unicode, but one is {name!r}") from None
    return values


def _spec(name: str, spec: Any) -> tuple[str, str, list[int]]:
    label = f"values[{name!r}]"
    dtype, shape = spec if isinstance(spec, (tuple, list)) and len(spec) == 2 else (spec, ())
    dtype = dtype_name(dtype, label)
    if dtype == "bfloat16":
        raise TypeError(f"{label} cannot be bfloat16, which NumPy lacks; keep its bits as uint16")
    extents = shape if isinstance(shape, (tuple, list)) else (shape,)
    shape = [integer(extent, f"the shape of {label}") for extent in extents]
    if any(extent < 0 for extent in shape):
        raise ValueError(f"the shape of {label} must not be negative, but is {tuple(shape)}")
    return name, dtype, shape


def _options(key_dim: int, key_dtype: Any, capacity: int, device: Any) -> _core.HashOptions:
    return _core.HashOptions(
        integer(key_dim, "key_dim", bits=32),
        dtype_name(key_dtype, "key_dtype"),
        integer(capacity, "capacity"),
        device,
    )


def _own_call(device: _core.Device, stream: Any = None) -> Call:
    """A call with no array argument: it answers on the table's device."""
    return Call(device, Source(DLPACK, device), stream)


class _HashTable:
    """What `HashMap` and `HashSet` share."""

    _table: _core.HashMap
    _specs: _Specs

    def _create(
        self, key_dim: int, key_dtype: Any, specs: _Specs, capacity: int, device: Any, stream: Any
    ) -> None:
        with _own_call(to_device(device), stream) as call:
            options = _options(key_dim, key_dtype, capacity, call.device)
            self._table = _core.HashMap.create(specs, options, call.stream)
        self._specs = specs

    def _call(self, keys: Array, stream: Any) -> Call:
        return Call(self._table.device, Source.of(keys), stream)

    def _keys(self, call: Call, keys: Array) -> tuple[Any, Leading]:
        array: Any = call.array(keys, "keys")
        if (
            array.ndim in (0, 2)
            or array.shape[-1] != self.key_dim
            or array.ndim == self.key_dim == 1
        ):
            return array, None
        leading = tuple(array.shape[:-1])
        return flattened(array, "keys", leading), leading

    def _insert(self, keys: Array, values: Any, overwrite: bool, stream: Any) -> Insertion:
        with self._call(keys, stream) as call:
            taken, leading = self._keys(call, keys)
            dtypes = {name: dtype for name, dtype, _ in self._specs}
            rows = {}
            for name, array in _named(values, "arrays").items():
                label = f"values[{name!r}]"
                rows[name] = flattened(call.array(array, label, dtypes.get(name)), label, leading)
            result = self._table.insert(taken, rows, bool(overwrite), call.stream)
            return Insertion(*(call.result(shaped(array, leading)) for array in result))

    def __len__(self) -> int:
        return self._table.size()

    def __repr__(self) -> str:
        values = {name: (dtype, tuple(shape)) for name, dtype, shape in self._specs}
        return (
            f"<{type(self).__name__} of {len(self)} keys of {self.key_dim} x {self.key_dtype}"
            f"{f' with values {values}' if values else ''} on {self.device}>"
        )

    @property
    def device(self) -> str:
        """The name of the table's device."""
        return self._table.device.name

    @property
    def key_dim(self) -> int:
        """The number of elements in a key."""
        return self._table.key_dim

    @property
    def key_dtype(self) -> str:
        """NumPy's name for their type."""
        return self._table.key_dtype

    @property
    def capacity(self) -> int:
        """The number of slots."""
        return self._table.capacity()

    @property
    def nbytes(self) -> int:
        """The bytes of device memory that the table holds."""
        return self._table.nbytes()

    @property
    def keys(self) -> Array:
        """A `[capacity, key_dim]` view, not to be written. It follows the table until growth."""
        with _own_call(self._table.device) as call:
            return call.view(self._table.keys())

    def find(self, keys: Array, *, check: bool = True, stream: Any = None) -> Array:
        """The slot of each of the `keys`, or -1.

        Keys of a wider type than the table's are checked against its range, which takes a wait.
        With `check=False`, a key outside the range is a miss.
        """
        with self._call(keys, stream) as call:
            taken, leading = self._keys(call, keys)
            return call.result(shaped(self._table.find(taken, bool(check), call.stream), leading))

    def erase(self, keys: Array, *, stream: Any = None) -> Array:
        """Frees the keys' slots. The result is true at the first row of each key that was there."""
        with self._call(keys, stream) as call:
            taken, leading = self._keys(call, keys)
            return call.result(shaped(self._table.erase(taken, call.stream), leading))

    def active_slots(self, *, stream: Any = None) -> Array:
        """The slots in use, ascending, on the table's device."""
        with _own_call(self._table.device, stream) as call:
            return call.result(self._table.active_slots(call.stream))

    def items(self, *, stream: Any = None) -> HashItems:
        """A copy of the slots in use with their keys and values, on the table's device."""
        with _own_call(self._table.device, stream) as call:
            slots, keys, values = self._table.items(call.stream)
            rows = {name: call.result(values[name]) for name, _, _ in self._specs}
            return HashItems(call.result(slots), call.result(keys), rows)

    def reserve(self, n: int, *, stream: Any = None) -> None:
        """Makes room for `n` keys. Never shrinks."""
        with _own_call(self._table.device, stream) as call:
            self._table.reserve(integer(n, "n"), call.stream)

    def clear(self, *, stream: Any = None) -> None:
        """Erases every key, and keeps the memory."""
        with _own_call(self._table.device, stream) as call:
            self._table.clear(call.stream)

    def record_use(self, stream: Any) -> None:
        """Orders the table's later changes after the work on its views that is now on `stream`."""
        with _own_call(self._table.device, stream) as call:
            self._table.record_use(call.stream)

    def to(self: _Self, device: Any, *, stream: Any = None) -> _Self:
        """An independent copy on `device`, with the same slots."""
        target = to_device(device)
        copy = type(self).__new__(type(self))
        with _own_call(self._table.device if target.is_cpu else target, stream) as call:
            copy._table = self._table.to(target, call.stream)
        copy._specs = self._specs
        return copy

    def clone(self: _Self, *, stream: Any = None) -> _Self:
        """An independent copy on the same device."""
        return self.to(self._table.device, stream=stream)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an `.npz` file to `path`, whole or not at all. Open3D can load it too."""
        hash_files.write(path, self._contents())

    @classmethod
    def load(
        cls: type[_Self], path: str | os.PathLike[str], *, device: Any = "cpu", stream: Any = None
    ) -> _Self:
        """Reads the file at `path`, which `save` or Open3D wrote.

        Open3D's arrays get the names "value_000" and so on.

        Raises:
            FormatError: the file is cut, corrupt, or of a newer version.
            OSError: the system refuses the file.
        """
        with _own_call(to_device(device), stream) as call:
            contents = hash_files.read(path)
            table = cls.__new__(cls)
            with hash_files.blaming(path):
                table._restore(contents, call)
        return table

    def _contents(self) -> Contents:
        slots, keys, values = self._table.items(_core.Stream())
        rows = {name: values[name].to_host().numpy() for name, _, _ in self._specs}
        return Contents(slots.to_host().numpy(), keys.to_host().numpy(), rows)

    def _restore(self, contents: Contents, call: Call, capacity: int = 0) -> None:
        slots, keys, values = contents
        rows = {name: call.array(array, name) for name, array in _named(values, "arrays").items()}
        self._specs = [
            _spec(name, (array.dtype, array.shape[1:])) for name, array in values.items()
        ]
        self._table = _core.HashMap.from_items(
            call.array(slots, "slots"),
            call.array(keys, "keys"),
            rows,
            self._specs,
            _options(keys.shape[1], keys.dtype, capacity, call.device),
            call.stream,
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {"version": hash_files.VERSION, "device": self.device, "capacity": self.capacity}
        return state | self._contents()._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], hash_files.VERSION, f"this {type(self).__name__}")
        with _own_call(restore_device(state["device"])) as call:
            contents = Contents(state["slots"], state["keys"], state["values"])
            self._restore(contents, call, state["capacity"])


class HashMap(_HashTable):
    """A map from keys of 1 to 6 integers to rows of any number of value arrays.

    Calls take many `keys` at once: `[..., key_dim]`, or `[N]` if `key_dim` is 1, of int16, int32 or
    int64. Results have their leading axes. A key's slot is its row in `keys` and in each of
    `values`, and stays the same until the key is erased.

    Args:
        key_dim: the integers in a key.
        key_dtype: their type in the table: int16, int32 or int64.
        values: each array's name, and `(dtype, row shape)` or a dtype for one number a key.
        capacity: the keys that the table takes before it first grows.

    Examples:
        >>> table = voxnear.HashMap(key_dim=2, values={"weight": "float32"})
        >>> table.insert([[3, 4], [0, 7], [3, 4]], {"weight": [1, 2, 3]}).slots.tolist()
        [0, 1, 0]
        >>> table.values["weight"][table.find([[0, 7]])].tolist()
        [2.0]
    """

    def __init__(
        self,
        key_dim: int = 3,
        key_dtype: Any = "int32",
        values: Mapping[str, Any] | None = None,
        capacity: int = 0,
        device: Any = "cpu",
        *,
        stream: Any = None,
    ) -> None:
        specs = [_spec(name, spec) for name, spec in _named(values, "(dtype, shape)").items()]
        self._create(key_dim, key_dtype, specs, capacity, device, stream)

    @property
    def values(self) -> _Views:
        """Writable `[capacity, ...]` views by name. They follow the table until that grows."""
        with _own_call(self._table.device) as call:
            views = {name: call.view(self._table.values(name)) for name, _, _ in self._specs}
        return _Views(views)

    def insert(
        self,
        keys: Array,
        values: Mapping[str, Array] | None = None,
        *,
        overwrite: bool = False,
        stream: Any = None,
    ) -> Insertion:
        """Gives new keys the lowest free slots, in order of first appearance.

        Among equal keys the first row gives the values. An old key keeps its own unless `overwrite`
        is set. A new key's rows are zero in the arrays that `values` leaves out.
        """
        return self._insert(keys, values, overwrite, stream)


class HashSet(_HashTable):
    """A set of keys of 1 to 6 integers, each with a slot.

    It is a `HashMap` without values, and takes the same `key_dim`, `key_dtype` and `capacity`.
    """

    def __init__(
        self,
        key_dim: int = 3,
        key_dtype: Any = "int32",
        capacity: int = 0,
        device: Any = "cpu",
        *,
        stream: Any = None,
    ) -> None:
        self._create(key_dim, key_dtype, [], capacity, device, stream)

    def insert(self, keys: Array, *, stream: Any = None) -> Insertion:
        """Gives new keys the lowest free slots, in order of first appearance."""
        return self._insert(keys, None, False, stream)

    def _restore(self, contents: Contents, call: Call, capacity: int = 0) -> None:
        if contents.values:
            raise ValueError("it has values, which a HashSet would lose; use HashMap.load")
        super()._restore(contents, call, capacity)
