"""The reproduce stage: a table or figure of the paper, with our values beside the published ones."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pixelrag.engine.stage import Bundle, Context, Job, Outcome, Stage
from pixelrag.evaluation.evaluate import REPORT, Evaluate
from pixelrag.evaluation.metrics.scores import TRACED_CAUSES
from pixelrag.evaluation.report.table import Cell, Table, heading
from pixelrag.evaluation.results import PaperCell, ReproductionResults, RunResults, Scores, SystemScores
from pixelrag.evaluation.stats.intervals import rate_interval
from pixelrag.templates import render_template

SIZE_TOLERANCE = 0.1
KINDS = {"paragraph": "prose"}
"""Other labels that questions have for a kind of evidence."""
CUT_OFF = "Some replies were cut off, and were graded on what they had: raise reader.max_tokens"
CAPTION = (
    "Percentages, or tokens per question. Ours has its 95% interval, and agrees if the published value is within it. "
    "Where questions failed, that must hold with them counted as right and as wrong. An empty cell did not run."
)


@dataclass(frozen=True, eq=False)
class Claim(Bundle):
    row: str
    column: str
    published: float | None
    system: str
    measure: str
    kind: str | None
    run: Evaluate | None
    reasons: Sequence[str]
    """Why it is not comparable or, without a run, why there is none."""
    expected: Mapping[str, int]
    """How many questions, pages or tiles the paper had."""


@dataclass(frozen=True, eq=False)
class Reproduction(Stage):
    name = "reproduce"
    version = 2
    summarises = True
    is_costly = True

    title: str
    across: str | None
    claims: Sequence[Claim]

    def build(self, job: Job) -> Outcome:
        from pixelrag.evaluation.report.exports import export_links, write_tables
        from pixelrag.evaluation.report.plot import cost_figure, save_pdf, svg_uri

        load = cache(lambda run: RunResults.read(job.context.folder(run)).systems)
        cells = [
            _cell(job.context, claim, load(claim.run)[claim.system] if claim.run else None) for claim in self.claims
        ]
        results = ReproductionResults(title=self.title, cells=cells)
        results.write(job.output)
        table, plot = paper_table(results), None
        if self.across and (drawn := [cell for cell in cells if cell.ours is not None]):
            across = self.across if all(getattr(cell, self.across) is not None for cell in drawn) else "input_tokens"
            figure = cost_figure(drawn, across, f"{heading(across)} per question")
            if any(cell.reasons for cell in drawn):
                figure.suptitle("Not comparable with the paper's: see the notes", fontsize=10)
            save_pdf(figure, job.output / "figure.pdf")
            plot = svg_uri(figure)
        write_tables(job.output, self.title, [table], notes=notes(results))
        _write_csv(job.output / "results.csv", cells)
        page = render_template(
            "pixelrag.evaluation.report",
            "reproduction.html.jinja",
            table=table,
            notes=notes(results),
            plot=plot,
            cells=cells,
            exports=export_links(job.output),
        )
        (job.output / REPORT).write_text(page, encoding="utf-8")
        return Outcome()


def _cell(context: Context, claim: Claim, system: SystemScores | None) -> PaperCell:
    reasons, ours, interval, unknown = list(claim.reasons), None, None, 0.0
    scores: Scores | None = system
    if claim.run and system:
        units = claim.run.systems[claim.system].units
        counts = {"questions": system.n} | (context.manifest(units).counts if units else {})
        reasons += [
            f"there are {counts[name]:,} {name}, and the paper had {count:,}"
            for name, count in claim.expected.items()
            if name in counts and abs(counts[name] / count - 1) > SIZE_TOLERANCE
        ]
        if system.train_overlap:
            reasons.append(f"{system.train_overlap:,} of the questions were trained on (train.allow_overlap=true)")
        if claim.kind:
            scores = system.by_evidence.get(claim.kind) or system.by_evidence.get(KINDS.get(claim.kind, claim.kind))
        if scores:
            (ours, interval), unknown = _measured(scores, claim.measure), _failed_share(scores, claim.measure)
        reasons = reasons if ours is not None else ["no question counted towards it"]
    if ours is not None and reasons:
        verdict = "not comparable"
    elif ours is None or claim.published is None:
        verdict = ""
    elif interval is None:
        verdict = "no interval"
    else:
        verdict = agreement(claim.published, interval, unknown)
    low, high = interval or (None, None)
    return PaperCell(
        row=claim.row,
        column=claim.column,
        published=claim.published,
        ours=ours,
        low=low,
        high=high,
        verdict=verdict,
        failed=scores.failed if scores else None,
        truncated=scores.truncated if scores else None,
        input_tokens=scores.input_tokens if scores else None,
        usd=scores.usd if scores else None,
        run=claim.run.key if claim.run else None,
        reasons=reasons,
    )


def agreement(published: float, interval: Sequence[float], failed_share: float) -> str:
    """In percentages. The interval moves down if the failed questions were all wrong, and up if they were all right."""
    low, high = (bound * (1 - failed_share) for bound in interval)
    shift = 100 * failed_share
    if low + shift <= published <= high:
        return "agrees"
    return "undecided" if low <= published <= high + shift else "differs"


def _failed_share(scores: Scores, measure: str) -> float:
    """Of the questions that would have counted. A failed reader or judge takes none from a measure of retrieval."""
    failures = scores.failures
    failed, counted = scores.failed, scores.n_read
    if measure in TRACED_CAUSES:
        failed, counted = failed + failures.evidence, len(_traced(scores))
    elif measure.startswith("evidence_recall"):
        failed, counted = failures.page + failures.search + failures.evidence, scores.n_evidence
    elif "@" in measure:
        failed, counted = failures.page + failures.search, scores.n_recall
    return failed and failed / (failed + counted)


def _traced(scores: Scores) -> list[str]:
    """The cause of each miss that has one."""
    return [cause for cause in TRACED_CAUSES for _ in range((scores.causes or {}).get(cause, 0))]


def _measured(scores: Scores, measure: str) -> tuple[float | None, list[float] | None]:
    """In the paper's units."""
    value, interval = scores.numbers().get(measure), scores.intervals.get(measure)
    if measure in TRACED_CAUSES and (traced := [cause == measure for cause in _traced(scores)]):
        value, interval = sum(traced) / len(traced), rate_interval(traced, range(len(traced)))
    return (100 * value, [100 * bound for bound in interval]) if value is not None and interval else (value, None)


