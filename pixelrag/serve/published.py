"""The authors' own tiles keep the numbers that their server gives them."""

import io
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pixelrag.api.hits import Hit
from pixelrag.api.searcher import Searcher
from pixelrag.corpus.pages import page_id
from pixelrag.corpus.published import TileFolder, capture_and_chunk, unit_number
from pixelrag.retrieval.indexes.published import PublishedIndex
from pixelrag.serve.articles import ArticleNumbers
from pixelrag.serve.catalogue import Article, Catalogue, Facet, department_of

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

CHUNK_HEIGHT = 1024


class PublishedCatalogue(Catalogue):
    def __init__(self, searcher: Searcher, folder: TileFolder, numbers: ArticleNumbers, system: str | None) -> None:
        super().__init__(searcher, numbers, system)
        self.folder = folder
        self.published = searcher.dense.folder if isinstance(searcher.dense, PublishedIndex) else None
        self._metadata = self.published.metadata() if self.published else {}
        # An index has articles whose tiles were not downloaded, so `pages.parquet` will not do.
        groups = self.tables.pages.groups.scan(["source"])
        sources = folder.sources or [source for group in groups for source in group["source"].to_pylist()]
        self._sources = {page_id(source): source for source in sources}
        self._is_numbered = bool(folder.sources) or all(source.isdigit() for source in sources)

    def article(self, page_id: str) -> Article:
        source, title, department = self._described(page_id)
        number = self.folder.number_of(source) if self._is_numbered else self.numbers.number(page_id)
        return Article(number, source, source, title, department)

    def department(self, source: str) -> str:
        return self._described(page_id(source))[2]

    def _described(self, page_id: str) -> tuple[str, str, str]:
        source, title, department = self.folder.article(self._sources.get(page_id, ""))
        # A bare title may have a slash in it.
        return source, title, department or (department_of(source) if "://" in source else "")

    def facets_of(self, page_ids: "pa.ChunkedArray", number: Callable[[Facet], int]) -> "NDArray[np.int32]":
        import numpy as np

        described = (self._described(page.as_py()) for page in page_ids)
        return np.fromiter((number(Facet.of(department, title)) for _, title, department in described), "i4")

    def page_id(self, article: int) -> str | None:
        if not self._is_numbered:
            return super().page_id(article)
        is_listed = not self.folder.sources or article < len(self.folder.sources)
        return self.folder.page_id_of(str(article)) if is_listed else None

    def position(self, index: int) -> tuple[int, int]:
        return capture_and_chunk(index)

    def index(self, capture: int, chunk: int) -> int:
        return unit_number(capture, chunk)

    def extent(self, hit: Hit) -> tuple[int, int]:
        """From the index's metadata, or else from the tile itself. An offset is within the capture."""
        from PIL import Image

        if self.heights is not None and (row := self.units.position(hit.id)) is not None:
            return int(self._metadata["y_offsets"][row]), int(self.heights[row])
        if (unit := self.tables.units.get(hit.id)) is None:
            return 0, 0
        return CHUNK_HEIGHT * self.position(unit.index)[1], Image.open(io.BytesIO(self.tables.read(unit).data)).height

    @cached_property
    def heights(self) -> "NDArray[np.int64] | None":
        return self._metadata.get("tile_heights") if "y_offsets" in self._metadata else None

    def _vectors(self, rows: Sequence[int]) -> list[list[float]]:
        return self.published.vectors(rows).tolist() if self.published else super()._vectors(rows)
