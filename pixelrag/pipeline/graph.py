"""Composing stages from a config. Every system is built by the same few steps."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.published import PublishedTiles
from pixelrag.corpus.render import Render
from pixelrag.corpus.sheet import Sheet
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Stage
from pixelrag.evaluation.evaluate import Evaluate
from pixelrag.models.chat_model import ChatModel
from pixelrag.models.checkpoint import Adapter
from pixelrag.pipeline.indexing import index_of, search_of, units_of, vectors_of
from pixelrag.pipeline.inputs import Inputs
from pixelrag.pipeline.specs import RunSpec, SystemSpec
from pixelrag.pipeline.tuning import TuningGraph
from pixelrag.qa.answer import Answer
from pixelrag.qa.grade import Grade
from pixelrag.qa.questions import Questions
from pixelrag.qa.specs import PromptSpec
from pixelrag.retrieval.bm25 import Bm25Index
from pixelrag.retrieval.embed import Embed
from pixelrag.retrieval.index import Index
from pixelrag.retrieval.published_index import IndexFolder, PublishedIndex
from pixelrag.retrieval.retrieve import Retrieve
from pixelrag.synthesis.datastore import Datastore
from pixelrag.types import UserError

MAX_DEFAULT_WORKERS = 16


class Graph:
    def __init__(self, spec: RunSpec) -> None:
        self.spec = spec
        self.inputs = Inputs(spec)
        self.systems = spec.chosen_systems()

    @property
    def context(self) -> Context:
        spec = self.spec
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = spec.workers or min(cores, MAX_DEFAULT_WORKERS)
        return Context(self.inputs.store, workers, spec.device, spec.batch_size, spec.retry_failed, spec.wandb)

    def targets(self, stage: str) -> list[Stage]:
        """What a stage command builds. The last one's folder is the one that it prints last."""
        spec = self.spec
        single: dict[str, Callable[[], Stage]] = {
            "evaluate": self.evaluate,
            "render": lambda: Render(self.corpus, spec.tiles, spec.render),
            "sheet": lambda: Sheet(Render(self.corpus, spec.tiles, spec.render)),
            "chunk": lambda: self.indexed(spec.system["text"]),
            "datastore": lambda: Datastore(
                self.questions, self.ranking(spec.system["pixel"]), spec.datastore, spec.seed
            ),
        }
        if stage in single:
            return [single[stage]()]
        # Each builds for those of the named systems that it applies to, and otherwise for a standard one.
        each: dict[str, tuple[str, Callable[[SystemSpec], object], Callable[[SystemSpec], Stage]]] = {
            "pairs": ("pixel_tuned", lambda system: system.tuned, lambda system: self.tuning(system).pairs()),
            "train": ("pixel_tuned", lambda system: system.tuned, lambda system: self.tuning(system).train()),
            "train-reader": (
                "pixel",
                lambda system: system.tuned_reader,
                lambda system: self.tuning(system).train_reader(),
            ),
            "embed": ("pixel", lambda system: system.units and system.retriever == "dense", self.vectors),
            "index": ("pixel", lambda system: system.units, self.index),
        }
        standard, applies, build = each[stage]
        systems = [system for system in self.systems.values() if spec.systems and applies(system)]
        if spec.systems and not systems and stage in ("embed", "index"):
            raise UserError(
                f"None of the systems {', '.join(self.systems)} has anything to {stage}. Try systems=[pixel]."
            )
        return [*map(build, systems or [spec.system[standard]])]

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus(self.spec.corpus, "corpus.path")

    @cached_property
    def questions(self) -> Questions:
        published = [system.published.tiles for system in self.systems.values() if system.published.tiles]
        pages = self.inputs.tile_folder(published[0]) if published and self.spec.corpus.path is None else self.corpus
        return Questions(self.inputs.question_file(self.spec.questions.path, "questions.path"), pages)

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

    def ranking(self, system: SystemSpec) -> Retrieve:
        return Retrieve(self.index(system), self.questions, search_of(system, self.spec.depth))

    def reader(self, system: SystemSpec) -> ChatModel:
        reader = self.spec.reader
        adapter = self.tuning(system).train_reader() if system.tuned_reader else self.inputs.adapter(reader.adapter)
        return self.inputs.chat_model(reader, "reader", adapter)

    def grades(self, system: SystemSpec, ranking: Retrieve | None) -> Grade:
        spec, reader = self.spec, self.spec.reader
        # Settings that play no part are zeroed, so that sweeping them reads nothing again.
        k, seed = spec.k if ranking else 0, spec.seed if reader.sample else 0
        prompt = reader.narrowed(PromptSpec)
        return Grade(
            Answer(self.questions, ranking, k, system.compression, self.reader(system), prompt, reader.sample, seed)
        )

    def evaluate(self) -> Evaluate:
        spec, systems = self.spec, self.systems
        reads = spec.reader.backend != "none"
        rankings = {name: self.ranking(system) if system.units else None for name, system in systems.items()}
        grades = {name: self.grades(system, rankings[name]) for name, system in systems.items() if reads}
        trained = [
            system for system in systems.values() if system.tuned_reader or (system.tuned and not system.adapter)
        ]
        training = self.tuning(trained[0]).questions() if trained else None
        models = {
            name: system.encoder.name
            for name, system in systems.items()
            if system.units and system.retriever == "dense"
        }
        models |= {"reader": spec.reader.model} if reads else {}
        labels = {role: Path(name).name if name.startswith(("/", ".", "~")) else name for role, name in models.items()}
        return Evaluate(self.questions, training, rankings, grades, spec.k, spec.grader, spec.title, labels)
