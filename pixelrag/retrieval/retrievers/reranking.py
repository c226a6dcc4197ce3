"""Reordering a ranking's best hits by a model that reads each together with the query."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import MODEL_GB, Cost, Estimator
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.stage import Context
from pixelrag.engine.timing import timed
from pixelrag.models.chat.base import ChatError
from pixelrag.models.rerankers.base import Reranker
from pixelrag.retrieval.indexes.base import SearchError
from pixelrag.retrieval.indexes.filters import Selection
from pixelrag.retrieval.retrievers.ranker import Finder, Found, Ranker, Scored
from pixelrag.types import Content, UserError


@dataclass(frozen=True, eq=False)
class Reranked(Ranker):
    """Reorders the top hits. The rest follow as they were, with lower scores."""

    inner: Ranker
    reranker: Reranker

    @property
    def units(self) -> UnitStage:
        return self.inner.units

    def check(self, context: Context) -> None:
        self.inner.check(context)
        if self.units.noun == "tiles" and not self.reranker.sees_images:
            raise UserError(f"The reranker {self.reranker} reads text, so it cannot rerank tiles.")

    def cost_of_search(self, estimator: Estimator, queries: float, at_once: int) -> Cost:
        model = Cost(memory_gb=estimator.use(MODEL_GB)) + estimator.leave_out("the time of reranking")
        return model + self.inner.cost_of_search(estimator, queries, at_once)

    @contextmanager
    def open(self, context: Context) -> Iterator[Finder]:
        import torch

        score = self.reranker.load(context)

        def rerank(query: Content, found: Found) -> Found:
            if isinstance(found, SearchError) or not found:
                return found
            top, rest = [unit for unit, _ in found[: self.reranker.depth]], found[self.reranker.depth :]
            if not all(unit.shard for unit in top):
                return SearchError("a hit cannot be reranked, as its tile is not in published.tiles")
            try:
                scores = score(self.as_searched(query), [store.read(unit).content() for unit in top])
            except (ChatError, ValueError, torch.OutOfMemoryError) as error:
                return SearchError(f"the hits could not be reranked: {error}")
            if len(scores) != len(top):
                raise UserError(f"The reranker {self.reranker} gave {len(scores)} scores for {len(top)} documents.")
            if any(map(math.isnan, scores)):
                raise UserError(f"The reranker {self.reranker} gave a score that is not a number. Try dtype=float32.")
            best = sorted(map(Scored, top, map(float, scores)), key=lambda scored: -scored.score)
            return best + [Scored(unit, best[-1].score - place) for place, (unit, _) in enumerate(rest, 1)]

        def reranked(queries: Iterable[Content], among: Selection | None = None) -> list[Found]:
            asked = list(queries)
            pairs = progress_bar("rerank", "query", len(asked), zip(asked, find(asked, among), strict=True))
            with timed("rerank"):
                return [rerank(*pair) for pair in pairs]

        with self.inner.open(context) as find, self.units.store(context) as store:
            yield reranked
