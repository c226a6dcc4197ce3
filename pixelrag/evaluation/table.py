"""The table of results, for the terminal and the report."""

from dataclasses import dataclass
from typing import Any

ABSENT = "–"


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""


def columns(results: dict[str, Any]) -> dict[str, str]:
    """Headings by key, for the measures that at least one system has."""
    headings = {f"recall@{k}": f"Recall@{k}" for k in sorted({1, 3, results["k"]})} | {
        "accuracy": "Accuracy",
        "exact_match": "Exact",
        "f1": "F1",
        "input_tokens": "Tokens",
        "text_tokens": "Text",
        "image_tokens": "Image",
    }
    entries = results["systems"].values()
    present = {key: heading for key, heading in headings.items() if any(entry[key] is not None for entry in entries)}
    return {"n": "n"} | ({"n_read": "Read"} if "accuracy" in present else {}) | {"failed": "Failed"} | present


def cell(entry: dict[str, Any], key: str) -> Cell:
    value = entry[key]
    if value is None:
        return Cell(ABSENT)
    if key not in entry["intervals"]:
        return Cell(f"{value:,.0f}")
    low, high = entry["intervals"][key]
    return Cell(f"{100 * value:.1f}", f"{100 * low:.0f}–{100 * high:.0f}")


def as_text(results: dict[str, Any]) -> str:
    from tabulate import tabulate

    headings = columns(results)

    def text(entry: dict[str, Any], key: str) -> str:
        shown = cell(entry, key)
        return (
            f"{shown.value} ({shown.interval})" if shown.interval and key not in ("exact_match", "f1") else shown.value
        )

    rows = [[name, *(text(entry, key) for key in headings)] for name, entry in results["systems"].items()]
    table = tabulate(
        rows, ["System", *headings.values()], disable_numparse=True, colalign=["left", *["right"] * len(headings)]
    )
    return "\n".join([results["title"], "", table, "", legend(results), *results["notes"]])


def legend(results: dict[str, Any]) -> str:
    words = "Rates are percentages, with 95% intervals."
    if "accuracy" in columns(results):
        grader = results["grader"].replace("_", " ")
        words += (
            f" Accuracy is by {grader}, reading the top {results['k']}. Tokens are the reader's input per question."
        )
    return words
