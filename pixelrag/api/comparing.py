"""Runs against the first of them: the settings that differ, paired tests, and the questions that flipped."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pixelrag.api.runs import StoredRun
from pixelrag.config.changes import as_overrides
from pixelrag.evaluation.question_scores import COSTS, QUESTION, metrics_of, read_question_scores
from pixelrag.evaluation.question_tables import ANSWERS
from pixelrag.evaluation.results import Interval
from pixelrag.evaluation.stats.effects import paired_gaps
from pixelrag.types import UserError, without_seed

if TYPE_CHECKING:
    from pandas import DataFrame

EVERY_METRIC = "all"


@dataclass(frozen=True)
class Side:
    run: StoredRun
    system: str | None = None
    """If only one of its systems is meant."""

    def __post_init__(self) -> None:
        if self.system is not None:
            require(self.system, list(self.run.results.systems), f"The run {self.run.key} has no system")

    @property
    def systems(self) -> list[str]:
        return [self.system] if self.system else list(self.run.results.systems)

    @property
    def label(self) -> str:
        return (as_overrides(self.run.point) or self.run.name) + (f", {self.system}" if self.system else "")

    @cached_property
    def scores(self) -> dict[str, "DataFrame"]:
        every = read_question_scores(self.run.folder)
        return {name: every[every.system == name].set_index(QUESTION) for name in self.systems}

    @cached_property
    def answers(self) -> dict[tuple[str, str], str]:
        """By system and question id."""
        import pyarrow.parquet as pq

        rows = pq.read_table(self.run.folder / ANSWERS, columns=["system", "question_id", "answer"]).to_pylist()
        return {(row["system"], row["question_id"]): row["answer"] for row in rows}


@dataclass(frozen=True)
class Flip:
    question_id: str
    question: str
    before: float
    after: float
    answer_before: str | None
    answer_after: str | None


@dataclass(frozen=True)
class Difference:
    """Of one run's system from the first run's, on the questions that count for both."""

    side: int
    """Its place among the runs. The first is 0."""
    baseline_system: str
    system: str
    metric: str
    n: int
    before: float
    after: float
    difference: float
    interval: Interval
    p: float
    p_holm: float
    established: bool
    gained: list[Flip]
    lost: list[Flip]
    """The largest changes first. Costs have none."""


def require(name: str, known: Sequence[str], lacking: str) -> None:
    if name not in known:
        hint = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(name, known, n=1))
        raise UserError(f"{lacking} {name}. {hint}Choose from: {', '.join(known)}.")


def differing_settings(sides: Sequence[Side]) -> dict[str, list[Any]]:
    """A system's own settings count only where it is in several runs."""
    settings = [side.run.settings | side.run.point for side in sides if side.run.settings]
    found = {}
    for key in dict.fromkeys(key for each in settings for key in each):
        having = settings
        if key.startswith("system."):
            prefix = ".".join(key.split(".")[:2])
            having = [each for each in settings if f"{prefix}.units" in each]
        if any(each.get(key) != having[0].get(key) for each in having):
            found[key] = [(side.run.settings | side.run.point).get(key) for side in sides]
    return found


def differences(sides: Sequence[Side], metrics: Sequence[str] = (), systems: Sequence[str] = ()) -> list[Difference]:
    """Holm's correction is over the comparisons of each metric."""
    import pandas as pd

    first = sides[0]
    for name in systems:
        known = (name for side in sides for system in side.systems for name in (without_seed(system), system))
        require(name, list(dict.fromkeys(known)), "These runs have no system")
    pairs = [
        (place, a, b)
        for place, side in enumerate(sides[1:], 1)
        for a, b in _matched(first, side)
        if not systems or {a, b, without_seed(a), without_seed(b)} & {*systems}
    ]
    pages = pd.concat([frame.cluster for frame in first.scores.values()])
    pages, found = pages[~pages.index.duplicated()], []
    for metric in _chosen(sides, metrics):
        paired: dict[tuple[int, str, str], DataFrame] = {}
        for place, a, b in pairs:
            before, after = first.scores[a].get(metric), sides[place].scores[b].get(metric)
            if before is not None and after is not None:
                both = pd.concat({"before": before, "after": after}, axis=1, join="inner").dropna()
                paired |= {(place, a, b): both} if len(both) else {}
        tests = paired_gaps(metric, [both.after - both.before for both in paired.values()], pages)
        for ((place, a, b), both), test in zip(paired.items(), tests, strict=True):
            flips = [] if metric in COSTS else _flips(both, (first, a), (sides[place], b))
            gained, lost = ([flip for flip in flips if (flip.after > flip.before) == up] for up in (True, False))
            means = {"before": float(both.before.mean()), "after": float(both.after.mean())}
            facts: dict[str, Any] = asdict(test) | means
            facts |= {"established": test.established, "gained": gained, "lost": lost}
            found.append(Difference(place, a, b, metric, **facts))
    return found


def _matched(first: Side, other: Side) -> list[tuple[str, str]]:
    """Systems go by name, unless one side names a single system, or both have just one."""
    if first.system or other.system or len(first.systems) == len(other.systems) == 1:
        return [(a, b) for a in first.systems for b in other.systems]
    if common := [(name, name) for name in first.systems if name in other.systems]:
        return common
    raise UserError(
        f"{first.run.key} and {other.run.key} have no system in common. Name one of each, as in "
        f"{first.run.key[:8]}:{first.systems[0]} {other.run.key[:8]}:{other.systems[0]}."
    )


def _chosen(sides: Sequence[Side], asked: Sequence[str]) -> list[str]:
    ours, *others = ([name for frame in side.scores.values() for name in metrics_of(frame)] for side in sides)
    shared = [name for name in dict.fromkeys(ours) if any(name in theirs for theirs in others)]
    if EVERY_METRIC in asked:
        return shared
    for name in asked:
        require(name, shared, "These runs do not share, question by question, the metric")
    k = sides[0].run.results.k
    k = k if f"recall@{k}" in shared else 3
    usual = ("accuracy", f"recall@{k}", f"evidence_recall@{k}", "input_tokens")
    return list(dict.fromkeys(asked)) or [name for name in usual if name in shared]


def _flips(both: "DataFrame", *compared: tuple[Side, str]) -> list[Flip]:
    rows = zip(both.index, both.before, both.after, strict=True)
    flips = [
        Flip(name, question, before, after, *(side.answers.get((system, name)) for side, system in compared))
        for (name, question), before, after in rows
        if before != after
    ]
    return sorted(flips, key=lambda flip: -abs(flip.after - flip.before))
