"""Local search: any retriever's hits, and the entities that a question names, spread over the graph."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pixelrag.corpus.storage.shards import UNITS
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Context
from pixelrag.retrieval.graph.specs import PageRankSpec
from pixelrag.retrieval.graph.stage import EntityGraph
from pixelrag.retrieval.indexes.base import SearchError
from pixelrag.retrieval.indexes.filters import Selection, row_filter
from pixelrag.retrieval.retrievers.base import Where
from pixelrag.retrieval.retrievers.ranker import Finder, Found, Ranker
from pixelrag.types import Content

SPEED = Rate(150, "searches of a graph a core-second", "measured on a generated graph")


@dataclass(frozen=True, eq=False)
class GraphRanker(Ranker):
    inner: Ranker
    graph: EntityGraph
    spec: PageRankSpec
    depth: int
    where: Where

    @property
    def units(self) -> UnitStage:
        return self.inner.units

    def as_searched(self, query: Content) -> Content:
        return self.inner.as_searched(query)

    def check(self, context: Context) -> None:
        self.inner.check(context)

    def cost_of_search(self, estimator: Estimator, queries: float, at_once: int) -> Cost:
        hours = estimator.hours(queries, SPEED, "searching the graph")
        own = Cost(core_hours=hours, mapped_gb=self.graph.mapped_gb(estimator))
        return own + self.inner.cost_of_search(estimator, queries, at_once)

    @contextmanager
    def open(self, context: Context) -> Iterator[Finder]:
        from pixelrag.retrieval.graph.search import search

        folder = context.folder(self.units)
        nodes_of = row_filter(self.where, folder / UNITS, folder)

        def spread(queries: Iterable[Content], among: Selection | None = None) -> list[Found]:
            questions, allowed = list[str](), nodes_of(among)

            def keeping_texts() -> Iterator[Content]:
                """Keeps each query's text as it passes. A list of the queries would hold all their pictures."""
                for query in queries:
                    questions.append(query.text)
                    yield query

            return [
                hits if isinstance(hits, SearchError) else search(graph, question, hits, self.spec, self.depth, allowed)
                for hits, question in zip(find(keeping_texts(), among), questions, strict=True)
            ]

        with self.inner.open(context) as find, self.graph.open(context) as graph:
            yield spread
