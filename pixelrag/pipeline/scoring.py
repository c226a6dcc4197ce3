"""From a system's settings to its answers and their scores."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.specs import ChunkSpec
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.catalogue import Choice, named, resolve
from pixelrag.engine.planner import upstream
from pixelrag.evaluation.evaluate import Evaluate
from pixelrag.evaluation.metrics.ragas_scores import Ragas
from pixelrag.evaluation.metrics.selection import Scoring, answer_metrics, metric_choices
from pixelrag.evaluation.records import System
from pixelrag.models.chat.session import ChatModel, ReaderGrid
from pixelrag.models.checkpoint import TrainedAdapter
from pixelrag.models.encoders.source import EncoderSource
from pixelrag.pipeline.graph_rag import global_search
from pixelrag.pipeline.indexing import encoder_of
from pixelrag.pipeline.migration import format_1_encoder
from pixelrag.pipeline.model_set import all_presets
from pixelrag.pipeline.retrieval import SearchGraph
from pixelrag.pipeline.system import SystemSpec
from pixelrag.qa.agent.react import Agent
from pixelrag.qa.agent.search_tools import HttpSearch, SearchTool, SystemSearch
from pixelrag.qa.agent.summary_search import SummarySearch
from pixelrag.qa.global_answer import GlobalAnswer
from pixelrag.qa.grading.gold_evidence import GoldEvidence, MatchedEvidence, VerifiedEvidence
from pixelrag.qa.grading.grade import Grade, Judge
from pixelrag.qa.grading.metrics import JudgedMetric, Metric, kind_of
from pixelrag.qa.questions.overlap import TrainingData, training_data
from pixelrag.qa.reader.answer import Answer, Answers
from pixelrag.qa.reader.evidence import Presentation, Transform
from pixelrag.qa.reader.long_context import LongContext
from pixelrag.qa.reader.reading import Reading
from pixelrag.qa.reader.zoom.locators import Locator
from pixelrag.qa.specs import PackingSpec, PromptSpec
from pixelrag.retrieval.ranking import Ranking
from pixelrag.synthesis.pairs import pairs_behind
from pixelrag.training.train import TrainReader
from pixelrag.types import UserError, without_seed


class ScoringGraph(SearchGraph):
    def evaluate(self) -> Evaluate:
        spec = self.spec
        systems = {name: self._system(name, system) for name, system in self.systems.items()}
        training = {name: self._training_data(system, self.systems[name]) for name, system in systems.items()}
        scoring = Scoring.of(spec.k, spec.grader, self._metrics, spec.metrics)
        described = spec.causes.method, spec.title, self._model_names(), spec.report
        system_k = {name: system.k for name, system in self.systems.items() if system.k}
        return Evaluate(self.questions, training, systems, scoring, system_k, *described, self._config)

    def _training_data(self, system: System, spec: SystemSpec) -> list[TrainingData]:
        found = training_data(system.parents())
        for stage in upstream(system.parents()):
            if isinstance(stage, TrainedAdapter):
                found += pairs_behind(stage, self.inputs.store, spec.train.allow_overlap)
        return found

    def _config(self) -> dict[str, Any]:
        """With the text of any prompts that were replaced, so that the run opens without their folder."""
        return self.spec.as_config() | {"prompts": self.inputs.replaced_prompts}

    def _model_names(self) -> dict[str, str]:
        spec, inputs = self.spec, self.inputs
        embedded = {name: system for name, system in self.with_arms.items() if spec.uses_encoder(system)}
        models = {name: str(encoder_of(inputs, system)) for name, system in embedded.items()}
        if not spec.reader.is_absent:
            models["reader"] = str(inputs.reader(spec.reader, "reader"))
            readers = {name: str(inputs.reader(system.reader, "reader")) for name, system in self.systems.items()}
            models |= {f"{name}'s reader": reader for name, reader in readers.items() if reader != models["reader"]}
            models |= {"judge": str(self._judge.model)} if self._is_judged else {}
        return models

    def _system(self, name: str, system: SystemSpec) -> System:
        spec, presentation = self.spec, self.presentation(system)
        reads_everything = spec.reads_everything(system) or system.graph_search == "global"
        if system.index.where and spec.reads_everything(system):
            raise UserError(f"{name} reads the whole corpus, so narrow that with corpus.include and not index.where.")
        is_ranked = presentation and not (system.agentic or reads_everything)
        ranking = self.ranking(system) if is_ranked else None
        evidence = self._evidence(system, ranking, presentation) if ranking and presentation else None
        repeats = without_seed(name) if name not in spec.system else None
        if system.reader.is_absent:
            if system.agentic:
                raise UserError(f"{name} is an agent, so it needs a reader.")
            if reads_everything:
                raise UserError(f"{name} retrieves nothing and reads the whole corpus, so it needs a reader.")
            return System(ranking, presentation, None, evidence, repeats=repeats)
        answers = self._answers(system, ranking, presentation)
        grades = Grade(answers, answer_metrics(self._metrics), self._judge if self._is_judged else None)
        ragas = self._ragas(answers) if spec.ragas.enabled and presentation else None
        return System(ranking, presentation, grades, evidence, ragas, answers.reader.price, repeats)

    def _ragas(self, answers: Answers) -> Ragas:
        choice = self.spec.models.text_encoder
        encoder = self.inputs.encoder(choice, "models.text_encoder")
        earlier = format_1_encoder(choice.given, next((item.identity() for item in encoder.inputs()), None))
        return Ragas(answers, self._judge.model, EncoderSource(encoder), self.spec.ragas.max_failed, earlier)

    def presentation(self, system: SystemSpec, corpus: Corpus | None = None) -> Presentation | None:
        """`show`, then `transforms`, and then those that `compression`, the budget and `reading` ask for."""
        if not system.units or system.is_remote:
            return None
        units = self.indexed(system, corpus)

        def presented(choices: Sequence[Choice]) -> Presentation:
            return Presentation(units, [self._transform(system, corpus, units, choice) for choice in choices])

        choices = [*filter(None, [system.show]), *system.transforms]
        has_images = presented(choices).has_images
        budgeted = system.budget.for_images().image_tokens and has_images
        if budgeted and (system.agentic or system.reading == "joined"):
            raise UserError("A budget goes with neither an agent nor reading=joined.")
        implied = {
            "compress": system.compression != 1,
            "budget": budgeted,
            "text_budget": system.budget.tokens and not (has_images or self.spec.reads_everything(system)),
            "join": system.reading == "joined",
        }
        return presented(
            [*choices, *(named(name) for name, on in implied.items() if on and named(name) not in choices)]
        )

    def _transform(self, system: SystemSpec, corpus: Corpus | None, units: UnitStage, choice: Choice) -> Transform:
        def other(**changes: Any) -> UnitStage:
            return self.indexed(system.model_copy(update=changes), corpus)

        def chunks() -> UnitStage:
            return units if system.units == "chunks" else other(units="chunks", encoder=self.spec.models.text_encoder)

        markup = ChunkSpec(parser=named("html"), tokens=system.chunks.tokens, tokenizer=system.chunks.tokenizer)
        return self.inputs.component(
            Transform,
            choice,
            "transforms",
            units=units,
            tiles=lambda: other(units="tiles"),
            chunks=chunks,
            markup=lambda: other(chunks=markup),
            grid=lambda: ReaderGrid(self.inputs.reader(system.reader, "reader"), self.inputs.counter(system.reader)),
            width=system.tiles.width,
            render=self.spec.render,
            ocr_language=system.chunks.ocr_language,
            compression=system.compression,
            budget=system.budget.for_images(),
            tokens=system.budget.tokens,
            packing=system.zoom.narrowed(PackingSpec),
            locator=lambda: self._locator(system),
        )

    def _locator(self, system: SystemSpec) -> Locator:
        return self.inputs.component(
            Locator,
            system.zoom.locator,
            "zoom.locator",
            ocr_language=system.chunks.ocr_language,
            text_reranker=lambda: self.reranker("text_reranker"),
            encoder=lambda: EncoderSource(encoder_of(self.inputs, system), self.adapter(system)),
        )

    def train_reader(self, system: SystemSpec) -> TrainReader:
        tuning = self.tuning(system)
        graph = self if tuning.spec is self.spec else ScoringGraph(tuning.spec)  # a suite trains under its own settings
        return tuning.train_reader(lambda corpus: graph.presentation(tuning.system, corpus))

    def reader(self, system: SystemSpec) -> ChatModel:
        stored = self.inputs.adapter(system.reader.adapter)
        adapter = self.train_reader(system) if system.tuned_reader else stored
        return self.inputs.chat_model(system.reader, "reader", adapter, system.seed)

    def reading(self, system: SystemSpec) -> Reading:
        return Reading(system.reader.narrowed(PromptSpec), system.reading == "best")

    def _sample(self, system: SystemSpec) -> tuple[int | None, int]:
        """Settings that play no part are zeroed, so that sweeping them reads nothing again."""
        return system.reader.sample, self.spec.seed if system.reader.sample else 0

    def _answers(self, system: SystemSpec, ranking: Ranking | None, presentation: Presentation | None) -> Answers:
        shared = self.questions, self.reader(system), *self._sample(system), presentation
        if presentation and system.graph_search == "global":
            search, prompts = global_search(self.inputs, system, presentation.units), self.inputs.prompts
            if system.agentic:
                return Agent(
                    *shared, SummarySearch(search, system.agent.k), system.agent.max_searches, prompts["agent"]
                )
            return GlobalAnswer(*shared, search, prompts["global_reduce"])
        if presentation and self.spec.reads_everything(system) and not system.agentic:
            return LongContext(*shared[:-1], presentation, self.reading(system), system.reader.context_tokens)
        if not system.agentic:
            return Answer(*shared, ranking, self.spec.k_of(system) if ranking else 0, self.reading(system))
        agent = system.agent
        if not (system.is_remote or self.spec.takes_queries(system)):
            raise UserError("An agent needs units to search, or agent.search_url.")
        tool: SearchTool = (
            SystemSearch(self.retriever(system), presentation, agent.k)
            if presentation
            else HttpSearch(
                agent.search_url or "", agent.search_revision, agent.k, system.compression, system.reader.retries
            )
        )
        return Agent(*shared, tool, agent.max_searches, self.inputs.prompts["agent"])

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        presets, metrics = all_presets(self.spec.presets), {}
        for name, choice in metric_choices(self.spec.metrics, self.spec.grader, presets[Metric.kind]).items():
            cls, _ = resolve(presets, Metric.kind, choice, setting := f"metrics.{name}")
            metrics[name] = self.inputs.component(kind_of(cls, setting), choice, setting)
        return metrics

    @property
    def _is_judged(self) -> bool:
        return any(isinstance(metric, JudgedMetric) for metric in self._metrics.values())

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.inputs.chat_model(self.spec.judge, "judge"), self.inputs.prompts[self.spec.judge.rubric])

    def _evidence(self, system: SystemSpec, ranking: Ranking, presentation: Presentation) -> GoldEvidence | None:
        causes = self.spec.causes
        if causes.method != "model":
            return MatchedEvidence(self.questions, ranking.units) if causes.method == "strings" else None
        verifier, whole = self.inputs.chat_model(causes.verifier, "causes.verifier"), Presentation(presentation.units)
        return VerifiedEvidence(
            self.questions, ranking, whole, self.spec.depth, verifier, self._judge, *self._sample(system)
        )
