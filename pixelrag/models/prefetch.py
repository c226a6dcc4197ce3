"""Preparing inputs in other processes while the device works."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")

MOST_DECODERS = 8


def decoders_for(device: torch.device, workers: int) -> int:
    """On a CPU, they would only compete with the model."""
    return min(workers, MOST_DECODERS) if device.type == "cuda" else 0


def prefetched(prepare: Callable[[Item], Prepared], items: Sequence[Item], processes: int) -> Iterator[Prepared]:
    """`map`, run ahead in forked processes, with tensors pinned for a GPU."""
    if not processes:
        return map(prepare, items)
    positions: Any = range(len(items))
    loader = DataLoader(
        positions,
        batch_size=None,
        collate_fn=lambda position: prepare(items[position]),  # type: ignore[call-overload]
        num_workers=processes,
        multiprocessing_context="fork",
        pin_memory=torch.cuda.is_available(),
        generator=torch.Generator(),  # or starting it would draw from the model's random numbers
    )
    return iter(loader)
