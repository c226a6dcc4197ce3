"""Comparing two texts of one page by their words."""

import re
from collections import Counter
from collections.abc import Sequence

WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
RUN = 3


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def words_lost(source: str, parsed: str) -> tuple[int, int]:
    """How many words the source has, and how many of them the parsed text lacks."""
    wanted = Counter(_words(source))
    return wanted.total(), (wanted - Counter(_words(parsed))).total()


def shared_runs(text: str, candidates: Sequence[str]) -> list[int]:
    """How many runs of three words each candidate shares with the text. A shorter text is one run."""
    length = max(min(len(_words(text)), RUN), 1)
    own = _runs(text, length)
    return [len(own & _runs(candidate, length)) for candidate in candidates]


def _runs(text: str, length: int) -> set[tuple[str, ...]]:
    words = _words(text)
    return set(zip(*(words[start:] for start in range(length)), strict=False))
