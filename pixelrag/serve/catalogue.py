"""A collection in the terms of the authors' API: articles, tiles and vectors, each by number."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from fastapi import HTTPException

from pixelrag.api.hits import Hit
from pixelrag.api.searcher import Searcher
from pixelrag.corpus.storage.joins import page_positions, page_runs, tile_facts
from pixelrag.corpus.storage.shards import TEXT, UnitRow, page_of, unit_id
from pixelrag.corpus.storage.tile_parts import TILES
from pixelrag.serve.articles import ArticleNumbers
from pixelrag.serve.requests import Filters
from pixelrag.synthesis.specs import NAMESPACES

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

NOT_AN_ARTICLE = re.compile(rf"({NAMESPACES})( talk)?:")
TILE_PATH = re.compile(r"/tile/(\d{1,12})/(\d{1,12})/(\d{1,12})(?:\?system=(.+))?")


class Article(NamedTuple):
    number: int | None
    source: str
    url: str
    title: str
    department: str


class Facet(NamedTuple):
    """All that the filters `department` and `articles_only` need to know of a page."""

    department: str
    is_article: bool

    @classmethod
    def of(cls, department: str, title: str) -> "Facet":
        return cls(department, not NOT_AN_ARTICLE.match(title))

    def passes(self, request: Filters) -> bool:
        return request.department in (None, "", self.department) and (self.is_article or not request.articles_only)


class Facets(NamedTuple):
    pages: dict[Facet, int]
    """How many indexed pages are of each."""
    of_units: "NDArray[np.int32]"
    """For each of the catalogue's `units`, its facet's place among those."""


class Catalogue:
    """The authors cut a page into captures, and those into chunks. Our page is capture 0, and its tiles are chunks."""

    def __init__(self, searcher: Searcher, numbers: ArticleNumbers | None = None, system: str | None = None) -> None:
        """A tile's path names the `system`, which is given where its tiles are not the default system's."""
        self.searcher, self.tables = searcher, searcher.tables
        self.numbers = numbers or ArticleNumbers(self.tables.pages.groups.path)
        self._query = f"?system={quote(system, safe='')}" if system else ""
        self.units = searcher.indexed_units
        for lookup in (self.units, self.tables.units, self.tables.pages):
            lookup.prepare()

    def describe(self, hit: Hit, *, with_image: bool = False) -> dict[str, Any]:
        article, (capture, chunk) = self.article(page_of(hit.id)), self.position(int(hit.id.rpartition("-")[2]))
        unit = self.tables.units.get(hit.id) if hit.text is None else None
        y_offset, height = self.extent(hit)
        return hit.as_dict() | {
            "source": article.source,
            "title": article.title,
            "vector_id": self.units.position(hit.id),
            "article_id": article.number,
            "tile_index": capture,
            "chunk_index": chunk,
            "y_offset": y_offset,
            "tile_height": height,
            "path": self._path(article, capture, chunk) if unit else None,
            "url": article.url,
            "article_pages": None,
            "image_base64": base64.b64encode(self.tables.read(unit).data).decode() if unit and with_image else None,
        }

    def path(self, tile: UnitRow) -> str:
        return self._path(self.article(tile.page_id), *self.position(tile.index))

    def _path(self, article: Article, capture: int, chunk: int) -> str:
        return f"/tile/{article.number}/{capture}/{chunk}{self._query}"

    def article(self, page_id: str) -> Article:
        page, number = self.tables.page(page_id), self.numbers.number(page_id)
        return Article(number, page.source, page.url or page.source, page.title, self.department(page.source))

    def department(self, source: str) -> str:
        return department_of(source)

    def page_id(self, article: int) -> str | None:
        return self.numbers.page_id(article)

    def position(self, index: int) -> tuple[int, int]:
        """A unit's capture and chunk."""
        return 0, index

    def index(self, capture: int, chunk: int) -> int:
        return chunk

    def extent(self, hit: Hit) -> tuple[int, int]:
        """Its `y_offset` and `tile_height`."""
        return (hit.box[1], hit.box[3] - hit.box[1]) if hit.box else (0, 0)

    def tile(self, article: int, capture: int, chunk: int) -> UnitRow:
        page, index = self.page_id(article) if article >= 0 else None, self.index(capture, chunk)
        found = page and self.position(index) == (capture, chunk) and self.tables.units.get(unit_id(page, index))
        if not found or found.extension == TEXT:
            raise HTTPException(404, f"There is no tile {article}/{capture}/{chunk}.")
        return found

    def vectors(self, vector_ids: Sequence[int]) -> list[list[float]]:
        if max(vector_ids, default=0) >= len(self.units):
            raise HTTPException(404, f"There is no vector {max(vector_ids)}. They run from 0 to {len(self.units) - 1}.")
        return self._vectors(vector_ids)

    def _vectors(self, rows: Sequence[int]) -> list[list[float]]:
        return self.searcher.stored_vectors([self.units[row].unit_id for row in rows])

    def admits(self, request: Filters, hit: Hit) -> bool:
        is_tall = not request.min_tile_height or hit.text is not None or self.extent(hit)[1] >= request.min_tile_height
        article = self.article(page_of(hit.id))
        return is_tall and Facet.of(article.department, article.title).passes(request)

    def admitted_rows(self, request: Filters) -> "NDArray[np.int64]":
        """Of `units`, for a search among those alone."""
        import numpy as np

        admitted = np.array([facet.passes(request) for facet in self._facets.pages], bool)[self._facets.of_units]
        heights = self.heights if request.min_tile_height else None
        return np.flatnonzero(admitted if heights is None else admitted & (heights >= (request.min_tile_height or 0)))

    @cached_property
    def heights(self) -> "NDArray[np.int64] | None":
        """For each of `units`, if they are tiles whose heights are in a table."""
        import pyarrow.compute as pc

        def height(boxes: "pa.ChunkedArray") -> Any:
            return pc.subtract(pc.list_element(boxes, 3), pc.list_element(boxes, 1)).cast("int32")

        folder = self.searcher.folder(self.tables.stage)
        return tile_facts(self.units.groups.path, folder, "box", height) if (folder / TILES).exists() else None

    def facets_of(self, page_ids: "pa.ChunkedArray", number: Callable[[Facet], int]) -> "NDArray[np.int32]":
        """The `number` of each one's facet."""
        import numpy as np

        pages = (page for group in self.tables.pages.groups.scan(["source", "title"]) for page in group.to_pylist())
        numbers = np.fromiter((number(Facet.of(department_of(page["source"]), page["title"])) for page in pages), "i4")
        return numbers[page_positions(page_ids, self.searcher.folder(self.tables.stage))]

    @cached_property
    def _facets(self) -> Facets:
        import numpy as np
        import pyarrow as pa

        runs, lengths = page_runs(self.units.groups.path)
        pages, numbers = runs.combine_chunks().dictionary_encode(), dict[Facet, int]()
        of_pages = self.facets_of(
            pa.chunked_array([pages.dictionary]), lambda facet: numbers.setdefault(facet, len(numbers))
        )
        counts = np.bincount(of_pages, minlength=len(numbers)).tolist()
        return Facets(dict(zip(numbers, counts, strict=True)), of_pages[pages.indices.to_numpy()].repeat(lengths))

    @cached_property
    def departments(self) -> dict[str, int]:
        """With the number of pages in each."""
        counts: Counter[str] = Counter()
        for facet, pages in self._facets.pages.items():
            counts[facet.department] += pages
        return {name: count for name, count in sorted(counts.items()) if name and count}


def parts_of_path(path: str) -> tuple[int, int, int, str | None]:
    """A tile's article, capture, chunk and system. The path is never looked for on a disk."""
    if not (parts := TILE_PATH.fullmatch(path)):
        raise HTTPException(404, "There is no such tile. Give the `path` of a hit.")
    return int(parts[1]), int(parts[2]), int(parts[3]), parts[4] and unquote(parts[4])


def department_of(source: str) -> str:
    """The first folder under the corpus, or a URL's host."""
    first, slash, _ = source.split("://", 1)[-1].partition("/")
    return first if slash else ""
