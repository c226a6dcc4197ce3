"""Reading the vectors of an embed artefact, without ever holding many of them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Halves = NDArray[np.float16]
Rows = NDArray[np.int64]

ROWS_PER_READ = 4096


@dataclass(frozen=True)
class StoredVectors:
    """Rows are numbered through the files, in the order of `counts`."""

    folder: Path
    counts: dict[str, int]
    """The rows of each float16 `.npy` file."""
    dimension: int

    def __len__(self) -> int:
        return int(self._bounds[-1])

    @cached_property
    def _bounds(self) -> Rows:
        return np.cumsum([0, *self.counts.values()])

    @cached_property
    def ranges(self) -> dict[str, range]:
        return {name: range(*self._bounds[number : number + 2]) for number, name in enumerate(self.counts)}

    def blocks(self, allowed: Rows | None = None) -> Iterator[tuple[Rows, Halves]]:
        """Row numbers and their [rows, dimension] vectors: all of them a file at a time, or just those `allowed`."""
        if allowed is None:
            for name, rows in self.ranges.items():
                yield np.arange(rows.start, rows.stop), np.load(self.folder / name)
        else:
            for start in range(0, len(allowed), ROWS_PER_READ):
                chosen = allowed[start : start + ROWS_PER_READ]
                yield chosen, self.take(chosen)

    def take(self, rows: Rows) -> Halves:
        """[rows, dimension]. Plain reads, as a mapping of each of 8,000 files would need as many descriptors."""
        taken = np.empty((len(rows), self.dimension), np.float16)
        size, names = taken.itemsize * self.dimension, list(self.counts)
        files = np.searchsorted(self._bounds, rows, side="right") - 1
        order = np.argsort(rows)
        for group in np.split(order, np.flatnonzero(np.diff(files[order])) + 1) if len(rows) else ():
            number = files[group[0]]
            with (self.folder / names[number]).open("rb", buffering=0) as file:
                # Counted from the end, so that the header need not be parsed.
                offsets = file.seek(0, os.SEEK_END) - (self._bounds[number + 1] - rows[group]) * size
                for position, offset in zip(group.tolist(), offsets.tolist(), strict=True):
                    os.preadv(file.fileno(), [taken[position]], offset)
        return taken

    def sample_rows(self, count: int) -> Rows:
        """The same ones every time, in order."""
        return np.sort(np.random.default_rng(0).choice(len(self), min(count, len(self)), replace=False))


def shorten(vectors: Halves | Floats, dimensions: int | None) -> Floats:
    """A Matryoshka prefix, at unit length again."""
    kept = np.ascontiguousarray(vectors[:, :dimensions], np.float32)
    if kept.shape == vectors.shape:
        return kept
    return kept / np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-12)
