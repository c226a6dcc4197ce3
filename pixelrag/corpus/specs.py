"""Settings for reading, rendering and parsing a corpus."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pixelrag.engine.plugins import Target
from pixelrag.types import Share, Spec, Unkeyed, UserPath

MIN_TILE_HEIGHT = 28  # as in the paper: a shorter strip is under one image patch


class CorpusSpec(Spec):
    path: UserPath | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    password_env: str = "PIXELRAG_PDF_PASSWORD"
    expected_pages: PositiveInt | None = None


class PublishedSpec(Spec):
    tiles: UserPath | None = None
    index: UserPath | None = None
    min_agreement: Share = 0.98

    @model_validator(mode="after")
    def _index_has_its_articles(self) -> Self:
        if self.index and not self.tiles:
            raise ValueError("an index needs published.tiles too: a folder with articles.json, and any of the tiles")
        return self


class TileSpec(Spec):
    width: int = Field(875, ge=200, le=4096)
    height: int = Field(1024, ge=MIN_TILE_HEIGHT, le=8192)
    overlap: NonNegativeInt = 0
    format: Literal["webp", "png", "jpeg"] = "webp"
    pdf: Literal["page", "tiles"] = "page"
    pictures: Literal["page", "tiles"] = "tiles"
    keep: bool = True
    cuts: Literal["fixed", "layout"] = "fixed"
    band: Literal["none", "title", "section"] = "none"
    band_height: int = Field(48, ge=16, le=256)

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        if self.overlap >= self.height:
            raise ValueError("overlap must be less than height")
        if self.cuts == "layout" and (self.overlap or self.height < 4 * MIN_TILE_HEIGHT):
            raise ValueError(f"cuts=layout needs overlap=0, and a height of at least {4 * MIN_TILE_HEIGHT}")
        return self


class RenderSpec(Spec):
    javascript: bool = True
    strip_navigation: bool = True
    hide: tuple[str, ...] = ()
    max_height: PositiveInt = 200_000
    timeout: PositiveFloat = 20
    max_failed: Unkeyed[Share] = 0.1
    browser: Unkeyed[str | None] = None


class ShotSpec(Spec):
    path: UserPath | None = None
    format: Literal["webp", "png", "jpeg"] = "png"
    words: bool = False


class CutSpec(Spec):
    chunker: Literal["tokens", "heading", "page", "semantic"] = "tokens"
    tokens: int = Field(1024, ge=8)
    overlap: NonNegativeInt = 0
    title: bool = False
    max_failed: Unkeyed[Share] = 0.1

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        if self.overlap >= self.tokens:
            raise ValueError("overlap must be less than tokens")
        return self


class ChunkSpec(CutSpec):
    parser: Literal["trafilatura", "resiliparse", "visible", "html", "pdf", "mediawiki", "ocr"] | Target = "trafilatura"
    dump: UserPath | None = None
    ocr_language: str = Field("eng", pattern=r"^\w[\w+/]*$")
    context: bool = False
