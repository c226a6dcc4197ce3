"""Accuracy against tokens."""

import io
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

MARKERS = "osD^vP<>X"


def accuracy_against_tokens(systems: dict[str, dict[str, Any]]) -> str | None:
    """An SVG, or None if no system has both measures."""
    points = {name: entry for name, entry in systems.items() if None not in (entry["accuracy"], entry["input_tokens"])}
    if not points:
        return None
    with mpl.rc_context({"svg.hashsalt": "pixelrag", "text.parse_math": False, "font.size": 10}):
        figure = Figure(figsize=(7.5, 3.6), layout="constrained")
        axes = figure.subplots()
        for number, (name, entry) in enumerate(points.items()):
            accuracy = 100 * entry["accuracy"]
            low, high = (100 * bound for bound in entry["intervals"]["accuracy"])
            # Hollow markers of different shapes stay readable where systems coincide.
            axes.errorbar(
                entry["input_tokens"],
                accuracy,
                yerr=[[accuracy - low], [high - accuracy]],
                fmt=MARKERS[number % len(MARKERS)],
                markersize=9,
                markerfacecolor="none",
                markeredgewidth=1.8,
                elinewidth=1,
                capsize=3,
                clip_on=False,
                label=name,
            )
        widest = max(entry["input_tokens"] for entry in points.values())
        axes.set(xlabel="Input tokens per question", ylabel="Accuracy (%)", xlim=(0, 1.1 * widest + 1), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right center", frameon=False)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
