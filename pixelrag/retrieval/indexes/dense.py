"""What indexes of vectors have in common, and the exhaustive one."""

import math
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakValueDictionary

from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import EVERY_CORE, MODEL_GB, Cost, Estimator, Rate
from pixelrag.engine.files import link
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.timing import timed
from pixelrag.models.encoders.source import EncoderSource
from pixelrag.retrieval.embedding.embed import Embed
from pixelrag.retrieval.indexes.base import IDS, READ_SPEED, BadQueryError, Index, Matches, SearchError
from pixelrag.retrieval.specs import DenseSearch
from pixelrag.types import Content, UserError, batched

if TYPE_CHECKING:
    from pixelrag.models.encoders.base import Encoder
    from pixelrag.retrieval.embedding.vectors import Floats, Rows

VectorSearcher = Callable[[Any, int], "tuple[Floats, Rows]"]
"""From [queries, dimension] and nprobe to scores and rows, each [queries, at most depth]. A row of -1 is no hit.

That of a `multi_vector` index is given a list, with each query's [vectors, dimension].
"""

Query = Content | Sequence[float]
"""What is to be encoded, or a vector."""
QUERIES_PER_PASS = 16_384
ENOUGH_TO_DIFFER = 8  # a few units may be true copies of each other
SAMPLED_FOR_SAMENESS = 1024
LIST_SPEED = Rate(9.4, "GB of inverted lists searched a core-second", "measured with FAISS; a GPU is quicker")
SCAN_SPEED = Rate(95, "GB of float32 vectors scanned a core-second", "measured with FAISS; a GPU is quicker")


def encode_queries(encoder: "Encoder", queries: list[Content]) -> "list[Floats | SearchError]":
    """A query that the encoder cannot take, such as a very thin picture, fails alone."""
    import torch

    from pixelrag.models.encoders.base import EncodingError

    try:
        with timed("encode"):
            return list((encoder.encode_each if encoder.multi_vector else encoder.encode)(queries, "query"))
    except (EncodingError, ValueError, torch.OutOfMemoryError) as error:
        if len(queries) == 1:
            kind = BadQueryError if isinstance(error, ValueError) else SearchError
            return [kind(f"the query could not be encoded: {str(error).splitlines()[0]}")]
    return [vector for query in queries for vector in encode_queries(encoder, [query])]


def cost_of_scans(estimator: Estimator, size_gb: float, share: float, queries: float, passes: int) -> Cost:
    """Each query visits this share of an index, which is read from the store `passes` times."""
    seconds = queries * share * size_gb / estimator.use(SCAN_SPEED if share == 1 else LIST_SPEED)
    reading = passes * size_gb / estimator.use(READ_SPEED)
    return Cost(core_hours=seconds / 3600, waiting_hours=reading / 3600, cores=EVERY_CORE)


class SharedEncoder:
    """A loaded encoder, which all the indexes that are open in one context use in turn."""

    def __init__(self, source: EncoderSource, context: Context) -> None:
        self.encoder, self._lock = source.load(context), threading.Lock()
        self._context = context  # so that no other takes its id

    @contextmanager
    def instructed(self, instruction: str) -> Iterator["Encoder"]:
        with self._lock:
            self.encoder.query_instruction = instruction
            yield self.encoder


_loaded: WeakValueDictionary[tuple[int, str], SharedEncoder] = WeakValueDictionary()


def shared_encoder(source: EncoderSource, context: Context) -> SharedEncoder:
    """It stays loaded for as long as anything holds it."""
    key = id(context), source.fingerprint(context)
    return _loaded.get(key) or _loaded.setdefault(key, SharedEncoder(source, context))


class DenseSearcher:
    """An open dense index with its encoder, for a benchmark's queries and a service's alike. One caller at a time."""

    def __init__(self, index: "DenseIndex", context: Context, search: DenseSearch) -> None:
        self.shared, self.search, self.batch_size = shared_encoder(index.source, context), search, context.batch_size
        self._open = partial(index.vector_searcher, context, search)
        self._multi_vector, self._stack = index.multi_vector, ExitStack()
        self._filtered_stack = self._stack.enter_context(ExitStack())
        self._filtered: tuple[Rows, VectorSearcher] | None = None
        self._whole: VectorSearcher | None = None

    def close(self) -> None:
        self._stack.close()

    def vectors(self, allowed: "Rows | None") -> VectorSearcher:
        """The whole index stays open, and so does the latest filter's."""
        if allowed is None:
            self._whole = self._whole or self._stack.enter_context(self._open(None))
            return self._whole
        if self._filtered is None or self._filtered[0] is not allowed:
            self._filtered = None
            self._filtered_stack.close()
            self._filtered = allowed, self._filtered_stack.enter_context(self._open(allowed))
        return self._filtered[1]

    def __call__(
        self,
        queries: Iterable[Query],
        allowed: "Rows | None" = None,
        nprobe: int | None = None,
        instruction: str | None = None,
    ) -> list[Matches | SearchError]:
        # To a model that was not trained to follow one, an instruction would be a prefix that it never saw.
        if not (instruction and self.shared.encoder.follows_instructions):
            instruction = self.search.instruction
        encoded = (vector for batch in batched(queries, self.batch_size) for vector in self._encode(batch, instruction))
        found: list[Matches | SearchError] = []
        for vectors in batched(encoded, QUERIES_PER_PASS):
            good = [vector for vector in vectors if not isinstance(vector, SearchError)]
            matches = iter(self._matches(good, nprobe or self.search.nprobe, allowed) if good else ())
            found += [vector if isinstance(vector, SearchError) else next(matches) for vector in vectors]
        return found

    def _encode(self, queries: list[Query], instruction: str) -> "list[Floats | SearchError]":
        import numpy as np

        contents = [query for query in queries if isinstance(query, Content)]
        with self.shared.instructed(instruction) as encoder:
            encoded = iter(encode_queries(encoder, contents) if contents else ())
        return [next(encoded) if isinstance(query, Content) else np.asarray(query, np.float32) for query in queries]

    def _matches(self, queries: "list[Floats]", nprobe: int, allowed: "Rows | None") -> list[Matches]:
        import numpy as np

        if not all(np.isfinite(query).all() for query in queries):
            raise UserError("A query's vector is not finite.")
        asked = queries if self._multi_vector else np.stack(queries)
        scores, rows = (array.tolist() for array in self.vectors(allowed)(asked, nprobe))
        return [
            [(row, score) for row, score in zip(*found, strict=True) if row >= 0]
            for found in zip(rows, scores, strict=True)
        ]


