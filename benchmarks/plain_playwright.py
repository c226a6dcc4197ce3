"""The baseline: a new tab and one full-page screenshot for each HTML file, cut into PNG tiles with Pillow.

usage: plain_playwright.py HTML_FOLDER OUT_FOLDER
"""

import io
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from PIL import Image
from playwright.sync_api import sync_playwright

from pixelrag.corpus.rendering.chromium import find_browser

WIDTH, HEIGHT, SHORTEST = 875, 1024, 28
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main(pages: Path, out: Path) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=str(pages)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu", LOOPBACK_ONLY])
        for file in sorted(pages.glob("*.html")):
            with browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}) as tab:
                tab.goto(f"http://127.0.0.1:{server.server_port}/{quote(file.name)}")
                whole = Image.open(io.BytesIO(tab.screenshot(full_page=True))).convert("RGB")
            (out / file.name).mkdir(parents=True)
            for top in range(0, whole.height - SHORTEST + 1, HEIGHT):
                whole.crop((0, top, WIDTH, min(top + HEIGHT, whole.height))).save(out / file.name / f"{top:07d}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
