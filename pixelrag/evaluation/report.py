"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context
from pixelrag.evaluation import table
from pixelrag.evaluation.plot import accuracy_against_tokens
from pixelrag.evaluation.scores import Attempt
from pixelrag.evaluation.system import System
from pixelrag.qa.prompts import compress
from pixelrag.qa.questions import Questions
from pixelrag.templates import data_uri, picture_uri, render_template

EXAMPLES = 6
EVIDENCE_PER_SYSTEM = 3


@dataclass(frozen=True)
class Evidence:
    rank: int
    title: str
    is_gold: bool
    text: str
    picture: str | None


def write_report(
    path: Path,
    results: dict[str, Any],
    systems: Mapping[str, System],
    attempts: Mapping[str, list[Attempt]],
    questions: Questions,
    context: Context,
) -> None:
    examples = []
    for position in choose_examples(attempts):
        own = {name: attempts[name][position] for name in systems}
        question = next(iter(own.values())).question
        photo = questions.image(context, question)
        shown = {name: _evidence(systems[name], attempt, results["k"], context) for name, attempt in own.items()}
        examples.append(
            {"question": question, "photo": photo and picture_uri(photo), "attempts": own, "evidence": shown}
        )
    plot = accuracy_against_tokens(results["systems"])
    plot = plot and data_uri("image/svg+xml", plot.encode())
    page = render_template(__package__, "report.html.jinja", results=results, table=table, examples=examples, plot=plot)
    path.write_text(page, encoding="utf-8")


def choose_examples(attempts: Mapping[str, list[Attempt]]) -> list[int]:
    """Positions of questions that were read, if any were, with each evidence kind in turn. Outcomes play no part."""
    first = next(iter(attempts.values()))
    positions = [position for position, attempt in enumerate(first) if attempt.answer] or range(len(first))
    kinds: dict[str | None, list[int]] = {}
    for position in sorted(positions, key=lambda position: digest(first[position].question.id)):
        kinds.setdefault(first[position].question.evidence, []).append(position)
    return [position for position in chain(*zip_longest(*kinds.values())) if position is not None][:EXAMPLES]


def _evidence(system: System, attempt: Attempt, k: int, context: Context) -> list[Evidence]:
    if system.ranking is None or not attempt.hits:
        return []
    hits = attempt.hits[: min(k, EVIDENCE_PER_SYSTEM)]
    with system.ranking.units.store(context) as store:
        units = {name: store.read(row) for name, row in store.find([hit.unit_id for hit in hits]).items()}
    pages = system.pages(context, {hit.page_id for hit in hits})
    compression = system.grades.answers.compression if system.grades else 1
    evidence = []
    for hit in (hit for hit in hits if hit.unit_id in units):
        content, page = compress(units[hit.unit_id].content(), compression), pages[hit.page_id]
        picture = None if content.image is None else picture_uri(content.image)
        is_gold = hit.page_id in attempt.question.page_ids
        evidence.append(Evidence(hit.rank, page.label, is_gold, content.text, picture))
    return evidence
