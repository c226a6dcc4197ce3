"""A FAISS index over an embed stage's vectors, by inner product."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.files import link
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.retrieval.embed import IDS, Embed
from pixelrag.retrieval.index import Index, Matches, Search
from pixelrag.types import Content, UserError, batched

INDEX = "index.faiss"
TRAINING_VECTORS = 256 * 1024
QUERIES_PER_SEARCH = 1024
ENOUGH_TO_DIFFER = 8  # a few units may be true copies of each other


@dataclass(frozen=True, eq=False)
class DenseIndex(Index):
    vectors: Embed
    factory: str

    @property
    def indexed(self) -> UnitStage:
        return self.vectors.units

    def check(self, context: Context) -> None:
        self._empty_index(dimension=2048 * 3)  # divisible by every usual number of sub-quantisers

    def _empty_index(self, dimension: int) -> Any:
        import faiss

        try:
            return faiss.index_factory(dimension, self.factory, faiss.METRIC_INNER_PRODUCT)
        except RuntimeError as error:
            raise UserError(f"index.factory: FAISS refuses {self.factory!r} ({_cause(error)}). Try Flat.") from error

    def build(self, job: Job) -> Outcome:
        import faiss
        import numpy as np

        context = job.context
        total = context.manifest(self.vectors).counts["vectors"]
        first = next(self.vectors.blocks(context))[0]
        index = self._empty_index(len(first))
        if not index.is_trained:
            step = -(-total // TRAINING_VECTORS)
            try:
                index.train(np.concatenate([block[::step].copy() for block in self.vectors.blocks(context)]))
            except RuntimeError as error:
                raise UserError(
                    f"index.factory={self.factory} cannot be trained on {total:,} vectors ({_cause(error)}). Try Flat."
                ) from error
        varied = total < ENOUGH_TO_DIFFER
        for block in self.vectors.blocks(context):
            varied = varied or not np.allclose(block, first, atol=1e-4)
            index.add(block)
        if not varied:
            raise UserError(
                f"All {total:,} vectors are the same, so any ranking would be noise. Check the pages and the encoder."
            )
        faiss.write_index(index, str(job.output / INDEX))
        link(context.folder(self.vectors) / IDS, job.output / IDS)
        return Outcome(Counter(vectors=index.ntotal), details={"dimension": index.d})

    def search(self, context: Context, queries: Iterable[Content], search: Search) -> Iterator[Matches]:
        import faiss
        import numpy as np

        index = faiss.read_index(str(context.folder(self) / INDEX))
        if lists := faiss.try_extract_index_ivf(index):
            lists.nprobe = search.nprobe
        encoder = self.vectors.load_encoder(context, search.instruction)
        encoded = (encoder.encode(batch, "query") for batch in batched(queries, context.batch_size))
        for blocks in batched(encoded, max(QUERIES_PER_SEARCH // context.batch_size, 1)):
            scores, rows = index.search(np.concatenate(blocks), min(search.depth, index.ntotal))
            for row_scores, row_numbers in zip(scores.tolist(), rows.tolist(), strict=True):
                # FAISS pads a short list with -1.
                yield [(row, score) for row, score in zip(row_numbers, row_scores, strict=True) if row >= 0]


def _cause(error: RuntimeError) -> str:
    """FAISS puts a C++ signature and location before the reason."""
    return str(error).rpartition("failed: ")[2].rpartition(".cpp:")[2].lstrip("0123456789: ").strip()
