"""The language of `where`: checking a filter against the fields that there are, and testing values by it."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import translate
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple, Self

from pixelrag.api.metadata import FLAGS, ISO_DATE, NUMBER, plain, plain_text
from pixelrag.qa.questions.columns import column_name
from pixelrag.types import UserError

RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = ("eq", "ne", "in", "nin", *RANGES)
MOST_TESTS = 64
"""Conditions, groups and wildcard patterns in one filter. Each is a pass over the documents."""
LOCAL_NOTATION = re.compile(r"\d+([-/]\d+){2}|(?=.*[^-+\d])[-+]?[$€£]? ?\d+([.,' \u202f]\d+)*( ?[%€])?")
"""Such as 1,234, 12% and 01/02/2024, whose meaning depends on the country."""


class Field(NamedTuple):
    holds: Literal["numbers", "dates", "text"] = "text"
    example: str = ""
    """Of text: a value that keeps the field from holding numbers or dates."""
    choices: Collection[str] = ()
    """All the values that it can have, if those are known."""

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        texts = dict.fromkeys(map(_text, _flat(values)))
        if all(map(NUMBER.fullmatch, texts)):
            return cls("numbers")
        if all(map(ISO_DATE.fullmatch, texts)):
            return cls("dates")
        odd = [text for text in texts if not (NUMBER.fullmatch(text) or ISO_DATE.fullmatch(text))]
        return cls("text", next(filter(LOCAL_NOTATION.fullmatch, odd), odd[0] if odd else ""))


@dataclass(frozen=True)
class Condition:
    field: str
    operator: str
    """`in`, or one of `RANGES`."""
    texts: frozenset[str] = frozenset()
    patterns: tuple[str, ...] = ()
    numbers: frozenset[float] = frozenset()
    periods: tuple[str, ...] = ()
    """ISO dates, or their years or months."""

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(translate(pattern.replace("[", "[[]")) for pattern in self.patterns) or "(?!)")

    def admits(self, value: Any) -> bool:
        """A list is admitted if any of its items is."""
        if value is None or isinstance(value, list):
            return any(map(self.admits, value or ()))
        text = _text(value)
        number = _number(text) if self.numbers else None
        if compare := RANGES.get(self.operator):
            if self.periods:
                return compare(text[: len(self.periods[0])], self.periods[0])
            return number is not None and compare(number, min(self.numbers))
        return (
            text in self.texts
            or number in self.numbers
            or text.startswith(self.periods)
            or bool(self._pattern.match(text))
        )


@dataclass(frozen=True)
class Where:
    """A filter that has been checked."""

    joined_by: Literal["and", "or", "nor"]
    parts: "tuple[Where | Condition, ...]"

    def mask(self, test: Callable[[Condition], Any]) -> Any:
        """From the array of flags that each condition gives."""
        masks = (part.mask(test) if isinstance(part, Where) else test(part) for part in self.parts)
        joined = reduce(operator.and_ if self.joined_by == "and" else operator.or_, masks)
        return ~joined if self.joined_by == "nor" else joined


def both(first: Where | None, second: Where | None) -> Where | None:
    return Where("and", (first, second)) if first and second else first or second


def parse_where(given: object, fields: Mapping[str, Field]) -> Where | None:
    """None if it admits everything."""
    return None if given is None or given == {} else _Parser(fields).group(given)


class _Parser:
    def __init__(self, fields: Mapping[str, Field]) -> None:
        self.fields, self.tests = fields, 0

    def count(self, tests: int) -> None:
        self.tests += tests
        if self.tests > MOST_TESTS:
            raise UserError(
                f"where has over {MOST_TESTS} conditions and patterns. A list of plain values counts as one."
            )

    def group(self, given: object) -> Where:
        self.count(1)
        if not isinstance(given, Mapping) or not given:
            raise UserError(f'where takes fields with their values, as in {{"source": "news/*"}}, not {given!r:.80}.')
        return Where("and", tuple(part for name, value in given.items() for part in self.entry(str(name), value)))

    def entry(self, name: str, value: Any) -> Iterator[Where | Condition]:
        if (field := column_name(name)) not in self.fields and (join := name.removeprefix("$")) in ("and", "or"):
            if not isinstance(value, list | tuple) or not value:
                raise UserError(f"where: {name} takes a list of filters.")
            yield Where("and" if join == "and" else "or", tuple(map(self.group, value)))
        elif field not in self.fields:
            raise UserError(
                f"where: there is no field named {name[:80]}.{_suggestion(field, self.fields)} The fields are: "
                f"{', '.join(self.fields)}. Your own come from a table, given as metadata=FILE."
            )
        elif not isinstance(value, Mapping):
            yield self.condition(field, "in", value, wildcards=True)
        elif not value:
            raise UserError(f"where: {field} needs a value, or one of the operators {', '.join(OPERATORS)}.")
        else:
            yield from (self.operation(field, str(key), operand) for key, operand in value.items())

    def operation(self, field: str, name: str, value: Any) -> Where | Condition:
        if (known := name.removeprefix("$")) not in OPERATORS:
            raise UserError(f"where: {field} has the operator {name[:80]}. Choose from: {', '.join(OPERATORS)}.")
        # `eq` is the way to a value that has a * or a ? in it, as URLs do.
        condition = self.condition(field, known if known in RANGES else "in", value, wildcards=known != "eq")
        return Where("nor", (condition,)) if known in ("ne", "nin") else condition

    def condition(self, name: str, test: str, given: Any, *, wildcards: bool) -> Condition:
        field, values = self.fields[name], plain(given) if _is_flat(given) else None
        if values is None or (test in RANGES and isinstance(values, list)):
            wanted = "one number or date" if test in RANGES else "text, a number, a date or a list of them"
            raise UserError(f"where: {name} takes {wanted}, not {given!r:.80}.")
        values = values if isinstance(values, list) else [values]
        texts = list(map(_text, values))
        patterns = [text for text in texts if wildcards and test == "in" and ("*" in text or "?" in text)]
        self.count(1 + len(patterns))
        exact = {text: value for text, value in zip(texts, values, strict=True) if text not in patterns}
        if field.holds == "dates":
            periods = tuple(text.replace(" ", "T", 1) for text in exact)
            if odd := [text for text in periods if not ISO_DATE.fullmatch(text)]:
                raise UserError(f"where: {name} takes a date such as 2024, 2024-03 or 2024-03-31, not {odd[0]!r:.80}.")
            return Condition(name, test, patterns=tuple(patterns), periods=periods)
        if test in RANGES:
            if field.holds == "text":
                example = f", such as {field.example!r:.80}" if field.example else ""
                raise UserError(
                    f"where: {test} compares numbers or dates, and {name} holds text{example}. "
                    "Write numbers as 1234.5 and dates as 2024-03-31."
                )
            if (bound := _number(texts[0])) is None:
                raise UserError(f"where: {name} holds numbers, so it cannot be compared with {texts[0]!r:.80}.")
            return Condition(name, test, numbers=frozenset([bound]))
        numbers = frozenset(value for value in exact.values() if type(value) in (int, float))
        if field.holds == "numbers" and wildcards:
            numbers = frozenset(number for number in map(_number, exact) if number is not None)
        if (numbers or any(map(ISO_DATE.fullmatch, exact))) and LOCAL_NOTATION.fullmatch(field.example):
            raise UserError(
                f"where: {name} holds {field.example!r}, which is read as text. Write numbers as 1234.5 and dates as "
                "2024-03-31 there, or ask for that very text."
            )
        if odd := [text for text in exact if field.choices and text not in field.choices]:
            raise UserError(f"where: there is no {name} named {odd[0]:.80}. Choose from: {', '.join(field.choices)}.")
        flags = {text.lower() for text in exact if text.lower() in FLAGS}
        return Condition(name, test, frozenset(exact.keys() | flags), tuple(patterns), numbers)


def _suggestion(name: str, names: Collection[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in get_close_matches(name[:80], names, 1))


def _is_flat(given: Any) -> bool:
    items = given if isinstance(given, list | tuple) else [given]
    return not any(isinstance(item, Mapping | list | tuple) for item in items)


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    """A document's value is spelt as a filter's is, or one with a no-break space could never be asked for."""
    return str(value).lower() if isinstance(value, bool) else plain_text(str(value))


def _number(text: str) -> float | None:
    """A long id would lose its last digits as a float."""
    return None if not NUMBER.fullmatch(text) else int(text) if text.lstrip("+-").isdecimal() else float(text)
