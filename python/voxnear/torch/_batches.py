"""PyTorch Geometric's `batch` vectors as row splits."""

import torch
from torch import Tensor

Splits = tuple[Tensor | None, Tensor | None]


def _check_form(batch: Tensor, name: str, rows: int, splits: Tensor | None) -> None:
    if splits is not None:
        raise ValueError(f"give {name} or {name.replace('batch', 'row_splits')}, not both")
    if batch.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be int32 or int64, but is {batch.dtype}")
    if batch.shape != (rows,):
        raise ValueError(f"{name} must have shape [{rows}], but has {list(batch.shape)}")


def _checked_members(batch: Tensor, name: str) -> int:
    """One more than the last member, with one wait."""
    if len(batch) == 0:
        return 0
    falls = (batch[1:] < batch[:-1]).any().to(batch.dtype)
    first, last, unsorted = torch.stack([batch[0], batch[-1], falls]).tolist()
    if unsorted:
        row = int((batch[1:] < batch[:-1]).nonzero()[0]) + 1
        raise ValueError(
            f"{name} must be sorted, but falls from {int(batch[row - 1])} to {int(batch[row])} "
            f"at row {row}"
        )
    if first < 0:
        raise ValueError(f"{name} must not be negative, but starts at {first}")
    return int(last) + 1


def to_splits(
    rows: tuple[int, int], splits: Splits, batches: Splits, batch_size: int | None, check: bool
) -> Splits:
    """The splits of the points and of the queries, from whichever form each was given in."""
    given = {
        name: (side, batch)
        for side, (name, batch) in enumerate(zip(("batch", "query_batch"), batches, strict=True))
        if batch is not None
    }
    if not given:
        return splits
    for name, (side, batch) in given.items():
        _check_form(batch, name, rows[side], splits[side])
    if batch_size is None:
        batch_size = next((len(known) - 1 for known in splits if known is not None), None)
    if check:
        needed = max(_checked_members(batch, name) for name, (_, batch) in given.items())
        if batch_size is not None and batch_size < needed:
            raise ValueError(f"batch names member {needed - 1}, but there are only {batch_size}")
        batch_size = needed if batch_size is None else batch_size
    elif batch_size is None:
        raise ValueError("with check=False, a batch vector needs batch_size")
    result = list(splits)
    for side, batch in given.values():
        members = torch.arange(batch_size + 1, dtype=batch.dtype, device=batch.device)
        result[side] = torch.searchsorted(batch.contiguous(), members)
    return result[0], result[1]
