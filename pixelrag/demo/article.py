"""Inventing one article, and a question for each kind of evidence in it."""

import random
from dataclasses import dataclass
from typing import Any

from pixelrag.demo.topics import FILLER, Topic

ONSETS = ("b", "br", "d", "dr", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "st", "t", "th", "v", "z")
ENDINGS = ("n", "l", "r", "s", "th", "m", "nd", "x")


class Inventor(random.Random):
    """Never gives a name twice, so that no question fits two articles."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._used: set[str] = set()

    def name(self) -> str:
        while True:
            syllables = [self.choice(ONSETS) + self.choice("aeiou") for _ in range(self.choice((2, 2, 3)))]
            name = ("".join(syllables) + self.choice(ENDINGS)).capitalize()
            if name not in self._used:
                self._used.add(name)
                return name

    def fill(self, template: str, **given: str) -> str:
        numbers = {"year": self.randint(1710, 1960), "small": self.randint(3, 14), "number": self.randint(120, 980)}
        return template.format(word=self.name(), place=self.name(), **numbers, **given)

    def paragraph(self, *sentences: str) -> str:
        written = [*sentences, *(self.fill(sentence) for sentence in self.sample(FILLER, self.randint(2, 4)))]
        self.shuffle(written)
        return " ".join(written)


@dataclass(frozen=True)
class Article:
    title: str
    fields: dict[str, Any]
    """What the page's template shows."""
    questions: list[tuple[str, str, str]]
    """The kind of evidence, the question and its answer."""


def invent_article(topic: Topic, chance: Inventor) -> Article:
    title = topic.title.format(name=chance.name())
    person = f"{chance.name()} {chance.name()}"
    facts = [(label, chance.fill(value), question) for label, value, question in topic.facts]
    heading, counted, groups, columns = topic.table
    years = range(start := chance.randint(1965, 2010), start + 5)
    numbers = iter(chance.sample(range(101, 990), 5 * len(years)))
    rows = {year: [next(numbers) for _ in range(4)] for year in years}
    bars = {year: next(numbers) for year in years}
    sections = ["history", "table", "chart"]
    chance.shuffle(sections)
    fields = {
        "title": title,
        "topic": topic,
        "lead": f"{chance.fill(topic.lead, title=title)} {chance.paragraph()}",
        "facts": [(label, value) for label, value, _ in facts],
        "history": [chance.paragraph(topic.history[0].format(person=person)), chance.paragraph()],
        "rows": rows,
        "bars": bars,
        "asides": [chance.paragraph(), chance.paragraph()],
        "sections": sections,
    }
    _, fact, fact_question = chance.choice(facts)
    year, cell, bar = chance.choice(years), chance.randrange(4), chance.choice(years)
    place = f"{columns[cell % 2]} under {groups[cell // 2].lower()}"
    questions = [
        ("prose", topic.history[1].format(title=title), person),
        ("infobox", fact_question.format(title=title), fact),
        (
            "table",
            f"In the {heading.lower()} figures of {title} for {year}, how many {counted} are given for {place}?",
            str(rows[year][cell]),
        ),
        ("chart", f"What was the number of {topic.chart} for {title} in {bar}?", str(bars[bar])),
    ]
    return Article(title, fields, questions)
