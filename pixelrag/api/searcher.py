"""One system of a config, open for searches and questions. The Python interface and the service both use it."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from pixelrag.api.answering import Answerer
from pixelrag.api.documents import Documents
from pixelrag.api.encoding import encode
from pixelrag.api.hits import Answer, Hit, Hits, hit_of
from pixelrag.api.listing import Listing
from pixelrag.api.state import Shared, State
from pixelrag.api.where import Where, both
from pixelrag.corpus.storage.shards import UnitRow
from pixelrag.corpus.storage.unit_tables import UnitTables
from pixelrag.engine import local
from pixelrag.engine.row_groups import RowGroups
from pixelrag.engine.stage import Stage
from pixelrag.engine.tables import Lookup
from pixelrag.models.specs import Role
from pixelrag.pipeline.specs import RunSpec
from pixelrag.qa.questions.stage import why_too_long
from pixelrag.retrieval.indexes.base import IDS, SearchError
from pixelrag.retrieval.indexes.dense import DenseIndex, EmbeddedIndex, Query
from pixelrag.retrieval.indexes.faiss_device import GPU_MOST
from pixelrag.retrieval.indexes.filters import Selection, row_filter
from pixelrag.retrieval.retrievers.ranker import IndexRanker, Scored
from pixelrag.retrieval.specs import DenseSearch
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    from pixelrag.retrieval.embedding.vectors import Floats, Rows

NOTHING_TO_READ = "Nothing that these filters admit was found, so there is nothing to read."

Ranked = Iterable[Scored] | SearchError


class Options(NamedTuple):
    """`nprobe` and `instruction` are ignored by a system that has no use for them."""

    nprobe: int | None = None
    instruction: str | None = None
    where: Where | None = None


class Searcher(State):
    """A state whose indexes are built and open. It never changes: `refreshed` gives another."""

    def __init__(
        self, spec: RunSpec, name: str | None = None, listing: Listing | None = None, shared: Shared | None = None
    ) -> None:
        super().__init__(spec, name, listing, shared)
        graph, shared = self._graph, self._shared
        self._ranker = ranker = graph.pinned(graph.retriever(self.system, self._corpus))
        ranker.check(shared.context or graph.context)
        local.provide(ranker, shared.context or graph.context)
        self.context = shared.context = shared.context or replace(graph.context, rebuild=())
        self.contents = Documents(self.folder(ranker.units), self.listing)
        if not self.listing.is_as_scored:
            self.listing.note_dates()
            self.contents.warn_of_unmatched_metadata()
        self.dense = ranker.index if isinstance(ranker, IndexRanker) and isinstance(ranker.index, DenseIndex) else None
        self.index_details = self.context.manifest(self.dense).details if self.dense else {}
        with ExitStack() as stack:
            if self.dense and isinstance(ranker, IndexRanker):
                ids = self.folder(self.dense) / IDS
                self._search_dense = stack.enter_context(
                    self.dense.open(self.context, cast("DenseSearch", ranker.search))
                )
                self._rows_of = row_filter(ranker.search.where, ids, self.folder(ranker.units))
                self._ids = Lookup(stack.enter_context(RowGroups(ids)), UnitRow, "unit_id")
            else:
                self._find = stack.enter_context(ranker.open(self.context))
            self.tables = UnitTables(ranker.units, self.context, stack)
            self._stack = stack.pop_all()
        self._searching = threading.Lock()
        self._answerer = Answerer(graph, self.system, self._corpus, self.listing, self.tables, shared, self.context)

    def beside(self, name: str, spec: RunSpec | None = None) -> "Searcher":
        """Another system over the same state. `spec` may differ from this one's in its systems."""
        return Searcher(spec or self._graph.spec, name, self.listing, self._shared)

    def refreshed(self) -> "Searcher":
        """A searcher of the folder as it is now, or this one if nothing has changed. This one stays open."""
        listing = self.relisted()
        return Searcher.after(self, listing) if listing else self

    @classmethod
    def after(cls, state: State, listing: Listing) -> Self:
        """The same system as `state` has, over a newer listing."""
        with ExitStack() as on_failure:
            fresh = on_failure.enter_context(closing(cls(*state.successor(listing))))
            if isinstance(state, Searcher):
                fresh._answerer.prepare_as(state._answerer)
            on_failure.pop_all()
        return fresh

    def close(self) -> None:
        self._stack.close()

    def check(self, query: Query) -> None:
        if not isinstance(query, Content):
            if len(query) != (dimension := self.index_details.get("dimension")):
                needed = f"{dimension} numbers, and this has {len(query)}" if self.dense else "a dense index"
                raise UserError(f"A search by embedding needs {needed}.")
        elif reason := why_too_long(query.text):
            raise UserError(f"The query is too long: {reason}.")
        elif not query.text.strip() and self._ranker.as_searched(query).image is None:
            raise UserError(
                "The query is empty." if query.image is None else "This system searches text, and needs some."
            )

    def search(self, query: Content, k: int | None, where: Where | None = None) -> Hits:
        return self.search_batch([query], k, where)[0]

    def search_batch(self, queries: Sequence[Content], k: int | None, where: Where | None = None) -> list[Hits]:
        count = self.count(k)
        for query in queries:
            self.check(query)
        order = sorted(range(len(queries)), key=lambda place: len(queries[place].text))  # like lengths pad less
        found = dict(zip(order, self.find([queries[place] for place in order], Options(where=where)), strict=True))
        return [self.hits(found[place], count) for place in range(len(queries))]

    def find(self, queries: Sequence[Query], options: Options) -> Sequence[Ranked]:
        return self._find_selected(self._selection(options), queries, options)

    def _selection(self, options: Options) -> Selection | None:
        if (where := both(self._config_filter, options.where)) is None:
            return None
        self.check_takes_filter()
        return self.contents.selection(where)

    def check_takes_filter(self) -> None:
        if self.system.graph_search == "global":
            raise UserError(f"{self.name} answers from summaries of the whole corpus, so it takes no filter.")

    @property
    def is_one_index(self) -> bool:
        """Whether it neither fuses, reranks nor follows a graph, so that no unit's rank depends on the others."""
        return isinstance(self._ranker, IndexRanker)

    @property
    def indexed_units(self) -> Lookup[UnitRow]:
        """For a dense index, in its order."""
        return self._ids if self.dense else self.tables.units

    def folder(self, stage: Stage) -> Path:
        return self.context.folder(stage)

    def find_among(self, rows: "Rows", queries: Sequence[Query], options: Options) -> Sequence[Ranked]:
        """Among these ascending rows of `indexed_units`."""
        import numpy as np

        ids, among = self.indexed_units.groups.path, self._selection(options)
        allowed = self._rows_of(among) if self.dense else among.rows(ids) if among else None
        rows = rows if allowed is None else np.intersect1d(rows, allowed)
        if self.dense:
            return self._find_dense(rows, queries, options)
        return self._find_selected(Selection.of_rows(ids, rows), queries, options)

    def _find_selected(self, among: Selection | None, queries: Sequence[Query], options: Options) -> Sequence[Ranked]:
        if self.dense:
            return self._find_dense(self._rows_of(among), queries, options)
        with self._searching:
            return self._find([query for query in queries if isinstance(query, Content)], among)

    def _find_dense(self, allowed: "Rows | None", queries: Sequence[Query], options: Options) -> Sequence[Ranked]:
        if allowed is not None and not len(allowed):
            return [[] for _ in queries]
        asked = [self._ranker.as_searched(query) if isinstance(query, Content) else query for query in queries]
        nprobe = options.nprobe and min(options.nprobe, max(GPU_MOST, self._search_dense.search.nprobe))
        with self._searching:
            return [
                found if isinstance(found, SearchError) else (Scored(self._ids[row], score) for row, score in found)
                for found in self._search_dense(asked, allowed, nprobe, options.instruction)
            ]

    def encode(self, items: Sequence[Content], role: Role) -> "Floats | list[Floats]":
        return encode(self._ranker, self.context, items, role)

    def stored_vectors(self, unit_ids: Sequence[str]) -> list[list[float]]:
        import numpy as np

        if not isinstance(self.dense, EmbeddedIndex):
            raise UserError("This system has no vectors of its own.")
        if self.dense.multi_vector:
            raise UserError("This system has several vectors for each unit, so it has no one embedding to give.")
        rows = np.array([self._ids.position(name) for name in unit_ids], np.int64)
        return self.dense.vectors.stored(self.context).take(rows).astype(float).tolist()

    def hits(self, found: Ranked, count: int, keep: Callable[[Hit], bool] = lambda _: True) -> Hits:
        if isinstance(found, SearchError):
            raise UserError(f"The search failed: {found}") from found
        kept: Iterable[Hit] = islice(filter(keep, (hit_of(one, self.tables, self.listing) for one in found)), count)
        return Hits(replace(hit, rank=rank) for rank, hit in enumerate(kept, 1))

    @property
    def reader_name(self) -> str | None:
        return None if self.system.reader.is_absent else str(self._graph.inputs.reader(self.system.reader, "reader"))

    def answer(self, asked: Content, hits: Hits) -> Answer:
        return self._answerer.answer(asked, hits)
