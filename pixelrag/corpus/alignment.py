"""Finding the units of one kind that show what a unit of another kind says."""

from collections.abc import Collection

from pixelrag.corpus.parsing.words import shared_runs
from pixelrag.corpus.shards import UNITS, UnitRow, page_of
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context
from pixelrag.engine.tables import select_rows

LEAST_SHARE = 0.3
"""Of the best match's words in common, for another unit to count as well."""


def align(
    context: Context, ids: Collection[str], own: UnitStage, other: UnitStage
) -> dict[str, list[tuple[UnitRow, float]]]:
    """For each of `own`'s units, those of `other` on the same page, best first, with their share of the best's overlap.

    Where no words can be compared, as on a scan, all of the page's units match.
    """
    on_page: dict[str, list[UnitRow]] = {}
    for row in select_rows(context.folder(other) / UNITS, UnitRow, "page_id", set(map(page_of, ids))):
        on_page.setdefault(row.page_id, []).append(row)
    # A page with one unit needs no comparing.
    undecided = [name for name in ids if len(on_page.get(page_of(name), [])) > 1]
    texts = own.texts(context, undecided)
    candidates = other.texts(context, {row.unit_id for name in undecided for row in on_page[page_of(name)]})
    aligned = {}
    for name in ids:
        rows = on_page.get(page_of(name), [])
        counts = shared_runs(texts.get(name, ""), [candidates.get(row.unit_id, "") for row in rows])
        shares = [count / max(counts) if any(counts) else 1.0 for count in counts]
        matches = [(row, share) for row, share in zip(rows, shares, strict=True) if share >= LEAST_SHARE]
        aligned[name] = sorted(matches, key=lambda match: -match[1])
    return aligned
