"""Which local files a page or style sheet draws on."""

import html
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

VALUE = rb"""\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s"'<>]+))"""
# Separate patterns that start with a literal scan many times faster than one alternation that ignores case.
SINGLE = [
    re.compile(pattern)
    for pattern in (
        rb"<link\b[^<>]*?\bhref" + VALUE,
        *(name + VALUE for name in (b"src", b"poster", b"data", b"background", b"xlink:href")),
        rb"""url\s*[(=]\s*["']?([^"'()<>]{1,1000})""",
        rb"""@import\s+["']([^"'<>]{1,1000})""",
        rb"!\[[^\[\]]*\]\(\s*<?([^\s()<>]+)",  # Markdown
    )
]
SOURCE_SET = re.compile(b"srcset" + VALUE)
EXTERNAL = re.compile(r"//|[a-z][a-z\d+.-]*:", re.IGNORECASE)


def references(text: str, own_path: str) -> set[str]:
    """Paths under the corpus that the text embeds. A link is no reference: it leads to another document."""
    data = text.encode(errors="replace")
    lowered = data.lower()  # as bytes, so that positions carry over

    def values(pattern: re.Pattern[bytes]) -> Iterator[str]:
        for found in pattern.finditer(lowered):
            yield data[slice(*found.span(found.lastindex or 0))].decode(errors="replace")

    targets = {target for pattern in SINGLE for target in values(pattern)}
    targets |= {part.split()[0] for value in values(SOURCE_SET) for part in value.split(",") if part.strip()}
    local = (re.split(r"[?#]", html.unescape(target).strip())[0] for target in targets if not EXTERNAL.match(target))
    folder = posixpath.dirname(f"/{own_path}")
    return {posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/") for target in local if target}
