"""WARC and WACZ files, replayed offline as one archive."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from pixelrag.corpus.markup import MAX_FORWARDS, decode, read_head
from pixelrag.corpus.names import match_pages
from pixelrag.corpus.pages import Group, Page, PageError, PageName, Resource, Source, hash_groups, page_id
from pixelrag.corpus.sources.broken import BrokenSource
from pixelrag.corpus.sources.files import MAX_FILE_BYTES
from pixelrag.engine.keys import digest

if TYPE_CHECKING:
    from pixelrag.corpus.sources.warc_index import WarcIndex

UNDECODED = ("zstd", "compress", "dcb", "dcz")  # warcio would hand these on as they are


@dataclass(frozen=True)
class WarcSource(Source):
    """Every HTML capture with status 200 is a page. Of several captures of one URL, the latest is used."""

    root: Path
    archives: tuple[tuple[str, str], ...]
    """Each file's path under the root, and its checksum."""
    cache: Path

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "index"}

    @cached_property
    def index(self) -> "WarcIndex":
        from pixelrag.corpus.sources.warc_index import open_index

        return open_index(self.root, self.archives, self.cache)

    def identity(self) -> str:
        return digest(self.archives)

    def groups(self) -> Iterator[Group]:
        """Members are row numbers in the index, or a BrokenSource for a damaged file."""
        identity, urls = self.identity(), self.index.urls
        for name, kin, rows in hash_groups("web", {f"{urls[row]:016x}": row for row in self._page_rows()}):
            yield Group(name, identity, len(rows), rows, kin)
        for name, reason in self.index.problems.items():
            broken = BrokenSource(name, reason)
            yield from (replace(group, members=broken) for group in broken.groups())

    def _page_rows(self) -> list[int]:
        from pixelrag.corpus.sources.warc_index import PAGE

        return (self.index.captures["kind"] == PAGE).nonzero()[0].tolist()

    def pages(self, members: list[int] | BrokenSource) -> Iterator[Page]:
        if isinstance(members, BrokenSource):
            return members.pages(None)
        return (self._page(self.index.captures[row]) for row in members)

    def pages_at(self, source: str) -> Iterator[Page]:
        if (capture := self.index.find(source)) is not None:
            yield self._page(capture)

    def _page(self, capture: Any) -> Page:
        from pixelrag.corpus.sources.warc_index import address_of

        with self._record(capture["file"], capture["offset"]) as record:
            url = record.rec_headers.get_header("WARC-Target-URI")
        page = Page(page_id(address_of(url)), url, url=url, address=url)
        try:
            text, content = decode(self._resource(capture, url))
        except PageError as error:
            return replace(page, error=error)
        return replace(page, title=read_head(text, url).title, content=content)

    def fetch(self, address: str) -> Resource | None:
        if (capture := self.index.find(address)) is not None:
            with suppress(PageError):
                return self._resource(capture, address)
        return None

    def _resource(self, capture: Any, address: str) -> Resource:
        from w3lib.encoding import http_content_type_encoding

        from pixelrag.corpus.sources.warc_index import REDIRECT, media_type

        with self._record(capture["body_file"], capture["body_offset"]) as record:
            headers = record.http_headers
            if capture["kind"] == REDIRECT:
                try:
                    return Resource(b"", "", redirect=urljoin(address, headers.get_header("Location")))
                except ValueError as error:
                    raise PageError("redirects to a malformed URL") from error
            if reason := record.rec_headers.get_header("WARC-Truncated"):
                raise PageError(f"the crawler stored only part of it ({reason})")
            encoding = headers.get_header("Content-Encoding", "").strip().lower() if headers else ""
            if encoding in UNDECODED:
                raise PageError(f"compressed with {encoding}, which cannot be decoded")
            body = record.content_stream().read(MAX_FILE_BYTES + 1)
            if len(body) > MAX_FILE_BYTES:
                raise PageError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
            charset = http_content_type_encoding(headers.get_header("Content-Type") if headers else record.content_type)
            return Resource(body, media_type(record), charset)

    @contextmanager
    def _record(self, file: int, offset: int) -> Iterator[Any]:
        from warcio.archiveiterator import WARCIterator

        with self.index.files[file].open("rb") as stream:
            stream.seek(offset)
            yield next(WARCIterator(stream))

    def locate(self, names: Collection[str]) -> dict[str, list[PageName]]:
        found = {name: [page.name] for name in names if (page := self._page_behind(name))}
        others = {name for name in names if name not in found and "://" not in name}  # titles cost a full read
        return found | (match_pages(others, self.pages(self._page_rows())) if others else {})

    def _page_behind(self, url: str) -> Page | None:
        from pixelrag.corpus.sources.warc_index import PAGE

        for _ in range(MAX_FORWARDS):
            capture = self.index.find(url)
            if capture is not None and capture["kind"] == PAGE:
                return self._page(capture)
            resource = self.fetch(url)
            if resource is None or resource.redirect is None:
                break
            url = resource.redirect
        return None
