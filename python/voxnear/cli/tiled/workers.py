"""The Dask cluster that a command runs on, and the size of the tiles that its workers hold."""

import argparse
import logging
import pkgutil
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import distributed
from dask.utils import parse_bytes
from distributed.comm.core import CommClosedError

import voxnear
from voxnear.cli.options import UsageError
from voxnear.dask._arguments import DEFAULT_ROWS

_MB = 1_000_000
_IDLE_BYTES = 250 * _MB  # a worker with its libraries, and the buffers of a reader and a writer
_GOOD_BYTES = 1000 * _MB  # with less for each, fewer workers with more threads do better
_WORKING_SHARE = 0.4  # of the rest; the remainder is for uneven tiles, and data that waits
_SMALLEST_TILE = 20_000  # below this, Dask's cost for each task outweighs the work

_LOCAL_SETTINGS = {
    # Room for about four tiles that wait. The rest spills, so a larger survey takes no more memory.
    "distributed.worker.memory.target": 1 / 16,
    # A worker that pauses with nothing left to spill would wait for ever.
    "distributed.worker.memory.pause": False,
    # Dask's default makes malloc fault in every array anew, for a fifth of the time. Each task ends
    # by returning what it has freed.
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def _budget(text: str) -> int:
    try:
        if any(map(str.isdigit, text)) and (size := parse_bytes(text)) > 0:
            return size
    except (ValueError, OverflowError):
        pass
    raise UsageError(f"argument --memory: must be a size such as 8GB, but is {text!r}")


def _tile_size(memory: int, threads: int, point_bytes: int, whose: str) -> int:
    """How many points a task may hold, on a worker that runs `threads` of them at once."""
    each = threads * point_bytes / _WORKING_SHARE
    size = int((memory - _IDLE_BYTES) / each)
    if size < _SMALLEST_TILE:
        least = int(_IDLE_BYTES + _SMALLEST_TILE * each) // _MB + 1
        raise ValueError(f"{whose} is too small for any tile; this job needs at least {least}MB")
    return min(size, DEFAULT_ROWS)


def _start(stack: ExitStack, memory: int, point_bytes: int, whose: str) -> tuple[Any, int]:
    threads = voxnear.get_num_threads()
    least = max(_GOOD_BYTES, _IDLE_BYTES + 2 * _SMALLEST_TILE * point_bytes / _WORKING_SHARE)
    count = max(1, min(threads, int(memory // least)))
    size = _tile_size(memory // count, 1, point_bytes, whose)
    stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
    cluster = distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        memory_limit=memory // count,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL + 1,
        preload=[f"import voxnear\nvoxnear.set_num_threads({threads // count})"],
    )
    return stack.enter_context(distributed.Client(stack.enter_context(cluster))), size


def _check_versions(client: Any) -> None:
    """Refuses a cluster that could not load the tasks, or would run other code for them."""
    ask = pkgutil.resolve_name, "voxnear:__version__"
    answers = client.run(*ask, on_error="return")
    found = {f"the worker {name}": answer for name, answer in answers.items()}
    try:
        found["the scheduler"] = client.run_on_scheduler(*ask)
    except ImportError as error:
        found["the scheduler"] = error
    for who, version in found.items():
        if version != voxnear.__version__ and not isinstance(version, OSError):  # it may have left
            has = f"has {version}" if isinstance(version, str) else f"says: {version}"
            raise ImportError(f"every machine needs voxnear {voxnear.__version__}, but {who} {has}")


def _join(stack: ExitStack, address: str, memory: int | None, point_bytes: int) -> tuple[Any, int]:
    seconds = dask.config.get("distributed.comm.timeouts.connect")
    try:
        client = stack.enter_context(distributed.Client(address))
    except ValueError as error:
        raise UsageError(f"argument --scheduler: {address!r} is no address: {error}") from None
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from None
    try:
        client.wait_for_workers(1, seconds)
    except TimeoutError:
        raise ConnectionError(
            f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
        ) from None
    _check_versions(client)
    sizes = [DEFAULT_ROWS]
    for name, worker in client.scheduler_info(n_workers=-1)["workers"].items():
        limits = {f"the memory of the worker {name}": worker["memory_limit"], "--memory": memory}
        for whose, limit in limits.items():
            if limit:
                sizes.append(_tile_size(limit, worker["nthreads"], point_bytes, whose))
    return client, min(sizes)


@contextmanager
def connect(
    arguments: argparse.Namespace, point_bytes: int, remedy: str
) -> Iterator[tuple[Any, int]]:
    """A client that is Dask's default, and a tile size for tasks that hold this much for a point.

    Dask's logs are silent meanwhile, and its failures become errors of one line. `remedy` ends the
    one about a lack of memory.
    """
    memory = None if arguments.memory is None else _budget(arguments.memory)
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        )
        try:
            if arguments.scheduler is not None:
                yield _join(stack, arguments.scheduler, memory, point_bytes)
            else:
                yield _start(stack, memory or 0, point_bytes, f"--memory {arguments.memory}")
        except distributed.KilledWorker as error:
            raise MemoryError(
                "one task ended several workers in turn, most likely for lack of memory; " + remedy
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise ConnectionError("the connection to the Dask scheduler was lost") from error
