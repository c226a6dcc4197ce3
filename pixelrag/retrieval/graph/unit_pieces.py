"""Units as the pieces of a prompt: a chunk's text, or a tile's picture."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pixelrag.corpus.storage.shards import TEXT, UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context
from pixelrag.types import Content

if TYPE_CHECKING:
    from pixelrag.models.chat.base import Piece


@contextmanager
def piece_reader(context: Context, units: UnitStage) -> "Iterator[Callable[[UnitRow], Piece]]":
    """Several threads may call it. They take turns, since tiles that were not kept are drawn again by one browser."""
    one_at_a_time = threading.Lock()
    with units.store(context) as store:

        def read(row: UnitRow) -> "Piece":
            with one_at_a_time:
                unit = store.read(row)
            return unit.data.decode() if unit.extension == TEXT else Content.from_file(unit.data).picture or ""

        yield read
