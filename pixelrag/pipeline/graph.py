"""Composing stages from a config. Every system is built by the same few steps."""

import os
from functools import cache, cached_property
from pathlib import Path

from pixelrag.corpus.chunk import Chunk
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.published import PublishedTiles, TileFolder
from pixelrag.corpus.render import Render
from pixelrag.corpus.sheet import Sheet
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Stage
from pixelrag.engine.store import Store
from pixelrag.evaluation.evaluate import Evaluate
from pixelrag.models.checkpoint import Adapter, Checkpoint, StoredAdapter
from pixelrag.models.specs import EncoderSpec
from pixelrag.pipeline.specs import RunSpec, SystemSpec
from pixelrag.qa.answer import Answer
from pixelrag.qa.grade import Grade
from pixelrag.qa.questions import QuestionFile, Questions
from pixelrag.retrieval.bm25 import Bm25Index
from pixelrag.retrieval.dense import ExhaustiveIndex
from pixelrag.retrieval.embed import Embed
from pixelrag.retrieval.faiss_index import FaissIndex
from pixelrag.retrieval.index import Index
from pixelrag.retrieval.published_index import IndexFolder, PublishedIndex
from pixelrag.retrieval.quantiser import Quantiser
from pixelrag.retrieval.retrieve import Retrieve
from pixelrag.retrieval.specs import LayoutSpec, Search
from pixelrag.training.pairs import Pairs
from pixelrag.training.specs import RecipeSpec
from pixelrag.training.train import Train
from pixelrag.types import UserError

MAX_DEFAULT_WORKERS = 16


