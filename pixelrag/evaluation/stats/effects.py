"""What a change does to a metric: a paired test over questions, for rates and for costs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pixelrag.evaluation.question_scores import COSTS
from pixelrag.evaluation.stats.comparisons import PairedTest, paired_tests

if TYPE_CHECKING:
    from pandas import Series


def paired_gaps(metric: str, gaps: Sequence["Series"], clusters: "Series") -> list[PairedTest]:
    """Each gap, and `clusters`, is indexed by question.

    The tests are corrected together, but for gaps that are 0 throughout. No swap could make those significant, so
    they would only widen the others' intervals.
    """
    columns, pages = [gap.reindex(clusters.index).to_numpy(float) for gap in gaps], clusters.tolist()
    peaks = [float(np.nanmax(np.abs(column))) for column in columns]
    scales = peaks if metric in COSTS else [1.0] * len(peaks)
    families = [[n for n, peak in enumerate(peaks) if peak], *([n] for n, peak in enumerate(peaks) if not peak)]
    found = {}
    for family in families:
        for n, test in zip(family, paired_tests([columns[n] / (scales[n] or 1) for n in family], pages), strict=True):
            low, high = (scales[n] * end or 0.0 for end in test.interval)
            found[n] = replace(test, difference=scales[n] * test.difference, interval=(low, high))
    return [found[n] for n in range(len(gaps))]
