"""A Dask graph, written a task at a time, and the exchange of pieces between its tasks."""

import math
import operator
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import dask.array as da
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import NDArray

from voxnear import release_memory

Ref: TypeAlias = TaskRef
"""The result of a task, as an argument of others."""

Piece = tuple[NDArray[Any], ...]
"""Ascending int64 rows of the whole, and then arrays with an entry for each of them."""

Parcel = dict[tuple[int, int], Piece]
"""Pieces by their sender and their receiver."""

_FAN_IN = 16
# With more pieces than this for each sender and receiver, an exchange goes through relays.
_MOST_DIRECT_PIECES = 32


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task, after which voxnear keeps no freed memory, since Dask could not spill that."""
    result = function(*arguments)
    release_memory("cpu")
    return result


def _pick(parcel: Parcel, receivers: range) -> Parcel:
    return {route: piece for route, piece in parcel.items() if route[1] in receivers}


def _bundle(parcels: Iterable[Parcel]) -> Parcel:
    return {route: piece for parcel in parcels for route, piece in parcel.items()}


def unpack(parcels: Iterable[Parcel]) -> list[Piece]:
    """What one receiver got, in the order of the senders."""
    return [piece for _, piece in sorted(_bundle(parcels).items(), key=operator.itemgetter(0))]


class Graph:
    """The tasks of one call."""

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._inputs: list[Any] = []

    def _key(self, name: str) -> tuple[str, int]:
        return f"{name.strip('_')}-{self._token}", len(self._tasks)

    def blocks(self, array: Any) -> list[Ref]:
        """The chunks of an array that is cut along its rows alone."""
        self._inputs.append(array)
        return [TaskRef(key) for key in flatten(array.__dask_keys__())]

    def constant(self, value: Any) -> Ref:
        """A value that goes to each worker once, and not with every task."""
        key = self._key(type(value).__name__.lower())
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def add(self, function: Callable[..., Any], *arguments: Any) -> Ref:
        """A task. Its arguments are values, `Ref`s, or lists of those."""
        key = self._key(function.__name__)
        parsed = (List(*each) if type(each) is list and each else each for each in arguments)
        self._tasks[key] = Task(key, _run, function, *parsed)
        return TaskRef(key)

    def fold(self, combine: Callable[[Any, Any], Any], parts: Sequence[Ref]) -> Ref:
        """The parts as one, by tasks that each hold a few of them."""
        while len(parts) > 1:
            groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
            parts = [self.add(reduce, combine, list(group)) for group in groups]
        return parts[0]

    def exchange(
        self, parcels: Mapping[int, Ref], routes: Mapping[int, Sequence[int]]
    ) -> dict[int, list[Ref]]:
        """The parcels for each receiver, given each sender's parcel and its receivers.

        Each piece is a task, so that it moves alone. If n senders all have pieces for n receivers,
        relays collect from sqrt(n) senders for sqrt(n) receivers, which takes 2 n sqrt(n) tasks.
        """
        last = max((max(each, default=0) for each in routes.values()), default=0)
        ends = len(routes) + last + 1
        stops = [(parcels[sender], receivers) for sender, receivers in routes.items()]
        if sum(map(len, routes.values())) > _MOST_DIRECT_PIECES * ends:
            stops = self._relay(stops, math.isqrt(max(len(routes), last)) + 1)
        received = defaultdict(list)
        for parcel, receivers in stops:
            for to in receivers:
                is_alone = len(receivers) == 1
                received[to].append(
                    parcel if is_alone else self.add(_pick, parcel, range(to, to + 1))
                )
        return received

    def _relay(
        self, stops: list[tuple[Ref, Sequence[int]]], width: int
    ) -> list[tuple[Ref, Sequence[int]]]:
        relays: dict[Any, tuple[list[Ref], set[int]]] = defaultdict(lambda: ([], set()))
        for sender, (parcel, receivers) in enumerate(stops):
            for to in receivers:
                relays[sender // width, to // width][1].add(to)
            for group in {to // width for to in receivers}:
                part = self.add(_pick, parcel, range(group * width, (group + 1) * width))
                relays[sender // width, group][0].append(part)
        return [(self.add(_bundle, parts), sorted(to)) for parts, to in relays.values()]

    def _whole(self) -> tuple[str, HighLevelGraph]:
        name = f"voxnear-{self._token}-{len(self._tasks)}"
        return name, HighLevelGraph.from_collections(name, dict(self._tasks), self._inputs)

    def delayed(self, results: list[Ref]) -> Any:
        """The list of these small results, to be computed."""
        key = self.add(list, results).key
        name, graph = self._whole()
        return Delayed(key, graph, layer=name)

    def compute(self, results: list[Ref]) -> list[Any]:
        return list(self.delayed(results).compute())

    def arrays(
        self, blocks: Sequence[Ref], sizes: Sequence[float], like: Sequence[NDArray[Any]]
    ) -> list[Any]:
        """Dask arrays with rows as in `like`, from blocks that hold a chunk of each."""
        name, graph = self._whole()
        arrays = []
        for field, meta in enumerate(like):
            own = f"result-{uuid.uuid4().hex}"
            keys = [(own, chunk, *[0] * (meta.ndim - 1)) for chunk in range(len(blocks))]
            layer: dict[Any, Any] = {
                key: Task(key, operator.getitem, block, field)
                for key, block in zip(keys, blocks, strict=True)
            }
            whole = HighLevelGraph(
                {**graph.layers, own: layer}, {**graph.dependencies, own: {name}}
            )
            chunks = (tuple(sizes), *((extent,) for extent in meta.shape[1:]))
            arrays.append(da.Array(whole, own, chunks, meta=meta[:0]))
        return arrays
