"""PyTorch Geometric's `batch` vectors as row splits."""

from torch import Tensor

from voxnear import _core
from voxnear._arrays.call import Call
from voxnear._arrays.points import count_members, take_batch

Splits = tuple[Tensor | None, Tensor | None]


def to_splits(
    rows: tuple[int, int], splits: Splits, batches: Splits, batch_size: int | None, check: bool
) -> Splits:
    """The splits of the points and of the queries, from whichever form each was given in."""
    given = [
        (side, name, batch)
        for side, (name, batch) in enumerate(zip(("batch", "query_batch"), batches, strict=True))
        if batch is not None
    ]
    if batch_size is None:
        batch_size = next((len(known) - 1 for known in splits if known is not None), None)
    members = 0
    for side, name, batch in given:
        if splits[side] is not None:
            raise ValueError(f"give {name} or {name.replace('batch', 'row_splits')}, not both")
        with Call.build(batch, None, None) as call:
            taken = take_batch(call, batch, name, rows[side])
            members = max(members, count_members(call, taken, name, batch_size, check))
    result = list(splits)
    for side, name, batch in given:
        with Call.build(batch, None, None) as call:
            found = _core.splits_of_batch(
                call.array(batch, name), members, call.device, call.stream
            )
            result[side] = call.result(found)
    return result[0], result[1]
