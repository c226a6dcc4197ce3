"""Which pages to fetch: those in URL lists, sitemaps and feeds."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import feedparser
from lxml import etree

from pixelrag.corpus.crawling.client import Client, clean_url
from pixelrag.corpus.crawling.specs import CrawlSpec
from pixelrag.corpus.crawling.transport import FetchError
from pixelrag.engine.files import read_users_text
from pixelrag.types import UserError

LISTING_BYTES = 50 * 2**20  # the sitemap protocol's own limit
MAX_SITEMAPS = 50_000
URL_IN_LINE = re.compile(r'"(https?://[^"]+)"|(https?://\S+)', re.IGNORECASE)
URL_IN_TABLE = re.compile(r'"(https?://[^"]+)"|(https?://[^\s,;]+)', re.IGNORECASE)


class Seeds:
    def __init__(self, spec: CrawlSpec, client: Client) -> None:
        self.spec, self.client = spec, client
        self.problems: dict[str, FetchError] = {}
        """The sitemaps and feeds that could not be read."""

    def urls(self) -> list[str]:
        """Each once, with hosts taking turns so that no thread queues behind one of them."""
        spec = self.spec
        if not (spec.urls or spec.url_file or spec.sitemaps or spec.feeds):
            raise UserError(
                "Nothing to crawl. Set crawl.urls, crawl.url_file, crawl.sitemaps or crawl.feeds, or try crawl=bbc."
            )
        given = [_given(url, "crawl.urls") for url in spec.urls] + (
            read_url_file(spec.url_file) if spec.url_file else []
        )
        feeds = [_given(url, "crawl.feeds") for url in spec.feeds]
        sitemaps = [_given(url, "crawl.sitemaps") for url in spec.sitemaps]
        found: dict[str, None] = {}
        for url in chain(given, *map(self._feed, feeds), self._sitemaps(sitemaps)):
            if spec.match is None or spec.match.search(url):
                found[url] = None
                if len(found) == spec.max_pages:
                    break
        by_host: dict[str | None, list[str]] = {}
        for url in found:
            by_host.setdefault(urlsplit(url).hostname, []).append(url)
        turns = [(turn, url) for urls in by_host.values() for turn, url in enumerate(urls)]
        return [url for _, url in sorted(turns, key=lambda pair: pair[0])]

    def _feed(self, url: str) -> Iterator[str]:
        if (body := self._download(url)) is not None:
            feed = feedparser.parse(io.BytesIO(body))  # a stream, since it would open bytes that spell a path
            if not feed.get("version"):
                self.problems[url] = FetchError("failed", "not an RSS or Atom feed")
            yield from _valid([entry.get("link", "") for entry in feed.entries], url)

    def _sitemaps(self, roots: list[str]) -> Iterator[str]:
        queue, seen = list(roots), set(roots)
        for url in queue:
            if (body := self._download(url)) is None:
                continue
            tree = etree.fromstring(body.strip() or b" ", etree.XMLParser(resolve_entities=False, recover=True))
            kind = "" if tree is None else tree.tag.rpartition("}")[2]
            if kind not in ("urlset", "sitemapindex"):
                self.problems[url] = FetchError("failed", "not an XML sitemap")
                continue
            listed = _valid([element.text or "" for element in tree.iterfind("*/{*}loc")], url)
            if kind == "urlset":
                yield from listed
            else:
                new = [child for child in dict.fromkeys(listed) if child not in seen][
                    : max(MAX_SITEMAPS - len(seen), 0)
                ]
                seen.update(new)
                queue += new

    def _download(self, url: str) -> bytes | None:
        try:
            body = self.client.fetch(url, LISTING_BYTES)[-1].body
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(LISTING_BYTES) if body[:2] == b"\x1f\x8b" else body
        except FetchError as error:
            self.problems[url] = error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            self.problems[url] = FetchError("failed", f"not a whole gzip file: {error}")
        return None


def read_url_file(path: Path) -> list[str]:
    """The first URL on each line. Blank lines, `#` comments, and a title or header at the top are passed over."""
    if not path.is_file():
        raise UserError(f"crawl.url_file: {path} does not exist.")
    pattern = URL_IN_TABLE if path.suffix.lower() == ".csv" else URL_IN_LINE
    urls = []
    for number, line in enumerate(read_users_text(path).splitlines(), 1):
        if not line.strip(" \t,;") or line.lstrip().startswith("#"):
            continue
        if found := pattern.search(line):
            urls.append(_given(found[1] or found[2], f"{path}, line {number}"))
        elif urls or re.match(r"\s*[\w-]+(\.[\w-]+)+/", line):
            raise UserError(f"{path}, line {number} has no URL. Each must start with http:// or https://.")
    if not urls:
        raise UserError(f"{path} holds no URL that starts with http:// or https://.")
    return urls


def _given(url: str, place: str) -> str:
    try:
        return clean_url(url)
    except FetchError as error:
        raise UserError(f"{place}: one entry is {error}.") from None


def _valid(urls: list[str], base: str) -> Iterator[str]:
    for url in filter(str.strip, urls):
        try:
            yield clean_url(url, base)
        except FetchError:
            continue
