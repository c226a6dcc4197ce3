"""What the reader is shown of a retrieved unit."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pixelrag.corpus.shards import UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Bundle, Context
from pixelrag.models.chat import ChatError
from pixelrag.qa.prompts import compress
from pixelrag.types import Content

Show = Callable[[str], Content]
"""From a unit's id. Raises ChatError if the unit cannot be had."""


@dataclass(frozen=True, eq=False)
class Showing(Bundle):
    units: UnitStage
    compression: float = 1

    @property
    def has_images(self) -> bool:
        return self.units.noun == "tiles"

    @contextmanager
    def open(self, context: Context, units: Collection[str] | Collection[UnitRow]) -> Iterator[Show]:
        """Rows, where the caller has them, spare a scan of the units' table."""
        with self.units.store(context) as store:
            rows = store.find([unit for unit in units if isinstance(unit, str)])
            rows |= {unit.unit_id: unit for unit in units if isinstance(unit, UnitRow) and unit.shard}

            def show(name: str) -> Content:
                if name not in rows:
                    raise ChatError("a tile that was retrieved is not in published.tiles")
                return compress(store.read(rows[name]).as_stored(), self.compression)

            yield show
