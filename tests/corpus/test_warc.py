import gzip
import io
import zipfile

import brotlicffi
import pytest
from warcio.recordbuilder import RecordBuilder
from warcio.statusandheaders import StatusAndHeaders

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.engine.store import Store
from tests.helpers import block, blocks_of, capture, html, noise, pages_of, pixels_of, swatch, warc, write_files

GREEN, BLUE, GOLD, RED = "#10b010", "#1010d0", "#d0b010", "#d01010"
SITE = "https://news.example"


def moved(url, target):
    return capture(url, "", status="301 Moved", headers=[("Location", target)])


def crawl_files():
    """A page whose assets are in another file: compressed, behind a redirect, and as a revisit."""
    picture = capture(f"{SITE}/original.png", swatch(BLUE), "image/png")
    revisit = RecordBuilder().create_revisit_record(
        "http://cdn.example/é.png",
        picture.rec_headers["WARC-Payload-Digest"],
        f"{SITE}/original.png",
        "2024-01-01T00:00:00Z",
    )
    head = '<title>Café</title><link rel="stylesheet" href="/a.css?v=1%2C2">'
    story = html('<p>Story</p><img src="//cdn.example/é.png"><br><img src="old.png">', head).encode("cp1252")
    pages = [
        capture(f"{SITE}/story", story, "text/html; charset=windows-1252", date="2024-06-01T00:00:00Z"),
        capture(f"{SITE}/story", html(block(RED))),
        moved("http://news.example/story", f"{SITE}/story"),
        moved(f"{SITE}/short", "/story"),
        capture(f"{SITE}/missing", html("Not found"), status="404 Not Found"),
        revisit,
    ]
    assets = [
        capture(
            f"{SITE}/a.css?v=1,2",
            gzip.compress(f"p{{background:{GREEN}}}".encode()),
            "text/css",
            headers=[("Content-Encoding", "gzip")],
        ),
        moved(f"{SITE}/old.png", "new.png"),
        capture(f"{SITE}/new.png", swatch(GOLD), "image/png"),
        picture,
    ]
    return {"1.warc.gz": warc(pages), "2.warc": warc(assets, gzip=False)}


@pytest.mark.parametrize("packed", [False, True])
def test_a_crawl_is_replayed_across_its_files(render, packed):
    files = crawl_files()
    if packed:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
            for name, content in files.items():
                package.writestr(f"archive/{name}", content)
        files = {"crawl.wacz": buffer.getvalue()}
    folder = render(files)
    assert {source: page["title"] for source, page in pages_of(folder).items()} == {f"{SITE}/story": "Café"}
    pixels = pixels_of(folder, f"{SITE}/story")
    assert [bool(blocks_of(pixels, colour)) for colour in (GREEN, BLUE, GOLD, RED)] == [True, True, True, False]


def test_a_body_is_decoded_or_reported(render):
    page = html(block(GREEN)).encode()
    bodies = {"br": brotlicffi.compress(page), "zstd": page[::-1]}
    records = [capture(f"{SITE}/{name}", body, headers=[("Content-Encoding", name)]) for name, body in bodies.items()]
    folder = render({"a.warc.gz": warc(records)}, "render.max_failed=1")
    assert blocks_of(pixels_of(folder, f"{SITE}/br"), GREEN)
    assert pages_of(folder)[f"{SITE}/zstd"]["status"] == "failed"


@pytest.mark.parametrize("request_first", [True, False])
def test_neither_a_post_nor_a_move_to_https_hides_what_an_address_holds(render, tmp_path, store, request_first):
    later = "2025-01-01T00:00:00Z"
    answer = capture(f"{SITE}/story", html(block(RED)), date=later)
    linked = {"WARC-Concurrent-To": answer.rec_headers.get_header("WARC-Record-ID")}
    http = StatusAndHeaders("/story HTTP/1.1", [], protocol="POST")
    request = RecordBuilder().create_warc_record(
        f"{SITE}/story", "request", http_headers=http, warc_headers_dict=linked
    )
    records = [
        capture(f"{SITE}/story", html(block(GREEN))),
        *([request, answer] if request_first else [answer, request]),
        capture("https://news.example/old", "", status="301 Moved", headers=[("Location", "/story")]),
        capture(
            "http://news.example/old",
            "",
            status="301 Moved",
            headers=[("Location", "https://news.example/old")],
            date=later,
        ),
    ]
    assert blocks_of(pixels_of(render({"a.warc.gz": warc(records)}), f"{SITE}/story"), GREEN)
    assert Corpus(tmp_path / "site", CorpusSpec(), Store(store)).locate(["https://news.example/old"])


def test_gold_urls_follow_redirects(tmp_path, store):
    corpus = Corpus(write_files(tmp_path / "crawl", crawl_files()), CorpusSpec(), Store(store))
    names = [f"{SITE}/short", "http://NEWS.example/story#top", "Café"]
    found = corpus.locate([*names, f"{SITE}/missing", f"{SITE}/new.png"])
    assert {name: [page.source for page in pages] for name, pages in found.items()} == {
        name: [f"{SITE}/story"] for name in names
    }


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize("kept", [40, 300, 3000])
def test_a_cut_off_file_keeps_its_whole_records_and_is_reported(render, compressed, kept):
    first = warc([capture(f"{SITE}/1", html("One"))], compressed)
    second = warc([capture(f"{SITE}/2", html(noise(50, 50).tobytes().hex()))], compressed)
    pages = pages_of(render({"cut.warc": first + second[:kept]}, "render.max_failed=0.5"))
    assert {source: page["status"] for source, page in pages.items()} == {f"{SITE}/1": "ok", "cut.warc": "failed"}


@pytest.mark.slow
def test_real_archives(cli, data):
    folder = cli(
        "render", f"corpus.path={data / 'web-archives'}", "corpus.exclude=[*.md]", "tiles.format=png", "workers=2"
    )
    pages = pages_of(folder)
    assert all(page["tiles"] for page in pages.values())
    assert pages["http://en.wikipedia.org/wiki/Mona_Lisa"]["tiles"] > 5
    assert {"http://www.iana.org/numbers", "https://www.qsl.net/vk2jem/swlogs.htm", "https://webrecorder.net/"} <= set(
        pages
    )
    assert "skipped whirlwind.warc.wet.gz" in cli.err
