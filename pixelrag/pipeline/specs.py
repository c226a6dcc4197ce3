"""The whole config, validated. docs/configuration.md explains each key."""

from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from pixelrag.corpus.crawling.specs import CrawlSpec
from pixelrag.corpus.specs import ChunkSpec, CorpusSpec, PublishedSpec, RenderSpec, ShotSpec, TileSpec
from pixelrag.demo.specs import DemoSpec
from pixelrag.engine.slurm.specs import SlurmSpec
from pixelrag.engine.tracking import WandbSpec
from pixelrag.evaluation.specs import AgentSpec, CausesSpec, Grader, JudgeSpec, RagasSpec, ReportSpec
from pixelrag.models.specs import OPENAI, ChatSpec, EncoderSpec, Price, RerankerSpec
from pixelrag.pipeline.overlay import difference, overlay
from pixelrag.pipeline.system import QuestionsSpec, SystemSpec, TrainSpec
from pixelrag.qa.benchmarks.catalogue import BENCHMARKS
from pixelrag.qa.specs import BudgetSpec, ReaderSpec
from pixelrag.retrieval.specs import Bm25Spec, FusionSpec, IndexSpec
from pixelrag.synthesis.specs import DatastoreSpec, PairsSpec, VerdictSpec
from pixelrag.training.specs import ReaderRecipeSpec
from pixelrag.types import Share, Spec, UserPath

SHARED_SECTIONS = (
    *("tiles", "chunks", "index", "bm25", "fusion", "published"),
    *("train", "pairs", "reader", "budget", "agent"),
)
"""Those that a system may change for itself, besides its encoder."""

STANDARD = ("none", "text", "bm25", "pixel", "pixel_tuned")
STAGES = {
    *("render", "chunk", "context", "wikidump", "sheet", "embed", "quantiser", "index", "retrieve", "fit", "datastore"),
    *("write", "label", "import", "screen", "verify", "mine", "negatives", "pairs", "train", "train_reader"),
    *("questions", "answer", "agent", "grade", "evidence", "ragas", "evaluate", "sweep", "reproduce"),
}
MODEL_SETTINGS = (
    "model",
    "revision",
    "thinking",
    "dtype",
    "longest_edge",
    "base_url",
    "api_key_env",
    "retries",
    "png",
    "max_tokens_name",
)


class TestQuestionsSpec(QuestionsSpec):
    benchmark: str | None = None
    images: UserPath | None = None
    limit: PositiveInt | None = None

    @model_validator(mode="after")
    def _names_a_benchmark(self) -> Self:
        if self.benchmark is not None and self.benchmark not in BENCHMARKS:
            raise ValueError(f"there is no benchmark {self.benchmark}; choose from {', '.join(BENCHMARKS)}")
        if self.benchmark is None and (self.images or self.limit):
            raise ValueError("images and limit are for benchmarks; reader.sample reads fewer of your own questions")
        return self

    @property
    def given(self) -> bool:
        return bool(self.path or self.benchmark)


class ModelsSpec(Spec):
    encoder: EncoderSpec
    text_encoder: EncoderSpec
    reranker: RerankerSpec | None = None
    text_reranker: RerankerSpec | None = None


