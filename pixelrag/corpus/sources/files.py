"""Documents that lie in a folder as ordinary files."""

import gzip
import mimetypes
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pixelrag.corpus.markup import MAX_FORWARDS, decode, read_head
from pixelrag.corpus.names import match_pages
from pixelrag.corpus.pages import (
    HTML,
    IMAGE,
    LOCAL_ORIGIN,
    MARKDOWN,
    PDF,
    PLAIN_TEXT,
    Group,
    Page,
    PageError,
    PageName,
    Resource,
    Source,
    hash_groups,
    page_id,
)
from pixelrag.corpus.sources.paged import count_pages
from pixelrag.engine.keys import digest

DOCUMENT_TYPES = {
    **dict.fromkeys([".html", ".htm", ".xhtml"], HTML),
    **dict.fromkeys([".md", ".markdown"], MARKDOWN),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff"], IMAGE),
    ".txt": PLAIN_TEXT,
    ".pdf": PDF,
}
# Any other file may be one that a page loads, so a change to it has every page's trace checked.
NEVER_ASSETS = {
    *(".jsonl", ".csv", ".parquet", ".xlsx", ".log", ".out", ".err"),
    *(".zip", ".tar", ".mp4", ".webm", ".zim", ".warc", ".wacz", ".pdf"),
}
MAX_FILE_BYTES = 256 * 2**20
PAGE_OF_DOCUMENT = re.compile(r"(.*?)(?:#page=(\d+))?", re.DOTALL)
MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table, so that the node's /etc/mime.types changes nothing


def suffix(name: str) -> str:
    """The lower-case ending, looking through `.gz`."""
    return Path(name.lower().removesuffix(".gz")).suffix


def document_type(name: str) -> str | None:
    return DOCUMENT_TYPES.get(suffix(name))


def may_be_asset(name: str) -> bool:
    return suffix(name) not in NEVER_ASSETS and not any(part.startswith(".") for part in name.split("/"))


def read_file(path: Path) -> bytes:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PageError(f"not a whole gzip file: {error}") from error
    except OSError as error:
        raise PageError(f"cannot be read: {error.strerror}", transient=True) from error
    if len(data) > MAX_FILE_BYTES:
        raise PageError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return data


@dataclass(frozen=True)
class FileSource(Source):
    root: Path
    documents: Mapping[str, str] = field(repr=False)
    """The checksum of each document, by its path under the root."""
    assets: str
    """A digest of every file that a page may load."""
    reachable: frozenset[str] | None = None
    """The only files that pages may load, where the root holds more than the corpus."""
    password: str | None = field(default=None, repr=False)
    needs_browser: bool = True
    may_hold_pdfs: bool = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"documents": {}}

    def identity(self) -> str:
        return self._digest(sorted(self.documents))

    def _digest(self, paths: list[str]) -> str:
        kinds = set(map(document_type, paths))
        assets = self.assets if kinds & {HTML, MARKDOWN} else None
        # The password decides which PDFs open, so it is hashed with them. It is stored nowhere.
        return digest(
            [[(path, self.documents[path]) for path in paths], assets, self.password if PDF in kinds else None]
        )

    def groups(self) -> Iterator[Group]:
        for name, kin, paths in hash_groups("files", {page_id(path): path for path in self.documents}):
            yield Group(name, self._digest(paths), len(paths), paths, kin)

    def pages(self, members: Collection[str]) -> Iterator[Page]:
        for path in members:
            page = Page(page_id(path), path, Path(path.removesuffix(".gz")).stem, address=LOCAL_ORIGIN + quote(path))
            try:
                yield from self._read(page)
            except PageError as error:
                yield replace(page, error=error)

    def pages_at(self, source: str) -> Iterator[Page]:
        return self.pages([source] if source in self.documents else [])

    def _read(self, page: Page) -> list[Page]:
        content = Resource(read_file(self.root / page.source), DOCUMENT_TYPES[suffix(page.source)])
        if content.media_type == HTML:
            return [self._html_page(page, content)]
        if content.media_type in (MARKDOWN, PLAIN_TEXT):
            return [replace(page, content=decode(content)[1])]
        content = replace(content, password=self.password)
        count = count_pages(content)
        if content.media_type == IMAGE and count == 1:
            return [replace(page, content=content)]
        return [
            replace(page, id=page_id(f"{page.source}#page={number}"), content=content, number=number)
            for number in range(1, count + 1)
        ]

    def _html_page(self, page: Page, content: Resource) -> Page:
        """A refresh stub takes the content of the page that it forwards to."""
        address = page.address
        for _ in range(MAX_FORWARDS):
            text, content = decode(content)
            head = read_head(text, address)
            target = self.fetch(head.forward) if head.forward.partition("#")[0] not in ("", address) else None
            if target is None or target.media_type != HTML:
                title = head.title or page.title
                return replace(page, title=title, url=head.canonical, address=address, content=content)
            address, content = head.forward.partition("#")[0], target
        raise PageError("forwards in a loop")

    def fetch(self, address: str) -> Resource | None:
        if not address.startswith(LOCAL_ORIGIN):
            return None
        name = unquote(urlsplit(address).path[1:])
        if name == "" or name.endswith("/"):
            name += "index.html"
        if not may_be_asset(name) or (self.reachable is not None and name not in self.reachable):
            return None
        try:
            path = (self.root / name).resolve()
            if not path.is_relative_to(self.root.resolve()) or not path.is_file():
                return None
            body = read_file(path)
        except (PageError, OSError, ValueError):
            return None
        # Chrome saves scripts as NAME.js.download, and style sheets from font services with no ending.
        media_type = MEDIA_TYPES.guess_type(name.removesuffix(".download"))[0]
        return Resource(body, HTML if document_type(name) == HTML else media_type or "")

    def locate(self, names: Collection[str]) -> dict[str, list[PageName]]:
        """`report.pdf` names all of that document's pages, and `report.pdf#page=3` one of them."""
        found, others = {}, set()
        for name in names:
            path, number = PAGE_OF_DOCUMENT.fullmatch(name.replace("\\", "/").removeprefix("./")).groups()  # type: ignore[union-attr]
            if path not in self.documents:
                others.add(name)
            elif document_type(path) not in (PDF, IMAGE):
                found[name] = [PageName(path, page_id(path))]
            else:
                wanted = [page for page in self.pages([path]) if not number or page.number in (None, int(number))]
                found[name] = [page.name for page in wanted]
        found |= match_pages(others, self.pages(self.documents)) if others else {}
        return {name: ids for name, ids in found.items() if ids}
