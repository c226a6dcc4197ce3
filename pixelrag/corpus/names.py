"""When two ways of naming a page mean the same one. Never by substring: Paris is not Paris Hilton."""

import html
import re
import unicodedata
from collections.abc import Collection, Iterable
from urllib.parse import parse_qs, unquote

from pixelrag.corpus.pages import Page, PageName

URL = re.compile(r"(?:https?:)?//(?:www\.)?(?P<host>[^/?#]+)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?", re.IGNORECASE)


def wiki_title(name: str) -> str | None:
    """The article that a MediaWiki URL names."""
    url = URL.match(html.unescape(name))
    if url is None:
        return None
    titles = parse_qs(url["query"] or "").get("title")
    if titles and url["path"].endswith(("/index.php", "/wiki/")):
        return titles[0]
    return unquote(url["path"].removeprefix("/wiki/")) if url["path"].startswith("/wiki/") else None


def normalise(name: str) -> str:
    """Drops what never tells pages apart: scheme, fragment, escapes, and underscores for spaces."""
    if url := URL.match(name):
        name = url["host"].lower() + unquote(url["path"]).rstrip("/") + (f"?{url['query']}" if url["query"] else "")
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split())


def match_pages(names: Collection[str], pages: Iterable[Page]) -> dict[str, list[PageName]]:
    """Finds each name among the pages' paths, URLs and titles. Letter case counts only where it has to."""
    spellings = {name: [normalise(form) for form in (name, wiki_title(name)) if form] for name in names}
    wanted = {form.casefold() for forms in spellings.values() for form in forms}
    exact: dict[str, list[PageName]] = {}
    caseless: dict[str, list[PageName]] = {}
    for page in pages:
        stem = re.sub(r"\.\w+(\.gz)?$", "", page.source)
        for alias in {normalise(form) for form in (page.source, stem, page.url, page.title) if form}:
            if alias.casefold() in wanted:
                exact.setdefault(alias, []).append(page.name)
                caseless.setdefault(alias.casefold(), []).append(page.name)
    found = {}
    for name, forms in spellings.items():
        candidates = [exact.get(form) for form in forms] + [caseless.get(form.casefold()) for form in forms]
        if ids := next(filter(None, candidates), None):
            found[name] = list(dict.fromkeys(ids))
    return found