class ReproduceSpec(Spec):
    downloads: UserPath = Path("downloads")
    readers: tuple[ChatSpec, ...] = ()
    data: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By set of questions, the settings that it changes."""


class QuerySpec(Spec):
    image: UserPath | None = None


class ServeSpec(Spec):
    host: str = "127.0.0.1"
    port: int = Field(30001, ge=0, le=65535)
    token_env: str = "PIXELRAG_TOKEN"
    max_mb: PositiveInt = 32
    max_queries: PositiveInt = 64


class RunSpec(Spec):
    title: str = "Pixels against text"
    corpus: CorpusSpec = CorpusSpec()
    questions: TestQuestionsSpec = TestQuestionsSpec()
    demo: DemoSpec = DemoSpec()
    systems: tuple[str, ...] | None = Field(None, min_length=1)
    k: PositiveInt = 3
    depth: int = Field(100, ge=10)
    grader: Grader = "containment"
    seed: NonNegativeInt = 0
    seeds: tuple[NonNegativeInt, ...] = ()

    tiles: TileSpec = TileSpec()
    render: RenderSpec = RenderSpec()
    chunks: ChunkSpec = ChunkSpec()
    models: ModelsSpec
    index: IndexSpec = IndexSpec()
    published: PublishedSpec = PublishedSpec()
    bm25: Bm25Spec = Bm25Spec()
    fusion: FusionSpec = FusionSpec()
    helper: ChatSpec = ChatSpec()
    train: TrainSpec = TrainSpec()
    pairs: PairsSpec = PairsSpec()
    datastore: DatastoreSpec = DatastoreSpec()
    reader: ReaderSpec = ReaderSpec()
    budget: BudgetSpec = BudgetSpec()
    train_reader: ReaderRecipeSpec = ReaderRecipeSpec()
    judge: JudgeSpec = JudgeSpec()
    verdict: VerdictSpec = VerdictSpec()
    causes: CausesSpec = CausesSpec()
    agent: AgentSpec = AgentSpec()
    ragas: RagasSpec = RagasSpec()
    report: ReportSpec = ReportSpec()
    prompts: UserPath | None = None
    prices: tuple[Price, ...] = ()
    system: dict[str, SystemSpec]
    crawl: CrawlSpec = CrawlSpec()
    shot: ShotSpec = ShotSpec()
    run: UserPath | None = None
    search: QuerySpec = QuerySpec()
    serve: ServeSpec = ServeSpec()
    reproduce: ReproduceSpec = ReproduceSpec()

    store: UserPath = Path("store")
    executor: Literal["local", "slurm"] = "local"
    slurm: SlurmSpec = SlurmSpec()
    workers: PositiveInt | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    batch_size: PositiveInt = 16
    retry_failed: bool = True
    max_failed_searches: Share = 0.1
    wandb: WandbSpec = WandbSpec()
    format: Literal["text", "json"] = "text"

    @model_validator(mode="before")
    @classmethod
    def _systems_inherit(cls, config: dict[str, Any]) -> dict[str, Any]:
        def complete(system: Any) -> Any:
            if not isinstance(system, dict):
                return system
            if system.get("fuse") and (own := system.keys() & {"index", "bm25", "encoder"}):
                raise ValueError(f"a fusion's arms do its searching, so set {min(own)} on them: {system['fuse']}")
            encoder = config["models"]["encoder" if system.get("units") == "tiles" else "text_encoder"]
            shared = {name: config.get(name, {}) for name in SHARED_SECTIONS} | {"encoder": encoder}
            return system | {name: overlay(section, system.get(name, {})) for name, section in shared.items()}

        if not isinstance(config.get("models"), dict) or not isinstance(config.get("system"), dict):
            return config
        catalogue, systems = config["system"], config.get("systems")
        systems = [systems] if isinstance(systems, str) else systems
        chosen = list(map(str, systems)) if isinstance(systems, list) else []
        if unknown := [name for name in chosen if name not in catalogue]:
            raise ValueError(f"systems: there is no system named {unknown[0]}; choose from {', '.join(catalogue)}")
        # The rest of the catalogue need not suit this run's settings.
        arms = (own.get("fuse") for name, own in catalogue.items() if name in chosen and isinstance(own, dict))
        used = {*STANDARD, *chosen, *(arm for own in arms if isinstance(own, dict) for arm in own)}
        return config | {
            "system": {name: complete(own) for name, own in catalogue.items() if name in used},
            "systems": systems,
        }

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, system in self.system.items():
            for arm in system.fuse:
                own = self.system.get(arm)
                if own is None or not own.units or own.fuse or own.retriever == "oracle":
                    raise ValueError(f"system.{name}.fuse: {arm} must be a system that searches an index of its own")
        remote = {(own.agent.search_url, own.units) for own in self.chosen_systems().values() if own.agentic}
        if any(url and (url, "tiles") in remote and units == "chunks" for url, units in remote):
            raise ValueError("a pixel and a text agent share one agent.search_url, so they would be the same system")
        if unknown := self.slurm.stages.keys() - STAGES:
            raise ValueError(f"slurm.stages: there is no stage {min(unknown)}; choose from {', '.join(sorted(STAGES))}")
        if self.k > self.depth:
            raise ValueError(f"k={self.k} is more than the {self.depth} hits that are retrieved; raise depth")
        return self

    def as_config(self) -> dict[str, Any]:
        """Plain data that validates to this spec again. A system lists only what it changes."""
        config = self.model_dump(mode="json")
        for system in config["system"].values():
            encoder = config["models"]["encoder" if system["units"] == "tiles" else "text_encoder"]
            for name, section in [*((name, config[name]) for name in SHARED_SECTIONS), ("encoder", encoder)]:
                if changes := difference(section, system.pop(name)):
                    system[name] = changes
        return config

    def chat_spec(self, section: ChatSpec) -> ChatSpec:
        """A section that names no model takes the reader's, with whatever settings it leaves at their defaults."""
        unset = [name for name in MODEL_SETTINGS if getattr(section, name) == getattr(ChatSpec(), name)]
        inherited = {} if section.model else {name: getattr(self.reader, name) for name in unset}
        if inherited.get("thinking"):
            inherited["thinking"] = False  # its max_tokens leave no room
        spec = section.narrowed(ChatSpec).model_copy(update=inherited)
        hosts = {urlsplit(own.base_url or "").hostname for own in self.endpoints().values()}
        if (
            OPENAI in hosts
            and urlsplit(spec.base_url or "").hostname != OPENAI
            and spec.api_key_env == "OPENAI_API_KEY"
        ):
            return spec.model_copy(update={"api_key_env": "PIXELRAG_API_KEY"})  # that one is OpenAI's real key
        return spec

    def endpoints(self) -> dict[str, ChatSpec]:
        """The served models that this config names, by their section."""
        sections = {"reader": self.reader, "pairs.writer": self.pairs.writer, "pairs.checker": self.pairs.checker}
        sections |= {"helper": self.helper, "judge": self.judge, "causes.verifier": self.causes.verifier}
        sections |= {"verdict.writer": self.verdict.writer}
        return {name: section for name, section in sections.items() if section.base_url}

    def chosen_systems(self) -> dict[str, SystemSpec]:
        """Unless `systems` says otherwise, the standard ones that this config has the means for."""
        names = self.systems or (
            *(["none"] if self.reader.backend != "none" else []),
            *(["text", "bm25"] if self.corpus.path or not self.published.tiles else []),
            "pixel",
            *(
                ["pixel_tuned"]
                if self.train.questions.path or self.train.rows or self.system["pixel_tuned"].adapter
                else []
            ),
        )
        chosen: dict[str, SystemSpec] = {}
        for name in names:
            system = self.system[name]
            repeats = {f"{name}@{seed}": system.model_copy(update={"seed": seed}) for seed in self.seeds}
            chosen |= repeats if repeats and system.is_trained else {name: system}
        return chosen
