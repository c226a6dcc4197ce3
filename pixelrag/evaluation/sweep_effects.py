"""Which of a sweep's settings matter. Each value is set against the first, with everything else held equal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from pixelrag.evaluation.question_scores import COSTS, QUESTION, metrics_of, read_question_scores
from pixelrag.evaluation.results import Effect
from pixelrag.evaluation.stats.seeds import Repeat

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SEED = "seed"

Place = tuple[Path, str]


@dataclass(frozen=True)
class Trial:
    """One system at one point, under one seed."""

    settings: Mapping[str, str]
    folder: Path
    system: str
    """As that run names it."""
    repeat: Repeat

    @property
    def place(self) -> Place:
        return self.folder, self.system

    def agrees_with(self, other: "Trial", measure: str) -> bool:
        """Equal scores may be chance, so they must also come from the same hits or answers."""
        ours, theirs = (trial.repeat.numbers.get(measure) for trial in (self, other))
        return None in (ours, theirs) or (
            ours == theirs and self.repeat.sources[measure] == other.repeat.sources[measure]
        )


Pairs = list[tuple[Trial, Trial]]


@dataclass(frozen=True)
class _Gap:
    change: tuple[str, str, str, str]
    """The setting, its first value, another, and the system."""
    by_question: "Series"
    by_seed: list[float]


def changes(trials: Sequence[Trial], key: str) -> dict[tuple[str, str], Pairs]:
    """By the key's first value and another: the trials that differ in nothing else."""
    first, *others = dict.fromkeys(trial.settings[key] for trial in trials)
    cells: dict[tuple[str, ...], dict[str, Trial]] = {}
    for trial in trials:
        rest = tuple(value for name, value in trial.settings.items() if name != key)
        cells.setdefault(rest, {})[trial.settings[key]] = trial
    return {
        (first, other): [(cell[first], cell[other]) for cell in cells.values() if first in cell and other in cell]
        for other in others
    }


def unaffected_by(trials: Sequence[Trial], measures: Sequence[str]) -> list[str]:
    """The swept keys that change nothing for this system, as tiles do not for BM25."""
    return [
        key
        for key in trials[0].settings
        if key != SEED
        and (found := changes(trials, key))
        and all(
            pairs and all(a.agrees_with(b, name) for a, b in pairs for name in measures) for pairs in found.values()
        )
    ]


def effects(systems: Mapping[str, Sequence[Trial]]) -> list[Effect]:
    import pandas as pd

    from pixelrag.evaluation.stats.comparisons import over_seeds
    from pixelrag.evaluation.stats.effects import paired_gaps

    gaps: dict[str, list[_Gap]] = {}
    clusters = []
    for system, trials in systems.items():  # one system's questions are in memory at a time
        places = dict.fromkeys(trial.place for trial in trials)
        scores = {place: read_question_scores(*place).set_index(QUESTION) for place in places}
        pages = pd.concat([frame.cluster for frame in scores.values()])
        clusters.append(pages[~pages.index.duplicated()])
        for metric, gap in _gaps(system, trials, scores):
            gaps.setdefault(metric, []).append(gap)
    pages, found = pd.concat(clusters), []
    for metric, listed in gaps.items():
        tests = paired_gaps(metric, [gap.by_question for gap in listed], pages[~pages.index.duplicated()])
        differing = sum(bool(gap.by_question.abs().max()) for gap in listed)
        for gap, of_means in zip(listed, tests, strict=True):
            test = over_seeds(of_means, gap.by_seed, max(differing, 1))
            low, high = test.interval
            interval = (low, high) if metric in COSTS else (max(low, -1), min(high, 1))
            found.append(Effect(*gap.change, metric, test.n, test.difference, interval, test.established))
    return found


def _gaps(system: str, trials: Sequence[Trial], scores: Mapping[Place, "DataFrame"]) -> Iterator[tuple[str, _Gap]]:
    """Without the metrics that a change cannot reach, and the changes that leave no question in common."""
    import pandas as pd

    measured = {place: metrics_of(frame) for place, frame in scores.items()}
    for key in (key for key in trials[0].settings if key != SEED):
        for (first, other), pairs in changes(trials, key).items():
            for metric in dict.fromkeys(name for a, _ in pairs for name in measured[a.place]):
                both = [(a, b) for a, b in pairs if metric in measured[a.place] and metric in measured[b.place]]
                if all(a.agrees_with(b, metric) for a, b in both):
                    continue
                cells = [scores[b.place][metric] - scores[a.place][metric] for a, b in both]
                seeds: dict[str, list[float]] = {}
                for (trial, _), cell in zip(both, cells, strict=True):
                    if cell.notna().any():
                        seeds.setdefault(trial.settings.get(SEED, ""), []).append(cell.mean())
                if seeds:
                    by_seed = list(map(fmean, seeds.values()))
                    yield metric, _Gap((key, first, other, system), pd.concat(cells, axis=1).mean(axis=1), by_seed)
