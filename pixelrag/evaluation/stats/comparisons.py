"""Whether one system is better than another: a paired test that swaps whole pages, and the interval that it implies."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from pixelrag.evaluation.results import Comparison, Interval

RESAMPLES = 10_000
CELLS_AT_ONCE = 2**22
ALPHA = 0.05
DIGITS = 12
"""Differences are rounded, so that sums which cancel are exactly 0."""

Values = Sequence[float | None]
Labels = Sequence[Hashable]


@dataclass(frozen=True)
class PairedTest:
    n: int
    difference: float
    interval: Interval
    p: float
    p_holm: float

    @property
    def established(self) -> bool:
        return self.p_holm < ALPHA


def compare(
    metric: str, values: Mapping[str, Values | Sequence[Values]], clusters: Labels, strata: Labels = ()
) -> list[Comparison]:
    """Every pair of systems that share a question. Holm's correction is over the pairs of this one metric.

    A system has a value for each question, or a row of them for each seed. Its seeds compete as their mean.
    """
    scores = {name: np.atleast_2d(np.array(rows, dtype=float)) for name, rows in values.items()}  # [seeds, questions]
    gaps = {(a, b): gap for a, b in combinations(scores, 2) if not np.isnan(gap := scores[a] - scores[b]).any(0).all()}
    tests, found = paired_tests([gap.mean(axis=0) for gap in gaps.values()], clusters, strata), []
    for ((a, b), gap), of_means in zip(gaps.items(), tests, strict=True):
        weights = _weights(~np.isnan(gap).any(axis=0), _numbered(strata if len(strata) else [0] * len(clusters)))
        test = over_seeds(of_means, np.average(np.nan_to_num(gap), 1, weights).tolist(), len(gaps))
        low, high = max(test.interval[0], -1.0), min(test.interval[1], 1.0)
        better, worse, interval = (a, b, (low, high)) if test.difference >= 0 else (b, a, (0 - high, 0 - low))
        size = abs(test.difference)
        found.append(Comparison(metric, better, worse, test.n, size, interval, test.p, test.p_holm, test.established))
    return found


def over_seeds(test: PairedTest, by_seed: Sequence[float], comparisons: int) -> PairedTest:
    """Many questions do not average away the luck of a seed, so its variance is added, with Satterthwaite's t."""
    (low, high), count = test.interval, len(by_seed)
    between = float(np.var(by_seed, ddof=1)) / count if count > 1 else 0.0
    if between < 1e-18:
        return test
    level = 1 - ALPHA / (2 * comparisons)
    variance = between + ((high - low) / 2 / float(ndtri(level))) ** 2
    freedom = (count - 1) * (variance / between) ** 2
    half = float(stdtrit(freedom, level)) * variance**0.5
    p = 2 * float(stdtr(freedom, -abs(test.difference) / variance**0.5))
    interval = min(low, test.difference - half), max(high, test.difference + half)
    return replace(test, interval=interval, p=max(test.p, p), p_holm=max(test.p_holm, min(p * comparisons, 1)))


def paired_tests(gaps: Sequence[NDArray[Any]], clusters: Labels, strata: Labels = ()) -> list[PairedTest]:
    """A gap has a difference from -1 to 1 for each question, or NaN where that does not count, which is not everywhere.

    An interval holds the differences that the test, corrected over these gaps, cannot reject. So it lacks 0 exactly if
    the difference is established. For one gap that is a 95% interval, and for more it is wider. With `strata`, such as
    each question's benchmark, every stratum weighs the same.
    """
    if not gaps:
        return []
    pages, layers = _numbered(clusters), _numbered(strata if len(strata) else [0] * len(clusters))
    counted = [~np.isnan(gap) for gap in gaps]
    weights = [_weights(counts, layers) for counts in counted]
    weighted = (weight * np.nan_to_num(gap) for weight, gap in zip(weights, gaps, strict=True))
    totals = np.stack([np.bincount(pages, gap) for gap in weighted], axis=1)
    sizes = np.stack([np.bincount(pages, weight) for weight in weights], axis=1)
    used = sizes.any(axis=1)
    lows, highs = _swap(totals[used], sizes[used])
    chances = ((((lows <= 0) & (highs >= 0)).sum(axis=0) + 1) / (RESAMPLES + 1)).tolist()
    corrected = holm(chances)
    established = [p for p, p_holm in zip(chances, corrected, strict=True) if p_holm < ALPHA]
    found = []
    for column, (p, p_holm) in enumerate(zip(chances, corrected, strict=True)):
        mean = float((totals[:, column].sum() / sizes[:, column].sum()).round(DIGITS)) or 0.0
        remaining = len(gaps) - sum(other < p for other in established)  # at the step of Holm's that decides this gap
        interval = _interval(lows[:, column], highs[:, column], mean, int((sizes[:, column] > 0).sum()), remaining)
        found.append(PairedTest(int(counted[column].sum()), mean, interval, p, p_holm))
    return found


def _weights(counted: NDArray[Any], layers: NDArray[Any]) -> NDArray[Any]:
    """For each question, such that those of every stratum add up to 1."""
    weights: NDArray[Any] = counted / np.maximum(np.bincount(layers, counted), 1)[layers]
    return weights


def _numbered(labels: Labels) -> NDArray[Any]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _swap(totals: NDArray[Any], sizes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """From [pages, pairs] to two of [resamples, pairs]: the lower and the higher mean of two random sets of pages.

    Swapping the systems on one set gives a result at least as far from a supposed difference as the real one, exactly
    if that difference lies between the two means. So the same swaps test every difference, and 0 among them.
    """
    generator, pages, lows, highs = np.random.default_rng(0), len(totals), [], []
    for start in range(0, RESAMPLES, step := max(CELLS_AT_ONCE // pages, 1)):
        swapped = generator.integers(0, 2, (min(step, RESAMPLES - start), pages), np.int8).astype(float)
        with np.errstate(invalid="ignore"):  # an empty set has no mean, and rejects nothing
            means = np.round([half @ totals / (half @ sizes) for half in (swapped, 1 - swapped)], DIGITS)
        lows.append(np.nan_to_num(means.min(axis=0), nan=-1))
        highs.append(np.nan_to_num(means.max(axis=0), nan=1))
    return np.concatenate(lows), np.concatenate(highs)


def _interval(lows: NDArray[Any], highs: NDArray[Any], mean: float, pages: int, gaps: int) -> Interval:
    """At the level of `ALPHA / gaps`."""
    rejecting = int((gaps * (np.arange(1, RESAMPLES + 2) / (RESAMPLES + 1)) < ALPHA).sum())
    low, high = (np.sort(lows)[rejecting - 1], np.sort(highs)[-rejecting]) if rejecting else (-1, 1)
    # Where few pages differ, swaps show too little spread. The rule of three bounds the share of pages that might.
    unseen = -math.log(ALPHA / gaps) / pages
    if low <= 0 or mean > unseen:
        low = min(low, mean - unseen)
    if high >= 0 or mean < -unseen:
        high = max(high, mean + unseen)
    return float(max(low, -1)), float(min(high, 1))


def holm(chances: Sequence[float]) -> list[float]:
    corrected, highest = [0.0] * len(chances), 0.0
    for rank, position in enumerate(sorted(range(len(chances)), key=chances.__getitem__)):
        corrected[position] = highest = max(highest, min((len(chances) - rank) * chances[position], 1))
    return corrected
