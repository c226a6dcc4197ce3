"""What a client may send. A request never names a file or an address: pictures come as their bytes."""

import base64
import io
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Json, NonNegativeInt, PositiveInt, model_validator

from pixelrag.types import Content, UserError, open_picture

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
MOST_PIXELS = 50_000_000
LEAST_KEPT_PIXELS = 2**22
"""More than the encoders take by default."""


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


Text = Annotated[str, Field(max_length=10_000)]
Where = dict[str, Any]
"""The searcher checks it, and limits its conditions."""


class Body(BaseModel):
    """Unknown fields are ignored, as the authors' server ignores them."""

    model_config = ConfigDict(allow_inf_nan=False)


class QueryBody(Body):
    text: Text | None = None
    """The words to search for."""
    image: str | None = None
    """A picture, as base64 or a data URL."""
    embedding: list[Annotated[float, Field(ge=-1e4, le=1e4)]] | None = None
    """A vector of your own to search with, in place of `text` and `image`."""


class Filters(Body):
    where: Where | None = None
    """A filter on documents, as in `{"kind": "pdf"}`."""
    min_tile_height: NonNegativeInt | None = None
    """Leaves out tiles that are less than this many pixels high."""
    articles_only: bool = False
    """Leaves out Wikipedia's pages that are not articles, such as categories and templates."""
    department: str | None = None
    """Searches only this department, which is one of those that `GET /departments` lists."""

    @property
    def has_filter(self) -> bool:
        """Of the authors', which are all but `where`."""
        return bool(self.min_tile_height or self.articles_only or self.department)


class SearchRequest(Filters):
    queries: list[QueryBody] = Field(min_length=1)
    """A list of queries. Either each has `text`, an `image` or both, or each has only an `embedding`."""
    system: str | None = None
    """The system that searches. By default it is the first that `GET /collection` lists."""
    n_docs: int = 10
    """How many hits each query gets. The default is 10, and the most is the server's `depth`."""
    nprobe: PositiveInt | None = None
    """How many lists of an IVF index are searched. More is slower and misses less. Other indexes ignore it."""
    instruction: Text | None = None
    """Replaces the encoder's instruction for queries. An encoder that takes no instruction ignores it."""
    include_images: bool = False
    """Whether each hit has its tile as `image_base64`."""

    @model_validator(mode="after")
    def _has_one_kind_of_query(self) -> Self:
        embedded = [query.embedding is not None for query in self.queries]
        if any(embedded) and (not all(embedded) or any(query.text or query.image for query in self.queries)):
            raise ValueError("embeddings cannot be mixed with text or images")
        return self


class AskRequest(Filters):
    question: Annotated[Text, AfterValidator(_not_blank)]
    """What the reader is asked, which is also the query."""
    image: str | None = None
    """A picture that is part of the question, as base64 or a data URL."""
    system: str | None = None
    """The system that searches. By default it is the first that `GET /collection` lists."""
    k: int | None = None
    """How many hits the reader is shown. By default, the server's `k`."""


class DocumentsRequest(Body):
    """From an address, where the filter is JSON text."""

    where: Json[Where] | None = None
    """A filter on documents, written as JSON, as in `{"kind": "pdf"}`."""
    department: str | None = None
    """Lists only this department, which is one of those that `GET /departments` lists."""
    offset: NonNegativeInt = 0
    """How many documents to skip at the start of the list."""
    limit: int = Field(100, ge=1, le=1000)
    """How many documents to give. The default is 100, and the most is 1,000."""


class ReconstructRequest(Body):
    vector_ids: list[NonNegativeInt] = Field(max_length=1000)
    """The `vector_id` of up to 1,000 hits."""
    system: str | None = None
    """The system that gave those hits."""


def content_of(text: str | None, image: str | None, pictures: int = 1) -> Content:
    """Where a request has several large `pictures`, each is shrunk, so that together they fit in memory."""
    if not image:
        return Content(text or "")
    try:
        data = base64.b64decode(
            "".join(image.partition(",")[2 if image.startswith("data:") else 0].split()), validate=True
        )
        picture = open_picture(io.BytesIO(data), FORMATS, MOST_PIXELS)
    except (OSError, ValueError) as error:
        raise UserError(
            f"`image` must be the base64 or data URL of a {', '.join(FORMATS)} file. Addresses and paths are not "
            f"opened. ({str(error).partition(' <')[0]})"
        ) from None
    scale = (max(MOST_PIXELS // pictures, LEAST_KEPT_PIXELS) / (picture.width * picture.height)) ** 0.5
    if scale < 1:
        picture = picture.resize((max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)))
    return Content(text or "", picture)
