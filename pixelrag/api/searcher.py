"""One system of a config, open for searches and questions. The Python interface and the service both use it."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from pixelrag.api.documents import Documents
from pixelrag.api.encoding import encode
from pixelrag.api.hits import Answer, Hit, Hits
from pixelrag.api.listing import Listing
from pixelrag.api.state import Shared, State
from pixelrag.api.where import Where, both
from pixelrag.corpus.render import Render
from pixelrag.corpus.rendering.drawing import Word
from pixelrag.corpus.storage.shards import TEXT, UnitRow, page_of
from pixelrag.corpus.storage.unit_tables import UnitTables
from pixelrag.engine import local
from pixelrag.engine.keys import digest
from pixelrag.engine.row_groups import RowGroups
from pixelrag.engine.stage import Stage
from pixelrag.engine.tables import Lookup
from pixelrag.models.chat.session import Session
from pixelrag.models.specs import Role
from pixelrag.pipeline.graph_rag import global_search
from pixelrag.pipeline.specs import RunSpec
from pixelrag.qa.global_answer import reduce_points
from pixelrag.qa.questions.stage import why_too_long
from pixelrag.qa.reader.citations import line_boxes, supporting
from pixelrag.qa.reader.evidence import Presentation, Shown
from pixelrag.retrieval.graph.global_search import FindPoints
from pixelrag.retrieval.indexes.base import IDS, SearchError
from pixelrag.retrieval.indexes.dense import DenseIndex, EmbeddedIndex, Query
from pixelrag.retrieval.indexes.faiss_device import GPU_MOST
from pixelrag.retrieval.indexes.filters import Selection, row_filter
from pixelrag.retrieval.retrievers.ranker import IndexRanker, Scored
from pixelrag.retrieval.specs import DenseSearch
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    from pixelrag.retrieval.embedding.vectors import Floats, Rows

log = logging.getLogger(__name__)

NOTHING_TO_READ = "Nothing that these filters admit was found, so there is nothing to read."

Ranked = Iterable[Scored] | SearchError


class Options(NamedTuple):
    """`nprobe` and `instruction` are ignored by a system that has no use for them."""

    nprobe: int | None = None
    instruction: str | None = None
    where: Where | None = None


class Searcher(State):
    """A state with its indexes open. `refreshed` gives the next."""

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
            self.contents.take_stock()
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

    def beside(self, name: str, spec: RunSpec | None = None) -> "Searcher":
        """Another system over the same state. `spec` may differ from this one's in its systems."""
        return Searcher(spec or self._graph.spec, name, self.listing, self._shared)

    def refreshed(self) -> "Searcher":
        """Of the folder as it is now, or this one if nothing has changed. This one stays open."""
        listing = self.relisted(replace(self.changeable()[0]))  # a copy has not listed its files
        return Searcher.after(self, listing) if listing else self

    @classmethod
    def after(cls, state: State, listing: Listing) -> Self:
        with ExitStack() as on_failure:
            fresh = on_failure.enter_context(closing(cls(*state.successor(listing))))
            if "_presentation" in vars(state):  # or the next question would wait for whatever that needs built
                fresh._presentation  # noqa: B018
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
        if (where := both(self._standing, options.where)) is None:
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
            raise UserError(f"The search failed: {found}")
        kept: Iterable[Hit] = islice(filter(keep, map(self._hit, found)), count)
        return Hits(replace(hit, rank=rank) for rank, hit in enumerate(kept, 1))

    def _hit(self, scored: Scored) -> Hit:
        (unit, score), tables = scored, self.tables
        page, read = tables.page(unit.page_id), partial(tables.read, unit)
        text = read().content().text if unit.extension == TEXT else None
        place = page.source, page.title, page.number, tables.box(unit.unit_id)
        return Hit(0, score, unit.unit_id, *place, text, read, metadata=dict(self.listing.own_fields(page.source)))

    @property
    def reader_name(self) -> str | None:
        return None if self.system.reader.is_absent else str(self._graph.inputs.reader(self.system.reader, "reader"))

    @cached_property
    def _session(self) -> Session:
        """Only a question downloads and loads the reader."""
        if self.system.reader.is_absent:
            raise UserError("There is no reader to ask. Set reader=local or reader=openai.")
        reader, sessions = self._graph.reader(self.system), self._shared.sessions
        local.provide(self._graph.pinned(reader), self.context)
        reader.check(images=self._presentation.has_images)
        if (key := digest([reader.settings(), self.system.reader.model_dump(mode="json")])) not in sessions:
            sessions[key] = Session(reader, self.context)
        return sessions[key]

    @cached_property
    def _presentation(self) -> Presentation:
        presentation = self._graph.presentation(self.system, self._corpus)
        assert presentation is not None
        local.provide(self._graph.pinned(presentation), self.context)
        presentation.check()
        return presentation

    @cached_property
    def _find_points(self) -> FindPoints:
        search = self._graph.pinned(global_search(self._graph.inputs, self.system, self._ranker.units))
        local.provide(search, self.context)
        search.check()
        return search.open(self.context)

    def _global_answer(self, asked: Content) -> Answer:
        with self._shared.reading:
            session, find = self._session, self._find_points
        reduced = reduce_points(session, self._graph.inputs.prompts["global_reduce"], asked, *find([asked.text]))
        with self._shared.reading:
            units = filter(None, map(self.tables.units.get, reduced.unit_ids))
            hits = self.hits([Scored(unit, 0) for unit in units], len(reduced.unit_ids))
            cited = Hits(self._cited(hit, reduced.text, asked.text) for hit in hits)
        return Answer(reduced.text, cited, reduced.reply.input_tokens, reduced.reply.output_tokens)

    def answer(self, asked: Content, hits: Hits) -> Answer:
        if self.system.graph_search == "global":
            return self._global_answer(asked)
        with self._shared.reading:
            session, presentation = self._session, self._presentation
            rows = [row for hit in hits if (row := self.tables.units.get(hit.id))]
            with presentation.open(self.context, rows, {hit.id: hit.box for hit in hits if hit.box}) as present:
                shown = present(asked, {hit.id: hit.score for hit in hits})
        reply, _ = self._graph.reading(self.system).read(session, shown)
        with self._shared.reading:  # a render of format 1 starts a browser for each
            used = self._crops(shown, hits) if presentation.crops else [hit for hit in hits if hit.id in shown.unit_ids]
            cited = Hits(self._cited(hit, reply.text, asked.text) for hit in used)
        return Answer(reply.text, cited, reply.input_tokens, reply.output_tokens)

    def _crops(self, shown: Shown, hits: Hits) -> list[Hit]:
        """The tiles that the crops came from, which may be others of a hit's page, with the crops outlined."""
        scores = {page_of(hit.id): hit.score for hit in reversed(hits)}
        places = [place for piece in shown.evidence for place in piece.places]
        return [
            replace(
                self._hit(Scored(row, scores[row.page_id])),
                rank=rank,
                outlines=tuple(place.box for place in places if place.unit_id == row.unit_id and place.box),
            )
            for rank, row in enumerate(filter(None, map(self.tables.units.get, shown.unit_ids)), 1)
        ]

    def _cited(self, hit: Hit, answer: str, question: str) -> Hit:
        units, words = self.tables.stage, list[Word]()
        if isinstance(units, Render) and hit.box:
            try:
                words = units.words(self.context).within(page_of(hit.id), hit.box)
            except (UserError, KeyError, OSError) as error:  # the file may have gone, and the answer still stands
                log.warning("%s is cited without outlines: %s", hit.source, error)
        words = [word for word in words if not hit.outlines or any(map(word.is_within, hit.outlines))]
        texts = hit.text.split() if hit.text else [word.text for word in words]
        run = supporting(answer, question, texts)
        quote = " ".join(texts[run.start : run.stop]) or None
        return replace(hit, quote=quote, outlines=hit.outlines or line_boxes(words[run.start : run.stop]))
