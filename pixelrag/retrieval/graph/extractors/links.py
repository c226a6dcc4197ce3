"""The extractor that needs no model: a unit's hyperlinks, and the titles of the documents that it mentions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin

from pixelrag.corpus.html_tree import html_tree
from pixelrag.corpus.markup import decode
from pixelrag.corpus.names import wiki_title
from pixelrag.corpus.pages import HTML, LOCAL_ORIGIN, MARKDOWN, Page, Source
from pixelrag.corpus.rendering.typeset import as_html
from pixelrag.corpus.segmentation import words
from pixelrag.corpus.sources.edited import Remainder
from pixelrag.corpus.sources.warc import WarcSource
from pixelrag.corpus.sources.zim import ZimSource
from pixelrag.corpus.storage.shards import UnitRow
from pixelrag.corpus.storage.tile_parts import TILES, TileRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import EVERY_CORE, Cost, Estimator, Rate
from pixelrag.engine.stage import Context
from pixelrag.engine.tables import select_rows
from pixelrag.retrieval.graph.extractors.base import Batch, Extract, Extraction, ExtractionMethod, texts_of
from pixelrag.retrieval.graph.titles import ADDRESSES, NAMES, Titles, address_key, title_address

if TYPE_CHECKING:
    from pixelrag.retrieval.graph.keys import KeyTable

SPEED = Rate(100_000, "tokens searched for links and titles a core-second", "measured on Wikipedia pages")
WORKER_GB = Rate(0.5, "GB a worker that looks for links", "assumed")


class LinkExtractor(ExtractionMethod):
    """A tile's links are those drawn in it. A chunk's are those of its page whose text it has."""

    reads_pages = True

    titles: Titles

    def __str__(self) -> str:
        return "links and titles"

    def part_settings(self, context: Context) -> object:
        """A change to the corpus that leaves every title and address as it was spares the other parts."""
        files = context.manifest(self.titles).files
        return [self.version, files[NAMES].sha256, files[ADDRESSES].sha256]

    def cost(self, estimator: Estimator, units: float, tokens: float) -> Cost:
        hours = estimator.hours(units * tokens, SPEED, "finding links")
        return Cost(core_hours=hours, worker_gb=estimator.use(WORKER_GB), cores=EVERY_CORE)

    @contextmanager
    def open(self, context: Context, units: UnitStage) -> Iterator[Extract]:
        from pixelrag.retrieval.graph.keys import KeyTable
        from pixelrag.retrieval.graph.names import mentions

        names, addresses = (KeyTable.load(context.folder(self.titles) / name) for name in (NAMES, ADDRESSES))

        def extract(batch: Batch) -> list[Extraction]:
            assert batch.pages is not None
            (source, members), texts = batch.pages.payload, texts_of(context, units, batch.rows)
            if units.noun == "tiles":
                ids = [row.unit_id for row in batch.rows]
                tiles = select_rows(context.folder(units) / TILES, TileRow, "unit_id", ids)
                links = {tile.unit_id: tile.links for tile in tiles}
            else:
                links = _chunk_links(source.pages(members), batch.rows, texts)
            documents = _resolved({link for listed in links.values() for link in listed}, source, addresses)
            return [
                Extraction(
                    list(mentions(text, names)),
                    links=[documents[link] for link in links.get(row.unit_id, ()) if link in documents],
                )
                for row, text in zip(batch.rows, texts, strict=True)
            ]

        yield extract


def _chunk_links(pages: Iterator[Page], rows: Sequence[UnitRow], texts: Sequence[str]) -> dict[str, list[str]]:
    """By chunk, the links whose words it has. So those of a menu that the parser dropped belong to no chunk."""
    chunks: dict[str, list[tuple[str, str]]] = {}
    for row, text in zip(rows, texts, strict=True):
        chunks.setdefault(row.page_id, []).append((row.unit_id, text))
    found = {}
    for page in pages:
        anchors, lengths = _anchors(page) if page.id in chunks else {}, dict[str, set[int]]()
        for anchor in anchors:
            lengths.setdefault(anchor[0], set()).add(len(anchor))
        for unit, text in chunks[page.id] if anchors else ():
            said = tuple(words(text))
            runs = {said[place : place + length] for place, word in enumerate(said) for length in lengths.get(word, ())}
            found[unit] = [link for run in sorted(runs) for link in anchors.get(run, ())]
    return found


def _anchors(page: Page) -> dict[tuple[str, ...], list[str]]:
    """By their words, the addresses of its links, in the form in which a render stores them."""
    if page.content.media_type not in (HTML, MARKDOWN) or (tree := html_tree(decode(as_html(page).content)[0])) is None:
        return {}
    found: dict[tuple[str, ...], list[str]] = {}
    base = tree.xpath("string(//base/@href)").strip()
    for link in tree.iterfind(".//a[@href]"):
        if not (href := link.get("href").strip()).startswith("#") and (anchor := tuple(words(link.text_content()))):
            with suppress(ValueError):  # no browser could follow it either
                url = urljoin(urljoin(page.address, base), href)
                address = unquote(url.removeprefix(LOCAL_ORIGIN)) if url.startswith(LOCAL_ORIGIN) else url
                found.setdefault(anchor, []).append(address)
    return found


def _resolved(links: set[str], source: Source, addresses: "KeyTable") -> dict[str, str]:
    """For each link to a document of the corpus, an address that the titles stage knows it by."""
    source = source.whole if isinstance(source, Remainder) else source
    scope, found, unknown = source.scope if isinstance(source, ZimSource) else "", {}, {}
    for link in links:
        target = link.partition("#")[0]
        path, title = target.partition("?")[0], wiki_title(target if "://" in target else f"//wiki/{target}")
        index = f"{path}index.html" if not path or path.endswith("/") else path
        forms = [scope + target, target, path, index, *([title_address(title)] if title else [])]
        if known := next((form for form in forms if addresses.get(address_key(form)) is not None), None):
            found[link] = known
        else:
            unknown[link] = target
    return found | _redirected(unknown, source)


def _redirected(targets: Mapping[str, str], source: Source) -> dict[str, str]:
    """Only an archive records redirects: a ZIM between its paths, and a WARC between URLs."""
    if not isinstance(source, ZimSource | WarcSource):
        return {}
    pages = source.locate({name for name in targets.values() if ("://" in name) == isinstance(source, WarcSource)})
    return {link: pages[target][0].source for link, target in targets.items() if target in pages}
