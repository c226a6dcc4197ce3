"""From a question and its hits to the reader's answer, with the hits that it cites."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

from pixelrag.api.hits import Answer, Hit, Hits, hit_of
from pixelrag.api.listing import Listing
from pixelrag.api.state import Shared
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.render import Render
from pixelrag.corpus.rendering.drawing import Word
from pixelrag.corpus.storage.shards import page_of
from pixelrag.corpus.storage.unit_tables import UnitTables
from pixelrag.engine import local
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context
from pixelrag.models.chat.session import Session
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.graph_rag import global_search
from pixelrag.pipeline.system import SystemSpec
from pixelrag.qa.global_answer import reduce_points
from pixelrag.qa.reader.citations import line_boxes, supporting
from pixelrag.qa.reader.evidence import Presentation, Shown
from pixelrag.retrieval.graph.global_search import FindPoints
from pixelrag.retrieval.retrievers.ranker import Scored
from pixelrag.types import Content, UserError

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Answerer:
    """It loads nothing until the first question, so a collection that is only searched needs no reader."""

    graph: Graph
    system: SystemSpec
    corpus: Corpus | None
    listing: Listing
    tables: UnitTables
    shared: Shared
    context: Context

    def prepare_as(self, earlier: "Answerer") -> None:
        """Builds what the earlier one had needed, so that the first question after a refresh does not wait for it."""
        if "_presentation" in vars(earlier):
            self._presentation  # noqa: B018

    @cached_property
    def _session(self) -> Session:
        if self.system.reader.is_absent:
            raise UserError("There is no reader to ask. Set reader=local or reader=openai.")
        reader, sessions = self.graph.reader(self.system), self.shared.sessions
        local.provide(self.graph.pinned(reader), self.context)
        reader.check(images=self._presentation.has_images)
        if (key := digest([reader.settings(), self.system.reader.model_dump(mode="json")])) not in sessions:
            sessions[key] = Session(reader, self.context)
        return sessions[key]

    @cached_property
    def _presentation(self) -> Presentation:
        presentation = self.graph.presentation(self.system, self.corpus)
        assert presentation is not None
        local.provide(self.graph.pinned(presentation), self.context)
        presentation.check()
        return presentation

    @cached_property
    def _find_points(self) -> FindPoints:
        search = self.graph.pinned(global_search(self.graph.inputs, self.system, self.tables.stage))
        local.provide(search, self.context)
        search.check()
        return search.open(self.context)

    def _global_answer(self, asked: Content) -> Answer:
        with self.shared.reading:
            session, find = self._session, self._find_points
        reduced = reduce_points(session, self.graph.inputs.prompts["global_reduce"], asked, *find([asked.text]))
        with self.shared.reading:
            units = filter(None, map(self.tables.units.get, reduced.unit_ids))
            hits = (hit_of(Scored(unit, 0), self.tables, self.listing, rank) for rank, unit in enumerate(units, 1))
            cited = Hits(self._cited(hit, reduced.text, asked.text) for hit in hits)
        return Answer(reduced.text, cited, reduced.reply.input_tokens, reduced.reply.output_tokens)

    def answer(self, asked: Content, hits: Hits) -> Answer:
        if self.system.graph_search == "global":
            return self._global_answer(asked)
        with self.shared.reading:
            session, presentation = self._session, self._presentation
            rows = [row for hit in hits if (row := self.tables.units.get(hit.id))]
            with presentation.open(self.context, rows, {hit.id: hit.box for hit in hits if hit.box}) as present:
                shown = present(asked, {hit.id: hit.score for hit in hits})
        reply, _ = self.graph.reading(self.system).read(session, shown)
        with self.shared.reading:  # a render of format 1 starts a browser for each
            used = self._crops(shown, hits) if presentation.crops else [hit for hit in hits if hit.id in shown.unit_ids]
            cited = Hits(self._cited(hit, reply.text, asked.text) for hit in used)
        return Answer(reply.text, cited, reply.input_tokens, reply.output_tokens)

    def _crops(self, shown: Shown, hits: Hits) -> list[Hit]:
        """The tiles that the crops came from, which may be others of a hit's page, with the crops outlined."""
        scores = {page_of(hit.id): hit.score for hit in reversed(hits)}
        places = [place for piece in shown.evidence for place in piece.places]
        return [
            replace(
                hit_of(Scored(row, scores[row.page_id]), self.tables, self.listing, rank),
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
