import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Site(ThreadingHTTPServer):
    """A web site on loopback. A route is a (status, headers, body), or a list of them to serve in turn."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.paths, self.times = {}, [], []

    def add(self, path, body, media_type="text/html", **headers):
        self.routes[path] = (200, {"Content-Type": media_type} | headers, body)

    def handle_error(self, *_):
        """The crawler hangs up on bodies that it does not want."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.times.append(time.monotonic())
        route = self.server.routes.get(self.path, (404, {}, ""))
        if isinstance(route, list):
            route = route.pop(0) if len(route) > 1 else route[0]
        status, headers, body = route
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
