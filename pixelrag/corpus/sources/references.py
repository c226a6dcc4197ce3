"""Which local files a page or style sheet draws on."""

import html
import posixpath
import re
from urllib.parse import unquote

REFERENCE = re.compile(
    r"""<link\b[^<>]*?\bhref\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s"'<>]+))
      | \b(?:src|poster|data|background|xlink:href)\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s"'<>]+))
      | \burl\s*[(=]\s*["']?([^"'()<>]{1,1000})
      | @import\s+["']([^"'<>]{1,1000})""",
    re.IGNORECASE | re.VERBOSE,
)
SOURCE_SET = re.compile(r"""\bsrcset\s*=\s*["']([^"'<>]*)""", re.IGNORECASE)
MARKDOWN_IMAGE = re.compile(r"!\[[^\[\]]*\]\(\s*<?([^\s()<>]+)")
EXTERNAL = re.compile(r"//|[a-z][a-z\d+.-]*:", re.IGNORECASE)


def references(text: str, own_path: str) -> set[str]:
    """Paths under the corpus that the text embeds. A link is no reference: it leads to another document."""
    targets = [match[match.lastindex or 0] for match in REFERENCE.finditer(text)]
    targets += MARKDOWN_IMAGE.findall(text)
    targets += [part.split()[0] for value in SOURCE_SET.findall(text) for part in value.split(",") if part.strip()]
    local = (re.split(r"[?#]", html.unescape(target).strip())[0] for target in targets if not EXTERNAL.match(target))
    folder = posixpath.dirname(f"/{own_path}")
    return {posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/") for target in local if target}
