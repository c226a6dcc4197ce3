"""Which metrics a run has, and what they may be named."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields

from pixelrag.engine.catalogue import Choice, named
from pixelrag.engine.stage import Bundle
from pixelrag.evaluation.metrics.ragas_scores import METRICS as RAGAS_METRICS
from pixelrag.evaluation.question_tables import SystemAnswer
from pixelrag.evaluation.results import MetricKind, SweepGroup, SystemScores, Timing
from pixelrag.evaluation.specs import STANDARD_METRICS
from pixelrag.qa.grading.grade import AnswerMetrics, GradeRow
from pixelrag.qa.grading.metrics import AnswerMetric, JudgedMetric, Metric, RankingMetric
from pixelrag.types import UserError

NAME = re.compile(r"[^\W\d_][\w@-]*")
TAKEN = {
    *SystemScores.model_fields,
    *Timing.model_fields,
    *SweepGroup.model_fields,
    *(column.name for table in (SystemAnswer, GradeRow) for column in fields(table)),
    *RAGAS_METRICS,
    *("accuracy", "cluster", "not_attempted", "lost", "misread", "untraced", "unchecked", "failed_scores"),
}
TAKEN_FORMS = re.compile(r"(?:evidence_|all_)?recall@\d+|.*_(?:low|high|sd)")


def metric_choices(added: Mapping[str, Choice], grader: str, presets: Collection[str]) -> dict[str, Choice]:
    """The standard ones, the added ones, and the grader."""
    if grader not in added and grader not in presets:
        raise UserError(
            f"grader: there is no metric {grader}. Choose from: {', '.join([*added, *presets])}, "
            f"or add yours with +metrics.{grader}={{_target_:...}}."
        )
    chosen = {name: named(name) for names in STANDARD_METRICS.values() for name in names} | dict(added)
    chosen.setdefault(grader, named(grader))
    for name, choice in chosen.items():
        if not NAME.fullmatch(name):
            raise UserError(f"metrics.{name}: a name starts with a letter, and has only letters, digits, _, - and @.")
        if name in TAKEN or TAKEN_FORMS.fullmatch(name) or (name in presets and choice != named(name)):
            raise UserError(f"metrics.{name}: that name has another meaning in the results. Choose another.")
    return chosen


def answer_metrics(metrics: Mapping[str, Metric]) -> AnswerMetrics:
    return {name: metric for name, metric in metrics.items() if isinstance(metric, AnswerMetric | JudgedMetric)}


@dataclass(frozen=True, eq=False)
class Scoring(Bundle):
    k: int
    grader: str
    ranking_metrics: Mapping[str, RankingMetric]
    answer_metrics: Sequence[str]
    """Only their names, as the grade stage runs them."""
    added: Sequence[str]

    @classmethod
    def of(cls, k: int, grader: str, metrics: Mapping[str, Metric], added: Collection[str] = ()) -> "Scoring":
        ranking = {name: metric for name, metric in metrics.items() if isinstance(metric, RankingMetric)}
        if grader in ranking:
            raise UserError(f"grader: {grader} scores rankings, and accuracy needs a metric of answers.")
        return cls(k, grader, ranking, list(answer_metrics(metrics)), list(added))

    @property
    def added_kinds(self) -> dict[str, MetricKind]:
        return {name: "ranking" if name in self.ranking_metrics else "answer" for name in self.added}
