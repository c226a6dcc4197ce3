"""One HTTP request, bounded in size and time, that cannot be steered at a private address."""

import ipaddress
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError

REDIRECTS = (301, 302, 303, 307, 308)

Problem = Literal["failed", "refused", "gone"]
"""`failed` may work another time, `refused` breaks one of the crawl's rules, and `gone` is final."""


class FetchError(Exception):
    def __init__(self, problem: Problem, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.problem, self.status = problem, status


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes
    """With any transfer and content encoding undone."""

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def location(self) -> str | None:
        return self.headers.get("Location") if self.status in REDIRECTS else None


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_global and not parsed.is_multicast


class Transport:
    def __init__(self, user_agent: str, timeout: float, may_be_private: Callable[[str], bool]) -> None:
        self.timeout = timeout
        headers = urllib3.make_headers(user_agent=user_agent, accept_encoding="gzip") | {"Accept": "*/*"}
        self._pools = urllib3.PoolManager(64, headers, timeout=timeout, retries=False)
        self._pools.pool_classes_by_scheme = {
            "http": _guarded(urllib3.HTTPConnectionPool, may_be_private),
            "https": _guarded(urllib3.HTTPSConnectionPool, may_be_private),
        }

    def get(self, url: str, max_bytes: int) -> Response:
        """Follows no redirect. Only a 200's body is read."""
        deadline = time.monotonic() + self.timeout
        too_large = FetchError("refused", f"larger than {max_bytes:,} bytes")
        try:
            with self._pools.request("GET", url, redirect=False, preload_content=False) as reply:
                body = bytearray()
                if reply.status == 200 and (reply.length_remaining or 0) > max_bytes:
                    raise too_large
                while reply.status == 200 and (piece := reply.read1(1 << 16, decode_content=True)):
                    body += piece
                    if len(body) > max_bytes:
                        raise too_large
                    if time.monotonic() > deadline:
                        raise FetchError("failed", "took longer than crawl.timeout")
                return Response(url, reply.status, reply.headers, bytes(body))
        except LocationValueError as error:
            raise FetchError("gone", "not a valid URL") from error
        except (HTTPError, OSError, UnicodeError) as error:
            raise FetchError("failed", str(error)) from error

    def close(self) -> None:
        self._pools.clear()


def _guarded(pool: Any, may_be_private: Callable[[str], bool]) -> Any:
    """A pool that checks the very addresses it connects to. A look-up made beforehand could get another answer."""

    class Connection(pool.ConnectionCls):
        def _new_conn(self) -> socket.socket:
            addresses = [
                str(found[4][0]) for found in socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
            ]
            if not may_be_private(self.host) and not all(map(is_public, addresses)):
                raise FetchError("refused", f"{self.host} is a private address; crawl.allow_private=true permits it")
            for address in addresses[:-1]:
                try:
                    return socket.create_connection((address, self.port), self.timeout)
                except OSError:
                    continue
            return socket.create_connection((addresses[-1], self.port), self.timeout)

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})
