"""The settings of one system, and of the data that it is trained on."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pixelrag.corpus.specs import ChunkSpec, CorpusSpec, PublishedSpec, TileSpec
from pixelrag.engine.catalogue import Choice, named
from pixelrag.evaluation.specs import AgentSpec
from pixelrag.qa.specs import BudgetSpec, Manner, ReaderSpec, ZoomSpec
from pixelrag.retrieval.graph.specs import GraphSpec
from pixelrag.retrieval.late.specs import LateSpec
from pixelrag.retrieval.specs import Bm25Spec, FusionSpec, IndexSpec
from pixelrag.synthesis.specs import PairsSpec
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Spec, UserPath


class QuestionsSpec(Spec):
    path: UserPath | None = None
    """A question file, or a local copy of the benchmark. Without one, a model writes the questions."""


class SourceSpec(Spec):
    """Where training questions come from: published rows, a question file, or else a model that writes them."""

    corpus: CorpusSpec = CorpusSpec()
    """The pages to train on. By default, the corpus."""
    questions: QuestionsSpec = QuestionsSpec()
    """Your training questions."""
    rows: UserPath | None = None
    """The authors' published training rows."""
    weight: PositiveFloat = 1
    """This source's share of each batch, beside those of `mix`."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.rows and self.questions.path:
            raise ValueError("give rows or questions.path, not both; `mix` can hold the other")
        return self


class TrainSpec(RecipeSpec, SourceSpec):
    loss: Choice = named("info_nce")
    """What training minimises: `info_nce`, or your own."""
    mix: dict[str, SourceSpec] = Field(default_factory=dict)
    """More sources by name, each with `corpus`, `questions`, `rows` and `weight`."""
    index: IndexSpec = IndexSpec()
    """The index through which hard negatives are mined. The run's `index` is for evaluation alone."""
    text_rows: UserPath | None = None
    """The authors' text pairs, for `text_steps`."""
    positive: Literal["answer", "first", "best"] = "answer"
    """The gold page's unit that shows the `answer`, its `first`, or the `best` by the base model."""
    allow_overlap: bool = False
    """Whether test questions may also be trained on. Every export then says so."""
    validation: float = Field(0.05, ge=0, lt=1)
    """The share of pages that is held out."""


class SystemSpec(Spec):
    """What is indexed, how it is searched, and how the reader is shown it."""

    units: Literal["tiles", "chunks"] | None = None
    """What is indexed: `tiles`, `chunks`, or nothing."""
    retriever: Choice = named("dense")
    """`dense`, `bm25`, `oracle`, `whole_corpus`, or your own."""
    multi_vector: bool = False
    """Whether a unit gets several vectors, for late interaction, from an encoder that would give one."""
    fuse: dict[str, PositiveFloat] = Field(default_factory=dict)
    """In place of a retriever, other systems by name, each with a weight."""
    expand: NonNegativeInt = 0
    """How many rewordings of a query are searched with it."""
    graph_search: Literal["local", "global"] | None = None
    """`local` spreads its hits over a graph of entities. `global` answers from summaries of its communities."""
    rerank: bool = False
    """Whether its best hits are reranked."""
    k: PositiveInt | None = None
    """How many units its reader is shown, in place of the run's `k`."""
    show: Choice | None = None
    """The first transform: a hit's `pixels` or `text`, a tile's `ocr`, a chunk's `html`, or `drawn_text`."""
    transforms: tuple[Choice, ...] = ()
    """What is then done to the evidence, in order."""
    reading: Manner = "together"
    """The reader gets the evidence `together`, `joined` into one image, or a piece at a time for the `best` answer."""
    tuned: bool = False
    """Whether its encoder is fine-tuned. With `null`, only if `multi_vector` gives it a new head."""
    adapter: str | None = None
    """An existing adapter, in place of training."""
    tuned_reader: bool = False
    """Whether the reader is fine-tuned for it."""
    agentic: bool = False
    """Whether the reader does the searching."""
    seed: NonNegativeInt | None = None
    """In place of the run's, for training and sampling."""
    compression: float = Field(1, ge=1, le=256)
    """The reader gets one pixel in this many, by Lanczos scaling."""
    # The run's sections of these names, with this system's own changes laid over them.
    tiles: TileSpec
    chunks: ChunkSpec
    index: IndexSpec
    late: LateSpec
    bm25: Bm25Spec
    fusion: FusionSpec
    graph: GraphSpec
    published: PublishedSpec
    train: TrainSpec
    pairs: PairsSpec
    reader: ReaderSpec
    agent: AgentSpec
    budget: BudgetSpec
    zoom: ZoomSpec
    encoder: Choice

    @property
    def is_remote(self) -> bool:
        return self.agentic and self.agent.search_url is not None

    @property
    def is_trained(self) -> bool:
        return self.tuned_reader or (self.tuned and not self.adapter)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.agentic and not (self.units or self.agent.search_url):
            raise ValueError("an agent needs units to search, or agent.search_url")
        if self.adapter and not self.tuned:
            raise ValueError("an adapter takes the place of training, so set tuned=true")
        if self.fuse and (
            self.tuned or self.retriever != type(self).model_fields["retriever"].default or not self.units
        ):
            raise ValueError(
                "a fusion needs units to rank, and its arms say how they search and whether they are tuned"
            )
        if (self.show or self.transforms) and not self.units:
            raise ValueError("show and transforms need units")
        if self.graph_search and (self.is_remote or not self.units):
            raise ValueError("a graph needs units of the system's own")
        if self.is_remote and self.index.where:
            raise ValueError("index.where cannot filter another server's index")
        if self.graph_search == "global" and self.index.where:
            raise ValueError("summaries cover the whole corpus, so narrow it with corpus.include and not index.where")
        return self