class DenseIndex(Index[DenseSearch]):
    multi_vector: ClassVar[bool] = False
    """Whether it holds several vectors for a unit."""

    @property
    @abstractmethod
    def source(self) -> EncoderSource: ...

    @property
    def lends_gpu_model(self) -> bool:
        return self.source.encoder.needs_gpu

    @abstractmethod
    def vector_searcher(
        self, context: Context, search: DenseSearch, allowed: "Rows | None"
    ) -> AbstractContextManager[VectorSearcher]: ...

    @abstractmethod
    def cost_of_vector_search(
        self, estimator: Estimator, search: DenseSearch, queries: float, at_once: int
    ) -> Cost: ...

    def cost_of_search(self, estimator: Estimator, search: DenseSearch, queries: float, at_once: int) -> Cost:
        encoder = self.source.encoder
        hours = estimator.hours(queries, encoder.embedding_rate, f"the time that {encoder} takes to embed")
        encoding = Cost(gpu_hours=hours, memory_gb=estimator.use(MODEL_GB))
        return encoding + self.cost_of_vector_search(estimator, search, queries, at_once)

    @contextmanager
    def open(self, context: Context, search: DenseSearch) -> Iterator[DenseSearcher]:
        built_by, source = context.manifest(self).details["encoder"]["model"], self.source
        if (model := source.describe(context)["model"]) != built_by:
            raise UserError(f"This index was built by another encoder, {built_by}, so {model} cannot search it.")
        with closing(DenseSearcher(self, context, search)) as searcher:
            if not search.where:
                searcher.vectors(None)  # now, so that no query waits for it
            yield searcher


@dataclass(frozen=True, eq=False)
class EmbeddedIndex(DenseIndex):
    """An index of an embed stage's vectors."""

    vectors: Embed

    @property
    def indexed(self) -> UnitStage:
        return self.vectors.units

    @property
    def source(self) -> EncoderSource:
        return self.vectors.source

    def build(self, job: Job) -> Outcome:
        import numpy as np

        stored = self.vectors.stored(job.context)
        sample = stored.take(stored.sample_rows(SAMPLED_FOR_SAMENESS))
        if len(sample) >= ENOUGH_TO_DIFFER and np.allclose(sample, sample[0], rtol=0, atol=1e-3):
            raise UserError(
                f"The {len(stored):,} vectors are the same, so any ranking would be noise. Check the pages and encoder."
            )
        link(stored.folder / IDS, job.output / IDS)
        details = {"dimension": stored.dimension, "encoder": self.source.describe(job.context)}
        return Outcome(Counter(vectors=len(stored)), details=details)


@dataclass(frozen=True, eq=False)
class ExhaustiveIndex(EmbeddedIndex):
    """Compares each query with every vector, so it stores nothing of its own and has no index error."""

    def cost_of_vector_search(self, estimator: Estimator, search: DenseSearch, queries: float, at_once: int) -> Cost:
        halves = self.vectors.expected_gb(estimator)
        passes = math.ceil(queries / at_once) if at_once > 1 else 1
        return cost_of_scans(estimator, 2 * halves, 1, queries, passes) + Cost(mapped_gb=halves * (at_once == 1))

    @contextmanager
    def vector_searcher(
        self, context: Context, search: DenseSearch, allowed: "Rows | None"
    ) -> Iterator[VectorSearcher]:
        import torch

        from pixelrag.models.devices import all_devices
        from pixelrag.retrieval.indexes.exact import ResidentVectors, rescore, scan

        stored, devices, k = self.vectors.stored(context), all_devices(context.device), search.depth
        if allowed is None and devices[0].type == "cuda" and ResidentVectors.fits(stored, devices):
            resident = ResidentVectors((torch.from_numpy(block) for _, block in stored.blocks()), devices)
            yield lambda queries, _: rescore(stored, queries, resident.candidates(queries, k), k, devices[0])
        else:
            yield lambda queries, _: scan(stored, queries, k, devices[0], allowed)
