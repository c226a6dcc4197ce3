"""A crawl: fetch the listed pages with their assets, and carry on where an earlier run stopped.

It is no stage, because the web has no identity to put in a key. Its folder is a corpus like any other.
"""

import logging
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from pixelrag.corpus.crawling.client import Client, clean_url
from pixelrag.corpus.crawling.seeds import Seeds
from pixelrag.corpus.crawling.segment import Kind, Segment, Visit, new_segment, past_visits, remove_leftovers
from pixelrag.corpus.crawling.specs import CrawlSpec
from pixelrag.corpus.crawling.transport import FetchError, Response
from pixelrag.corpus.markup import declared_charset
from pixelrag.corpus.pages import CSS, HTML, PDF, Resource
from pixelrag.corpus.sources.references import references
from pixelrag.corpus.sources.warc_index import served_type
from pixelrag.engine.claims import BusyError, claimed
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.stage import Outcome, limit_failures
from pixelrag.types import UserError, batched

log = logging.getLogger(__name__)


Task = tuple[Kind, str]


def crawl(spec: CrawlSpec, trusted_host: str | None = None) -> None:
    with closing(Client(spec, trusted_host)) as client:
        seeds = Seeds(spec, client)
        urls = seeds.urls()
        for url, error in seeds.problems.items():
            log.warning("%s was not read: %s", url, error)
        if not urls:
            raise UserError("No page was listed. Check the sitemaps and feeds, and that crawl.match admits their URLs.")
        spec.path.mkdir(parents=True, exist_ok=True)
        try:
            with claimed(spec.path / ".claim", wait=False):
                visits = Crawler(spec, client).run(urls)
        except BusyError:
            raise UserError(
                f"Another crawl is writing to {spec.path}. Wait for it, or set another crawl.path."
            ) from None
    _account(spec, [visits["page", url] for url in urls], [visit for visit in visits.values() if visit.kind == "asset"])


class Crawler:
    def __init__(self, spec: CrawlSpec, client: Client) -> None:
        self.spec, self.client = spec, client
        self.visits = past_visits(spec.path)
        self._claimed = {task for task, visit in self.visits.items() if visit.status in ("ok", "gone")}
        self._lock = threading.Lock()

    def run(self, urls: list[str]) -> dict[Task, Visit]:
        remove_leftovers(self.spec.path)
        wanted: list[Task] = [("page", url) for url in urls]
        wanted += [task for task in self.visits if task[0] == "asset"]
        tasks = [task for task in wanted if task not in self._claimed]
        with progress_bar("crawl", "URL", len(tasks)) as bar:
            for batch in batched(tasks, self.spec.pages_per_file):
                with new_segment(self.spec.path) as segment, ThreadPoolExecutor(self.spec.concurrency) as pool:
                    try:
                        for _ in pool.map(partial(self._visit_with_assets, segment), batch):
                            bar.update()
                    except BaseException:
                        self.client.stopping.set()
                        raise
                self.visits |= {(visit.kind, visit.url): visit for visit in segment.visits}
        return self.visits

    def _visit_with_assets(self, segment: Segment, first: Task) -> None:
        """An asset is fetched once in the whole crawl, by whichever page meets it first."""
        queue, fetched = deque([first]), 0
        while queue and fetched <= self.spec.max_assets:
            kind, url = queue.popleft()
            if not self._claim((kind, url)):
                continue
            fetched += 1
            if response := self._visit(segment, kind, url):
                queue += [("asset", target) for target in self._assets_of(response)]

    def _assets_of(self, response: Response) -> list[str]:
        media_type = served_type(response.media_type, response.url)
        if media_type not in (HTML, CSS):
            return []
        content = Resource(response.body, media_type, declared_charset(response.headers.get("Content-Type")))
        urls = []
        for address, role in references(content, response.url):
            if role in ("style", "picture") or (role == "script" and self.spec.scripts):
                with suppress(FetchError):
                    urls.append(clean_url(address))
        return urls

    def _claim(self, task: Task) -> bool:
        with self._lock:
            is_new = task not in self._claimed
            self._claimed.add(task)
        return is_new

    def _visit(self, segment: Segment, kind: Kind, url: str) -> Response | None:
        try:
            chain = self.client.fetch(url)
            # Stored HTML and PDFs count as pages, so an error page served in place of an image must not be stored.
            if (served_type(chain[-1].media_type, chain[-1].url) in (HTML, PDF)) != (kind == "page"):
                raise FetchError("gone", f"it is {chain[-1].media_type or 'of no stated type'}, which is no {kind}")
        except FetchError as error:
            segment.add(Visit(url, kind, error.problem, str(error)), [])
            return None
        segment.add(Visit(url, kind, "ok"), chain)
        return chain[-1]


def _account(spec: CrawlSpec, pages: list[Visit], assets: list[Visit]) -> None:
    for noun, visits in (("pages", pages), ("assets", assets)):
        counts = Counter(visit.status for visit in visits)
        log.info("%s: %s", noun, ", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "none")
    missed = [visit for visit in pages if visit.status != "ok"]
    if len(missed) == len(pages):
        raise UserError(f"No page could be fetched. {missed[0].url}: {missed[0].reason}.")
    outcome = Outcome()
    for visit in missed:
        if visit.status == "failed":
            outcome.fail(visit.url, visit.reason, transient=True)
    limit_failures(outcome, len(pages), spec.max_failed, "pages", "crawl.max_failed")
    for visit in missed[:5]:
        log.warning("%s %s: %s", visit.url, visit.status, visit.reason)
