"""How long a system takes over a question, step by step, and how long it took to build."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import get_args

from pixelrag.engine.stage import Context
from pixelrag.engine.timing import DIGITS, UNSTAMPED, Seconds, Step
from pixelrag.evaluation.metrics.indexing_cost import indexing_seconds, training_seconds
from pixelrag.evaluation.records import QuestionResult, System
from pixelrag.evaluation.results import Measured, Percentiles, Timing

STEP_NAMES: dict[Step, str] = {
    "expand": "query expansion",
    "encode": "encoding",
    "search": "search",
    "rerank": "reranking",
    "transform": "transforms",
    "read": "reading",
}


def percentiles(seconds: Sequence[float]) -> Percentiles:
    import numpy as np

    median, p95 = np.percentile(seconds, [50, 95]).round(DIGITS).tolist()
    return Percentiles(median=median, p95=p95, n=len(seconds))


def question_seconds(context: Context, system: System) -> dict[str, Seconds]:
    """By question that went through all of the system. One whose search has no time has none at all."""
    searched = system.ranking.seconds(context) if system.ranking else {}
    if system.grades is None:
        return dict(searched)
    read = system.grades.answers.seconds(context)
    return {name: searched.get(name, {}) | steps for name, steps in read.items() if name in searched or not searched}


def timing(context: Context, system: System, records: Sequence[QuestionResult], grader: str) -> Timing:
    by_question = question_seconds(context, system)
    timed = [
        (by_question[one.question.id], one) for one in records if one.question.id in by_question and not one.failure
    ]
    totals, right = [sum(steps.values()) for steps, _ in timed], sum(one.score(grader) or 0 for _, one in timed)
    by_step = {step: [steps[step] for steps, _ in timed if step in steps] for step in get_args(Step)}
    indexing, training = indexing_seconds(context, system), training_seconds(context, system)
    return Timing(
        seconds=fmean(totals) if totals else None,
        seconds_per_correct=sum(totals) / right if right else None,
        index_seconds=indexing,
        train_seconds=training,
        build_seconds=(indexing or 0) + (training or 0) or None,
        total=percentiles(totals) if totals else None,
        steps={step: percentiles(seconds) for step, seconds in by_step.items() if seconds},
        queries_at_once=context.manifest(system.ranking).details.get("at_once") if system.ranking else None,
        measured=list(_measured(context, system)),
    )


def _measured(context: Context, system: System) -> Iterator[Measured]:
    if system.ranking:
        stamps = context.manifest(system.ranking).details.get("timed", [])
        yield from _by_hardware(_steps_in(system.ranking.seconds(context)), stamps)
    if system.grades:
        details = context.manifest(system.grades.answers).details
        yield from _by_hardware(_steps_in(details.get("steps", {})), details.get("timed", []))
        if details["seconds"]:
            yield from _by_hardware(["read"], details.get("replies_timed", [UNSTAMPED]))


def _steps_in(by_question: Mapping[str, Seconds]) -> list[Step]:
    return [step for step in get_args(Step) if any(step in seconds for seconds in by_question.values())]


def _by_hardware(steps: list[Step], stamps: Sequence[Sequence[str]]) -> Iterator[Measured]:
    """The first and the last time at which each machine ran these steps."""
    for hardware, group in groupby(sorted(map(tuple, stamps)) if steps else (), key=itemgetter(0)):
        times = [time or None for _, time in group]
        yield Measured(steps=steps, hardware=hardware or None, first=times[0], last=times[-1])


def timing_notes(timings: Mapping[str, Timing]) -> Iterator[str]:
    """Where and when the seconds were measured, with those of one machine and day in one sentence."""
    found: dict[str, tuple[dict[str, None], set[Step]]] = {}
    for name, timed in timings.items():
        for measured in timed.measured:
            days = " to ".join(dict.fromkeys(time[:10] for time in (measured.first, measured.last) if time))
            where = f"on {measured.hardware}, {days}" if days else "by an earlier release, which kept no date"
            names, steps = found.setdefault(where, ({}, set()))
            names[name] = None
            steps.update(measured.steps)
    for where, (names, steps) in found.items():
        listed = ", ".join(words for step, words in STEP_NAMES.items() if step in steps)
        of_whom = f" of {', '.join(names)}" if len(found) > 1 else ""
        yield f"The seconds for {listed}{of_whom} were measured {where}. Stored work keeps the time that it first took."
    if shared := [name for name, timed in timings.items() if (timed.queries_at_once or 1) > 1]:
        yield (
            f"{', '.join(shared)}: questions were searched in batches, and each has an equal share of its batch's "
            "time. queries_at_once=1 times each alone."
        )
