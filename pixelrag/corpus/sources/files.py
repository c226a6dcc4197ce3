"""Documents that lie in a folder as ordinary files."""

import gzip
import mimetypes
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pixelrag.corpus.markup import MAX_FORWARDS, decode, read_head
from pixelrag.corpus.names import match_pages
from pixelrag.corpus.pages import HTML, LOCAL_ORIGIN, Group, Page, PageError, Resource, Source, hash_groups, page_id
from pixelrag.engine.keys import digest

DOCUMENT_TYPES = {".html": HTML, ".htm": HTML, ".xhtml": HTML}
NEVER_ASSETS = {".jsonl", ".parquet", ".xlsx", ".zip", ".tar", ".mp4", ".webm", ".zim", ".warc", ".wacz", ".pdf"}
MAX_FILE_BYTES = 256 * 2**20
MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table, so that the node's /etc/mime.types changes nothing


def suffix(name: str) -> str:
    """The lower-case ending, looking through `.gz`."""
    return Path(name.lower().removesuffix(".gz")).suffix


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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"documents": {}}

    def identity(self) -> str:
        return digest([sorted(self.documents.items()), self.assets])

    def groups(self) -> Iterator[Group]:
        for name, kin, paths in hash_groups("files", {page_id(path): path for path in self.documents}):
            content = digest([[(path, self.documents[path]) for path in paths], self.assets])
            yield Group(name, content, len(paths), paths, kin)

    def pages(self, members: Collection[str]) -> Iterator[Page]:
        for path in members:
            page = Page(page_id(path), path, Path(path.removesuffix(".gz")).stem, address=LOCAL_ORIGIN + quote(path))
            try:
                yield self._html_page(page, Resource(read_file(self.root / path), HTML))
            except PageError as error:
                yield replace(page, error=str(error))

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
        return Resource(body, DOCUMENT_TYPES.get(suffix(name)) or media_type or "")

    def locate(self, names: Collection[str]) -> dict[str, list[str]]:
        paths = {name: name.replace("\\", "/").removeprefix("./") for name in names}
        found = {name: [page_id(path)] for name, path in paths.items() if path in self.documents}
        others = set(names) - set(found)
        return found | (match_pages(others, self.pages(self.documents)) if others else {})
