"""The figures of a run."""

import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pixelrag.evaluation.metrics.scores import CUTOFFS
from pixelrag.evaluation.report.table import heading
from pixelrag.evaluation.report.verdict import unbeaten
from pixelrag.evaluation.results import PaperCell, RunResults, Scores
from pixelrag.templates import data_uri

MARKERS = "osD^vP<>X"
HOLLOW: Any = {"markersize": 9, "markerfacecolor": "none", "markeredgewidth": 1.8, "elinewidth": 1, "capsize": 3}
"""Hollow markers of different shapes stay readable where systems coincide."""
STYLE: Any = {"text.parse_math": False, "font.size": 10}
LEGEND_LETTERS = 68
"""That fit across a figure of the usual width."""
COSTS = {"tokens": "Input tokens per question", "seconds": "Median seconds per question", "usd": "USD per question"}
WIDEST_LINEAR = 40
"""Costs that differ by a larger factor are drawn on a logarithmic axis."""


def figures(results: RunResults) -> dict[str, Figure]:
    """Those that this run has the measures for, by name. Each one's label is its caption."""
    systems, drawn = results.systems, {}
    is_read = any(scores.accuracy is not None for scores in systems.values())
    measure = "accuracy" if is_read else f"recall@{results.k}"
    for cost in COSTS:
        spent = {name: _cost(results, name, cost) for name in systems if systems[name].rates[measure] is not None}
        if known := {name: value for name, value in spent.items() if value is not None}:
            drawn[f"{measure.partition('@')[0]}-{cost}"] = _against_cost(results, measure, known, cost)
    if ranked := {name: scores for name, scores in systems.items() if scores.n_recall}:
        drawn["recall"] = framed(partial(_recall, systems=ranked, results=results))
        counted = _questions(scores.n_recall for scores in ranked.values())
        drawn["recall"].set_label(f"How often a gold page is among the top k units, {counted}, with 95% intervals.")
    return drawn


def _cost(results: RunResults, name: str, cost: str) -> float | None:
    scores, total = results.systems[name], results.timing[name].total
    return {"tokens": scores.input_tokens, "seconds": total.median if total else None, "usd": scores.usd}[cost]


def _questions(counts: Iterable[int]) -> str:
    fewest, *more = sorted({*counts})
    return f"on {fewest:,} to {more[-1]:,} questions" if more else f"on {fewest:,} question{'s' * (fewest != 1)}"


def cost_figure(cells: Sequence[PaperCell], across: str, label: str) -> Figure:
    """A reproduction's values against their cost, with a line for each row."""

    def draw(axes: Axes) -> None:
        for number, row in enumerate(dict.fromkeys(cell.row for cell in cells)):
            line = [cell for cell in cells if cell.row == row and getattr(cell, across) is not None]
            reaches = [[abs(getattr(cell, end) - cell.ours) for cell in line] for end in ("low", "high")]
            costs, values = [getattr(cell, across) for cell in line], [cell.ours or 0 for cell in line]
            axes.errorbar(costs, values, reaches, fmt=f"{MARKERS[number % len(MARKERS)]}-", label=row, **HOLLOW)
        axes.set(xlabel=label, ylabel="Score (%)", xlim=(0, None))

    return framed(draw)


def framed(draw: Callable[[Axes], None]) -> Figure:
    """Narrow enough to be read in a paper's column and on a phone, so the legend is below."""
    with mpl.rc_context(STYLE):
        figure = Figure(layout="constrained")
        draw(axes := figure.subplots())
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        labels = axes.get_legend_handles_labels()[1]
        letters = max(map(len, labels), default=0) + 5
        columns = max(LEGEND_LETTERS // letters, 1)
        figure.set_size_inches(5.2 * max(letters / LEGEND_LETTERS, 1), 3.2 + 0.23 * math.ceil(len(labels) / columns))
        if labels:
            figure.legend(
                loc="outside lower center",
                ncols=columns,
                frameon=False,
                columnspacing=1,
                handlelength=1.5,
                handletextpad=0.4,
            )
    return figure


def save_pdf(figure: Figure, path: Path) -> None:
    with mpl.rc_context({"pdf.fonttype": 42, **STYLE}):  # TrueType, as publishers refuse the default, Type 3
        figure.savefig(path, metadata={"CreationDate": None})  # so that equal results give equal bytes


def svg_uri(figure: Figure) -> str:
    with mpl.rc_context({"svg.hashsalt": "pixelrag", **STYLE}):
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return data_uri("image/svg+xml", svg.getvalue())


def _points(axes: Axes, results: RunResults, name: str, places: list[float], keys: list[str], line: str = "") -> None:
    scores, number = results.systems[name], list(results.systems).index(name)
    rates = scores.measured()
    values = [100 * rates[key] for key in keys]
    reaches = [[100 * abs(scores.intervals[key][end] - rates[key]) for key in keys] for end in (0, 1)]
    axes.errorbar(
        places,
        values,
        reaches,
        fmt=f"C{number % 10}{MARKERS[number % len(MARKERS)]}{line}",
        clip_on=False,
        label=name,
        **HOLLOW,
    )


def _against_cost(results: RunResults, measure: str, spent: Mapping[str, float], cost: str) -> Figure:
    rates = {name: results.systems[name].measured()[measure] for name in spent}
    front = unbeaten({name: (spent[name], rates[name]) for name in spent if name not in results.oracles})
    least, most = min(spent.values()), max(spent.values())

    def draw(axes: Axes) -> None:
        for name in spent:
            _points(axes, results, name, [spent[name]], [measure])
        if least > 0 and most > WIDEST_LINEAR * least:
            axes.set(xscale="log", xlim=(least / 1.5, most * 1.5))
        else:
            axes.set(xlim=(0, 1.1 * most or 1))
            axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10f}".rstrip("0").rstrip("."))
        if front:  # on to the edge, as spending more than its last system buys nothing
            costs, scores = [*(spent[name] for name in front), axes.get_xlim()[1]], [*front, front[-1]]
            line = [100 * rates[name] for name in scores]
            axes.step(costs, line, "--", where="post", color="#8a94a3", label="Pareto front", zorder=1)
        axes.set(xlabel=COSTS[cost], ylabel=f"{heading(measure)} (%)", ylim=(0, min(axes.get_ylim()[1], 100)))

    figure, scores = framed(draw), (results.systems[name] for name in spent)
    counted = _questions(each.n_read if measure == "accuracy" else each.n_recall for each in scores)
    caption = f"{heading(measure)} against {'dollars' if cost == 'usd' else cost}, {counted}, with 95% intervals."
    figure.set_label(f"{caption} On the Pareto front: {', '.join(front)}." if front else caption)
    return figure


def _recall(axes: Axes, systems: Mapping[str, Scores], results: RunResults) -> None:
    cutoffs = sorted({*CUTOFFS, results.k})
    for name in systems:
        _points(axes, results, name, [*cutoffs], [f"recall@{cutoff}" for cutoff in cutoffs], "-")
    axes.set(xlabel="k", ylabel="Recall@k (%)", xticks=cutoffs, ylim=(0, 100))
