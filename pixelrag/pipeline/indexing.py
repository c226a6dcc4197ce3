"""From a system's settings to its units, vectors and index, for any corpus."""

from pixelrag.corpus.chunk import Chunk
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.render import Render
from pixelrag.corpus.units import UnitStage
from pixelrag.models.checkpoint import Adapter
from pixelrag.pipeline.inputs import Inputs
from pixelrag.pipeline.specs import SystemSpec
from pixelrag.retrieval.dense import ExhaustiveIndex
from pixelrag.retrieval.embed import Embed
from pixelrag.retrieval.faiss_index import FaissIndex
from pixelrag.retrieval.index import Index
from pixelrag.retrieval.quantiser import Quantiser
from pixelrag.retrieval.specs import IndexSpec, LayoutSpec, Search


def units_of(inputs: Inputs, system: SystemSpec, corpus: Corpus) -> UnitStage:
    if system.units == "tiles":
        return Render(corpus, system.tiles, inputs.spec.render)
    return Chunk(corpus, system.chunks, inputs.weights(system.encoder))


def vectors_of(inputs: Inputs, system: SystemSpec, units: UnitStage, adapter: Adapter | None = None) -> Embed:
    return Embed(units, system.encoder.for_documents(), inputs.weights(system.encoder), adapter)


def index_of(vectors: Embed, spec: IndexSpec) -> Index:
    if spec.method == "exhaustive":
        return ExhaustiveIndex(vectors)
    layout = spec.narrowed(LayoutSpec)
    return FaissIndex(vectors, layout, None if layout.factory == "Flat" else Quantiser(vectors, layout))


def search_of(system: SystemSpec, depth: int) -> Search:
    """Settings that play no part are left out, so that sweeping them searches nothing again."""
    index, search = system.index, Search(depth=depth, where=system.index.where)
    if system.retriever == "bm25":
        return search
    nprobe = index.nprobe if index.factory != "Flat" or system.published.index else 0
    own = {"instruction": system.encoder.query_instruction, "nprobe": nprobe, "rescore": index.rescore or 0}
    return search.model_copy(update=own)
