"""The files of a suite, and of a swept one: the page, its figures and the exports."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pixelrag.evaluation.evaluate import REPORT
from pixelrag.evaluation.report import suite_tables as tables
from pixelrag.evaluation.report.exports import export_links, write_csv, write_tables
from pixelrag.evaluation.report.plot import HOLLOW, MARKERS, framed, save_pdf, svg_uri
from pixelrag.evaluation.report.suite_tables import IN_DOMAIN, Line, Score
from pixelrag.evaluation.report.table import heading
from pixelrag.evaluation.suite_results import AVERAGE, SuiteResults, SuiteSweepResults
from pixelrag.templates import render_template

MOST_PLOTTED = 12
"""More rows than this cannot be told apart in one figure."""


def write_suite(folder: Path, results: SuiteResults, store: str) -> None:
    """`store` is the way there from the folder."""
    results.write(folder)
    rates = dict.fromkeys(
        rate for entry in results.benchmarks.values() for scores in entry.systems.values() for rate in scores.measured()
    )
    lines = {rate: tables.suite_lines(results, rate) for rate in [*results.main_measures, *rates]}
    _write_scores(folder, list(results.benchmarks), lines, ("low", "high"))
    every = tables.suite_tables(results)
    write_tables(folder, results.title, every, results.verdict, results.notes)
    runs = [
        (name, entry.run and f"{store}/evaluate/{entry.run}/{REPORT}", entry.error)
        for name, entry in results.benchmarks.items()
    ]
    plots = _plots(
        folder, list(results.benchmarks), {rate: lines[rate] for rate in results.main_measures}, "95% intervals"
    )
    shown = {"tables": every, "findings": tables.suite_findings(results), "notes": results.notes, "plots": plots}
    _write_page(folder, title=results.title, main=len(results.main_measures), noun="Benchmarks", links=runs, **shown)


def write_suite_sweep(folder: Path, results: SuiteSweepResults) -> None:
    results.write(folder)
    benchmarks, measures = tables.sweep_benchmarks(results), tables.main_measures(results.points)
    rates = dict.fromkeys(rate for group in results.groups for spreads in group.benchmarks.values() for rate in spreads)
    lines = {rate: tables.sweep_lines(results, rate) for rate in [*measures, *rates]}
    _write_scores(folder, benchmarks, lines, ("sd",))
    links, notes = [], []
    for point in results.points:
        label = " ".join(map("=".join, point.settings.items()))
        links.append((label, point.folder and f"{point.folder}/{REPORT}", point.error))
        notes += [f"{label} failed: {point.error}"] if point.error else []
        notes += (
            f"At {label}, {name} failed, so there is no average: {entry.error}"
            for name, entry in point.benchmarks.items()
            if entry.run is None
        )
    every = tables.sweep_tables(results)
    write_tables(folder, results.title, every, notes=notes)
    plots = _plots(folder, benchmarks, {rate: lines[rate] for rate in measures}, "the standard deviation over seeds")
    shown = {"tables": every, "findings": [], "notes": notes, "plots": plots}
    _write_page(folder, title=results.title, main=len(measures), noun="Points", links=links, **shown)


def _write_page(folder: Path, **values: Any) -> None:
    page = render_template(__package__, "suite.html.jinja", exports=export_links(folder), **values)
    (folder / REPORT).write_text(page, encoding="utf-8")


def _write_scores(
    folder: Path, benchmarks: list[str], lines: Mapping[str, Sequence[Line]], ends: Sequence[str]
) -> None:
    """A row for each measure and system, with columns for each benchmark and the average."""

    def numbers(score: Score | None) -> Iterable[float | None]:
        return [None] * (1 + len(ends)) if score is None else [score.rate, *(score.interval or [score.sd])]

    rows = [(measure, line) for measure, some in lines.items() for line in some]
    columns = [*benchmarks, *[AVERAGE] * any(AVERAGE in line.scores for _, line in rows)]
    settings, counts = (rows[0][1].settings, rows[0][1].counts) if rows else ({}, {})
    scored = (name for column in columns for name in (column, *(f"{column}_{end}" for end in ends)))
    cells = (
        [
            *(line.system, *line.settings.values(), measure),
            *(number for column in columns for number in numbers(line.scores.get(column))),
            *(*line.counts.values(), "; ".join(line.in_domain)),
        ]
        for measure, line in rows
    )
    write_csv(folder / "results.csv", ["system", *settings, "metric", *scored, *counts, "in_domain"], cells)


def _plots(
    folder: Path, benchmarks: list[str], lines: Mapping[str, Sequence[Line]], bars: str
) -> list[tuple[str, str, str]]:
    """Each one's name, caption and picture."""
    plots = []
    for measure, some in lines.items():
        if 0 < len(some) <= MOST_PLOTTED:
            save_pdf(figure := _figure(measure, benchmarks, some), folder / f"{measure}.pdf")
            caption = f"{heading(measure)} on each benchmark, with {bars}."
            plots.append((measure, caption, svg_uri(figure)))
    return plots


def _figure(measure: str, benchmarks: list[str], lines: Sequence[Line]) -> Figure:
    columns = [*benchmarks, *[AVERAGE] * any(AVERAGE in line.scores for line in lines)]

    def draw(axes: Axes) -> None:
        for number, line in enumerate(lines):
            shift = 0.7 * ((number + 0.5) / len(lines) - 0.5)
            scores = [
                (place + shift, name, line.scores[name]) for place, name in enumerate(columns) if name in line.scores
            ]
            reaches = [
                [
                    100 * (abs(score.interval[end] - score.rate) if score.interval else score.sd or 0)
                    for *_, score in scores
                ]
                for end in (0, 1)
            ]
            axes.errorbar(
                [place for place, *_ in scores],
                [100 * score.rate for *_, score in scores],
                reaches,
                fmt=f"C{number % 10}{MARKERS[number % len(MARKERS)]}",
                clip_on=False,
                label=" ".join([line.system, *map("=".join, line.settings.items())]),
                **HOLLOW,
            )
            for place, name, score in scores:
                if name in line.in_domain:
                    axes.annotate(IN_DOMAIN, (place, 100 * score.rate), (6, 2), textcoords="offset points")
        if AVERAGE in columns:
            axes.axvspan(len(columns) - 1.5, len(columns) - 0.5, color="#8a94a3", alpha=0.12, linewidth=0)
        slanted: Any = {"rotation": 30, "ha": "right"} if len(columns) * max(map(len, columns)) > 55 else {}
        axes.set_xticks(range(len(columns)), ["Average" if name == AVERAGE else name for name in columns], **slanted)
        axes.set(ylabel=f"{heading(measure)} (%)", xlim=(-0.5, len(columns) - 0.5), ylim=(0, 100))

    return framed(draw)
