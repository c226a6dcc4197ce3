"""The titles stage: what each document is called, and the addresses by which a link may reach it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pixelrag.corpus.names import normalise
from pixelrag.corpus.pages import PageRow
from pixelrag.corpus.storage.shards import PAGES, UNITS
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Job, Outcome, Stage
from pixelrag.engine.tables import read_rows, scan_columns, write_rows

SUBJECTS = "subjects.parquet"
NAMES = "names.npy"
ADDRESSES = "addresses.npy"
"""From `address_key` to the key of the entity that stands for that document alone."""
DOCUMENTS = "documents.npy"
"""That key for each unit."""
SPEED = Rate(55_000, "units a core-second to list their titles", "measured on generated tiles")
UNIT_KB = Rate(0.3, "KB of RAM a unit to list their titles", "measured on generated tiles")


@dataclass(frozen=True)
class Subject:
    """An entity that a document is about."""

    key: int
    label: str
    unit: int
    """The row of the document's first unit."""
    is_short: bool
    """Whether it is the title without its qualifier."""
    is_untitled: bool
    """Whether the document has no title, so that its path is the label."""


class Document(NamedTuple):
    source: str
    title: str
    url: str
    first_unit: int


def address_key(address: str) -> int:
    """Of a path under the corpus, a URL, or a `title_address`."""
    from pixelrag.retrieval.graph.keys import key_of

    return key_of(f"\0\0{normalise(address)}")


def title_address(title: str) -> str:
    """For a link to a wiki's article, which the corpus may hold under another address."""
    return f"\0{title}"


@dataclass(frozen=True, eq=False)
class Titles(Stage):
    """A document of several pages is one subject. Documents with the same title share that entity."""

    name = "titles"
    is_indexing = True

    units: UnitStage

    def estimate(self, estimator: Estimator) -> Cost:
        units = self.units.expected_units(estimator)
        hours, memory = estimator.hours(units, SPEED, "listing titles"), units * estimator.use(UNIT_KB) / 1e6
        return Cost(core_hours=hours, memory_gb=memory, disk_gb=units * 50 / 1e9)

    def build(self, job: Job) -> Outcome:
        import numpy as np

        from pixelrag.retrieval.graph.keys import KeyTable
        from pixelrag.retrieval.graph.names import name_key, name_table, short_title

        documents, of_unit = _documents(job.context.folder(self.units))
        titled = [name_key(document.title) for document in documents]
        uses = Counter(titled)
        own = [
            key if key is not None and uses[key] == 1 else address_key(document.source)
            for document, key in zip(documents, titled, strict=True)
        ]

        def subjects() -> Iterator[Subject]:
            for (source, title, _, unit), key, alone in zip(documents, titled, own, strict=True):
                if key != alone:
                    yield Subject(alone, source, unit, False, key is None)
                if key is not None:
                    yield Subject(key, title, unit, False, False)
                    if (short := short_title(title)) and (short_key := name_key(short)) not in (None, key):
                        yield Subject(short_key or 0, short, unit, True, False)

        write_rows(job.output / SUBJECTS, Subject, subjects())
        names = (name for document in documents for name in (document.title, short_title(document.title)) if name)
        name_table((name, False) for name in names).save(job.output / NAMES)
        # Paths first, so that a URL that two pages claim does not hide either's own.
        addresses = [
            *(address_key(document.source) for document in documents),
            *(address_key(document.url or document.source) for document in documents),
            *(address_key(title_address(title) if title else source) for source, title, *_ in documents),
        ]
        KeyTable.of(addresses, own * 3).save(job.output / ADDRESSES)
        np.save(job.output / DOCUMENTS, np.array(own, np.int64)[of_unit])
        return Outcome(Counter(documents=len(documents), untitled=uses[None]))


def _documents(folder: Path) -> tuple[list[Document], list[int]]:
    """Those that have units, and each unit's place among them."""
    pages = {page.page_id: (page.source, page.title, page.url) for page in read_rows(folder / PAGES, PageRow)}
    documents, places, of_unit = list[Document](), dict[str, int](), list[int]()
    for table in scan_columns(folder / UNITS, ["page_id"]):
        for source, title, url in map(pages.__getitem__, table["page_id"].to_pylist()):
            if source not in places:
                places[source] = len(documents)
                documents.append(Document(source, title, url, len(of_unit)))
            of_unit.append(places[source])
    return documents, of_unit
