"""Statements that cite their sources. Summaries are made of them, and so are the points of an answer."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from pixelrag.models.chat.base import Prompt, Reply
from pixelrag.models.chat.session import Session
from pixelrag.retrieval.graph.replies import ask_for_json

if TYPE_CHECKING:
    from pixelrag.models.chat.base import Piece

MOST_CITED = 10


class Finding(NamedTuple):
    text: "Piece"
    """The sources of a first summary are the units themselves, so this may be a tile's picture."""
    unit_ids: Sequence[str]
    score: float = 0


class _WrittenFinding(BaseModel, defer_build=True):
    text: str = Field(min_length=1)
    sources: list[int] = Field(min_length=1)
    score: float = Field(ge=0, le=100)

    @field_validator("sources")
    @classmethod
    def _were_shown(cls, sources: list[int], info: ValidationInfo) -> list[int]:
        if info.context and (unknown := [number for number in sources if not 1 <= number <= info.context["shown"]]):
            raise ValueError(f"there is no source {unknown[0]}")
        return sources


class _Findings(BaseModel, defer_build=True):
    findings: list[_WrittenFinding]


def numbered(findings: Sequence[Finding]) -> "list[Piece]":
    return [piece for number, finding in enumerate(findings, 1) for piece in (f"[{number}] ", finding.text, "\n\n")]


def write_findings(session: Session, sources: Sequence[Finding], request: str, replies: list[Reply]) -> list[Finding]:
    """The highest score first, each citing the units behind its sources. Raises ChatError."""
    prompt = Prompt.joined("", [*numbered(sources), request])
    written = ask_for_json(session, prompt, _Findings, replies, shown=len(sources)).findings
    found = [
        Finding(finding.text, _cited([sources[number - 1] for number in finding.sources]), finding.score)
        for finding in written
    ]
    return sorted(found, key=lambda finding: -finding.score)


def _cited(sources: Sequence[Finding]) -> list[str]:
    """One from each source in turn, so that the limit leaves none out before another has two."""
    turns = chain.from_iterable(zip_longest(*(source.unit_ids for source in sources)))
    return list(dict.fromkeys(filter(None, turns)))[:MOST_CITED]
