"""What a reader of the scores must know about how they came about."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from pixelrag.corpus.render import Render
from pixelrag.engine.stage import Context
from pixelrag.evaluation.scores import Attempt
from pixelrag.evaluation.system import System
from pixelrag.qa.questions import GoldQuestion

FLAWS = ("truncated", "empty", "failed", "without_scripts")


def describe_reading(attempts: Sequence[Attempt]) -> str | None:
    """The resolution at which the reader got this system's largest tile. A page's last tile may be shorter."""
    views = [
        view
        for attempt in attempts
        if attempt.answer
        for view in attempt.answer.views[1 if attempt.question.image else 0 :]
    ]
    return max(views, key=lambda view: math.prod(map(int, re.findall(r"\d+", view))), default=None)


def run_notes(
    context: Context,
    systems: Mapping[str, System],
    attempts: Mapping[str, list[Attempt]],
    questions: Sequence[GoldQuestion],
    training: Sequence[GoldQuestion],
) -> list[str]:
    return [
        *_reading(systems, attempts, len(questions)),
        *_corpus(context, systems),
        *_questions(questions, training),
        *(
            f"{name}: {failed} questions failed (a reader call, or the gold page) and are left out of the rates."
            for name in systems
            if (failed := sum(attempt.failed for attempt in attempts[name]))
        ),
    ]


def _reading(systems: Mapping[str, System], attempts: Mapping[str, list[Attempt]], total: int) -> Iterator[str]:
    answers = {name: [attempt.answer for attempt in attempts[name] if attempt.answer] for name in systems}
    read = max(map(len, answers.values()))
    if 0 < read < total:
        yield f"The reader answered a sample of {read} of the {total} questions, the same for every system."
    seen: dict[str, list[str]] = {}
    for name, system in systems.items():
        units = system.ranking.units if system.ranking else None
        if isinstance(units, Render) and (view := describe_reading(attempts[name])):
            seen.setdefault(f"tiles of up to {units.tiles.width}×{units.tiles.height} px at up to {view}", []).append(
                name
            )
    for sentence, names in seen.items():
        yield f"The reader saw {sentence} ({', '.join(names)}). Shrinking tiles saves tokens and costs legibility."
    replies = [answer for rows in answers.values() for answer in rows if answer.error is None]
    if any(answer.input_tokens is None for answer in replies):
        yield "The server did not report token counts."
    elif any(answer.image_tokens is None for answer in replies):
        yield "The server reports only total input tokens. reader.split_tokens=true measures the image share."


def _corpus(context: Context, systems: Mapping[str, System]) -> Iterator[str]:
    stages = {system.ranking.units.key: system.ranking.units for system in systems.values() if system.ranking}
    for stage in stages.values():
        counts = context.manifest(stage).counts
        flawed = [f"{counts[status]:,} {status.replace('_', ' ')}" for status in FLAWS if counts.get(status)]
        yield f"{counts['pages']:,} pages gave {counts[stage.noun]:,} {stage.noun}" + (
            f" (pages: {', '.join(flawed)})." if flawed else "."
        )


def _questions(questions: Sequence[GoldQuestion], training: Sequence[GoldQuestion]) -> Iterator[str]:
    if unlabelled := sum(not question.pages for question in questions):
        yield f"{unlabelled} questions name no page, so they have no recall."
    if absent := sum(bool(question.pages) and not question.page_ids for question in questions):
        yield f"{absent} questions name a page that is not in the corpus. They count as misses."
    trained = {(question.question.casefold(), question.image) for question in training}
    if leaked := sum((question.question.casefold(), question.image) in trained for question in questions):
        yield f"{leaked} of these questions are also training questions, which flatters the tuned systems."
