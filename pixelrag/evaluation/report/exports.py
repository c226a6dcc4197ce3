"""The results in the forms that go into a paper or a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from pixelrag.evaluation.question_tables import ANSWERS
from pixelrag.evaluation.report.latex import document
from pixelrag.evaluation.report.plot import figures, save_pdf
from pixelrag.evaluation.report.run_tables import tables
from pixelrag.evaluation.report.table import Cell, Table
from pixelrag.evaluation.results import RESULTS, RunResults
from pixelrag.retrieval.ranking import HITS

LABELS = {
    "LaTeX": "results.tex",
    "Markdown": "results.md",
    "CSV": "results.csv",
    "JSON": RESULTS,
    ANSWERS: ANSWERS,
    HITS: HITS,
}
FORMULA_START = re.compile(r"^(?=[=+@\s-])")
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def write_exports(folder: Path, results: RunResults) -> None:
    write_tables(folder, results.title, tables(results), results.verdict, results.notes)
    _write_scores(folder / "results.csv", results)
    for name, figure in figures(results).items():
        save_pdf(figure, folder / f"{name}.pdf")


def write_tables(
    folder: Path, title: str, every: Sequence[Table], verdict: Sequence[str] = (), notes: Sequence[str] = ()
) -> None:
    """As `results.md` and `results.tex`."""
    sections = [f"# {_markdown(title)}", *map(_markdown, verdict)]
    for table in every:
        rows = [list(map(_markdown_cell, row)) for row in table.rows]
        escaped = replace(table, headings=list(map(_markdown, table.headings)), rows=rows)
        sections += [f"## {_markdown(table.title)}", escaped.formatted("github"), _markdown(table.caption)]
    if notes:
        sections += ["## Notes", "\n".join(f"- {_markdown(note)}" for note in notes)]
    (folder / "results.md").write_text("\n\n".join(filter(None, sections)) + "\n", encoding="utf-8")
    (folder / "results.tex").write_text(document(every), encoding="utf-8")


def export_links(folder: Path) -> dict[str, str]:
    """The address of each export that has been written, by its label, for `exports.html.jinja`."""
    named = {label: name for label, name in LABELS.items() if (folder / name).exists()}
    figures = {path.name: path.name for path in sorted(folder.glob("*.pdf"))}
    return {label: quote(name) for label, name in (named | figures).items()}


def flat_scores(results: RunResults) -> dict[str, dict[str, float]]:
    """By system, every number that was measured, with the bounds of its interval."""
    return {
        name: {
            key: value
            for key, value in (scores.numbers() | results.timing[name].numbers()).items()
            if value is not None
        }
        | scores.interval_ends()
        for name, scores in results.systems.items()
    }


def _write_scores(path: Path, results: RunResults) -> None:
    scores = flat_scores(results)
    columns = list(dict.fromkeys(key for row in scores.values() for key in row))
    write_csv(path, ["system", *columns], ([name, *map(row.get, columns)] for name, row in scores.items()))


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that starts like a formula gets an apostrophe, or a spreadsheet would run it."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row]
            for row in (headings, *rows)
        )


def _markdown(text: str) -> str:
    return MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_cell(cell: Cell) -> Cell:
    return Cell(f"**{_markdown(cell.value)}**" if cell.best else _markdown(cell.value), _markdown(cell.interval))
