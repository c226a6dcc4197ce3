"""What every kind of index offers."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from pixelrag.corpus.shards import UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Stage
from pixelrag.engine.tables import take
from pixelrag.retrieval.specs import Search
from pixelrag.types import Content

IDS = "ids.parquet"

Matches = list[tuple[int, float]]
"""Row numbers in the index's `ids.parquet` with their scores, best first."""


class SearchError(Exception):
    """One query could not be searched. It stands in the place of that query's result."""


Searcher = Callable[[Iterable[Content]], Sequence[Matches | SearchError]]
"""Gives at most `Search.depth` matches for each query."""


class Index(Stage):
    name: ClassVar[str] = "index"

    @property
    @abstractmethod
    def indexed(self) -> UnitStage: ...

    @abstractmethod
    def open(self, context: Context, search: Search) -> AbstractContextManager[Searcher]: ...

    def check_search(self, context: Context, search: Search) -> None:
        """Raises a UserError if such a search could not run."""

    def locate(self, context: Context, rows: Sequence[int]) -> list[UnitRow]:
        """With these, `indexed.store(context).read` fetches a hit in one read."""
        return take(context.folder(self) / IDS, UnitRow, rows)
