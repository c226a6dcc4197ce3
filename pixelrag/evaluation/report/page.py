"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pixelrag.corpus.storage.shards import page_of
from pixelrag.engine.stage import Context, keyed
from pixelrag.evaluation.breakdowns import Groups
from pixelrag.evaluation.metrics.latency import STEP_NAMES, question_seconds
from pixelrag.evaluation.records import PASS_MARK, QuestionResult, Records, System
from pixelrag.evaluation.report.curves import run_curves
from pixelrag.evaluation.report.embedded_evidence import MOST_SHOWN, EmbeddedEvidence, SystemEvidence
from pixelrag.evaluation.report.exports import export_links
from pixelrag.evaluation.report.plot import figures, save_pdf, svg_uri
from pixelrag.evaluation.report.run_tables import tables
from pixelrag.evaluation.report.verdict import findings
from pixelrag.evaluation.results import RunResults
from pixelrag.qa.questions.stage import Questions
from pixelrag.retrieval.ranking import Hit
from pixelrag.templates import render_template

LONGEST_REPLY = 4000
LONGEST_CELL = 200
LONGEST_PROMPT = 4 * MOST_SHOWN + 8
"""In pieces. One that holds a whole corpus is cut in the middle."""
SCRIPTS = ("evidence.js", "graph_path.js", "question.js", "browser.js")


class Report:
    def __init__(
        self,
        results: RunResults,
        systems: Mapping[str, System],
        records: Records,
        context: Context,
    ) -> None:
        self.results, self.systems, self.records, self.context = results, systems, records, context
        self._k = {name: scores.k or results.k for name, scores in results.systems.items()}
        self._seconds = {name: question_seconds(context, system) for name, system in systems.items()}

    def write(
        self, path: Path, questions: Questions, kinds: Mapping[str, str], evidence_mb: float, groups: Groups
    ) -> None:
        rows = list(zip(*self.records.values(), strict=True))
        places = {row[0].question.id: place for place, row in enumerate(rows)}
        data = {
            "systems": list(map(self._system, self.systems)),
            "byStrings": self.results.causes == "strings",
            "steps": STEP_NAMES,
            "questions": [self._question(row, kinds) for row in rows],
            "groups": [
                [column, [[label, sorted(places[name] for name in ids)] for label, ids in labels.items()]]
                for column, labels in groups.items()
            ],
            "labels": self._labels(),
            "evidence": self._evidence(rows, questions, evidence_mb * 1e6),
        }
        curves = run_curves(self.context.store, {"systems": keyed(self.systems)})
        for name, figure in curves.items():
            save_pdf(figure, path.with_name(f"{name}.pdf"))
        page = render_template(
            __package__,
            "report.html.jinja",
            results=self.results,
            findings=list(findings(self.results).values()),
            tables=tables(self.results),
            plots=_embedded(figures(self.results)),
            curves=_embedded(curves),
            exports=export_links(path.parent),
            data=data,
            script="\n".join(resources.files(__package__).joinpath(name).read_text("utf-8") for name in SCRIPTS),
        )
        path.write_text(page, encoding="utf-8")

    def _system(self, name: str) -> dict[str, Any]:
        system = self.systems[name]
        return {
            "name": name,
            "k": self._k[name],
            "unit": "tile" if system.units and system.units.noun == "tiles" else "chunk",
            "reads": system.grades is not None,
            "tooLong": name in self.results.too_long,
        }

    def _outcome(self, name: str, record: QuestionResult) -> str:
        """For a system without a reader, whether the page was found."""
        score = record.score(self.results.grader)
        if record.failure or score is not None:
            return "failed" if score is None else "right" if score >= PASS_MARK else "wrong"
        found = None if record.has_reader else record.found_page(self._k[name])
        return {True: "found", False: "missed", None: "unread"}[found]

    def _has_missed(self, name: str, record: QuestionResult) -> bool | None:
        """The answer or, where there is none, the page or the evidence."""
        k, score = self._k[name], record.score(self.results.grader)
        if score is not None:
            return score < PASS_MARK
        found = record.found_page(k)
        return True if record.cause(self.results.grader, k) else None if found is None else not found

    def _question(self, row: Sequence[QuestionResult], kinds: Mapping[str, str]) -> dict[str, Any]:
        question = row[0].question
        facts = {
            "kind": kinds.get(question.id),
            "columns": [[name, cell[:LONGEST_CELL]] for name, cell in question.columns.items()],
            "counted": any(record.evidence and record.may_be_counted for record in row),
        }
        return {
            "id": question.id,
            "text": question.with_options,
            "answers": question.answers,
            "pages": question.pages,
            "gold": question.page_ids,
            "records": list(map(self._record, self.systems, row)),
            **{name: value for name, value in facts.items() if value},
        }

    def _record(self, name: str, record: QuestionResult) -> dict[str, Any]:
        answer, k = record.answer, self._k[name]
        shown = record.shown(k)
        facts = {
            "outcome": self._outcome(name, record),
            "cause": record.cause(self.results.grader, k),
            "error": record.failure and ": ".join(record.failure),
            "shown": shown[:MOST_SHOWN],
            "more": max(len(shown) - MOST_SHOWN, 0),
            "holding": [unit for unit in record.holders if unit in shown],
            "paths": {hit.unit_id: hit.path for hit in (record.hits or [])[: min(k, MOST_SHOWN)] if hit.path},
            "ranking": record.searched and _ranking(record),
            "reply": answer and answer.text and answer.text[-LONGEST_REPLY:],
            "prompt": answer and _shortened(answer.prompt),
            "tokens": answer and answer.input_tokens,
            "seconds": self._seconds[name].get(record.question.id) if answer else None,
        }
        return {name: value for name, value in facts.items() if value}

    def _labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for name, system in self.systems.items():
            records = self.records[name]
            pages = {page_of(unit) for record in records for unit in record.shown(self._k[name])[:MOST_SHOWN]}
            pages |= {page for record in records for page in record.question.page_ids}
            labels |= {page: row.label for page, row in system.pages(self.context, pages).items()}
        return labels

    def _evidence(
        self, rows: Sequence[Sequence[QuestionResult]], questions: Questions, budget: float
    ) -> dict[str, Any]:
        misses = {row[0].question.id: list(map(self._has_missed, self.systems, row)) for row in rows}
        with ExitStack() as stack:
            sources = [
                SystemEvidence(system, self.records[name], self._k[name], self.context, stack)
                if system.presentation and name not in self.results.too_long
                else None
                for name, system in self.systems.items()
            ]
            return EmbeddedEvidence(sources, budget).gather(rows, misses, partial(questions.asked, self.context))


def _embedded(drawn: Mapping[str, Figure]) -> list[tuple[str, str, str]]:
    """Each one's name, caption and picture."""
    return [(name, str(figure.get_label()), svg_uri(figure)) for name, figure in drawn.items()]


def _ranking(record: QuestionResult) -> list[Any]:
    """How many hits there are, and the rank and score of the first, the best gold one, and the best with the answer."""

    def place(hit: Hit | None) -> list[float] | None:
        return [hit.rank, float(f"{hit.score:.4g}")] if hit else None

    hits = record.hits or []
    return [len(hits), *map(place, (hits[0] if hits else None, record.gold_hit, record.evidence_hit))]


def _shortened(prompt: list[str]) -> list[str]:
    half = LONGEST_PROMPT // 2
    return prompt if len(prompt) <= LONGEST_PROMPT else [*prompt[:half], "\n[…]\n", *prompt[-half:]]
