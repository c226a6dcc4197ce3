"""Comparing an answer with the accepted ones. Each score is the best over them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

ARTICLES = {"a", "an", "the"}
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
SILENT = re.compile(r"['\u2019]|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")  # apostrophes, and the dots in U.S.A
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character counts as a word
WORD = re.compile(rf"(?<![\w.])-?\d*\.?\d+(?![^\W{UNSPACED}]|\.\d)|[{UNSPACED}]|[^\s{UNSPACED}.+#-]+(?:[+#]+(?!\w))?")
DECIMAL = re.compile(r"(-?)(\d*)\.(\d+)")


def words(text: str, *, keep_articles: bool = False) -> list[str]:
    """Lower-case words without punctuation or articles, keeping what tells answers apart: 1.5, -5, C++, hepatitis A."""
    text = THOUSANDS.sub("", unicodedata.normalize("NFKC", text).casefold()).replace("\u2212", "-")
    spaced = "".join(" " if unicodedata.category(c)[0] in "PS" and c not in ".-+#" else c for c in SILENT.sub("", text))
    found = [_canonical(word) for word in WORD.findall(spaced)]
    return [word for word in found[:-1] if keep_articles or word not in ARTICLES] + found[-1:] or text.split()


def _canonical(word: str) -> str:
    number = DECIMAL.fullmatch(word)
    return f"{number[1]}{number[2] or 0}.{number[3]}".rstrip("0").rstrip(".") if number else word


def exact_match(answer: str, accepted: Sequence[str]) -> bool:
    return any(words(answer) == words(gold) for gold in accepted)


def containment(answer: str, accepted: Sequence[str]) -> bool:
    """Whether an accepted answer appears as whole words, so that 8 is not found in 1984."""
    forms = [f" {' '.join(words(answer, keep_articles=keep))} " for keep in (False, True)]
    return any(f" {' '.join(words(gold))} " in form for gold in accepted for form in forms)


def token_f1(answer: str, accepted: Sequence[str]) -> float:
    given = Counter(words(answer))
    golds = [Counter(words(gold)) for gold in accepted]
    return max(2 * (given & gold).total() / max(given.total() + gold.total(), 1) for gold in golds)
