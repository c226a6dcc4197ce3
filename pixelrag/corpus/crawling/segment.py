"""A crawl's folder: numbered WARC files, each with a log of the URLs that were tried for it."""

import io
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import responses
from pathlib import Path
from string import punctuation
from typing import BinaryIO, Literal
from urllib.parse import quote

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from pixelrag.corpus.crawling.transport import Problem, Response
from pixelrag.engine.files import written_aside

# Others are dropped: cookies may be secrets, and lengths and encodings describe bytes that were decoded.
KEPT_HEADERS = ("Content-Type", "Content-Language", "Date", "ETag", "Last-Modified", "Location")

Kind = Literal["page", "asset"]


@dataclass(frozen=True)
class Visit:
    url: str
    kind: Kind
    status: Literal["ok"] | Problem
    reason: str = ""


class Segment:
    """Shared by the crawl's threads."""

    def __init__(self, file: BinaryIO) -> None:
        self.visits: list[Visit] = []
        self._writer = WARCWriter(file, gzip=True)
        self._lock = threading.Lock()

    def add(self, visit: Visit, chain: list[Response]) -> None:
        with self._lock:
            for response in chain:
                self._write(response)
            self.visits.append(visit)

    def _write(self, response: Response) -> None:
        kept = [(name, response.headers[name]) for name in KEPT_HEADERS if name in response.headers]
        # warcio would escape the whole of a value that is not ASCII, even its colon.
        kept = [(name, quote(value, punctuation) if name == "Location" else value) for name, value in kept]
        status = f"{response.status} {responses[response.status]}"
        headers = StatusAndHeaders(status, [*kept, ("Content-Length", str(len(response.body)))], protocol="HTTP/1.1")
        payload, length = io.BytesIO(response.body), len(response.body)
        self._writer.write_record(
            self._writer.create_warc_record(response.url, "response", payload, length, http_headers=headers)
        )


@contextmanager
def new_segment(folder: Path) -> Iterator[Segment]:
    """The log is written last, so a kill loses this segment's work and nothing else."""
    stem = f"crawl-{max((int(log.stem.removeprefix('crawl-')) + 1 for log in _logs(folder)), default=0):06d}"
    archive = folder / f"{stem}.warc.gz"
    with written_aside(archive) as aside, aside.open("wb") as file:
        yield (segment := Segment(file))
    if not archive.stat().st_size:
        archive.unlink()
    with written_aside(folder / f"{stem}.jsonl") as aside:
        aside.write_text("".join(json.dumps(vars(visit)) + "\n" for visit in segment.visits))


def past_visits(folder: Path) -> dict[tuple[Kind, str], Visit]:
    """The latest visit to each URL."""
    visits = (Visit(**json.loads(line)) for log in _logs(folder) for line in log.read_text().splitlines())
    return {(visit.kind, visit.url): visit for visit in visits}


def remove_leftovers(folder: Path) -> None:
    for aside in folder.glob(".crawl-*"):
        aside.unlink()


def _logs(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"crawl-{'[0-9]' * 6}.jsonl"))