def paper_table(results: ReproductionResults) -> Table:
    """Each of the paper's rows as three: its values, ours, and whether they agree."""
    cells = {(cell.row, cell.column): cell for cell in results.cells}
    named = [cell.row for cell in results.cells]
    fullest_first = sorted(cells, key=lambda place: -named.count(place[0]))  # the other rows have gaps
    columns = list(dict.fromkeys(column for _, column in fullest_first))

    def number(value: float | None) -> str:
        return "" if value is None else f"{value:,.1f}" if value <= 100 else f"{value:,.0f}"

    def lines(cell: PaperCell) -> list[Cell]:
        interval = "" if cell.low is None else f"{cell.low:.0f}–{cell.high:.0f}"
        flawed = [
            f"{count} {kind}" for kind, count in (("failed", cell.failed), ("truncated", cell.truncated)) if count
        ]
        ours = Cell(number(cell.ours), ", ".join(filter(None, [interval, *flawed])))
        return [Cell(number(cell.published)), ours, Cell(cell.verdict)]

    rows = []
    for row in dict.fromkeys(row for row, _ in cells):
        stacks = [lines(cells[row, column]) if (row, column) in cells else [Cell("")] * 3 for column in columns]
        labelled = [
            (label, line)
            for label, *line in zip(("published", "ours", ""), *stacks, strict=True)
            if label == "ours" or any(cell.value for cell in line)
        ]
        rows += [[Cell("" if place else row), Cell(label), *line] for place, (label, line) in enumerate(labelled)]
    return Table(
        "reproduction",
        results.title,
        ["", "", *(column.replace("_", " ") for column in columns)],
        rows,
        CAPTION,
        names=2,
    )


def notes(results: ReproductionResults) -> list[str]:
    reasons = [
        f"{'Not run' if cell.ours is None else 'Not comparable'}: {reason.removesuffix('.')}"
        for cell in results.cells
        for reason in cell.reasons
    ]
    reasons += [CUT_OFF for cell in results.cells if cell.truncated]
    return [f"{reason} ({reasons.count(reason)} of {len(results.cells)} cells)." for reason in sorted({*reasons})]


def as_text(results: ReproductionResults) -> str:
    return "\n".join([results.title, "", paper_table(results).formatted(), "", CAPTION, *notes(results)])


def _write_csv(path: Path, cells: Sequence[PaperCell]) -> None:
    rows = [cell.model_dump(exclude={"reasons"}) for cell in cells]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
