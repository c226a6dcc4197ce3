"""Drawing one HTML page in a tab."""

import io
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

from pixelrag.corpus.markup import MAX_FORWARDS, decode
from pixelrag.corpus.pages import HTML, LOCAL_ORIGIN, Page, PageError, Source
from pixelrag.corpus.rendering.drawing import EXTENSIONS, Drawing, Tile, encode, fingerprint, plain_colour, windows
from pixelrag.corpus.rendering.tab import Tab, script
from pixelrag.corpus.specs import RenderSpec, TileSpec

Layout = dict[str, Any]
"""What `prepare` in settle.js returns."""


@cache
def _preparation() -> str:
    return "\n".join(script(name) for name in ("layout.js", "measure.js", "settle.js"))


def prepare(tab: Tab, page: Page, source: Source, spec: RenderSpec) -> Layout:
    """Loads the page, following a script that forwards within the source, and readies it for capture."""
    hide = [*spec.hide, *(source.navigation if spec.strip_navigation else ())]
    followed: dict[str, str] = {}
    tab.allow(spec.timeout)
    for _ in range(MAX_FORWARDS):
        tab.load(page, source)
        tab.evaluate(_preparation())
        layout = tab.run("prepare", {"hide": hide, "maxHeight": spec.max_height, "scripted": tab.javascript})
        tab.requests |= followed
        address = layout["forward"].partition("#")[0]
        if address.partition("?")[0] in ("", page.address.partition("?")[0]):
            return layout
        target = source.fetch(address)
        tab.requests[address] = fingerprint(target)
        if target is None or target.media_type != HTML:
            return layout
        followed = tab.requests
        page = replace(page, address=address, content=decode(target)[1])
    raise PageError("forwards in a loop")


def capture(tab: Tab, layout: Layout, tiles: TileSpec, spec: RenderSpec) -> Drawing:
    from PIL import Image

    drawn: list[Tile] = []
    colours: set[object] = set()
    for top, bottom in windows(min(layout["height"], spec.max_height), layout["contentBottom"], tiles):
        tab.allow(spec.timeout)
        offset = top - tab.run("show", top)
        if offset < 0 or offset + bottom - top > tiles.height + 1:
            return Drawing("truncated", drawn, f"the page would not scroll past {top} px", dict(tab.requests))
        data = tab.screenshot()
        image: Image.Image = Image.open(io.BytesIO(data))  # decoded only if its pixels are needed
        if bottom - top < tiles.height:
            offset = min(offset, tiles.height - (bottom - top))
            image = image.crop((0, offset, tiles.width, offset + bottom - top))
        if bottom - top < tiles.height or tiles.format != "png":
            data = encode(image, tiles)
        if not layout["hasText"]:
            colours.add(plain_colour(image))
        box = [0, top, tiles.width, bottom]
        drawn.append(Tile(data, EXTENSIONS[tiles.format], box, _main_kind(layout, box), _links(layout, box)))
    if len(colours) == 1 and None not in colours:
        return Drawing("empty", requests=dict(tab.requests))
    loss = _loss(layout, spec)
    return Drawing("truncated" if loss else "ok", drawn, loss, dict(tab.requests))


def _loss(layout: Layout, spec: RenderSpec) -> str:
    if layout["height"] > spec.max_height:
        return f"{layout['height']:,} px tall, cut at render.max_height"
    if layout["endless"]:
        return "the page keeps growing as it is scrolled"
    return "too wide to fit, even when shrunk" if layout["tooWide"] else ""


def _main_kind(layout: Layout, box: list[int]) -> str:
    areas: Counter[str] = Counter()
    for kind, left, top, right, bottom in layout["blocks"]:
        if top < box[3] and bottom > box[1]:
            areas[kind] += max(min(right, box[2]) - max(left, box[0]), 0) * (min(bottom, box[3]) - max(top, box[1]))
    return areas.most_common(1)[0][0] if areas else "other"


def _links(layout: Layout, box: list[int]) -> list[str]:
    """Links within the corpus are given as paths under it."""
    targets = dict.fromkeys(target for target, y in layout["links"] if box[1] <= y < box[3])
    return [unquote(url.removeprefix(LOCAL_ORIGIN)) if url.startswith(LOCAL_ORIGIN) else url for url in targets]
