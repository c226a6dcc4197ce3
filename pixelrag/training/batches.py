"""Which pairs each step trains on. A pure function of the step, so resuming needs no record of the data's position."""

import random
from collections.abc import Sequence

from pixelrag.training.pairs import Pair
from pixelrag.types import T


class Batches:
    """A batch never holds a page twice, since another question's positive counts as a negative.

    An epoch visits the pages in a fresh order, and each visit to a page takes its next question.
    """

    def __init__(self, pairs: Sequence[Pair], size: int, seed: int) -> None:
        self.seed = seed
        by_page: dict[str, list[Pair]] = {}
        for pair in _shuffled(sorted(pairs, key=lambda pair: pair.question_id), f"{seed}"):
            by_page.setdefault(pair.page_id, []).append(pair)
        self.pages = list(by_page.values())
        self.size = min(size, len(self.pages))

    def __getitem__(self, step: int) -> list[Pair]:
        epoch, position = divmod(step, len(self.pages) // self.size)
        pages = _shuffled(self.pages, f"{self.seed}/{epoch}")[position * self.size : (position + 1) * self.size]
        return [pairs[epoch % len(pairs)] for pairs in pages]


def _shuffled(items: Sequence[T], seed: str) -> list[T]:
    return random.Random(seed).sample(items, len(items))
