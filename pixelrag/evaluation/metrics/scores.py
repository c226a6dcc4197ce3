"""From one record per question to a system's entry in `results.json`."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from statistics import fmean

from pixelrag.evaluation.metrics.costs import costs
from pixelrag.evaluation.metrics.ragas_scores import METRICS
from pixelrag.evaluation.metrics.selection import Scoring
from pixelrag.evaluation.records import QuestionResult
from pixelrag.evaluation.results import Cause, Failures, Scores
from pixelrag.evaluation.stats.intervals import rate_interval
from pixelrag.models.specs import Price

Measure = Callable[[QuestionResult], float | None]
"""None where a question does not count."""

CUTOFFS = (1, 3, 10)
MULTI_HOP_CUTOFF = 8
"""At which work on multi-hop retrieval reports `all_recall`."""
TRACED_CAUSES: tuple[Cause, ...] = ("lost", "ranked_low", "misread")
WRONG_CAUSES: tuple[Cause, ...] = (*TRACED_CAUSES, "untraced")
FAILURES = ("page", "search", "reader", "judge")


def cluster_of(record: QuestionResult) -> Hashable:
    """Questions about one page, or one photo, succeed or fail together."""
    question = record.question
    return tuple(question.page_ids or question.pages) or question.image or question.id


def found_all_pages(record: QuestionResult, k: int) -> bool | None:
    if not record.searched or record.some_gold_failed:
        return None
    return all(record.pages.get(page, k + 1) <= k for page in record.question.relevant)


def rates(scoring: Scoring, more_cutoffs: Iterable[int] = ()) -> dict[str, Measure]:
    def of_ranking(name: str) -> Measure:
        return lambda record: record.ranking_scores.get(name)

    def by_ragas(name: str) -> Measure:
        return lambda record: next(
            (row.value for row in record.ragas if row.metric == name and not record.gold_failed), None
        )

    def not_attempted(record: QuestionResult) -> float | None:
        verdict = record.grade.verdict if record.grade and not record.failure else None
        return None if verdict is None else verdict == "not_attempted"

    cutoffs = sorted({*CUTOFFS, scoring.k, *more_cutoffs})
    return {
        **{f"recall@{cutoff}": partial(QuestionResult.found_page, k=cutoff) for cutoff in cutoffs},
        **{f"all_recall@{k}": partial(found_all_pages, k=k) for k in sorted({*cutoffs, MULTI_HOP_CUTOFF})},
        **{f"evidence_recall@{cutoff}": partial(QuestionResult.found_evidence, k=cutoff) for cutoff in cutoffs},
        **{name: of_ranking(name) for name in scoring.ranking_metrics},
        "accuracy": partial(QuestionResult.score, metric=scoring.grader),
        **{name: partial(QuestionResult.score, metric=name) for name in scoring.answer_metrics},
        "not_attempted": not_attempted,
        **{name: by_ragas(name) for name in METRICS},
    }


def summarise(
    records: Sequence[QuestionResult], scoring: Scoring, price: Price | None = None, more_cutoffs: Iterable[int] = ()
) -> Scores:
    """Failures are left out of every rate. A rate with nothing to average is None."""
    failures = Counter(record.failure[0] for record in records if record.failure)
    graded = [(record, score) for record in records if (score := record.score(scoring.grader)) is not None]
    means, intervals, counts = dict[str, float | None](), {}, {}
    for name, measure in rates(scoring, more_cutoffs).items():
        counted = [(record, value) for record in records if (value := measure(record)) is not None]
        values = [float(value) for _, value in counted]
        means[name] = fmean(values) if values else None
        if values:
            counts[name] = len(values)
            intervals[name] = rate_interval(values, [cluster_of(record) for record, _ in counted])
    causes = Counter(record.cause(scoring.grader, scoring.k) for record in [record for record, _ in graded] or records)
    answers = [record.answer for record in records if record.answer]
    traced = any(record.evidence for record in records)
    return Scores(
        n=len(records),
        failed=failures.total(),
        failures=Failures(
            **{kind: failures[kind] for kind in FAILURES},
            evidence=sum(bool(record.evidence and record.evidence.error) for record in records),
            ragas=sum(bool(row.error) for record in records for row in record.ragas),
        ),
        n_recall=sum(record.searched for record in records),
        n_evidence=sum(record.found_evidence(scoring.k) is not None for record in records),
        n_read=len(graded),
        n_by_rate=counts,
        truncated=sum(answer.truncated for answer in answers) if answers else None,
        rates=means,
        **_mean_costs(graded, price),
        causes={cause: causes[cause] for cause in WRONG_CAUSES} if traced else None,
        intervals=intervals,
    )


def _mean_costs(graded: Sequence[tuple[QuestionResult, float]], price: Price | None) -> dict[str, float | None]:
    answers, right = [record.answer for record, _ in graded if record.answer], sum(score for _, score in graded)
    means: dict[str, float | None] = {}
    for name, cost in costs(price).items():
        spent = [value for answer in answers if (value := cost(answer)) is not None]
        known = bool(spent) and len(spent) == len(answers)
        means[name] = fmean(spent) if known else None
        means[f"{name}_per_correct"] = sum(spent) / right if known and right else None
    return means
