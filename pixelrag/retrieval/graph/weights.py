"""From the pairs of nodes that are joined to weighted edges, one in each direction."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixelrag.retrieval.graph.keys import Numbers
from pixelrag.retrieval.graph.storage import EDGE, write_edges

SUBJECT, SHORT_SUBJECT, PART, LINK, MENTION = range(5)
"""How a unit is joined to an entity. The lowest that applies is kept. Higher numbers are a model's relations."""
RELATIONS = (
    *("is about", "is the subject of"),
    *("is about", "is the subject of"),
    *("is part of", "has the part"),
    *("links to", "is linked from"),
    *("mentions", "is mentioned in"),
)
"""For each of those kinds, the label of the edge from the unit, and of the edge back."""
SUBJECT_SHARE = 0.8
"""Of what an entity passes on, the share for the documents that are about it. The rest goes to its other neighbours."""
STRENGTHS = np.array([1, 0.25, 1, 1, 1, 1], np.float32)
"""By kind of pair. `Mercury` is more likely the page of that very title than `Mercury (planet)`."""
BLOCK_EDGES, MOST_BLOCKS = 1_000_000, 128


class Pairs(NamedTuple):
    """Each is int32 [pairs]. No two nodes are joined twice."""

    first: Any
    second: Any
    kind: Any


def specificity(degrees: Any, units: int) -> Any:
    """Inverse document frequency, scaled so that an entity with one neighbour has 1."""
    return np.log1p(units / np.maximum(degrees, 1)) / np.log1p(units)


def write_weighted(folder: Path, pairs: Sequence[Pairs], units: int, nodes: int, relations: Sequence[str] = ()) -> int:
    """Returns the number of edges. It works through ranges of nodes, so it holds little more than the pairs."""
    degrees = np.zeros(nodes, np.int64)
    for some in pairs:
        np.add.at(degrees, some.first, 1)
        np.add.at(degrees, some.second, 1)
    starts = np.concatenate([[0], degrees.cumsum()])
    names = [*RELATIONS, *(name for relation in relations for name in (relation, f"{relation} (reversed)"))]
    write_edges(folder, starts, _blocks(pairs, starts, specificity(degrees, units), units), names)
    return int(starts[-1])


def _blocks(pairs: Sequence[Pairs], starts: Numbers, specific: Any, units: int) -> Iterator[tuple[Any, Any]]:
    step = max(BLOCK_EDGES, int(starts[-1]) // MOST_BLOCKS)
    bounds = np.unique([*starts.searchsorted(np.arange(0, starts[-1], step)), len(starts) - 1])
    for low, high in pairwise(bounds.tolist()):
        found = []
        for first, second, kind in pairs:
            for backward, (source, target) in enumerate([(first, second), (second, first)]):
                inside = np.flatnonzero((source >= low) & (source < high))
                found.append((source[inside], target[inside], 2 * kind[inside] + backward))
        sources, targets, codes = map(np.concatenate, zip(*found, strict=True))
        weights = _weights(sources - low, sources < units, specific[targets], codes // 2)
        order = np.lexsort((targets, -weights, sources))
        edges = np.empty(len(order), EDGE)
        edges["target"], edges["weight"], edges["relation"] = targets[order], weights[order], codes[order]
        yield sources[order], edges


def _weights(sources: Any, from_unit: Any, specific: Any, kinds: Any) -> Any:
    """A unit favours its rarer entities, and an entity the documents that are about it. All are [edges]."""
    strengths, to_subject = STRENGTHS[np.minimum(kinds, len(STRENGTHS) - 1)], kinds <= SHORT_SUBJECT

    def shares(values: Any, groups: Any) -> Any:
        return values / np.bincount(groups, values)[groups]

    from_entity = shares(strengths, 2 * sources + to_subject) * np.where(to_subject, SUBJECT_SHARE, 1 - SUBJECT_SHARE)
    return shares(np.where(from_unit, specific * strengths, from_entity), sources).astype(np.float32)
