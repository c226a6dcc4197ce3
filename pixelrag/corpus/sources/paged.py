"""Opening PDFs and images, which need no browser and may hold several pages."""

import atexit
import gc
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pixelrag.corpus.pages import PDF, Page, PageError, Resource
from pixelrag.types import upright_on_white

if TYPE_CHECKING:
    from PIL.Image import Image

_PDFIUM = threading.RLock()
"""It crashes if two threads are in it. A fork waits for it, so that the child finds it free."""
os.register_at_fork(before=_PDFIUM.acquire, after_in_parent=_PDFIUM.release, after_in_child=_PDFIUM.release)


def count_pages(content: Resource) -> int:
    if content.media_type == PDF:
        with _PDFIUM:
            return len(_open_pdf(content))
    with _opened_image(content) as image:
        return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1  # other formats' frames are animation


@contextmanager
def pdf_page(page: Page) -> Iterator[Any]:
    from pypdfium2 import PdfiumError

    assert page.number is not None
    try:
        with _PDFIUM, closing(_open_pdf(page.content)[page.number - 1]) as opened:
            yield opened
    except PdfiumError as error:
        raise PageError(f"page {page.number} is damaged: {error}") from error


def pdf_text(page: Page) -> str:
    with pdf_page(page) as opened:
        return opened.get_textpage().get_text_bounded().replace("\r\n", "\n")


def load_image(page: Page) -> "Image":
    with _opened_image(page.content) as opened:
        opened.seek((page.number or 1) - 1)
        return upright_on_white(opened)


@lru_cache(maxsize=1)
def _open_pdf(content: Resource) -> Any:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(content.body, password=content.password)
    except pypdfium2.PdfiumError as error:
        if error.err_code != pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise PageError(f"not a readable PDF: {error}") from error
        if content.password is None:
            raise PageError("encrypted; put its password in the variable that corpus.password_env names") from error
        try:
            document = pypdfium2.PdfDocument(content.body)  # many PDFs are encrypted with an empty password
        except pypdfium2.PdfiumError:
            raise PageError("encrypted, and the password given does not open it") from error
    document.init_forms()
    # PDFium complains at exit about a document that is still open. Its own hook was registered first, so runs last.
    atexit.unregister(_forget_pdf)
    atexit.register(_forget_pdf)
    return document


def _forget_pdf() -> None:
    _open_pdf.cache_clear()
    gc.collect()


@contextmanager
def _opened_image(content: Resource) -> "Iterator[Image]":
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield Image.open(io.BytesIO(content.body))
    except UnidentifiedImageError as error:
        raise PageError("not an image in a known format") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise PageError(f"not a readable image: {error}") from error
