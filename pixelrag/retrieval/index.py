"""What every kind of index offers."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Stage
from pixelrag.types import Content, Spec

Matches = list[tuple[int, float]]
"""Row numbers in the index's `ids.parquet` with their scores, best first."""


class Search(Spec):
    """What may vary between searches of one index."""

    depth: int
    instruction: str = ""
    nprobe: int = 0


class Index(Stage):
    name: ClassVar[str] = "index"

    @property
    @abstractmethod
    def indexed(self) -> UnitStage: ...

    @abstractmethod
    def search(self, context: Context, queries: Iterable[Content], search: Search) -> Iterator[Matches]:
        """At most `search.depth` matches for each query."""
