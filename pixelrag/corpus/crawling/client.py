"""Fetching politely: robots.txt, a pace for each host, and backing off."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urljoin, urlsplit

from protego import Protego
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry
from w3lib.url import safe_url_string

from pixelrag.corpus.crawling.specs import CrawlSpec
from pixelrag.corpus.crawling.transport import FetchError, Response, Transport

MAX_REDIRECTS = 8
ROBOTS_BYTES = 2**20
ROBOTS_SECONDS = 24 * 3600  # RFC 9309: how long a robots.txt may be cached
FIRST_BACKOFF = 1.0
LONGEST_WAIT = 600
FAILURES_BEFORE_GIVING_UP = 10


@dataclass
class Host:
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held for the length of a request, so a host serves one at a time."""
    next_request: float = 0
    crawl_delay: float = 0
    failures_in_a_row: int = 0
    given_up: str = ""


@dataclass
class Rules:
    lock: threading.Lock = field(default_factory=threading.Lock)
    robots: Protego | FetchError | None = None
    expires: float = 0


def clean_url(url: str, base: str = "") -> str:
    """Absolute, escaped and without a fragment."""
    try:
        cleaned = safe_url_string(urljoin(base, url.strip()).partition("#")[0])
        parts = urlsplit(cleaned)
    except ValueError as error:
        raise FetchError("gone", "not a valid URL") from error
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise FetchError("refused", "not an http or https URL without credentials")
    return cleaned


class Client:
    """Shared by the crawl's threads. `trusted_host` may be private even if others may not."""

    def __init__(self, spec: CrawlSpec, trusted_host: str | None = None) -> None:
        self.spec = spec
        self.stopping = threading.Event()
        self._transport = Transport(
            spec.user_agent, spec.timeout, lambda host: spec.allow_private or host == trusted_host
        )
        self._hosts: dict[str | None, Host] = defaultdict(Host)
        self._rules: dict[str, Rules] = defaultdict(Rules)
        self._lock = threading.Lock()

    def fetch(self, url: str, max_bytes: int | None = None, *, obey_robots: bool = True) -> list[Response]:
        """Each redirect on the way, then the response with status 200. Every hop is held to the same rules."""
        chain: list[Response] = []
        for _ in range(MAX_REDIRECTS):
            if obey_robots and not self._robots(url).can_fetch(url, self._robot_name):
                raise FetchError("refused", "robots.txt disallows it")
            chain.append(response := self._get(url, max_bytes or self.spec.max_bytes))
            if response.status == 200:
                return chain
            if response.location is None:
                # A refusal of access is often lifted, so the next run asks again.
                raise FetchError(
                    "refused" if response.status in (401, 403) else "gone", f"HTTP {response.status}", response.status
                )
            url = clean_url(response.location, url)
        raise FetchError("gone", "too many redirects")

    def close(self) -> None:
        self.stopping.set()
        self._transport.close()

    @property
    def _robot_name(self) -> str:
        return self.spec.user_agent.replace("/", " ").split()[0]

    def _host(self, url: str) -> Host:
        with self._lock:
            return self._hosts[urlsplit(url).hostname]

    def _robots(self, url: str) -> Protego:
        """As RFC 9309 has it: a missing file allows everything, and an unreachable one nothing."""
        address = urljoin(url, "/robots.txt")
        with self._lock:
            rules = self._rules[address]
        with rules.lock:
            if rules.robots is None or time.monotonic() > rules.expires:
                rules.robots = self._read_robots(address)
                unreachable = isinstance(rules.robots, FetchError)
                rules.expires = time.monotonic() + (LONGEST_WAIT if unreachable else ROBOTS_SECONDS)
            if isinstance(rules.robots, FetchError):
                raise FetchError(rules.robots.problem, str(rules.robots))
            return rules.robots

    def _read_robots(self, address: str) -> Protego | FetchError:
        try:
            text = self.fetch(address, ROBOTS_BYTES, obey_robots=False)[-1].body.decode("utf-8-sig", "replace")
        except FetchError as error:
            if error.status is None and error.problem != "gone":
                return FetchError(error.problem, f"cannot get robots.txt: {error}")
            text = ""
        robots = Protego.parse(text)
        host = self._host(address)
        with host.lock:
            if (wanted := robots.crawl_delay(self._robot_name) or 0) > host.crawl_delay:
                host.crawl_delay = wanted
                host.next_request = max(host.next_request, time.monotonic() + wanted)
        return robots

    def _get(self, url: str, max_bytes: int) -> Response:
        """While one request backs off, the whole host is left in peace."""
        host = self._host(url)
        with host.lock:
            for attempt in range(self.spec.retries + 1):
                self._wait_for(host)
                pause = max(self.spec.delay, host.crawl_delay)
                try:
                    response = self._transport.get(url, max_bytes)
                    if response.status not in (408, 429) and response.status < 500:
                        host.failures_in_a_row = 0
                        return response
                    reason = f"HTTP {response.status}"
                    pause = max(pause, FIRST_BACKOFF * 2**attempt, _retry_after(response))
                except FetchError as error:
                    if error.problem != "failed":
                        raise
                    reason, pause = str(error), max(pause, FIRST_BACKOFF * 2**attempt)
                finally:
                    host.next_request = time.monotonic() + pause
            host.failures_in_a_row += 1
            if host.failures_in_a_row >= FAILURES_BEFORE_GIVING_UP:
                host.given_up = f"its host failed {host.failures_in_a_row} times in a row, last with: {reason}"
            raise FetchError("failed", reason)

    def _wait_for(self, host: Host) -> None:
        wait = host.next_request - time.monotonic()
        if host.given_up or wait > max(LONGEST_WAIT, self.spec.delay):
            raise FetchError("failed", host.given_up or f"its host asks for a pause of {wait:,.0f} s")
        if self.stopping.wait(max(wait, 0)):
            raise FetchError("failed", "the crawl was stopped")


def _retry_after(response: Response) -> float:
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    return 0
