"""A sweep's report and its exports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

from matplotlib.figure import Figure

from pixelrag.evaluation.evaluate import REPORT
from pixelrag.evaluation.report.curves import MOST_CURVES, training_figures
from pixelrag.evaluation.report.exports import export_links, write_csv, write_tables
from pixelrag.evaluation.report.plot import save_pdf, svg_uri
from pixelrag.evaluation.report.sweep_plots import effects_figure, metric_figure, shortened
from pixelrag.evaluation.report.sweep_tables import effects_table, findings, measured, sweep_table
from pixelrag.evaluation.report.table import Cell, Table
from pixelrag.evaluation.results import SweepPoint, SweepResults
from pixelrag.templates import render_template

EFFECTS_CSV = "effects.csv"

Adapters = Sequence[tuple[Mapping[str, str], str, Path]]
"""Each with a point's settings and a system that used it there."""


def write_sweep(folder: Path, results: SweepResults, adapters: Adapters, key: str) -> None:
    title, every, found = _title(results), measured(results), findings(results)
    main, effects = sweep_table(results), effects_table(results, results.metrics, "effects", "Effects of the settings")
    write_tables(folder, title, [table for table in (main, effects) if table.rows], [*map(" ".join, found)])
    _write_groups(folder / "results.csv", results)
    _write_effects(folder / EFFECTS_CSV, results)
    tables = export_links(folder)  # a figure's PDF is linked beneath it
    curves = list(_labelled(adapters))
    figures: dict[str, Mapping[str, Figure | None]] = {
        "effects": {"effects": effects_figure(results.effects)},
        "metrics": {metric: metric_figure(results, metric) for metric in results.metrics},
        "training": training_figures(curves),
    }
    plots: dict[str, list[tuple[str, str, str]]] = {section: [] for section in figures}
    for section, named in figures.items():
        for name, figure in named.items():
            if figure:
                save_pdf(figure, folder / f"{name}.pdf")
                plots[section].append((name, str(figure.get_label()), svg_uri(figure)))
    page = render_template(
        __package__,
        "sweep.html.jinja",
        title=title,
        findings=found,
        main=_for_page(main),
        effects=_for_page(effects),
        every_score=_for_page(sweep_table(results, every, "every-score", "Every metric")),
        every_effect=_for_page(effects_table(results, every, "every-effect", "Effects on every metric")),
        plots=plots,
        most_curves=MOST_CURVES if len(curves) > MOST_CURVES else None,
        points=[(point, _label(point), _address(point, key)) for point in results.points],
        exports=tables | {"Effects as CSV": EFFECTS_CSV},
    )
    (folder / REPORT).write_text(page, encoding="utf-8")


def _for_page(table: Table) -> Table:
    """A phone shows the first cell in place of all that name a row, so that it stays in view."""
    rows = [
        [Cell(row[0].value, " · ".join(cell.value for cell in row[1 : table.names])), *row[1:]] for row in table.rows
    ]
    return replace(table, rows=rows)


def _title(results: SweepResults) -> str:
    count, keys = len(results.points), ", ".join(results.points[0].settings)
    return f"A sweep of {count:,} points over {keys}" if keys else "A sweep of one point"


def _label(point: SweepPoint) -> str:
    return " ".join(map("=".join, point.settings.items())) or "The only point"


def _address(point: SweepPoint, sweep: str) -> str:
    """A run may be in many sweeps, so its report learns from the address which one to link back to."""
    return f"../../evaluate/{point.run}/{REPORT}?{urlencode({'sweep': sweep, 'point': _label(point)})}"


def _labelled(adapters: Adapters) -> Iterator[tuple[str, Path]]:
    """Each once, named by the settings that all its points share."""
    shared: dict[Path, tuple[str, dict[str, str]]] = {}
    for settings, system, folder in adapters:
        first, earlier = shared.get(folder, (system, settings))
        shared[folder] = first, {key: value for key, value in earlier.items() if settings[key] == value}
    several = len({system for system, _ in shared.values()}) > 1
    for folder, (system, settings) in shared.items():
        values = [f"{key}={shortened(value)}" for key, value in settings.items()]
        yield " ".join([*([system] if several or not values else []), *values]), folder


def _write_groups(path: Path, results: SweepResults) -> None:
    first = results.groups[0]
    counts = ["seeds", "failed", *(["train_overlap"] if any(group.train_overlap for group in results.groups) else [])]
    columns = (f"{measure}{end}" for measure in first.measures for end in ("", "_sd"))
    rows = (
        [
            *(group.system, *group.settings.values(), *(getattr(group, count) for count in counts)),
            *(value for one in group.measures.values() for value in ((one.mean, one.sd) if one else (None, None))),
        ]
        for group in results.groups
    )
    write_csv(path, ["system", *first.settings, *counts, *columns], rows)


def _write_effects(path: Path, results: SweepResults) -> None:
    fields = ["setting", "baseline", "value", "system", "metric", "n", "established", "difference"]
    rows = ([*(getattr(effect, name) for name in fields), *effect.interval] for effect in results.effects)
    write_csv(path, [*fields, "low", "high"], rows)
