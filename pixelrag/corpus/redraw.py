"""Tiles that were not kept, drawn again from the corpus when they are needed."""

import threading
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.pages import PageError, PageRow
from pixelrag.corpus.rendering.drawing import EXTENSIONS
from pixelrag.corpus.rendering.renderer import Renderer
from pixelrag.corpus.shards import PAGES, UNITS, Unit, UnitRow, UnitStore
from pixelrag.corpus.specs import RenderSpec, TileSpec
from pixelrag.corpus.tile_parts import TILES, TileRow
from pixelrag.engine.tables import select_rows
from pixelrag.types import UserError


class RedrawnTiles(UnitStore):
    def __init__(self, folder: Path, corpus: Corpus, tiles: TileSpec, spec: RenderSpec) -> None:
        super().__init__(folder)
        self.corpus = corpus
        # PNG has the same pixels as WebP, and comes straight from the browser.
        self.tiles = tiles.model_copy(update={"format": "png"}) if tiles.format == "webp" else tiles
        self._renderer = Renderer(self.tiles, spec)
        self._one_at_a_time = threading.Lock()
        self._sources: dict[str, str] = {}
        self._boxes: dict[str, list[int]] = {}

    def close(self) -> None:
        self._renderer.close()

    def shard(self, name: str) -> Iterator[Unit]:
        rows = select_rows(self.folder / UNITS, UnitRow, "shard", [name])
        self._look_up(rows)
        for _, of_page in groupby(rows, key=lambda row: row.page_id):
            yield from self._draw(list(of_page))

    def find(self, ids: Collection[str]) -> dict[str, UnitRow]:
        found = super().find(ids)
        self._look_up(list(found.values()))
        return found

    def read(self, row: UnitRow) -> Unit:
        """The row must come from the latest `find`."""
        return self._draw([row])[0]

    def _look_up(self, rows: Sequence[UnitRow]) -> None:
        pages = select_rows(self.folder / PAGES, PageRow, "page_id", {row.page_id for row in rows})
        tiles = select_rows(self.folder / TILES, TileRow, "unit_id", [row.unit_id for row in rows])
        self._sources = {page.page_id: page.source for page in pages}
        self._boxes = {tile.unit_id: tile.box for tile in tiles}

    def _draw(self, rows: list[UnitRow]) -> list[Unit]:
        name = self._sources[rows[0].page_id]
        with self._one_at_a_time:
            page, source = self.corpus.page(name, rows[0].page_id)
            try:
                images = self._renderer.redraw(page, source, [self._boxes[row.unit_id] for row in rows])
            except PageError as error:
                raise UserError(
                    f"{name} could not be drawn again: {error}. Run again, or set tiles.keep=true."
                ) from error
        return [
            Unit(row.unit_id, EXTENSIONS[self.tiles.format], image) for row, image in zip(rows, images, strict=True)
        ]
