"""Finding a URL's capture among many WARC files.

A crawl spreads a page's assets over files, so one table covers them all. It is memory-mapped, so workers share it.
"""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from w3lib.url import safe_url_string
from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeadersParserException

from pixelrag.corpus.pages import HTML, HTML_TYPES, PDF, page_id
from pixelrag.corpus.sources.file_types import OFFICE, document_type
from pixelrag.engine.files import read_json, read_note, write_json, written_aside
from pixelrag.engine.keys import digest
from pixelrag.engine.progress import progress_bar

VERSION = 3
REDIRECT, ASSET, UNREAD, PAGE = range(4)  # of several captures of a URL, the highest kind wins, then the latest
UNREAD_TYPES = re.compile(r"officedocument|opendocument|msword|ms-excel|ms-powerpoint|/rtf|/epub|/markdown")
UNSTATED_TYPES = ("", "application/octet-stream", "binary/octet-stream", "application/force-download")
REDIRECT_STATUSES = {"301", "302", "303", "307", "308"}
CAPTURE = np.dtype(
    [
        ("url", "u8"),
        ("kind", "u1"),
        ("date", "u8"),
        ("file", "u4"),
        ("offset", "u8"),
        ("payload", "u8"),  # a hash of the payload's digest
        ("refers_to", "u8"),  # for a revisit, a hash of the URL that has its payload; otherwise 0
        ("body_file", "u4"),
        ("body_offset", "u8"),
    ]
)


def address_of(url: str) -> str:
    """Without scheme, fragment or escapes: sites move to https, and crawlers escape URLs in their own ways."""
    try:
        host, _, path = safe_url_string(url.partition("#")[0]).partition("://")[2].partition("/")
    except ValueError:
        return url
    return f"{host.lower().removesuffix(':80').removesuffix(':443')}/{unquote(path.removesuffix('?'), 'latin-1')}"


def url_hash(url: str) -> int:
    return int(page_id(address_of(url))[:16], 16)


def content_type(record: Any) -> str:
    return (record.http_headers.get_header("Content-Type") if record.http_headers else record.content_type) or ""


def served_type(header: str, url: str) -> str:
    """The media type in a Content-Type header. Where a server only offers a download, the URL's ending tells."""
    stated = header.partition(";")[0].strip().lower()
    if stated in UNSTATED_TYPES and (named := document_type(url.partition("?")[0])) in (PDF, OFFICE):
        return named
    return HTML if stated in HTML_TYPES else PDF if stated == "application/x-pdf" else stated


@dataclass(frozen=True)
class WarcIndex:
    files: list[Path]
    urls: NDArray[np.uint64]
    """Sorted hashes, one for each row of `captures`."""
    captures: NDArray[Any]
    problems: dict[str, str]
    """Why an archive is unreadable, wholly or from some point on."""

    def find(self, url: str) -> Any:
        key = np.uint64(url_hash(url))
        position = int(np.searchsorted(self.urls, key))
        return self.captures[position] if position < len(self.urls) and self.urls[position] == key else None


def open_index(root: Path, archives: Sequence[tuple[str, str]], cache: Path) -> WarcIndex:
    """`archives` holds each file's path under `root` and its checksum. Each is scanned once, ever."""
    cache = cache / f"warc-{VERSION}"
    stem = cache / digest(archives)
    if not read_note(stem.with_suffix(".json"), dict[str, Any]()):
        _build(root, archives, stem)
    listing = read_json(stem.with_suffix(".json"))
    files = [(cache if extracted else root) / name for name, extracted in listing["files"]]
    urls, captures = (np.load(stem.with_suffix(ending), mmap_mode="r") for ending in (".urls", ".captures"))
    return WarcIndex(files, urls, captures, listing["problems"])


def _build(root: Path, archives: Sequence[tuple[str, str]], stem: Path) -> None:
    files: list[tuple[str, bool]] = []
    cache, problems, tables = stem.parent, {}, [np.empty(0, CAPTURE)]
    for name, checksum in progress_bar("scan", "archive", len(archives), archives):
        extracted = name.lower().endswith(".wacz")
        try:
            members = _extract(root / name, cache / checksum) if extracted else [root / name]
        except (zipfile.BadZipFile, zlib.error) as error:
            problems[name] = f"not a whole WACZ file: {error}"
            continue
        if not members:
            problems[name] = "holds no WARC file; if it is a bundle of WACZ files, unzip it"
        pages = 0
        for number, member in enumerate(members):
            table, problem = _scan_once(member, cache / f"{checksum}-{number}")
            table["file"] = table["body_file"] = len(files)
            files.append((member.relative_to(cache if extracted else root).as_posix(), extracted))
            tables.append(table)
            pages += int((table["kind"] == PAGE).sum())
            problems |= {name: problem} if problem else {}
        if not pages and len(archives) == 1:
            problems.setdefault(name, "holds no HTML page or PDF that was captured with status 200")
    captures = _best(_resolve_revisits(np.concatenate(tables)))
    _save(stem.with_suffix(".urls"), np.ascontiguousarray(captures["url"]))
    _save(stem.with_suffix(".captures"), captures)
    write_json(stem.with_suffix(".json"), {"files": files, "problems": problems})


