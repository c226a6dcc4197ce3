"""Tables that are looked up by a 64-bit hash of a text, and memory-mapped, so that opening one reads nothing."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def key_of(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), "little", signed=True)


def unit_key(unit_id: str) -> int:
    """No name has a NUL in it, so units and entities can share a table."""
    return key_of(f"\0{unit_id}")


def mapped(path: Path) -> Any:
    """As a plain array, which is indexed several times faster than a memmap."""
    return np.asarray(np.load(path, mmap_mode="r"))


class KeyTable:
    def __init__(self, rows: Numbers) -> None:
        """[2, entries]: ascending keys, and their values."""
        self.rows = rows
        self.keys, self.values = rows

    @classmethod
    def of(cls, keys: Any, values: Any) -> "KeyTable":
        """Of equal keys, the first is kept."""
        unique, first = np.unique(np.asarray(keys, np.int64), return_index=True)
        return cls(np.stack([unique, np.asarray(values, np.int64)[first]]))

    @classmethod
    def load(cls, path: Path) -> "KeyTable":
        return cls(mapped(path))

    def save(self, path: Path) -> None:
        np.save(path, self.rows)

    def get(self, key: int) -> int | None:
        place = self.keys.searchsorted(key)
        return int(self.values[place]) if place < len(self.keys) and self.keys[place] == key else None

    def find(self, keys: Numbers | Sequence[int]) -> tuple[NDArray[np.bool_], Numbers]:
        """Which of the keys it has, and the values of those."""
        wanted = np.asarray(keys, np.int64)
        places = self.keys.searchsorted(wanted)
        known = places < len(self.keys)
        known[known] = self.keys[places[known]] == wanted[known]
        return known, self.values[places[known]]
