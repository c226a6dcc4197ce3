"""The settings of one system, and of the data that it is trained on."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from pixelrag.corpus.specs import ChunkSpec, CorpusSpec, PublishedSpec, TileSpec
from pixelrag.engine.plugins import Target
from pixelrag.evaluation.specs import AgentSpec
from pixelrag.models.specs import EncoderSpec
from pixelrag.qa.specs import BudgetSpec, Manner, ReaderSpec
from pixelrag.retrieval.specs import Bm25Spec, FusionSpec, IndexSpec
from pixelrag.synthesis.specs import PairsSpec
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Spec, UserPath

NEEDED_UNITS = {"ocr": "tiles", "drawn_text": "chunks", "html": "chunks"}


class QuestionsSpec(Spec):
    path: UserPath | None = None


class SourceSpec(Spec):
    """Where training questions come from: published rows, a question file, or else a model that writes them."""

    corpus: CorpusSpec = CorpusSpec()
    questions: QuestionsSpec = QuestionsSpec()
    rows: UserPath | None = None
    weight: PositiveFloat = 1

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.rows and self.questions.path:
            raise ValueError("give rows or questions.path, not both; `mix` can hold the other")
        return self


class TrainSpec(RecipeSpec, SourceSpec):
    mix: dict[str, SourceSpec] = Field(default_factory=dict)
    text_rows: UserPath | None = None
    positive: Literal["first", "best"] = "first"
    validation: float = Field(0.05, ge=0, lt=1)


class SystemSpec(Spec):
    """What is indexed, how it is searched, and how the reader is shown it."""

    units: Literal["tiles", "chunks"] | None = None
    retriever: Literal["dense", "bm25", "oracle"] | Target = "dense"
    fuse: dict[str, PositiveFloat] = Field(default_factory=dict)
    expand: NonNegativeInt = 0
    rerank: bool = False
    show: Literal["pixels", "text", "ocr", "drawn_text", "html"] | None = None
    reading: Manner = "together"
    tuned: bool = False
    adapter: str | None = None
    tuned_reader: bool = False
    agentic: bool = False
    seed: NonNegativeInt | None = None
    compression: float = Field(1, ge=1, le=256)
    # The run's sections of these names, with this system's own changes laid over them.
    tiles: TileSpec
    chunks: ChunkSpec
    index: IndexSpec
    bm25: Bm25Spec
    fusion: FusionSpec
    published: PublishedSpec
    train: TrainSpec
    pairs: PairsSpec
    reader: ReaderSpec
    agent: AgentSpec
    budget: BudgetSpec
    encoder: EncoderSpec

    @property
    def shows_images(self) -> bool:
        return self.show in ("pixels", "drawn_text") if self.show else self.units == "tiles"

    @property
    def is_embedded(self) -> bool:
        return bool(self.units) and self.retriever == "dense" and not (self.fuse or self.is_remote)

    @property
    def is_remote(self) -> bool:
        return self.agentic and self.agent.search_url is not None

    @property
    def is_trained(self) -> bool:
        return self.tuned_reader or (self.tuned and not self.adapter)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.retriever == "bm25" and (self.units != "chunks" or self.tuned):
            raise ValueError("bm25 needs units=chunks, and cannot be tuned")
        if self.units == "tiles" and not self.encoder.sees_images:
            raise ValueError(f"{self.encoder.name} is set up as a text encoder, so it cannot embed tiles")
        if self.agentic and (self.retriever == "oracle" or not (self.units or self.agent.search_url)):
            raise ValueError("an agent needs units to search, or agent.search_url")
        if self.adapter and not self.tuned:
            raise ValueError("an adapter takes the place of training, so set tuned=true")
        if self.fuse and (self.tuned or self.retriever != "dense" or not self.units):
            raise ValueError(
                "a fusion needs units to rank, and its arms say how they search and whether they are tuned"
            )
        if self.show and NEEDED_UNITS.get(self.show, self.units or "any") != self.units:
            raise ValueError(f"show={self.show} does not go with units={self.units}")
        if self.units and not self.shows_images and (self.compression != 1 or self.reading == "joined"):
            raise ValueError("compression and reading=joined apply to images only")
        if self.budget.image_tokens and self.shows_images and (self.agentic or self.reading == "joined"):
            raise ValueError("a budget goes with neither an agent nor reading=joined")
        return self
