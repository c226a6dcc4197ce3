"""A BM25 index over chunks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.tables import write_rows
from pixelrag.retrieval.embed import IDS, IdRow
from pixelrag.retrieval.index import Index, Matches, Search
from pixelrag.retrieval.specs import Bm25Spec
from pixelrag.types import Content


@dataclass(frozen=True, eq=False)
class Bm25Index(Index):
    chunks: UnitStage
    bm25: Bm25Spec

    @property
    def indexed(self) -> UnitStage:
        return self.chunks

    def build(self, job: Job) -> Outcome:
        import bm25s

        with self.chunks.store(job.context) as store:
            units = [unit for shard in store.shard_sizes() for unit in store.shard(shard)]
        index = bm25s.BM25(k1=self.bm25.k1, b=self.bm25.b)
        tokens = bm25s.tokenize([unit.content().text for unit in units], stopwords="en", show_progress=False)
        index.index(tokens, show_progress=False)
        index.save(job.output, show_progress=False)
        write_rows(job.output / IDS, IdRow, (IdRow(unit.id) for unit in units))
        return Outcome(Counter(chunks=len(units)))

    def search(self, context: Context, queries: Iterable[Content], search: Search) -> Iterator[Matches]:
        import bm25s
        import numpy as np

        index = bm25s.BM25.load(context.folder(self), show_progress=False)
        for query in queries:
            words = bm25s.tokenize(query.text, stopwords="en", return_ids=False, show_progress=False)[0]
            scores = index.get_scores(words) if words else np.zeros(0)
            matching = np.flatnonzero(scores > 0)  # a chunk that shares no word is no hit
            best = matching[np.argsort(-scores[matching], kind="stable")[: search.depth]]
            yield list(zip(best.tolist(), scores[best].tolist(), strict=True))
