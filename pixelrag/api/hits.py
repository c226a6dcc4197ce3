"""What a search and a question give back."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any

from pixelrag.corpus.storage.shards import TEXT, Unit
from pixelrag.corpus.storage.unit_tables import Box, UnitTables
from pixelrag.templates import picture_uri
from pixelrag.types import png_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

    from pixelrag.api.listing import Listing
    from pixelrag.retrieval.retrievers.ranker import Scored

OUTLINE = "#e8590c"


@dataclass(frozen=True)
class Hit:
    """One result of a search: a tile of a page's screenshot or, in a text system, a chunk of its text."""

    rank: int
    """Its place in the ranking, from 1."""
    score: float
    """Higher is better. The scores of different systems cannot be compared."""
    id: str
    """The id of the tile or chunk, which a run's `hits.parquet` calls `unit_id`."""
    source: str
    """Its document's path under the corpus, its URL, or the name that it was added under."""
    title: str
    """The title of its page."""
    page: int | None
    """The number of its page, from 1, in a document that has pages, such as a PDF."""
    box: Box | None
    """A tile's left, top, right and bottom edges on its page, in pixels. A chunk has None."""
    text: str | None
    """A chunk's text. A tile has None."""
    _read: Callable[[], Unit] = field(repr=False, compare=False)
    quote: str | None = None
    """In a citation, these are the words that support the answer, if any were found."""
    outlines: tuple[Box, ...] = ()
    """A box around each line of the quote or, with zoom, around each crop that the reader was shown."""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    """Your own fields for its document."""

    def __str__(self) -> str:
        place = [self.source, self.page and f"page {self.page}", self.box and f"box {list(self.box)}"]
        return ", ".join(part for part in place if isinstance(part, str))

    def image(self) -> "Image | None":
        """Reads the tile's image, and draws any `outlines` on it. A chunk gives None."""
        from PIL import ImageDraw

        image = self._read().content().image
        for left, top, right, bottom in self.outlines if image and self.box else ():
            assert image and self.box
            # A band or a repeated header stands above the box, so the bottom edges are the ones that meet.
            across, down = self.box[0], self.box[3] - image.height
            ImageDraw.Draw(image).rectangle(
                (left - across - 3, top - down - 3, right - across + 3, bottom - down + 3), None, OUTLINE, 3
            )
        return image

    def as_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.compare}

    def _repr_png_(self) -> bytes | None:
        return png_bytes(image) if (image := self.image()) else None

    def _figure(self) -> str:
        image = self.image()
        shown = f'<img src="{picture_uri(image)}">' if image else f"<p>{html.escape(self.text or '')}</p>"
        caption = f"<figcaption>{self.rank}. {html.escape(str(self))}</figcaption>"
        return (
            f'<figure style="display:inline-block;vertical-align:top;width:300px;margin:6px">{caption}{shown}</figure>'
        )


def hit_of(scored: "Scored", tables: UnitTables, listing: "Listing", rank: int = 0) -> Hit:
    unit, score = scored
    page, read = tables.page(unit.page_id), partial(tables.read, unit)
    text = read().content().text if unit.extension == TEXT else None
    place = page.source, page.title, page.number, tables.box(unit.unit_id)
    return Hit(rank, score, unit.unit_id, *place, text, read, metadata=dict(listing.own_fields(page.source)))


class Hits(list[Hit]):
    """A list of `Hit`, with the best first. A notebook shows their tiles or texts side by side."""

    def _repr_html_(self) -> str:
        return "".join(hit._figure() for hit in self)


@dataclass(frozen=True)
class Answer:
    """The reader's reply to a question, with its evidence and its cost."""

    text: str
    """What the reader replied."""
    citations: Hits
    """The hits that the reader was shown."""
    input_tokens: int | None
    """How many tokens the reader was given, or None if its server does not say."""
    output_tokens: int | None
    """How many tokens the reader wrote, or None if its server does not say."""

    def __str__(self) -> str:
        return self.text

    def as_dict(self) -> dict[str, Any]:
        spent = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        return {"answer": self.text, "citations": [hit.as_dict() for hit in self.citations]} | spent

    def _repr_html_(self) -> str:
        return f"<p><b>{html.escape(self.text)}</b></p>{self.citations._repr_html_()}"
