"""Finding the words of an answer in the evidence that it came from."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from pixelrag.corpus.rendering.drawing import Word
from pixelrag.qa.grading.matching import final_answer
from pixelrag.qa.grading.normalisation import words

NEARBY = 15
COMMON = frozenset("a an and are as at by for from in is it no not of on or that the to was were with yes".split())  # noqa: SIM905


def supporting(answer: str, question: str, evidence: Sequence[str]) -> range:
    """The positions of the run of words that has most of what the answer adds to the question.

    Of equal runs, the one with most of the question's words near it. Empty unless it has over half of what was
    added, and every number in that.
    """
    asked = {*words(question)} - COMMON
    said = words(final_answer(answer), keep_articles=True)
    added = {*said} - asked - COMMON or {*said} - COMMON
    places, tokens = list[int](), list[str]()
    for place, shown in enumerate(evidence):
        tokens += (found := words(shown, keep_articles=True))
        places += [place] * len(found)

    def merit(run: range) -> tuple[int, int]:
        near = tokens[max(run.start - NEARBY, 0) : run.stop + NEARBY]
        return len(added.intersection(tokens[run.start : run.stop])), len(asked.intersection(near))

    best = max(_runs(said, tokens, added), key=merit, default=None)
    missing = added.difference(tokens[best.start : best.stop]) if best else added
    if best is None or 2 * len(missing) >= len(added) or any(word[-1].isdigit() for word in missing):
        return range(0)
    return range(places[best.start], places[best.stop - 1] + 1)


def _runs(said: list[str], tokens: list[str], added: set[str]) -> Iterator[range]:
    """From each new word, as far as the evidence goes on as the answer does."""
    for start in (start for start, token in enumerate(tokens) if token in added):
        following = tokens[start : start + len(said)]
        matched = SequenceMatcher(None, said, following, autojunk=False).get_matching_blocks()
        size = next((block.size for block in matched if block.b == 0), 0) or 1
        yield range(start, start + max(place for place in range(size) if following[place] in added) + 1)


def line_boxes(found: Sequence[Word]) -> tuple[tuple[int, int, int, int], ...]:
    lines: list[tuple[int, int, int, int]] = []
    for left, top, right, bottom in (word.box for word in found):
        if lines and lines[-1][1] <= (top + bottom) / 2 <= lines[-1][3]:
            last = lines.pop()
            left, top, right, bottom = min(left, last[0]), min(top, last[1]), max(right, last[2]), max(bottom, last[3])
        lines.append((left, top, right, bottom))
    return tuple(lines)
