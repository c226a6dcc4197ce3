"""The styles, images and fonts that a page or style sheet needs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lxml import etree

from pixelrag.corpus.crawling.client import clean_url
from pixelrag.corpus.crawling.transport import FetchError, Response
from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import HTML, Resource

CSS_URL = re.compile(r"""url\(\s*(?:"([^"]*)"|'([^']*)'|([^\s"'()]+))\s*\)|@import\s+["']([^"']+)""", re.IGNORECASE)
CANDIDATE = re.compile(r"(\S+?)(?:\s+([\d.]+)([wx]))?\s*(?:,\s+|(?<=[wx]),|$)")
WANTED_WIDTH = 875


def of_page(page: Response, *, scripts: bool) -> list[str]:
    """Style sheets come first, so that a limit on assets drops pictures."""
    text, _ = decode(Resource(page.body, HTML))
    tree = etree.fromstring(text.encode(errors="replace") or b" ", etree.HTMLParser(encoding="utf-8"))
    if tree is None:
        return []
    links = [
        link for link in tree.iter("link") if "stylesheet" in link.get("rel", "").lower() or link.get("as") == "style"
    ]
    targets = [link.get("href", "") for link in links]
    targets += _css_targets(" ".join(tree.xpath("//style/text() | //@style")))
    targets += tree.xpath("//script/@src") if scripts else []
    targets += [target for image in tree.iter("img") for target in _image_targets(image)]
    targets += tree.xpath("//video/@poster | //use/@href | //image/@href")
    base = _absolute(tree.xpath("//base/@href")[:1], page.url) or [page.url]
    return _absolute(targets, base[0])


def of_style_sheet(sheet: Response) -> list[str]:
    return _absolute(_css_targets(sheet.body.decode(errors="replace")), sheet.url)


def _css_targets(css: str) -> list[str]:
    return [found[found.lastindex or 0] for found in CSS_URL.finditer(css)]


def _image_targets(image: Any) -> Iterator[str]:
    """Of a responsive image's sizes, only the one nearest a tile's width. The renderer uses whichever it finds."""
    yield from (image.get(name, "") for name in ("src", "data-src"))
    pictures = image.xpath("ancestor::picture[1]//source")
    for element in (image, *pictures):
        if candidates := CANDIDATE.findall(element.get("srcset", "")[:20_000].strip()):
            yield min(candidates, key=_misfit)[0]
            return


def _misfit(candidate: tuple[str, str, str]) -> float:
    _, size, unit = candidate
    with suppress(ValueError):
        return abs(float(size) * (1 if unit == "w" else WANTED_WIDTH) - WANTED_WIDTH)
    return 0


def _absolute(targets: list[str], base: str) -> list[str]:
    found: dict[str, None] = {}
    for target in targets:
        if target.strip() and not target.lstrip().startswith(("#", "data:")):
            with suppress(FetchError):
                found[clean_url(target, base)] = None
    return list(found)
