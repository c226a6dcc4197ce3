"""The little that is read from HTML without a browser."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from pixelrag.corpus.pages import HTML, Resource

HEAD_END = re.compile(r"</head\s*>", re.IGNORECASE)
REFRESH = re.compile(r"""\s*([\d.]+)\s*[;,]\s*(?:url\s*=\s*)?(["']?)(.+?)\2\s*$""", re.IGNORECASE)
FORWARDING_SECONDS = 5  # a later refresh is a live page reloading, not a stub
MAX_FORWARDS = 8


@dataclass(frozen=True)
class Head:
    title: str = ""
    canonical: str = ""
    forward: str = ""
    """The address that a refresh stub sends its reader to."""


def decode(content: Resource) -> tuple[str, Resource]:
    """The text, and the resource labelled with the charset used, so that browser and parser read the same words."""
    from bs4 import UnicodeDammit

    # UTF-8 goes first: pages saved again as UTF-8 often keep their old declaration.
    encodings = ["utf-8", content.charset or "utf-8"]
    decoded = UnicodeDammit(content.body, user_encodings=encodings, is_html=content.media_type == HTML)
    return decoded.unicode_markup or "", replace(content, charset=decoded.original_encoding)


def read_head(text: str, address: str) -> Head:
    from lxml import etree

    head = HEAD_END.split(text, maxsplit=1)[0]
    tree = etree.fromstring(head.encode(errors="replace") or b" ", etree.HTMLParser(encoding="utf-8"))
    if tree is None:
        return Head()
    refreshes = tree.xpath("//meta[translate(@http-equiv, 'REFSH', 'refsh')='refresh'][not(ancestor::noscript)]")
    refresh = REFRESH.match(refreshes[0].get("content", "")) if refreshes else None
    try:
        forward = urljoin(address, refresh[3]) if refresh and float(refresh[1]) <= FORWARDING_SECONDS else ""
    except ValueError:
        forward = ""
    return Head(
        title=" ".join(tree.xpath("string(//title[not(ancestor::svg)])").split()),
        canonical=tree.xpath("string(//link[@rel='canonical']/@href)").strip(),
        forward=forward,
    )
