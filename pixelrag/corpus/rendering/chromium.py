"""Finding Chromium and talking to it over its DevTools pipe.

A pipe needs no port, so jobs that share a node cannot collide, and the browser exits when its owner dies. Playwright
would relay every screenshot through a Node.js process, which costs more than taking it.
"""

import json
import math
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pixelrag.types import UserError

NAMES = (
    "chromium-headless-shell",  # first, as it captures twice as fast as the full browser
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
PLAYWRIGHT_FOLDERS = ("~/.cache/ms-playwright", "~/Library/Caches/ms-playwright")
HOW_TO_INSTALL = (
    "Install one (Debian: `apt install chromium-headless-shell`; without root: `pip install playwright && "
    "playwright install chromium-headless-shell`), or name it with render.browser=PATH or PIXELRAG_BROWSER."
)

Message = dict[str, Any]


class BrowserError(Exception):
    """The browser died or refused a command."""


class BrowserTimeoutError(BrowserError):
    pass


def find_browser(configured: str | None = None) -> str:
    if wanted := configured or os.environ.get("PIXELRAG_BROWSER"):
        if found := shutil.which(Path(wanted).expanduser()):
            return found
        raise UserError(f"The browser {wanted} does not exist or cannot be run. {HOW_TO_INSTALL}")
    folders = filter(None, [os.environ.get("PLAYWRIGHT_BROWSERS_PATH"), *PLAYWRIGHT_FOLDERS])
    downloads = [
        str(path)
        for folder in folders
        for path in sorted(
            Path(folder).expanduser().glob("chromium_headless_shell-*/*/*headless[-_]shell"), reverse=True
        )
    ]
    for name in (*NAMES[:2], *downloads, *NAMES[2:]):
        if found := shutil.which(name):
            return found
    raise UserError(f"No Chromium browser was found. {HOW_TO_INSTALL}")


class Chromium:
    """One browser process. Events are handled while a caller waits, so there are no threads."""

    def __init__(self, executable: str, flags: Sequence[str], on_event: Callable[[str, Message], None]) -> None:
        self.deadline = 0.0
        """The `time.monotonic()` at which waiting gives up."""
        self.session: str | None = None
        self._on_event = on_event
        self._profile = tempfile.TemporaryDirectory(prefix="pixelrag-browser-", ignore_cleanup_errors=True)
        self._log = Path(self._profile.name, "stderr.log")
        self._last_id = self._awaited = 0
        self._reply: Message = {}
        self._incoming, self._outgoing = bytearray(), bytearray()
        # Chromium reads descriptor 3 and writes 4, which only a shell can arrange without a preexec hook.
        command = ["/bin/sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null', executable, *flags]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, "--remote-debugging-pipe", f"--user-data-dir={self._profile.name}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"TZ": "UTC", "TMPDIR": self._profile.name},
            )
        assert self._process.stdin and self._process.stdout
        self._writer, self._reader = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._writer, False)

    def send(self, method: str, **params: Any) -> int:
        """Queues a command whose reply does not matter."""
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params}
        if self.session:
            message["sessionId"] = self.session
        self._outgoing += json.dumps(message).encode() + b"\0"
        return self._last_id

    def call(self, method: str, **params: Any) -> Message:
        self._awaited, self._reply = self.send(method, **params), {}
        while not self._reply:
            self.exchange()
        if "error" in self._reply:
            raise BrowserError(f"{method}: {self._reply['error']['message']}")
        return self._reply["result"]

    def exchange(self, patience: float = math.inf) -> bool:
        """Writes what is queued and handles what has arrived. False if `patience` seconds passed with neither."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise BrowserTimeoutError
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        if self._outgoing:
            poll.register(self._writer, select.POLLOUT)
        ready = poll.poll(1000 * min(left, patience))
        for descriptor, _ in ready:
            if descriptor == self._reader:
                self._read()
            else:
                self._write()
        return bool(ready)

    def _write(self) -> None:
        try:
            del self._outgoing[: os.write(self._writer, self._outgoing)]
        except BlockingIOError:
            pass
        except BrokenPipeError as error:
            raise BrowserError("the browser exited") from error

    def _read(self) -> None:
        data = os.read(self._reader, 1 << 16)
        if not data:
            raise BrowserError("the browser exited")
        self._incoming += data
        if b"\0" not in data:
            return
        *whole, self._incoming = self._incoming.split(b"\0")
        for message in map(json.loads, whole):
            if "method" in message:
                self._on_event(message["method"], message.get("params", {}))
            elif message.get("id") == self._awaited:
                self._reply = message

    def last_words(self) -> str:
        return self._log.read_text(errors="replace").strip()[-2000:]

    def close(self) -> None:
        """Kills the whole process group: a hung browser ignores anything gentler, and its profile is thrown away."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.__exit__(None, None, None)
        self._profile.cleanup()
