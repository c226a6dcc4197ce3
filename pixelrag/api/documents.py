"""The documents that a searcher holds, and which of their units a filter admits."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrag.api.listing import Listing
from pixelrag.api.metadata import Metadata, source_key
from pixelrag.api.where import Condition, Where
from pixelrag.corpus.storage.joins import mapped_column, pages_of
from pixelrag.corpus.storage.shards import PAGES, UNITS
from pixelrag.corpus.storage.tile_parts import TILES
from pixelrag.engine.tables import scan_columns
from pixelrag.retrieval.indexes.filters import FILTERS_IN_MEMORY, Selection

if TYPE_CHECKING:
    from pixelrag.corpus.storage.joins import Array, Places

log = logging.getLogger(__name__)

COLUMNS = {"source": "source", "title": "title", "url": "url", "page": "number"}
STATUSES = ("ok", "truncated", "empty", "failed")


@dataclass(frozen=True)
class Document:
    """One file of a collection, or one page of an archive in it."""

    source: str
    """The path under the corpus, the URL, or the name that it was added under."""
    title: str
    """The title of its first page."""
    kind: str
    """`pdf`, `html`, `markdown`, `text`, `office` or `image`."""
    date: str | None
    """The `date` in your metadata, or else the day on which the file was last changed or the page was captured."""
    pages: int
    """How many pages it has."""
    status: str
    """`ok`, `truncated`, `empty` or `failed`. Where its pages differ, it is the first of these that any page has."""
    metadata: Metadata
    """Your own fields for it, from the table of metadata or from `add`."""

    def as_dict(self) -> dict[str, Any]:
        """Gives its fields as a dictionary that can be written as JSON."""
        return asdict(self)


@dataclass(frozen=True)
class Changes:
    """What `refresh`, `add` or `remove` changed in a collection. It is false if nothing changed."""

    added: tuple[str, ...] = ()
    """The sources of the documents that are new."""
    changed: tuple[str, ...] = ()
    """The sources of the documents whose file or metadata is different now."""
    removed: tuple[str, ...] = ()
    """The sources of the documents that are gone."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def as_dict(self) -> dict[str, list[str]]:
        """Gives `added`, `changed` and `removed` as a dictionary of lists."""
        return {name: list(sources) for name, sources in vars(self).items()}


class Documents:
    """The documents in the folder of a render or a chunking, whose tables are read a row group at a time."""

    def __init__(self, folder: Path | None, listing: Listing) -> None:
        self.folder, self.listing, self._is_empty = folder or Path(), listing, folder is None
        self.selection = lru_cache(FILTERS_IN_MEMORY)(self._selection)

    def _pages(self, *columns: str) -> Iterator[tuple[Any, ...]]:
        for group in () if self._is_empty else scan_columns(self.folder / PAGES, list(dict.fromkeys(columns))):
            yield from zip(*(group[column].to_pylist() for column in columns), strict=True)

    def warn_of_unmatched_metadata(self) -> None:
        listing = self.listing
        strays = listing.metadata.keys() - {*map(source_key, listing.files), *map(source_key, listing.edits.removed)}
        if strays := strays and strays - set(map(source_key, self.sources())):
            log.warning("The metadata names %d documents that are not here, such as %s.", len(strays), min(strays))

    def count(self) -> int:
        """A document's pages are adjacent rows, so no set of all the sources is needed."""
        return sum(1 for _ in groupby(self._pages("source")))

    def sources(self) -> set[str]:
        return {source for (source,) in self._pages("source")}

    def unsearchable(self, sources: set[str]) -> dict[str, tuple[str, str]]:
        """Those of these documents whose pages are all empty or failed, each with its status and the reason."""
        rows = [row for row in self._pages("source", "status", "detail") if row[0] in sources]
        sound = {source for source, status, _ in rows if status in STATUSES[:2]}
        return {source: (status, detail) for source, status, detail in rows if source not in sound}

    def listed(self, where: Where | None) -> list[Document]:
        """Those of which the filter admits any part."""
        pages: dict[str, list[tuple[str, int | None, str]]] = {}
        rows = list(self._pages("source", "title", "number", "status"))
        for source, *facts in rows:
            pages.setdefault(source, []).append(tuple(facts))
        admitted = {rows[row][0] for row in self._admitted_pages(where)} if where and rows else pages.keys()
        return [self._document(source, pages[source]) for source in sorted(admitted)]

    def _document(self, source: str, pages: list[tuple[str, int | None, str]]) -> Document:
        listing, (title, number, _) = self.listing, pages[0]
        status = min((status for *_, status in pages), key=STATUSES.index)
        facts = listing.kind(source, number), listing.date(source), len(pages), status
        return Document(source, title, *facts, dict(listing.own_fields(source)))

    def changes_since(self, earlier: "Documents") -> Changes:
        now, before = self.sources(), earlier.sources()

        def state(listing: Listing, source: str) -> object:
            file = None if earlier.listing.is_as_scored else listing.files.get(source)
            return file and file.version, listing.own_fields(source)

        changed = (source for source in now & before if state(self.listing, source) != state(earlier.listing, source))
        return Changes(tuple(sorted(now - before)), tuple(sorted(changed)), tuple(sorted(before - now)))

    def _selection(self, where: Where) -> Selection:
        import numpy as np

        return Selection.of_rows(self.folder / UNITS, np.flatnonzero(where.mask(self._of_units)))

    def _admitted_pages(self, where: Where) -> "Array":
        """Rows of `pages.parquet`. A page goes by its tiles, since a filter may admit some of them and not others."""
        import numpy as np

        admitted = where.mask(self._of_pages)
        if (self.folder / TILES).exists():
            admitted[self._page_rows] = False
            admitted[self._page_rows[where.mask(self._of_units)]] = True
        return np.flatnonzero(admitted)

    def _of_units(self, condition: Condition) -> "Array":
        return self._of_pages(condition)[self._page_rows] | self._of_tiles(condition)

    @cached_property
    def _page_rows(self) -> "Places":
        """For each unit, the row of its page."""
        return pages_of(self.folder / UNITS, self.folder)

    def _of_pages(self, condition: Condition) -> "Array":
        import numpy as np

        listing, name = self.listing, condition.field
        ours: Callable[[str, Any], object] = {
            "kind": listing.kind,
            "date": lambda source, _: listing.date(source),
        }.get(name, lambda _, value: value if name in COLUMNS else None)
        admits = lru_cache(2**12, typed=True)(condition.admits)
        return np.fromiter(
            (
                admits(ours(source, value)) or condition.admits(listing.own_fields(source).get(name))
                for source, value in self._pages("source", COLUMNS.get(name, "number"))
            ),
            bool,
        )

    def _of_tiles(self, condition: Condition) -> "Array | bool":
        """By unit, as `tiles.parquet` has the order of `units.parquet`. Only `kind` is a field of a tile."""
        if condition.field != "kind" or not (self.folder / TILES).exists():
            return False
        admits = lru_cache(None)(condition.admits)
        return mapped_column(self.folder / TILES, "kind", lambda kinds: list(map(admits, kinds.to_pylist())))
