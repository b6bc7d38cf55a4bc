"""`reduce_rows` with its gradient, beside PyTorch's `index_add` and `scatter_reduce`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from algorithms.street import takes_tensors
from harness import Case, Entry

ROWS = 1_000_000
WIDTH = 64
# The number of segments, and whether rows come in their order.
SEGMENTS = {"short segments": (250_000, False), "4 segments": (4, True)}


def with_pytorch(features: Any, rows: Any, count: int, reduce: str) -> Any:
    zeros = features.new_zeros(count, WIDTH)
    if reduce == "sum":
        return zeros.index_add(0, rows, features)
    each = rows[:, None].expand(-1, WIDTH)
    return zeros.scatter_reduce(0, each, features, "amax", include_self=False)


def prepare(device: str, ours: bool, count: int, ordered: bool, reduce: str) -> Case:
    import torch

    import voxnear.torch

    torch.manual_seed(1)
    dtype = torch.float32 if device == "cpu" else torch.float16
    # Few entries are not 0, so that every order of summing them gives the same, even in float16.
    features = (torch.rand(ROWS, WIDTH, device=device) < 0.002).to(dtype).requires_grad_()
    rows = torch.randint(count, (ROWS,), device=device)
    rows = rows.sort().values if ordered else rows
    gradient = features.new_ones(count, WIDTH)

    def run() -> Any:
        result = (voxnear.torch.reduce_rows if ours else with_pytorch)(
            features, rows, count, reduce
        )
        return result, *torch.autograd.grad(result, features, gradient)

    def check(found: Any) -> None:
        assert torch.equal(found[0].float(), with_pytorch(features.float(), rows, count, reduce))

    return Case(run, check)


def cases(device: str) -> Iterator[Entry]:
    for name, segments in SEGMENTS.items() if takes_tensors(device) else ():
        for reduce in ("sum", "max"):
            workload = f"reduce_rows with backward, 1M x {WIDTH}, {name}, {reduce}"
            for implementation in ("voxnear", "PyTorch"):
                ours = implementation == "voxnear"
                yield Entry(
                    workload, implementation, partial(prepare, device, ours, *segments, reduce)
                )
