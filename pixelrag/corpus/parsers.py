"""From a page to its text."""

import warnings
from collections.abc import Callable

from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import HTML, IMAGE, PDF, Page, PageError
from pixelrag.corpus.sources.paged import pdf_text

UNSEEN = ("head", "script", "style", "template", "noscript")
CELLS = {"td", "th", "text", "option"}
BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dt", "figcaption"),
    *("footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "li", "nav", "p", "pre", "section", "tr"),
}


def parse(page: Page, from_html: Callable[[str], str]) -> str:
    """Documents other than HTML give the text that they hold, which for a picture or a scan is none."""
    if page.error:
        raise page.error
    if page.content.media_type in (PDF, IMAGE):
        return pdf_text(page) if page.content.media_type == PDF else ""
    text, _ = decode(page.content)
    try:
        return from_html(text) if page.content.media_type == HTML else text
    except (RecursionError, ValueError) as error:
        raise PageError(f"it could not be parsed: {error}") from error


def trafilatura_text(html: str) -> str:
    """The main text as Markdown, with tables and without links or images, as in the paper's baseline."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SOCKS support")  # about downloads, which it never makes here
        import trafilatura

    return trafilatura.extract(html, output_format="markdown", include_tables=True, include_comments=False) or ""


def visible_text(html: str) -> str:
    """All the text of the body, a line for each block. Style sheets are not consulted."""
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    tree = etree.fromstring(html.encode(errors="replace") or b" ", parser)
    if tree is None:
        return ""
    etree.strip_elements(tree, *UNSEEN, with_tail=False)
    lines = [""]
    for event, element in etree.iterwalk(tree, events=("start", "end")):
        if element.tag in BLOCKS:
            lines.append("")
        lines[-1] += (" " if element.tag in CELLS else "") + (
            (element.text if event == "start" else element.tail) or ""
        )
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def source_text(page: Page) -> str:
    return parse(page, visible_text)
