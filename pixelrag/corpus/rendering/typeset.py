"""Markdown, plain text and XHTML as pages that a browser can draw."""

import html
import re
from dataclasses import replace

from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import HTML, MARKDOWN, Page, Resource

# XHTML is read as HTML, which forgives its errors. These tags would then swallow the rest of the page.
SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe)\b([^<>]*)/>")
STYLE = """
body { font: 16px/1.5 sans-serif; margin: 24px; overflow-wrap: break-word }
pre { font: 15px/1.4 monospace; white-space: pre-wrap }
img { max-width: 100% }
table { border-collapse: collapse }
th, td { border: 1px solid #aaa; padding: 4px 10px }
blockquote { border-left: 4px solid #ccc; margin-left: 0; padding-left: 16px }
"""


def as_html(page: Page) -> Page:
    """Tags in the text are shown as they were typed, so that `List<T>` loses nothing."""
    if page.content.media_type == HTML:
        content = page.content
        if not (content.body.startswith(b"<?xml") or page.source.lower().endswith(".xhtml")):
            return page
        return replace(page, content=replace(content, body=SELF_CLOSED.sub(rb"<\1\2></\1>", content.body)))
    text, _ = decode(page.content)
    if page.content.media_type == MARKDOWN:
        from markdown_it import MarkdownIt

        body = MarkdownIt("js-default").render(text)
    else:
        body = f"<pre>{html.escape(text)}</pre>"
    document = f'<!DOCTYPE html><style>{STYLE}</style><body dir="auto">{body}'
    return replace(page, content=Resource(document.encode(errors="replace"), HTML, "utf-8"))
