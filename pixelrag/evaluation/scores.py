"""From one record per question to a system's entry in `results.json`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from pixelrag.corpus.ranking import Hit
from pixelrag.evaluation.intervals import rate_interval
from pixelrag.qa.answer import AnswerRow
from pixelrag.qa.grade import GradeRow
from pixelrag.qa.questions import GoldQuestion

Grader = Literal["containment", "exact_match"]


@dataclass(frozen=True)
class Attempt:
    """How one system did on one question."""

    question: GoldQuestion
    hits: list[Hit] | None
    """None if the system does not retrieve."""
    answer: AnswerRow | None = None
    """None if the question was not read."""
    grade: GradeRow | None = None
    gold_failed: bool = False
    """Whether all its gold pages failed to render or parse, which says nothing about the system."""

    @property
    def failed(self) -> bool:
        return self.gold_failed or (self.answer is not None and self.answer.error is not None)

    @property
    def gold_rank(self) -> int | None:
        return next((hit.rank for hit in self.hits or [] if hit.page_id in self.question.page_ids), None)


def summarise(attempts: Sequence[Attempt], cutoffs: Sequence[int], grader: Grader) -> dict[str, Any]:
    """Failures are left out of every rate. A rate with nothing to average is None."""
    usable = [attempt for attempt in attempts if not attempt.gold_failed]
    searched = [attempt for attempt in usable if attempt.hits is not None and attempt.question.pages]
    read = [attempt for attempt in usable if attempt.grade is not None]
    summary: dict[str, Any] = {
        "n": len(attempts),
        "failed": sum(attempt.failed for attempt in attempts),
        "n_recall": len(searched),
        "n_read": len(read),
    }
    intervals = {}

    def add_rate(name: str, group: Sequence[Attempt], values: Sequence[float]) -> None:
        summary[name] = fmean(values) if values else None
        if values:
            pages = [tuple(attempt.question.page_ids) or attempt.question.id for attempt in group]
            intervals[name] = rate_interval(values, pages)

    for cutoff in cutoffs:
        add_rate(f"recall@{cutoff}", searched, [0 < (attempt.gold_rank or 0) <= cutoff for attempt in searched])
    for name, metric in {
        "accuracy": grader,
        "exact_match": "exact_match",
        "containment": "containment",
        "f1": "f1",
    }.items():
        add_rate(name, read, [getattr(attempt.grade, metric) for attempt in read])
    answers = [attempt.answer for attempt in read if attempt.answer]
    for name, count in TOKEN_COUNTS.items():
        counts = [value for answer in answers if (value := count(answer)) is not None]
        summary[name] = fmean(counts) if counts and len(counts) == len(answers) else None
    return summary | {"intervals": intervals}


def _text_tokens(answer: AnswerRow) -> int | None:
    if answer.input_tokens is None or answer.image_tokens is None:
        return None
    return answer.input_tokens - answer.image_tokens


TOKEN_COUNTS: dict[str, Callable[[AnswerRow], int | None]] = {
    "input_tokens": lambda answer: answer.input_tokens,
    "text_tokens": _text_tokens,
    "image_tokens": lambda answer: answer.image_tokens,
    "output_tokens": lambda answer: answer.output_tokens,
}
