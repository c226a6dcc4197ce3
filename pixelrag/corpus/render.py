"""The render stage: pages to shards of tiles."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from pixelrag.corpus.pages import PageError
from pixelrag.corpus.rendering.drawing import Drawing
from pixelrag.corpus.rendering.renderer import Renderer
from pixelrag.corpus.shards import assemble
from pixelrag.corpus.specs import RenderSpec, TileSpec
from pixelrag.corpus.tile_parts import TABLES, EarlierPages, TilePartWriter
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome, PartBuilder, PartJob


@dataclass(frozen=True, eq=False)
class Render(UnitStage):
    name = "render"
    noun = "tiles"

    tiles: TileSpec
    render: RenderSpec

    def check(self, context: Context) -> None:
        with closing(Renderer(self.tiles, self.render)) as renderer:
            renderer.check()

    def part_settings(self, context: Context) -> object:
        return [self.tiles, self.render]

    @contextmanager
    def builder(self, context: Context) -> Iterator[PartBuilder]:
        with closing(Renderer(self.tiles, self.render)) as renderer:
            yield partial(self._build_part, renderer)

    def _build_part(self, renderer: Renderer, job: PartJob) -> Outcome:
        source, members = job.part.payload
        earlier = EarlierPages(job.earlier, source)
        with TilePartWriter(job) as part:
            for page in source.pages(members):
                drawing = earlier.drawing(page)
                if drawing is None:
                    try:
                        drawing = renderer.draw(page, source)
                    except PageError as error:
                        drawing = Drawing("failed", detail=str(error), transient=error.transient)
                part.add(page, drawing)
                job.advance(1)
        part.outcome.details = earlier.environment | renderer.environment
        return part.outcome

    def build(self, job: Job) -> Outcome:
        assemble(job, TABLES)
        return Outcome()

    def accept(self, outcome: Outcome) -> None:
        self.require_units(outcome, self.render.max_failed, "render.max_failed")
