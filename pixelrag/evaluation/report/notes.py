"""What a reader of the scores must know about how they came about."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pixelrag.corpus.render import Render
from pixelrag.engine.retries import retry_notices
from pixelrag.engine.reuse import reuse_notes
from pixelrag.engine.stage import Context
from pixelrag.evaluation.metrics.indexing_cost import indexing_cost
from pixelrag.evaluation.records import QuestionResult, Records, System
from pixelrag.qa.questions.overlap import Separation
from pixelrag.qa.questions.stage import GoldQuestion, Questions

NOTABLE_CUT = 0.001
FLAWS = ("truncated", "empty", "failed", "without_scripts")


def describe_reading(records: Sequence[QuestionResult]) -> str | None:
    """The resolution at which the reader got this system's largest tile. A page's last tile may be shorter."""
    views = [
        view for record in records if record.answer for view in record.answer.views[1 if record.question.image else 0 :]
    ]
    return max(views, key=lambda view: math.prod(map(int, re.findall(r"\d+", view))), default=None)


def run_notes(
    context: Context,
    systems: Mapping[str, System],
    records: Records,
    questions: Questions,
    separation: Separation,
) -> list[str]:
    rows, stages = separation.questions, [stage for system in systems.values() for stage in system.parents()]
    return [
        *_reading(systems, records, len(rows)),
        *_corpus(context, systems),
        *_questions(rows),
        *separation.notes,
        *questions.notes(context),
        *(
            f"{name}: {failed} questions failed. They are left out of the rates that they would have entered."
            for name in systems
            if (failed := sum(bool(record.failure) for record in records[name]))
        ),
        *_judging(systems),
        *_retrieving(context, systems),
        *map(str, retry_notices(stages, context)),
        *reuse_notes(stages, context),
    ]


def _retrieving(context: Context, systems: Mapping[str, System]) -> Iterator[str]:
    for name, system in systems.items():
        if (cut := indexing_cost(context, system).tokens_cut or 0) >= NOTABLE_CUT:
            yield f"{name}: {cut:.1%} of the chunks' tokens are past the encoder's limit, and were not embedded."
        for parent in system.ranking.parents() if system.ranking else ():
            if weights := context.manifest(parent).details.get("weights"):
                listed = ", ".join(f"{arm} {weight:g}" for arm, weight in weights.items())
                yield f"{name}: the weights that were fitted on the training questions are {listed}."


def _judging(systems: Mapping[str, System]) -> Iterator[str]:
    graded = [system.grades for system in systems.values() if system.grades]
    if any(grades.judge and grades.judge.model.weights == grades.answers.reader.weights for grades in graded):
        yield "The reader's own model judged its answers. Set judge.model to another."


def _reading(systems: Mapping[str, System], records: Records, total: int) -> Iterator[str]:
    answers = {name: [record.answer for record in records[name] if record.answer] for name in systems}
    read = max(map(len, answers.values()))
    is_sampled = any(system.grades and system.grades.answers.sample_size for system in systems.values())
    if is_sampled and 0 < read < total:  # a question whose search failed is not read either
        yield f"The reader answered a sample of {read} of the {total} questions, the same for every system."
    for name, system in systems.items():
        if system.grades and (cut := sum(answer.truncated for answer in answers[name])):
            yield (
                f"{name}: {cut} of {len(answers[name])} replies were cut at "
                f"{system.grades.answers.reader.spec.max_tokens} tokens, and graded on what they had. "
                "Raise reader.max_tokens."
            )
    seen: dict[str, list[str]] = {}
    for name, system in systems.items():
        units, is_cropped = system.units, system.presentation and system.presentation.crops
        if isinstance(units, Render) and not is_cropped and (view := describe_reading(records[name])):
            seen.setdefault(f"tiles of up to {units.tiles.width}×{units.tiles.height} px at up to {view}", []).append(
                name
            )
    for sentence, names in seen.items():
        yield f"The reader saw {sentence} ({', '.join(names)}). Shrinking tiles saves tokens and costs legibility."
    noted: dict[str, list[str]] = {}
    for name, system in systems.items():
        for note in filter(None, (step.note for step in system.presentation.transforms) if system.presentation else ()):
            noted.setdefault(note, []).append(name)
    yield from (f"{', '.join(names)}: {note}" for note, names in noted.items() if read)
    replies = [answer for rows in answers.values() for answer in rows if answer.error is None]
    if any(answer.input_tokens is None for answer in replies):
        yield "The server did not report token counts. For a Qwen model, reader.counter counts them here."
    elif any(answer.image_tokens is None for answer in replies):
        yield "The server reports only total input tokens. reader.counter or reader.split_tokens gives the image share."


def _corpus(context: Context, systems: Mapping[str, System]) -> Iterator[str]:
    users: dict[str, list[str]] = {}
    for name, system in systems.items():
        if stage := system.units:
            counts = context.manifest(stage).counts
            flawed = [f"{counts[status]:,} {status.replace('_', ' ')}" for status in FLAWS if counts.get(status)]
            made = f"{counts['pages']:,} pages gave {counts[stage.noun]:,} {stage.noun}"
            users.setdefault(made + (f" (pages: {', '.join(flawed)})" if flawed else ""), []).append(name)
    yield from (f"{made} for {', '.join(names)}." for made, names in users.items())
    stages = (system.units for system in systems.values() if system.units)
    yield from dict.fromkeys(note for stage in stages for note in stage.skipped_notes(context))


def _questions(questions: Sequence[GoldQuestion]) -> Iterator[str]:
    for writer, count in Counter(question.written_by for question in questions if question.written_by).items():
        yield f"{count} questions and their answers are model-written, by {writer}, so the scores are model-labelled."
    if unlabelled := sum(not question.pages for question in questions):
        yield f"{unlabelled} questions name no page in a column called `page`, so they have no recall."
    if absent := sum(question.absent > 0 for question in questions):
        yield f"{absent} questions name a page that is not in the corpus. Such pages count as missed."
