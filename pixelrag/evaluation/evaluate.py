"""The evaluate stage, whose artefact is the run folder."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from pixelrag.corpus.render import Render
from pixelrag.corpus.storage.tile_parts import TILES, TileBox
from pixelrag.engine.estimates import Cost, Estimator
from pixelrag.engine.files import link, write_json
from pixelrag.engine.stage import Context, Job, Outcome, Stage
from pixelrag.engine.tables import select_rows
from pixelrag.engine.tracking import tracked
from pixelrag.evaluation.breakdowns import Groups, group_questions, own_columns
from pixelrag.evaluation.metrics.indexing_cost import indexing_cost
from pixelrag.evaluation.metrics.latency import timing
from pixelrag.evaluation.metrics.scores import cluster_of, rates, summarise
from pixelrag.evaluation.metrics.selection import Scoring
from pixelrag.evaluation.question_scores import write_question_scores
from pixelrag.evaluation.question_tables import ANSWERS, write_answers, write_hits, write_trec
from pixelrag.evaluation.records import QuestionResult, Records, System
from pixelrag.evaluation.report.graph_notes import graph_notes
from pixelrag.evaluation.report.notes import describe_reading, run_notes
from pixelrag.evaluation.report.recommendation import recommend
from pixelrag.evaluation.report.verdict import pareto_front, verdict
from pixelrag.evaluation.results import Comparison, RunResults, Scores, SystemScores
from pixelrag.evaluation.specs import ReportSpec
from pixelrag.evaluation.stats.seeds import Repeat, across_seeds, sources_of
from pixelrag.qa.agent.react import TRACES, Agent
from pixelrag.qa.global_answer import GlobalAnswer
from pixelrag.qa.questions.files import ORIGINS
from pixelrag.qa.questions.overlap import Separation, TrainingData
from pixelrag.qa.questions.stage import EDITABLE, Questions
from pixelrag.retrieval.indexes.base import HIT_KB
from pixelrag.retrieval.ranking import HITS
from pixelrag.retrieval.retrieve import Retrieve
from pixelrag.retrieval.retrievers.oracle import Oracle

REPORT = "report.html"
CONFIG = "config.json"


@dataclass(frozen=True, eq=False)
class Evaluate(Stage):
    name = "evaluate"
    version = 8
    is_costly = True

    questions: Questions
    training: Mapping[str, Sequence[TrainingData]]
    """By system."""
    systems: Mapping[str, System]
    """In the order of the report."""
    scoring: Scoring
    system_k: Mapping[str, int]
    """For the systems that have a `k` of their own."""
    causes: str
    title: str
    models: Mapping[str, str]
    """Each model's name by its role, for the report."""
    report: ReportSpec
    config: Callable[[], dict[str, Any]] = field(compare=False)

    def check(self, context: Context) -> None:
        context.wandb.check()
        for name, metric in self.scoring.ranking_metrics.items():
            metric.check(name)
        if self.report.by:
            own_columns(self.questions.examples, self.report.by)

    def estimate(self, estimator: Estimator) -> Cost:
        depths = (system.ranking.depth for system in self.systems.values() if isinstance(system.ranking, Retrieve))
        hits = self.questions.most * sum(depths)
        return Cost(memory_gb=hits * estimator.use(HIT_KB) / 1e6, disk_gb=hits * 150 / 1e9, inodes=10)

    def build(self, job: Job) -> Outcome:
        from pixelrag.evaluation.report.exports import write_exports
        from pixelrag.evaluation.report.page import Report

        context = job.context
        separation = Separation.of(context, self.questions.load(context), self.training)
        questions = separation.questions
        # A gold page that failed for one system is left out for all, so that they are compared on the same questions.
        failed = {page for system in self.systems.values() for page in system.failed_pages(context, questions)}
        scoring = self.scoring
        records = {
            name: system.records(context, questions, failed, scoring.ranking_metrics)
            for name, system in self.systems.items()
        }
        kinds, columns = self._kinds(context, records), group_questions(questions, self.report.by)
        results = self._results(context, records, kinds, columns, separation)
        results.write(job.output)
        write_hits(job.output / HITS, context, self.systems, records)
        cutoffs = {name: self.system_k.get(name, scoring.k) for name in self.systems}
        write_answers(
            job.output / ANSWERS, self.systems, records, kinds, cutoffs, scoring.grader, scoring.answer_metrics
        )
        write_question_scores(job.output, self.systems, records, scoring, self.system_k.values())
        write_trec(job.output / "trec", records)
        for name, system in self.systems.items():
            if system.grades and isinstance(system.grades.answers, Agent | GlobalAnswer):
                link(context.folder(system.grades.answers) / TRACES, job.output / f"{quote(name, safe='@')}.{TRACES}")
        if (editable := context.folder(self.questions) / EDITABLE).exists():
            shutil.copyfile(editable, job.output / EDITABLE)
        write_exports(job.output, results)
        Report(results, self.systems, records, context).write(
            job.output / REPORT, self.questions, kinds, self.report.evidence_mb, columns
        )
        sources = {name: self._repeat(context, name, scores).sources for name, scores in results.systems.items()}
        return Outcome(details={"sources": sources})

    def track(self, context: Context) -> None:
        # It names paths, which are in no key, so it stays out of the manifest. The store may be another user's.
        if os.access(context.folder(self), os.W_OK):
            write_json(context.folder(self) / CONFIG, self.config())
        if context.wandb.mode != "disabled":
            from pixelrag.evaluation.report.exports import flat_scores

            scores = flat_scores(RunResults.read(context.folder(self)))
            config = self.config() | {"key": self.key}
            label = config["name"] or f"{self.title} {self.key[:4]}"
            with tracked(context.wandb, context.store.root, self.name, self.key, config, label) as log:
                log({f"{name}/{key}": value for name, row in scores.items() for key, value in row.items()})

    def repeats(self, context: Context) -> dict[str, Repeat]:
        """Each system of the finished run, as one of several seeds."""
        sources, results = context.manifest(self).details["sources"], RunResults.read(context.folder(self))
        return {name: Repeat(scores, sources[name]) for name, scores in results.systems.items()}

    def _repeat(self, context: Context, name: str, scores: SystemScores) -> Repeat:
        return Repeat(scores, sources_of(context, self.systems[name], scores, self.scoring.ranking_metrics))

    def _results(
        self, context: Context, records: Records, kinds: Mapping[str, str], columns: Groups, separation: Separation
    ) -> RunResults:
        scores = {
            name: self._scores(context, name, records[name], kinds, columns).model_copy(update=separation.counts[name])
            for name in self.systems
        }
        timings = {
            name: timing(context, system, records[name], self.scoring.grader) for name, system in self.systems.items()
        }
        oracles = [name for name, system in self.systems.items() if isinstance(system.ranking, Oracle)]
        groups: dict[str, list[str]] = {}
        for name, system in self.systems.items():
            groups.setdefault(system.repeats or name, []).append(name)
        results = RunResults(
            title=self.title,
            k=self.scoring.k,
            grader=self.scoring.grader,
            metrics=self.scoring.added_kinds,
            causes=self.causes,
            models=dict(self.models),
            systems=scores,
            oracles=oracles,
            too_long=[
                name
                for name, system in self.systems.items()
                if system.grades and "too_long" in context.manifest(system.grades.answers).details
            ],
            timing=timings,
            comparisons=self._comparisons(records, groups),
            seeds={
                group: across_seeds([self._repeat(context, name, scores[name]) for name in names])
                for group, names in groups.items()
                if group not in scores
            },
            pareto_front=pareto_front({name: entry for name, entry in scores.items() if name not in oracles}),
            notes=[
                *self._reading_notes(context),
                *run_notes(context, self.systems, records, self.questions, separation),
                *graph_notes(context, self.systems),
            ],
        )
        units = {name: _side(system) for name, system in self.systems.items() if system.units and name not in oracles}
        advice = recommend(results, units)
        sentences = [*([advice.text] if advice else []), *verdict(results)]
        return results.model_copy(update={"recommendation": advice, "verdict": sentences})

    def _reading_notes(self, context: Context) -> Iterator[str]:
        for name, system in self.systems.items():
            yield from (f"{name}: {note}" for note in (system.grades.answers.notes(context) if system.grades else ()))
        for name, k in self.system_k.items():
            if k != self.scoring.k and self.systems[name].ranking:
                yield f"{name} has k={k} of its own, where the run has k={self.scoring.k}."

    def _comparisons(self, records: Records, groups: Mapping[str, list[str]]) -> list[Comparison]:
        """A system's seeds compete together, or the luckiest would win."""
        from pixelrag.evaluation.stats.comparisons import compare

        clusters, measures = list(map(cluster_of, next(iter(records.values())))), rates(self.scoring)
        comparisons: list[Comparison] = []
        metrics = ["accuracy", f"recall@{self.scoring.k}"]
        if any(len(record.question.relevant) > 1 for record in next(iter(records.values()))):
            metrics.append(f"all_recall@{self.scoring.k}")
        for metric in metrics:
            values = {
                group: [list(map(measures[metric], records[name])) for name in names] for group, names in groups.items()
            }
            comparisons += compare(metric, values, clusters)
        return comparisons

    def _scores(
        self, context: Context, name: str, records: list[QuestionResult], kinds: Mapping[str, str], columns: Groups
    ) -> SystemScores:
        system, k = self.systems[name], self.system_k.get(name)
        scoring = replace(self.scoring, k=k or self.scoring.k)

        def summary(some: list[QuestionResult]) -> Scores:
            return summarise(some, scoring, system.price, [self.scoring.k, *self.system_k.values()])

        by_kind: dict[str, list[QuestionResult]] = {kind: [] for kind in sorted({*kinds.values()})}
        for record in records:
            if record.question.id in kinds:
                by_kind[kinds[record.question.id]].append(record)
        halves = {origin: [record for record in records if record.question.origin == origin] for origin in ORIGINS}
        return SystemScores(
            **dict(summary(records)),
            **dict(indexing_cost(context, system)),
            k=k,
            resolution=describe_reading(records),
            by_evidence={kind: summary(some) for kind, some in by_kind.items()},
            by_origin={origin: summary(half) for origin, half in halves.items() if half},
            by_column={
                column: {
                    label: summary([one for one in records if one.question.id in ids]) for label, ids in groups.items()
                }
                for column, groups in columns.items()
            },
        )

    def _kinds(self, context: Context, records: Records) -> dict[str, str]:
        """By question: its label or, if none has one, what covers most of the first tile that holds its answer."""
        first = next(iter(records.values()))
        kinds = {record.question.id: record.question.evidence for record in first if record.question.evidence}
        tiled = [name for name, system in self.systems.items() if isinstance(system.units, Render) and system.evidence]
        if kinds or not tiled or (render := self.systems[tiled[0]].units) is None:
            return kinds
        holders = {
            one.question.id: one.evidence.units[0] for one in records[tiled[0]] if one.evidence and one.evidence.units
        }
        tiles = {
            tile.unit_id: tile.kind
            for tile in select_rows(context.folder(render) / TILES, TileBox, "unit_id", {*holders.values()})
        }
        # The others stay in, or the table would hide every answer that the tiles lost.
        others = {record.question.id: "in no tile" for record in first} if holders else {}
        return others | {name: tiles[unit] for name, unit in holders.items()}


def _side(system: System) -> str:
    """A system is on the side of what its reader is shown or, without a reader, of what it searches."""
    assert system.presentation is not None
    if system.grades:
        return "tiles" if system.presentation.has_images else "chunks"
    return system.presentation.units.noun