def _extract(wacz: Path, folder: Path) -> list[Path]:
    with zipfile.ZipFile(wacz) as package:
        names = sorted(name for name in package.namelist() if name.endswith((".warc", ".warc.gz")))
        paths = [folder / f"{number}.warc" for number in range(len(names))]
        for name, path in zip(names, paths, strict=True):
            if not path.exists():
                with written_aside(path) as aside, package.open(name) as source, aside.open("wb") as target:
                    shutil.copyfileobj(source, target)
    return paths


def _scan_once(path: Path, stem: Path) -> tuple[NDArray[Any], str]:
    if not stem.with_suffix(".json").exists():
        rows: list[tuple[int, ...]] = []
        problem, posted = "", set[int]()
        try:
            rows.extend(_scan(path, posted))  # keeps the rows before any damage
        except (ArchiveLoadFailed, StatusAndHeadersParserException, EOFError, zlib.error) as error:
            problem = f"unreadable after {len(rows)} captures: {' '.join(ascii(str(error))[1:-1].split())[:200]}"
        table = np.array(rows, CAPTURE)
        table["kind"][np.isin(table["offset"], list(posted)) & (table["kind"] == PAGE)] = ASSET
        _save(stem.with_suffix(".captures"), table)
        write_json(stem.with_suffix(".json"), problem)
    return np.load(stem.with_suffix(".captures")), read_json(stem.with_suffix(".json"))


def _scan(path: Path, posted: set[int]) -> Iterator[tuple[int, ...]]:
    """Adds to `posted` the offsets of what answered anything but a GET. A request stands before or after that."""
    offsets: dict[str, int] = {}
    not_get: set[str] = set()
    with path.open("rb") as file:
        records = WARCIterator(file)
        for record in records:
            offset = records.get_record_offset()  # reads to the record's end
            if getattr(record.raw_stream, "limit", 0) or record.rec_headers.get_header("Content-Length") is None:
                raise EOFError("the file ends in the middle of a record")
            header = record.rec_headers.get_header
            url, kind = header("WARC-Target-URI", ""), _kind(record)
            names = {header("WARC-Record-ID"), header("WARC-Concurrent-To")} - {None}
            if record.rec_type == "request" and record.http_headers and record.http_headers.protocol != "GET":
                not_get |= names
            elif kind is not None:
                offsets |= dict.fromkeys(names, offset)
            posted.update(offsets[name] for name in names if name in not_get and name in offsets)
            if kind is not None and url.lower().startswith(("http://", "https://")):
                date = int("".join(filter(str.isdigit, header("WARC-Date", "")))[:14] or 0)
                payload = int(digest(header("WARC-Payload-Digest") or [url, offset])[:16], 16)
                is_revisit = record.rec_type == "revisit" and kind != REDIRECT
                refers_to = url_hash(header("WARC-Refers-To-Target-URI") or url) if is_revisit else 0
                yield url_hash(url), kind, date, 0, offset, payload, refers_to, 0, offset
        if records.offset < path.stat().st_size - 4:
            raise EOFError("the file ends in the middle of a record")


def _kind(record: Any) -> int | None:
    if record.rec_type not in ("response", "revisit", "resource"):
        return None
    status = record.http_headers.get_statuscode() if record.http_headers else "200"
    if status in REDIRECT_STATUSES and (location := record.http_headers.get_header("Location")):
        # One from http to https leads to its own address, and would hide the redirect that follows it.
        return (
            None
            if address_of(location) == address_of(record.rec_headers.get_header("WARC-Target-URI", ""))
            else REDIRECT
        )
    if status not in ("200", "203", "304") or (status == "304" and record.rec_type != "revisit"):
        return None
    media_type = served_type(content_type(record), record.rec_headers.get_header("WARC-Target-URI", ""))
    if media_type in (HTML, PDF):
        return PAGE
    return UNREAD if media_type == OFFICE or UNREAD_TYPES.search(media_type) else ASSET


def _resolve_revisits(captures: NDArray[Any]) -> NDArray[Any]:
    """Points each revisit at the capture that has its payload, by digest or else by URL. The rest are dropped."""
    originals, revisits = captures[captures["refers_to"] == 0], captures[captures["refers_to"] != 0]
    bodies, resolved = originals[originals["kind"] != REDIRECT], [originals]
    for theirs, ours in (("payload", "payload"), ("url", "refers_to")) if len(bodies) else ():
        bodies = bodies[np.argsort(bodies[theirs], kind="stable")]
        matches = bodies[np.searchsorted(bodies[theirs], revisits[ours], side="right") - 1]
        found = matches[theirs] == revisits[ours]
        for field in ("body_file", "body_offset", "kind"):
            revisits[field][found] = matches[field][found]
        resolved.append(revisits[found])
        revisits = revisits[~found]
    return np.concatenate(resolved)


def _best(captures: NDArray[Any]) -> NDArray[Any]:
    ordered = captures[np.lexsort([captures[field] for field in ("offset", "file", "date", "kind", "url")])]
    return ordered[np.append(ordered["url"][1:] != ordered["url"][:-1], True)] if len(ordered) else ordered


def _save(path: Path, array: NDArray[Any]) -> None:
    with written_aside(path) as aside, aside.open("wb") as file:
        np.save(file, array)
