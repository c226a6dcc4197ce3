"""A run's files that have a row for each question or hit."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pixelrag.engine.stage import Context
from pixelrag.engine.tables import write_rows
from pixelrag.evaluation.metrics.costs import costs
from pixelrag.evaluation.metrics.ranking import trec_scores
from pixelrag.evaluation.records import PASS_MARK, QuestionResult, Records, System
from pixelrag.qa.grading.score_columns import append_scores
from pixelrag.qa.questions.own_columns import append_own_columns
from pixelrag.qa.questions.stage import GoldQuestion

ANSWERS = "answers.parquet"


@dataclass(frozen=True)
class SystemHit:
    system: str
    question_id: str
    rank: int
    unit_id: str
    page_id: str
    score: float
    source: str | None
    title: str | None
    path: list[str] | None


@dataclass(frozen=True)
class SystemAnswer:
    """A column for each answer metric follows these, and then the question file's own columns."""

    system: str
    question_id: str
    question: str
    accepted: list[str]
    answer: str | None
    error: str | None
    correct: bool | None
    score: float | None
    cause: str | None
    evidence: str | None
    input_tokens: int | None
    text_tokens: int | None
    image_tokens: int | None
    output_tokens: int | None
    usd: float | None
    searches: int | None


def write_hits(path: Path, context: Context, systems: Mapping[str, System], records: Records) -> None:
    def rows(name: str) -> Iterator[SystemHit]:
        hits = [hit for record in records[name] for hit in record.hits or ()]
        pages = systems[name].pages(context, {hit.page_id for hit in hits})
        for hit in hits:
            page = pages.get(hit.page_id)
            source, title = (page.source, page.title) if page else (None, None)
            # Field by field, as vars() would leave a dictionary on each of millions of hits.
            place = hit.rank, hit.unit_id, hit.page_id, hit.score
            yield SystemHit(name, hit.question_id, *place, source, title, hit.path)

    write_rows(path, SystemHit, (row for name in systems for row in rows(name)))


def write_answers(
    path: Path,
    systems: Mapping[str, System],
    records: Records,
    kinds: Mapping[str, str],
    k: Mapping[str, int],
    grader: str,
    metrics: Collection[str],
) -> None:
    def row(name: str, record: QuestionResult) -> SystemAnswer:
        question, answer, score = record.question, record.answer, record.score(grader)
        spent: dict[str, Any] = {key: answer and cost(answer) for key, cost in costs(systems[name].price).items()}
        return SystemAnswer(
            name,
            question.id,
            question.question,
            question.answers,
            answer.text if answer else None,
            ": ".join(record.failure) if record.failure else None,
            None if score is None else score >= PASS_MARK,
            score,
            record.cause(grader, k[name]),
            kinds.get(question.id),
            **spent,
        )

    listed = [
        (name, record)
        for name, system in systems.items()
        for record in records[name]
        if record.answer or record.failure or ((record.evidence or record.searched) and not system.grades)
    ]
    write_rows(path, SystemAnswer, (row(*pair) for pair in listed))
    append_scores(path, metrics, [record.answer_scores for _, record in listed])
    append_own_columns(path, [record.question for _, record in listed])


def write_trec(folder: Path, records: Records) -> None:
    """A run file for each system, and `qrels.txt`."""
    folder.mkdir()
    questions: dict[str, GoldQuestion] = {}
    for name in records:
        searched = {quote(record.question.id): record for record in records[name] if record.searched}
        questions |= {identifier: record.question for identifier, record in searched.items()}
        ranked = (
            f"{identifier} Q0 {page} {rank} {score} {quote(name)}\n"
            for identifier, record in searched.items()
            for rank, (page, score) in enumerate(trec_scores(record.pages).items(), 1)
        )
        if searched:
            with (folder / f"{quote(name, safe='@')}.run").open("w") as file:
                file.writelines(ranked)
    lines = [
        f"{identifier} 0 {page} {grade}\n"
        for identifier, question in questions.items()
        for page, grade in question.relevance.items()
    ]
    (folder / "qrels.txt").write_text("".join(lines))
