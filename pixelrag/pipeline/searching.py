"""From a system's settings to its ranking of the run's corpus."""

from functools import cached_property

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.published import PublishedTiles
from pixelrag.corpus.ranking import Ranking
from pixelrag.corpus.units import UnitStage
from pixelrag.models.checkpoint import Adapter
from pixelrag.pipeline.indexing import index_of, search_of, units_of, vectors_of
from pixelrag.pipeline.inputs import Inputs
from pixelrag.pipeline.specs import RunSpec, SystemSpec
from pixelrag.pipeline.tuning import TuningGraph
from pixelrag.qa.evidence import MatchedEvidence, Oracle
from pixelrag.qa.questions import Questions
from pixelrag.retrieval.bm25 import Bm25Index
from pixelrag.retrieval.embed import Embed
from pixelrag.retrieval.index import Index
from pixelrag.retrieval.published_index import IndexFolder, PublishedIndex
from pixelrag.retrieval.retrieve import Retrieve
from pixelrag.retrieval.retriever import IndexRetriever, Retriever


class SearchGraph:
    def __init__(self, spec: RunSpec) -> None:
        self.spec = spec
        self.inputs = Inputs(spec)
        self.systems = spec.chosen_systems()

    @property
    def corpus(self) -> Corpus:
        return self.inputs.test_corpus

    @cached_property
    def questions(self) -> Questions:
        published = [system.published.tiles for system in self.systems.values() if system.published.tiles]
        pages = self.inputs.tile_folder(published[0]) if published and self.spec.corpus.path is None else self.corpus
        return Questions(self.inputs.test_questions, pages)

    def tuning(self, system: SystemSpec) -> TuningGraph:
        return TuningGraph(self.inputs, system)

    def indexed(self, system: SystemSpec) -> UnitStage:
        if system.units == "tiles" and system.published.tiles:
            return PublishedTiles(self.inputs.tile_folder(system.published.tiles))
        return units_of(self.inputs, system, self.corpus)

    def adapter(self, system: SystemSpec) -> Adapter | None:
        return self.inputs.adapter(system.adapter) or (self.tuning(system).train() if system.tuned else None)

    def vectors(self, system: SystemSpec) -> Embed:
        return vectors_of(self.inputs, system, self.indexed(system), self.adapter(system))

    def index(self, system: SystemSpec) -> Index:
        if system.retriever == "bm25":
            return Bm25Index(self.indexed(system), self.spec.bm25)
        vectors, published = self.vectors(system), system.published
        if published.index and isinstance(vectors.units, PublishedTiles):
            source = (vectors.encoder, vectors.checkpoint, vectors.adapter)
            return PublishedIndex(IndexFolder(published.index), vectors.units, *source, published.min_agreement)
        return index_of(vectors, system.index)

    def retriever(self, system: SystemSpec) -> Retriever:
        return IndexRetriever(self.index(system), search_of(system, self.spec.depth))

    def ranking(self, system: SystemSpec) -> Ranking:
        if system.retriever == "oracle":
            return Oracle(MatchedEvidence(self.questions, self.indexed(system)))
        return Retrieve(self.retriever(system), self.questions, self.spec.max_failed_searches)
