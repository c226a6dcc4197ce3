"""Comparing an answer with the accepted ones. Each score is the best over them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

ARTICLES = {"a", "an", "the"}
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
SILENT = re.compile(r"['\u2019]|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")  # apostrophes, and the dots in U.S.A
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character counts as a word
WORD = re.compile(rf"(?<![\w.])-?\d+(?:\.\d+)?(?![^\W{UNSPACED}]|\.\d)|[{UNSPACED}]|[^\s{UNSPACED}.-]+")


def words(text: str) -> list[str]:
    """Lower-case words without punctuation or articles. A number keeps its sign and decimal point: 1.5 is not 15."""
    text = THOUSANDS.sub("", unicodedata.normalize("NFKC", text).casefold()).replace("\u2212", "-")
    spaced = "".join(" " if unicodedata.category(c)[0] in "PS" and c not in ".-" else c for c in SILENT.sub("", text))
    found = WORD.findall(spaced)
    return [word for word in found if word not in ARTICLES] or found or text.split()


def exact_match(answer: str, accepted: Sequence[str]) -> bool:
    return any(words(answer) == words(gold) for gold in accepted)


def containment(answer: str, accepted: Sequence[str]) -> bool:
    """Whether an accepted answer appears as whole words, so that 8 is not found in 1984."""
    padded = f" {' '.join(words(answer))} "
    return any(f" {' '.join(words(gold))} " in padded for gold in accepted)


def token_f1(answer: str, accepted: Sequence[str]) -> float:
    given = Counter(words(answer))
    golds = [Counter(words(gold)) for gold in accepted]
    return max(2 * (given & gold).total() / max(given.total() + gold.total(), 1) for gold in golds)
