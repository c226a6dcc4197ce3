"""What every kind of index offers."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar, Generic, Protocol, TypeVar

from pixelrag.corpus.storage.shards import UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import EVERY_CORE, Cost, Estimator, Rate
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Part, Stage
from pixelrag.engine.store import Record
from pixelrag.engine.tables import take
from pixelrag.retrieval.specs import Search
from pixelrag.types import Content

if TYPE_CHECKING:
    from pixelrag.retrieval.embedding.vectors import Rows

S = TypeVar("S", bound=Search)
IDS = "ids.parquet"
READ_SPEED = Rate(1, "GB a second from the store", "assumed")
HIT_KB = Rate(1, "KB of RAM for each hit in hand", "rehearsed")

Matches = list[tuple[int, float]]
"""Row numbers in the index's `ids.parquet` with their scores, best first."""


class SearchError(Exception):
    """One query could not be searched. It stands in the place of that query's result."""


class BadQueryError(SearchError):
    """The query itself is at fault, so the service may tell its client why."""


class Searcher(Protocol):
    def __call__(self, queries: Iterable[Content], allowed: "Rows | None" = None, /) -> Sequence[Matches | SearchError]:
        """For each query, the best `Search.depth` among the `allowed` rows, which are ascending and at least one.

        They stand for every filter, `Search.where` included. None allows all.
        """


class Index(Stage, Generic[S]):
    """`S` is the settings of a search that it takes."""

    name: ClassVar[str] = "index"
    is_indexing = True
    holds_back_retries = True

    @property
    @abstractmethod
    def indexed(self) -> UnitStage: ...

    @abstractmethod
    def open(self, context: Context, search: S) -> AbstractContextManager[Searcher]: ...

    def check_search(self, context: Context, search: S) -> None:
        """Raises a UserError if such a search could not run."""

    def cost_of_search(self, estimator: Estimator, search: S, queries: float, at_once: int) -> Cost:
        """For queries that come `at_once` at a time."""
        return Cost(cores=EVERY_CORE) + estimator.leave_out("the time and memory of a retriever of your own")

    def locate(self, context: Context, rows: Sequence[int]) -> list[UnitRow]:
        """With these, `indexed.store(context).read` fetches a hit in one read."""
        return take(context.folder(self) / IDS, UnitRow, rows)


def most_parts(wanted: float) -> int:
    """That `hashed_parts` gives."""
    return 1 << math.ceil(math.log2(max(wanted, 1)))


def hashed_parts(prefix: str, sizes: Mapping[str, int], manifest: Record, wanted: float) -> Iterator[Part]:
    """Groups a stage's files into about `wanted` parts by a hash of their name, so a change to one spares the rest."""
    bits = most_parts(wanted).bit_length() - 1
    members: dict[str, list[str]] = {}
    for name in sizes:
        members.setdefault(f"{int(digest(name)[:16], 16):064b}"[:bits], []).append(name)
    for code, names in sorted(members.items()):
        content = digest([[name, manifest.files[name].sha256] for name in names])
        yield Part(prefix + code, content, sum(sizes[name] for name in names), names)
