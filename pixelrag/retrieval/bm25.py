"""A BM25 index over chunks."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pixelrag.corpus.shards import UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.tables import write_rows
from pixelrag.retrieval.filters import allowed_rows
from pixelrag.retrieval.index import IDS, Index, Matches, Searcher
from pixelrag.retrieval.specs import Bm25Spec, Search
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
            rows = [row for shard in store.shard_sizes() for row in store.rows(shard)]
            texts = [store.read(row).content().text for row in rows]
        index = bm25s.BM25(k1=self.bm25.k1, b=self.bm25.b)
        tokens = bm25s.tokenize(texts, stopwords="en", show_progress=False)
        index.index(tokens, show_progress=False)
        index.save(job.output, show_progress=False)
        write_rows(job.output / IDS, UnitRow, rows)
        return Outcome(Counter(chunks=len(rows)))

    @contextmanager
    def open(self, context: Context, search: Search) -> Iterator[Searcher]:
        import bm25s
        import numpy as np

        index = bm25s.BM25.load(context.folder(self), mmap=True, show_progress=False)
        allowed = allowed_rows(search.where, context.folder(self) / IDS, context.folder(self.chunks))

        def matches(query: Content) -> Matches:
            words = bm25s.tokenize(query.text, stopwords="en", return_ids=False, show_progress=False)[0]
            scores = index.get_scores(words) if words else np.zeros(0)
            matching = np.flatnonzero(scores > 0)  # a chunk that shares no word is no hit
            matching = matching if allowed is None else np.intersect1d(matching, allowed, assume_unique=True)
            best = matching[np.argsort(-scores[matching], kind="stable")[: search.depth]]
            return list(zip(best.tolist(), scores[best].tolist(), strict=True))

        yield lambda queries: list(map(matches, queries))
