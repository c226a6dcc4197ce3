"""What a render did not keep, drawn again from the corpus when it is needed."""

import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.pages import PageError, PageRow
from pixelrag.corpus.rendering.drawing import EXTENSIONS, PageWords, Word
from pixelrag.corpus.rendering.renderer import Renderer
from pixelrag.corpus.specs import RenderSpec, TileSpec
from pixelrag.corpus.storage.shards import PAGES, Unit, UnitRow, UnitStore, page_of
from pixelrag.corpus.storage.tile_parts import TILES, TileBox
from pixelrag.corpus.storage.tile_words import PAGES_IN_MEMORY
from pixelrag.engine.files import read_json
from pixelrag.engine.progress import progress_bar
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
        self._stand_in = lru_cache(maxsize=16)(lambda shard: read_json(folder / shard))
        self._pages_at = lru_cache(maxsize=4)(corpus.pages_at)

    def close(self) -> None:
        self._renderer.close()

    def shard(self, name: str) -> Iterator[Unit]:
        for _, ids in groupby(self._stand_in(name)["boxes"], key=page_of):
            yield from self._draw(name, list(ids))

    def read(self, row: UnitRow) -> Unit:
        return self._draw(row.shard, [row.unit_id])[0]

    def _draw(self, shard: str, ids: list[str]) -> list[Unit]:
        """Tiles of one page."""
        with self._one_at_a_time:
            stand_in, page_id = self._stand_in(shard), page_of(ids[0])
            name = stand_in["sources"][page_id]
            try:
                if page_id not in self._pages_at(name):
                    raise PageError("it is no longer in the corpus")
                page, source = self._pages_at(name)[page_id]
                images = self._renderer.redraw(page, source, [stand_in["boxes"][unit] for unit in ids])
            except PageError as error:
                raise UserError(
                    f"{name} could not be drawn again: {error}. Run again, or set tiles.keep=true."
                ) from error
        return [Unit(unit, EXTENSIONS[self.tiles.format], image) for unit, image in zip(ids, images, strict=True)]


class RedrawnWords:
    """The words of a render of format 1, which has no table of them. Each page is laid out once more."""

    def __init__(self, folder: Path, corpus: Corpus, tiles: TileSpec, spec: RenderSpec, workers: int) -> None:
        self.folder, self.corpus, self.tiles, self.spec, self.workers = folder, corpus, tiles, spec, workers
        self._of_page = lru_cache(maxsize=PAGES_IN_MEMORY)(self._words_of)

    def texts(self, ids: Collection[str]) -> dict[str, str]:
        boxes: dict[str, dict[str, list[int]]] = {}
        for tile in select_rows(self.folder / TILES, TileBox, "unit_id", ids):
            boxes.setdefault(page_of(tile.unit_id), {})[tile.unit_id] = tile.box
        pages = sorted(select_rows(self.folder / PAGES, PageRow, "page_id", boxes), key=lambda page: page.source)
        texts: dict[str, str] = {}

        def work(share: list[PageRow]) -> None:
            for page_id, words in self._lay_out(share):
                if words.words:
                    shown = words.split(list(boxes[page_id].values()))
                    texts.update({name: tile.text for name, tile in zip(boxes[page_id], shown, strict=True)})
                bar.update()

        with (
            progress_bar("words", "page", len(pages)) as bar,
            ThreadPoolExecutor(self.workers) as pool,
        ):
            list(pool.map(work, [pages[start :: self.workers] for start in range(self.workers)]))
        return dict(sorted(texts.items()))

    def within(self, page_id: str, box: Sequence[int]) -> list[Word]:
        return [word for word in self._of_page(page_id) if word.is_within(box)]

    def _words_of(self, page_id: str) -> list[Word]:
        pages = select_rows(self.folder / PAGES, PageRow, "page_id", [page_id])
        return [word for _, words in self._lay_out(pages) for word in words]

    def _lay_out(self, pages: Sequence[PageRow]) -> Iterator[tuple[str, PageWords]]:
        pages_at = lru_cache(maxsize=1)(self.corpus.pages_at)
        with closing(Renderer(self.tiles, self.spec)) as renderer:
            for row in pages:
                try:
                    if row.page_id not in pages_at(row.source):
                        raise PageError("it is no longer in the corpus")
                    yield row.page_id, renderer.words(*pages_at(row.source)[row.page_id])
                except PageError as error:
                    # Carrying on without its words would change a score.
                    raise UserError(f"{row.source} could not be laid out again: {error}. Run again.") from None
