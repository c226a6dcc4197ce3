"""The render stage: pages to shards of tiles."""

import logging
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pixelrag.corpus.pages import PageError, PageRow
from pixelrag.corpus.rendering.drawing import Drawing
from pixelrag.corpus.rendering.fonts import INSTALL_FONTS, NO_FONT
from pixelrag.corpus.rendering.memory import reuse_freed_memory
from pixelrag.corpus.rendering.renderer import Renderer
from pixelrag.corpus.specs import RenderSpec, TileSpec
from pixelrag.corpus.storage.redraw import RedrawnTiles, RedrawnWords
from pixelrag.corpus.storage.shards import PAGES, UnitStore, assemble
from pixelrag.corpus.storage.tile_parts import TABLES, EarlierPages, TilePartWriter
from pixelrag.corpus.storage.tile_words import WORD_INDEX, StoredWords, TileWords, assemble_words
from pixelrag.corpus.units import CorpusStage
from pixelrag.engine.estimates import EVERY_CORE, Cost, Estimator, Rate
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Job, Outcome, Part, PartBuilder, PartJob, keyed
from pixelrag.engine.tables import read_rows

log = logging.getLogger(__name__)

TILES_PER_PAGE = Rate(4.2, "tiles a page", "the paper's Wikipedia, at 1,024 px; a PDF counts as one page")
PASSAGE_BYTES = Rate(4000, "bytes of a passage a tile", "assumed")
SPEED = Rate(10.3, "tiles a core-second", "measured on Wikipedia pages without pictures")
WORDS_KB = Rate(4, "KB of words a tile", "measured on Wikipedia")
WORKER_GB = Rate(0.5, "GB a worker", "measured while rendering")
ASSEMBLY_KB = Rate(0.3, "KB of RAM a page to join a render's tables", "assumed")
LISTED_FLAWS = 5


@dataclass(frozen=True, eq=False)
class Render(CorpusStage):
    name = "render"
    version = 2
    noun = "tiles"

    tiles: TileSpec
    render: RenderSpec

    def check(self, context: Context) -> None:
        if self.tiles.band != "none" or any(source.needs_browser for source in self.corpus.sources):
            with closing(Renderer(self.tiles, self.render)) as renderer:
                renderer.check()

    def units_per_page(self, estimator: Estimator) -> float:
        if (size := self.corpus.passage_bytes) is not None:
            return max(size / estimator.use(PASSAGE_BYTES) / self._full_tiles, 1)
        return estimator.use(TILES_PER_PAGE) * 1024 / (self.tiles.height - self.tiles.overlap)

    @property
    def _full_tiles(self) -> float:
        """The area of one of these, in tiles of the paper's size."""
        return self.tiles.width * self.tiles.height / (875 * 1024)

    def unit_tokens(self, estimator: Estimator) -> float:
        return super().unit_tokens(estimator) * self._full_tiles

    def unit_kb(self, estimator: Estimator) -> float:
        return super().unit_kb(estimator) * self._full_tiles

    def estimate(self, estimator: Estimator) -> Cost:
        tiles, parts = self.expected_units(estimator), self.expected_parts(estimator)
        return Cost.of_parts(parts, files=8) + Cost(
            core_hours=estimator.hours(tiles * self._full_tiles, SPEED, "rendering"),
            memory_gb=self.expected_pages(estimator) * estimator.use(ASSEMBLY_KB) / 1e6,
            worker_gb=estimator.use(WORKER_GB),
            disk_gb=tiles
            * (self.unit_kb(estimator) * self.tiles.keep + estimator.use(WORDS_KB) * self._full_tiles)
            / 1e6,
            cores=EVERY_CORE,
            counts={self.noun: tiles},
        )

    def store(self, context: Context) -> UnitStore:
        if self.tiles.keep:
            return super().store(context)
        return RedrawnTiles(context.folder(self), self.corpus, self.tiles, self.render)

    def texts(self, context: Context, ids: Collection[str]) -> dict[str, str]:
        return self.words(context).texts(ids)

    def words(self, context: Context) -> TileWords:
        folder = context.folder(self)
        if (folder / WORD_INDEX).exists():
            return StoredWords(folder)
        return RedrawnWords(folder, self.corpus, self.tiles, self.render, context.workers)

    @property
    def _drawing_settings(self) -> object:
        return [self.tiles, self.render.model_copy(update={"timeout": 0})]

    def part_settings(self, context: Context) -> object:
        return self._drawing_settings

    def parts(self, context: Context) -> Iterator[Part]:
        """The timeout is in a part's content and not its settings, so that raising it keeps the pages that met it."""
        for part in self.corpus.parts():
            yield replace(part, content=digest([part.content, self.render.timeout]))

    @contextmanager
    def builder(self, context: Context) -> Iterator[PartBuilder]:
        reuse_freed_memory()
        with closing(Renderer(self.tiles, self.render)) as renderer:
            yield partial(self._build_part, renderer)

    def _build_part(self, renderer: Renderer, job: PartJob) -> Outcome:
        source, members = job.part.payload
        earlier = EarlierPages(job.earlier, source)
        with TilePartWriter(job, None if self.tiles.keep else digest(keyed(self._drawing_settings))) as part:
            for page in source.pages(members):
                drawing = earlier.drawing(page)
                if drawing is None:
                    try:
                        drawing = renderer.draw(page, source)
                    except PageError as error:
                        drawing = Drawing("failed", detail=str(error), transient=error.transient)
                part.add(page, drawing)
                job.advance(page.starts_document)
        part.outcome.details = earlier.environment | renderer.environment
        return part.outcome

    def build(self, job: Job) -> Outcome:
        assemble(job, TABLES)
        assemble_words(job)
        _warn_of_flaws(job.output / PAGES)
        outcome = self.skipped_files()
        environments = {digest(part.record.details): part.record.details for part in job.parts if part.record.details}
        if len(environments) > 1:
            log.warning("Parts were drawn with %d different browsers or sets of fonts.", len(environments))
            outcome.details["environments"] = list(environments.values())
        return outcome

    def accept(self, outcome: Outcome) -> None:
        self.require_units(outcome, self.render.max_failed, "render.max_failed")


def _warn_of_flaws(pages: Path) -> None:
    """Failures are reported with the stage's outcome, and a blank page is ordinary."""
    flawed = [page for page in read_rows(pages, PageRow) if page.detail and page.status in ("ok", "truncated")]
    for page in flawed[:LISTED_FLAWS]:
        log.warning("%s: %s", page.reference, page.detail)
    if len(flawed) > LISTED_FLAWS:
        log.warning(
            "%d more pages were not drawn as they should be. See `detail` in %s.", len(flawed) - LISTED_FLAWS, PAGES
        )
    if any(NO_FONT in page.detail for page in flawed):
        log.warning("%s Then draw the pages again with rebuild=[render].", INSTALL_FONTS)
