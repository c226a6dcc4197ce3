"""Rendering a corpus that changes, and one whose tiles are not kept."""

import itertools

import numpy as np
import pytest

from pixelrag.corpus.pages import PageError
from pixelrag.corpus.rendering.renderer import Renderer
from tests.helpers import (
    block,
    capture,
    checksums,
    gap,
    html,
    image_file,
    noise,
    pages_of,
    read_json,
    rows,
    warc,
    write_files,
)


@pytest.fixture
def drawn(render, tmp_path, monkeypatch):
    """Applies changes and renders. Checks the result against a clean build, and returns the pages that were drawn."""
    draw, sources, counter = Renderer.draw, [], itertools.count()
    monkeypatch.setattr(
        Renderer, "draw", lambda self, page, source: sources.append(page.source) or draw(self, page, source)
    )

    def run(files):
        sources.clear()
        run.folder = render(files, "tiles.format=png")
        changed = sorted(sources)
        assert checksums(run.folder) == checksums(
            render({}, "tiles.format=png", f"store={tmp_path / str(next(counter))}")
        )
        return changed

    return run


def test_only_what_changed_is_drawn_again(drawn, tmp_path):
    files = {f"{number}.html": html(f"Page {number}") for number in range(13)}
    files |= {
        "styled.html": html("Text", '<link rel="stylesheet" href="a.css">'),
        "framing.html": html('<iframe src="0.html"></iframe>'),
    }
    assert len(drawn(files)) == 15
    before = drawn.folder
    assert drawn({"5.html": html("Edited")}) == ["5.html"]
    assert sum(not shard.samefile(before / shard.name) for shard in drawn.folder.glob("*.tar")) == 1
    assert drawn({"a.css": "body{color:red}"}) == ["styled.html"]
    assert drawn({"0.html": html("Edited")}) == ["0.html", "framing.html"]
    assert drawn({"new.html": html("New"), "new.png": image_file(noise(40, 40))}) == [
        "new.html",
        "new.png",
    ]  # 17 pages: the parts split
    for name in ("1.html", "2.html"):
        (tmp_path / "site" / name).unlink()
    assert drawn({}) == []


def test_a_growing_crawl_draws_only_its_new_pages(drawn):
    assert (
        len(drawn({"0.warc.gz": warc(capture(f"http://a.example/{number}", html(str(number))) for number in range(6))}))
        == 6
    )
    assert drawn({"1.warc.gz": warc([capture("http://a.example/new", html("New"))])}) == ["http://a.example/new"]


def test_a_page_that_timed_out_is_all_that_a_rerun_draws(render, monkeypatch):
    files, draw, sources = {f"{number}.html": html(str(number)) for number in range(12)}, Renderer.draw, []

    def flaky(self, page, source):
        sources.append(page.source)
        if page.source == "3.html" and sources.count("3.html") == 1:
            raise PageError("timed out", transient=True)
        return draw(self, page, source)

    monkeypatch.setattr(Renderer, "draw", flaky)
    assert pages_of(render(files))["3.html"]["status"] == "failed"
    assert pages_of(render(files))["3.html"]["status"] == "ok"
    assert sources[12:] == ["3.html"]


def test_a_longer_timeout_draws_again_only_the_page_that_lost_its_scripts(render, monkeypatch):
    slow = "<script>for (const end = Date.now() + 3000; Date.now() < end; );</script>Text"
    files = {"slow.html": html(slow), "quick.html": html("Text")}
    assert read_json(render(files, "render.timeout=2") / "manifest.json")["counts"]["without_scripts"] == 1
    draw, sources = Renderer.draw, []
    monkeypatch.setattr(
        Renderer, "draw", lambda self, page, source: sources.append(page.source) or draw(self, page, source)
    )
    assert pages_of(render(files))["slow.html"]["detail"] == ""
    assert sources == ["slow.html"]


def test_unkept_tiles_give_the_same_vectors_and_prompts(cli, server, study, store, encyclopedia, tmp_path):
    pages = {path.name: path.read_bytes() for path in (encyclopedia / "test").iterdir()}
    others = {
        "blank.html": html(""),
        "wordless.html": html(block("red")),
        "long.png": image_file(noise(900, 1500)),
        "long.html": html(gap(2500)),
    }
    site = write_files(tmp_path / "site", pages | others)
    settings = [*study, f"corpus.path={site}", "systems=[pixel]", "k=2", "reader.png=true", *server.overrides]

    def outcome(*overrides):
        server.requests.clear()
        folder = cli("run", *settings, *overrides)
        vectors = [np.load(path).tolist() for path in sorted(cli("embed", *settings, *overrides).glob("*.npy"))]
        return (
            vectors,
            rows(folder / "hits.parquet"),
            rows(folder / "answers.parquet"),
            sorted(map(str, server.requests)),
        )

    assert outcome("tiles.keep=false") == outcome(f"store={tmp_path / 'kept'}")
    assert len(server.requests) == 6
    assert not list(store.rglob("*.tar"))
