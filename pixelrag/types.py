"""What every layer shares."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")
S = TypeVar("S", bound=BaseModel)

STORED_FILE = "pixelrag_file"
UNKEYED = object()
Unkeyed = Annotated[T, UNKEYED]
"""Marks a setting that cannot change a result, so it stays out of artefact keys. All others are in."""

Share = Annotated[float, Field(ge=0, le=1)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class UserError(Exception):
    """A problem the user can fix. The message gives the cause and the remedy, and is shown without a traceback."""


class PreemptedError(Exception):
    """A signal asked the work to stop, and it has saved its state."""


class Spec(BaseModel):
    """Validated, immutable settings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_default=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def narrowed(self, base: type[S]) -> S:
        """Only the settings that a base class declares, so that the others stay out of a key."""
        return base(**{name: getattr(self, name) for name in base.model_fields})


@dataclass(frozen=True)
class Content:
    """What a model is given as one query or one piece of evidence: text, an image, or both."""

    text: str = ""
    image: "Image | None" = None


def png_bytes(image: "Image") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=1)
    return buffer.getvalue()


def stored_image(data: bytes) -> "Image":
    """An RGB image that remembers its file, if it is RGB already. Whatever is derived from it forgets."""
    from PIL import Image

    image = Image.open(io.BytesIO(data))
    if image.mode != "RGB":
        return image.convert("RGB")
    vars(image)[STORED_FILE] = image.get_format_mimetype(), data
    return image


def upright_on_white(image: "Image") -> "Image":
    """In RGB."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 256)  # converting would clip it to white
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def open_picture(file: Path | IO[bytes], formats: tuple[str, ...] | None = None, most_pixels: int = 2**27) -> "Image":
    """Raises OSError."""
    from PIL import Image

    try:
        with Image.open(file, formats=formats) as image:
            if image.width * image.height > most_pixels:
                raise OSError(f"it has over {most_pixels:,} pixels")
            return upright_on_white(image)
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise OSError(str(error)) from error


def image_file(image: "Image") -> tuple[str, bytes]:
    """A media type and bytes, without loss."""
    return vars(image).get(STORED_FILE) or ("image/png", png_bytes(image))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def without_seed(system: str) -> str:
    """A system that `seeds` repeats is named NAME@SEED."""
    return system.partition("@")[0]
