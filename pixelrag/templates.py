"""Writing self-contained HTML pages."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image


def render_template(package: str, name: str, /, **values: Any) -> str:
    """Fills a Jinja template that lies in `package`. Every value is escaped."""
    return _environment(package).get_template(name).render(**values)


@cache
def _environment(package: str) -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(loader=PackageLoader(package, ""), autoescape=True, undefined=StrictUndefined)


def picture_uri(image: "Image", largest: tuple[int, int] = (1024, 2048)) -> str:
    shrunk, buffer = image.copy(), io.BytesIO()
    shrunk.thumbnail(largest)
    shrunk.save(buffer, "webp", quality=60, method=2)
    return data_uri("image/webp", buffer.getvalue())


def data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