class Graph:
    def __init__(self, spec: RunSpec) -> None:
        self.spec = spec
        self.store = Store(spec.store)
        self.systems = spec.chosen_systems()
        self._checkpoint = cache(lambda name, revision: Checkpoint(name, revision, self.store.cache))
        self._adapter = cache(lambda name: StoredAdapter(name, None, self.store.cache))
        self._tile_folder = cache(lambda path: TileFolder(path, self.store.cache))

    @property
    def context(self) -> Context:
        spec = self.spec
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = spec.workers or min(cores, MAX_DEFAULT_WORKERS)
        return Context(self.store, workers, spec.device, spec.batch_size, spec.retry_failed)

    def targets(self, stage: str) -> list[Stage]:
        """What a stage command builds. The last one's folder is the one that it prints last."""
        spec = self.spec
        if stage == "evaluate":
            return [self.evaluate()]
        if stage in ("render", "sheet"):
            tiles = Render(self.corpus, spec.tiles, spec.render)
            return [tiles if stage == "render" else Sheet(tiles)]
        if stage == "chunk":
            return [self.units(spec.system["text"], self.corpus)]
        if stage in ("pairs", "train"):
            tuned = [system for system in self.systems.values() if system.tuned] or [spec.system["pixel_tuned"]]
            return [self.pairs(system) if stage == "pairs" else self.train(system) for system in tuned]
        systems = (
            [system for system in self.systems.values() if system.units] if spec.systems else [spec.system["pixel"]]
        )
        dense = [system for system in systems if system.retriever == "dense"]
        targets: list[Stage] = [*map(self.vectors, dense)] if stage == "embed" else [*map(self.index, systems)]
        if not targets:
            raise UserError(
                f"None of the systems {', '.join(self.systems)} has anything to {stage}. Try systems=[pixel]."
            )
        return targets

    @cached_property
    def corpus(self) -> Corpus:
        return self._corpus(self.spec.corpus, "corpus.path")

    @cached_property
    def questions(self) -> Questions:
        published = [system.published.tiles for system in self.systems.values() if system.published.tiles]
        pages = self._tile_folder(published[0]) if published and self.spec.corpus.path is None else self.corpus
        return Questions(self._question_file(self.spec.questions.path, "questions.path"), pages)

    @cached_property
    def training_questions(self) -> Questions:
        train = self.spec.train
        file = self._question_file(train.questions.path, "train.questions.path")
        if train.corpus == CorpusSpec():
            return Questions(file, self.corpus)
        corpus = train.corpus.model_copy(update={"path": train.corpus.path or self.spec.corpus.path})
        return Questions(file, self._corpus(corpus, "train.corpus.path"))

    def units(self, system: SystemSpec, corpus: Corpus) -> UnitStage:
        if system.units == "tiles":
            return Render(corpus, system.tiles, self.spec.render)
        return Chunk(corpus, system.chunks, self.weights(system.encoder))

    def indexed(self, system: SystemSpec) -> UnitStage:
        if system.units == "tiles" and system.published.tiles:
            return PublishedTiles(self._tile_folder(system.published.tiles))
        return self.units(system, self.corpus)

    def stored_adapter(self, system: SystemSpec) -> StoredAdapter | None:
        return self._adapter(system.adapter) if system.adapter else None

    def adapter(self, system: SystemSpec) -> Adapter | None:
        return self.stored_adapter(system) or (self.train(system) if system.tuned else None)

    def weights(self, encoder: EncoderSpec) -> Checkpoint:
        return self._checkpoint(encoder.name, encoder.revision)

    def pairs(self, system: SystemSpec) -> Pairs:
        questions, encoder = self.training_questions, system.encoder
        assert isinstance(questions.corpus, Corpus)
        units = self.units(system, questions.corpus)
        if self.spec.train.positive == "first":
            return Pairs(questions, units)
        return Pairs(
            questions, units, Embed(units, encoder.for_documents(), self.weights(encoder)), encoder.query_instruction
        )

    def train(self, system: SystemSpec) -> Train:
        return Train(
            self.pairs(system),
            system.encoder,
            self.weights(system.encoder),
            self.spec.train.narrowed(RecipeSpec),
            self.spec.seed,
        )

    def vectors(self, system: SystemSpec) -> Embed:
        encoder = system.encoder
        return Embed(self.indexed(system), encoder.for_documents(), self.weights(encoder), self.adapter(system))

    def index(self, system: SystemSpec) -> Index:
        if system.retriever == "bm25":
            return Bm25Index(self.indexed(system), self.spec.bm25)
        vectors, published = self.vectors(system), system.published
        if published.index and isinstance(vectors.units, PublishedTiles):
            source = (vectors.encoder, vectors.checkpoint, vectors.adapter)
            return PublishedIndex(IndexFolder(published.index), vectors.units, *source, published.min_agreement)
        if system.index.method == "exhaustive":
            return ExhaustiveIndex(vectors)
        layout = system.index.narrowed(LayoutSpec)
        return FaissIndex(vectors, layout, None if layout.factory == "Flat" else Quantiser(vectors, layout))

    def search(self, system: SystemSpec, depth: int) -> Search:
        """Settings that play no part are left out, so that sweeping them searches nothing again."""
        index, search = system.index, Search(depth=depth, where=system.index.where)
        if system.retriever == "bm25":
            return search
        nprobe = index.nprobe if index.factory != "Flat" or system.published.index else 0
        own = {"instruction": system.encoder.query_instruction, "nprobe": nprobe, "rescore": index.rescore or 0}
        return search.model_copy(update=own)

    def ranking(self, system: SystemSpec) -> Retrieve:
        return Retrieve(self.index(system), self.questions, self.search(system, self.spec.depth))

    def grades(self, system: SystemSpec, ranking: Retrieve | None) -> Grade:
        spec, reader = self.spec, self.spec.reader
        served = "@".join(filter(None, [reader.model, reader.revision]))
        model = self._checkpoint(reader.model, reader.revision) if reader.backend == "local" else served
        # Settings that play no part are zeroed, so that sweeping them reads nothing again.
        k, seed = spec.k if ranking else 0, spec.seed if reader.sample else 0
        return Grade(Answer(self.questions, ranking, k, system.compression, reader, model, seed))

    def evaluate(self) -> Evaluate:
        spec, systems = self.spec, self.systems
        reads = spec.reader.backend != "none"
        rankings = {name: self.ranking(system) if system.units else None for name, system in systems.items()}
        grades = {name: self.grades(system, rankings[name]) for name, system in systems.items() if reads}
        training = (
            self.training_questions if any(system.tuned and not system.adapter for system in systems.values()) else None
        )
        models = {
            name: system.encoder.name
            for name, system in systems.items()
            if system.units and system.retriever == "dense"
        }
        models |= {"reader": spec.reader.model} if reads else {}
        labels = {role: Path(name).name if name.startswith(("/", ".", "~")) else name for role, name in models.items()}
        return Evaluate(self.questions, training, rankings, grades, spec.k, spec.grader, spec.title, labels)

    def _corpus(self, spec: CorpusSpec, setting: str) -> Corpus:
        if spec.path is None:
            raise UserError(f"No corpus was given. Set {setting}=PATH, or try experiment=demo.")
        return Corpus(spec.path, spec, self.store, setting)

    def _question_file(self, path: Path | None, setting: str) -> QuestionFile:
        if path is None:
            raise UserError(
                f"This needs questions. Set {setting}=FILE, with `question`, `answers` and `page` for each."
            )
        return QuestionFile(path, self.store.cache, setting)
