"""Indexes of several vectors for each unit. FAISS only proposes candidates, and every score is an exact MaxSim."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Context, Job, Outcome, PartJob
from pixelrag.retrieval.indexes.base import READ_SPEED, Index
from pixelrag.retrieval.indexes.dense import EmbeddedIndex, VectorSearcher, cost_of_scans
from pixelrag.retrieval.indexes.faiss_device import faiss_on, gpus_for
from pixelrag.retrieval.indexes.faiss_index import PART, SCANNED_WHEN_FILTERED, FaissIndex
from pixelrag.retrieval.indexes.quantiser import LISTS, TRAINED, Quantiser, fitted_factory
from pixelrag.retrieval.late.embed import LateEmbed
from pixelrag.retrieval.late.specs import LateSearch, LateSpec
from pixelrag.retrieval.specs import DenseSearch, IndexSpec, LayoutSpec
from pixelrag.types import UserError

if TYPE_CHECKING:
    from pixelrag.retrieval.embedding.vectors import Floats, Rows
    from pixelrag.retrieval.indexes.faiss_backend import Faiss
    from pixelrag.retrieval.late.search import Found

MOST_LISTS = 2**16
ID_BYTES = 8
CODE_BITS = {"Flat": 32, "SQfp16": 16, "SQ8": 8, "SQ6": 6, "SQ4": 4}
QUERY_TOKENS = Rate(24, "tokens a query", "assumed")


def late_index(vectors: LateEmbed, index: IndexSpec, late: LateSpec) -> Index[Any]:
    if index.method == "exhaustive":
        return LateExhaustiveIndex(vectors)
    shared = {name: getattr(index, name) for name in ("part_gb", "reuse_quantiser", "device")}
    layout = LayoutSpec(factory=f"IVF{MOST_LISTS},{late.codes}", **shared)
    return LateIndex(vectors, layout, LateQuantiser(vectors, layout))


def late_search(search: DenseSearch, index: IndexSpec, late: LateSpec) -> DenseSearch:
    """Settings that play no part are left out, so that sweeping them searches nothing again."""
    common = dict(search, nprobe=0, rescore=0)
    if index.method == "exhaustive":
        return DenseSearch(**common)
    shortlist = max(late.candidates, search.depth)
    return LateSearch(**common | {"nprobe": late.nprobe}, neighbours=late.neighbours, shortlist=shortlist)


def _codes(layout: LayoutSpec) -> str:
    return layout.factory.partition(",")[2]


def _query_vectors(vectors: LateEmbed, estimator: Estimator) -> float:
    return vectors.source.encoder.expected_vectors(estimator.use(QUERY_TOKENS), images=False)


def _float_gb(vectors: LateEmbed, estimator: Estimator) -> float:
    return vectors.expected_vectors(estimator) * vectors.expected_dimension(estimator) * 4 / 1e9


def _as_vector_sets(queries: "list[Floats]") -> "list[Floats]":
    """A query that came as an embedding is one vector."""
    return [query.reshape(-1, query.shape[-1]) for query in queries]


@dataclass(frozen=True, eq=False)
class LateQuantiser(Quantiser):
    def factory_for(self, count: int) -> str:
        """About √count lists. With as many as they could fill, training would cost more than embedding them."""
        lists = min(1 << (math.isqrt(max(count, 1)).bit_length() - 1), MOST_LISTS)
        return fitted_factory(LISTS.sub(str(lists), self.layout.factory), count)

    def asked_for(self, count: int) -> str:
        return self.factory_for(count)

    def origin(self, context: Context) -> object:
        return self.vectors.part_settings(context)

    def check(self, context: Context) -> None:
        """The dimension may not be known yet, and `late.codes` takes only what FAISS knows."""
        gpus_for(self.layout, context.device)

    def build(self, job: Job) -> Outcome:
        codes, dimension = _codes(self.layout), self.vectors.stored(job.context).dimension
        if codes not in CODE_BITS and dimension % int(codes.removeprefix("PQ")):
            raise UserError(
                f"late.codes={codes}: its bytes must divide the {dimension} dimensions. The vectors are kept."
            )
        return super().build(job)


@dataclass(frozen=True, eq=False)
class LateExhaustiveIndex(EmbeddedIndex):
    multi_vector = True

    vectors: LateEmbed

    def cost_of_vector_search(self, estimator: Estimator, search: DenseSearch, queries: float, at_once: int) -> Cost:
        size, asked = self.vectors.expected_gb(estimator), queries * _query_vectors(self.vectors, estimator)
        passes = math.ceil(queries / at_once) if at_once > 1 else 1
        reading = Cost(waiting_hours=estimator.hours(passes * size, READ_SPEED, "reading"))
        scanning = cost_of_scans(estimator, _float_gb(self.vectors, estimator), 1, asked, 0)
        return scanning + reading + Cost(mapped_gb=size * (at_once == 1))

    @contextmanager
    def vector_searcher(
        self, context: Context, search: DenseSearch, allowed: "Rows | None"
    ) -> Iterator[VectorSearcher]:
        from pixelrag.models.devices import pick_device
        from pixelrag.retrieval.late.search import scan

        stored, device = self.vectors.stored(context), pick_device(context.device)
        yield lambda queries, _: scan(stored, _as_vector_sets(queries), search.depth, device, allowed)


@dataclass(frozen=True, eq=False)
class LateIndex(FaissIndex):
    """Inverted lists of every vector's code, under the number of its unit."""

    version = 1
    multi_vector = True

    vectors: LateEmbed
    quantiser: Quantiser

    def _expected_gb(self, estimator: Estimator) -> float:
        codes, dimension = _codes(self.layout), self.vectors.expected_dimension(estimator)
        size = dimension * CODE_BITS[codes] / 8 if codes in CODE_BITS else int(codes.removeprefix("PQ"))
        each = Rate(size + ID_BYTES, "bytes of index for each vector", f"late.codes={codes}, and an id")
        return self.vectors.expected_vectors(estimator) * estimator.use(each) / 1e9

    def cost_of_vector_search(self, estimator: Estimator, search: DenseSearch, queries: float, at_once: int) -> Cost:
        units, each = self.indexed.expected_units(estimator), _query_vectors(self.vectors, estimator)
        shortlisted = min(cast("LateSearch", search).shortlist / max(units, 1), 1)
        rescoring = cost_of_scans(estimator, shortlisted * _float_gb(self.vectors, estimator), 1, queries * each, 0)
        fetched = queries * shortlisted * self.vectors.expected_gb(estimator)
        reading = Cost(waiting_hours=estimator.hours(fetched, READ_SPEED, "reading"), memory_gb=units * 16 / 1e9)
        size, share = self._expected_gb(estimator), min(search.nprobe / self._expected_lists(estimator), 1)
        # The lists that were visited are read from the store, so the index need not fit in memory.
        probing = cost_of_scans(estimator, size, share, queries * each, 0)
        visited = Cost(
            waiting_hours=estimator.hours(queries * size * min(each * share, 1), READ_SPEED, "reading"),
            mapped_gb=min(size, 2 * self.layout.part_gb),
        )
        return probing + visited + rescoring + reading

    def check_search(self, context: Context, search: DenseSearch) -> None:
        """It searches on the CPU, as it may need more neighbours than a GPU finds."""

    def _build_part(self, faiss: "Faiss", context: Context, job: PartJob) -> Outcome:
        trained = context.folder(self.quantiser) / TRAINED
        faiss.add_sets(trained, self.vectors.stored(context), job.part.payload, job.output / PART)
        job.advance(job.part.size)
        return Outcome(Counter(parts=1))

    def _measured(self, context: Context, files: "list[tuple[Path, Rows]]") -> dict[str, object]:
        """No recall is measured. That uses stored vectors as queries, and one says little about a query of several."""
        return {}

    @contextmanager
    def vector_searcher(
        self, context: Context, search: DenseSearch, allowed: "Rows | None"
    ) -> Iterator[VectorSearcher]:
        from pixelrag.models.devices import pick_device
        from pixelrag.retrieval.late.search import candidates, rescore, scan

        late, stored, device = cast("LateSearch", search), self.vectors.stored(context), pick_device(context.device)
        searched = stored.lengths if allowed is None else stored.lengths[allowed]
        if len(searched) <= late.shortlist or (allowed is not None and searched.sum() <= SCANNED_WHEN_FILTERED):
            yield lambda queries, _: scan(stored, _as_vector_sets(queries), late.depth, device, allowed)
            return
        with faiss_on(()) as faiss:
            faiss.open(self._files(context, context.folder(self), context.manifest(self).details["parts"]))

            def search_vectors(queries: "list[Floats]", nprobe: int) -> "Found":
                asked = _as_vector_sets(queries)
                return rescore(stored, asked, candidates(faiss, asked, late, nprobe, allowed), late.depth)

            yield search_vectors
