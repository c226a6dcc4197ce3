"""Searching for many queries in parts, which are kept, so that a job that was stopped carries on from them."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pixelrag.engine.files import written_aside
from pixelrag.engine.keys import digest
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.engine.timing import rounded, stopwatch
from pixelrag.retrieval.indexes.base import SearchError
from pixelrag.retrieval.retrievers.ranker import Finder, Found
from pixelrag.types import Content, batched


@dataclass(frozen=True)
class Searched:
    """One query's hits, best first."""

    position: int
    """Within its part."""
    unit_ids: list[str]
    page_ids: list[str]
    scores: list[float]
    seconds: str = field(compare=False)
    """By step, in JSON: its own, or its share of those of the queries that it was searched with."""
    paths: list[list[str] | None]


def search_in_parts(
    find: Finder, names: Sequence[str], queries: Iterable[Content], folder: Path, size: int, at_once: int | None = None
) -> Iterator[Searched | SearchError]:
    """A result for each query, in order. A failed search is not kept, so it is made again.

    A part of `size` queries is searched in one call, or `at_once` at a time.
    """
    with progress_bar("search", "query", len(names), queries) as progress:
        remaining = iter(progress)
        for part in batched(names, size):
            path, positions = folder / f"searched-{digest(part)}.parquet", range(len(part))
            kept = {row.position: row for row in read_rows(path, Searched)} if path.exists() else {}
            missing = [position for position in positions if position not in kept]
            # A generator, as the queries may have pictures.
            asked = (query for position, query in zip(positions, remaining, strict=False) if position not in kept)
            found: dict[int, Searched | SearchError] = {}
            for group in batched(missing, at_once or size):
                with stopwatch("search") as seconds:
                    rankings = find(islice(asked, len(group)))
                share = json.dumps(rounded(seconds, len(group)))
                found |= {place: _searched(place, hits, share) for place, hits in zip(group, rankings, strict=True)}
            deque(asked, maxlen=0)  # passes over the rest of the part
            results = [kept.get(position) or found[position] for position in positions]
            if missing:
                with written_aside(path) as aside:
                    write_rows(aside, Searched, (result for result in results if isinstance(result, Searched)))
            yield from results


def _searched(position: int, found: Found, seconds: str) -> Searched | SearchError:
    if isinstance(found, SearchError):
        return found
    units, scores = [unit for unit, _ in found], [score for _, score in found]
    ids, pages = [unit.unit_id for unit in units], [unit.page_id for unit in units]
    return Searched(position, ids, pages, scores, seconds, [hit.path for hit in found])
