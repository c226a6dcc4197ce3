"""The evaluate stage, whose artefact is the run folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pixelrag.corpus.ranking import HITS, Hit, Ranking
from pixelrag.engine.files import write_json
from pixelrag.engine.stage import Job, Outcome, Stage
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.evaluation.notes import describe_reading, run_notes
from pixelrag.evaluation.scores import Attempt, Grader, summarise
from pixelrag.evaluation.system import System
from pixelrag.qa.grade import Grade
from pixelrag.qa.questions import Questions

RESULTS = "results.json"
REPORT = "report.html"
ANSWERS = "answers.parquet"
CUTOFFS = (1, 3, 10)


@dataclass(frozen=True)
class SystemHit:
    system: str
    question_id: str
    rank: int
    unit_id: str
    page_id: str
    score: float


@dataclass(frozen=True)
class SystemAnswer:
    system: str
    question_id: str
    question: str
    accepted: list[str]
    answer: str | None
    error: str | None
    correct: bool | None
    input_tokens: int | None
    image_tokens: int | None


@dataclass(frozen=True, eq=False)
class Evaluate(Stage):
    name = "evaluate"

    questions: Questions
    training_questions: Questions | None
    rankings: Mapping[str, Ranking | None]
    """By system, in the order of the report."""
    grades: Mapping[str, Grade]
    k: int
    grader: Grader
    title: str
    models: Mapping[str, str]
    """Each model's name by its role, for the report."""

    def build(self, job: Job) -> Outcome:
        from pixelrag.evaluation.report import write_report

        context = job.context
        systems = {name: System(ranking, self.grades.get(name)) for name, ranking in self.rankings.items()}
        questions = self.questions.load(context)
        cutoffs = sorted({*CUTOFFS, self.k})
        # A gold page that failed for one system is left out for all, so that they are compared on the same questions.
        failed = {page for system in systems.values() for page in system.failed_pages(context, questions)}
        attempts = {name: system.attempts(context, questions, cutoffs[-1], failed) for name, system in systems.items()}
        training = self.training_questions.load(context) if self.training_questions else []
        results = {
            "title": self.title,
            "k": self.k,
            "grader": self.grader,
            "models": dict(self.models),
            "systems": {name: self._entry(attempts[name], cutoffs) for name in systems},
            "notes": run_notes(context, systems, attempts, questions, training),
        }
        write_json(job.output / RESULTS, results)
        hits = (
            SystemHit(name, **vars(hit))
            for name, ranking in self.rankings.items()
            if ranking
            for hit in read_rows(context.folder(ranking) / HITS, Hit)
        )
        write_rows(job.output / HITS, SystemHit, hits)
        answers = (self._answer(name, attempt) for name in systems for attempt in attempts[name] if attempt.answer)
        write_rows(job.output / ANSWERS, SystemAnswer, answers)
        write_report(job.output / REPORT, results, systems, attempts, self.questions, context)
        return Outcome()

    def _entry(self, attempts: list[Attempt], cutoffs: list[int]) -> dict[str, Any]:
        kinds: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            if attempt.question.evidence:
                kinds.setdefault(attempt.question.evidence, []).append(attempt)
        by_evidence = {kind: summarise(kinds[kind], cutoffs, self.grader) for kind in sorted(kinds)}
        return summarise(attempts, cutoffs, self.grader) | {
            "resolution": describe_reading(attempts),
            "by_evidence": by_evidence,
        }

    def _answer(self, system: str, attempt: Attempt) -> SystemAnswer:
        question, answer = attempt.question, attempt.answer
        assert answer is not None
        error = "its gold page failed to render or parse" if attempt.gold_failed else answer.error
        return SystemAnswer(
            system,
            question.id,
            question.question,
            question.answers,
            answer.text,
            error,
            None if error else getattr(attempt.grade, self.grader),
            answer.input_tokens,
            answer.image_tokens,
        )
