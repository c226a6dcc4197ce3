from playwright.sync_api import sync_playwright

from pixelrag.corpus.rendering.chromium import find_browser
from tests.helpers import html, noise, write_files, write_jsonl

MARKUP = "<b id=injected>$x$ & </pre>{{ 7 }}"


def test_the_report_works_offline_in_a_browser_and_keeps_text_as_text(cli, server, tmp_path):
    escaped = MARKUP.replace("&", "&amp;").replace("<", "&lt;")
    site = write_files(tmp_path / "site", {"a.html": html(f"<p>Harbour {escaped}</p>", f"<title>{escaped}</title>")})
    noise(80, 60).save(tmp_path / "photo.png")
    question = {
        "question": f"Harbour {MARKUP}",
        "answer": MARKUP,
        "page": "a.html",
        "evidence": MARKUP,
        "image": "photo.png",
    }
    questions = write_jsonl(tmp_path / "q.jsonl", [question])
    server.script = lambda request: MARKUP
    folder = cli(
        "run", "models=tiny", f"corpus.path={site}", f"questions.path={questions}", f"title={MARKUP}", *server.overrides
    )

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_browser()).new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert len(requests) == 1
        assert page.locator("#injected").count() == 0
        assert page.locator("h1").inner_text() == MARKUP
        assert page.locator("#results tbody th").all_inner_texts() == ["none", "text", "bm25", "pixel"]
        assert page.locator("p.right").all_inner_texts() == [f"Right: {MARKUP}"] * 4
        assert page.locator("figure pre").count() == 2
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert "875×1024 as sent" in page.locator("body").inner_text()
