"""Progress bars, which stay readable in a job's log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOGGED_EVERY = 30.0
"""In seconds."""


class _LoggedBar(tqdm):  # type: ignore[type-arg]
    """A file cannot be redrawn, so each update is a line of its own."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:  # a message only ever clears the bar
            print(self, file=sys.stderr, flush=True)


def progress_bar(name: str, unit: str, total: int, items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """Iterate over it, or call its `update`. Work that ends quickly shows none."""
    kind, seconds = (tqdm, 1.0) if sys.stderr.isatty() else (_LoggedBar, LOGGED_EVERY)
    timing = {"delay": seconds, "mininterval": seconds, "miniters": 1}
    bar: tqdm[Any] = kind(items, name, total, leave=False, unit=unit, **timing, **options)
    return bar
