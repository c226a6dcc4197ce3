"""One search of a graph: from a question and a retriever's hits to units, each with the path that led to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelrag.retrieval.graph.keys import Numbers, key_of, unit_key
from pixelrag.retrieval.graph.names import mentions
from pixelrag.retrieval.graph.pagerank import PageRank
from pixelrag.retrieval.graph.specs import PageRankSpec
from pixelrag.retrieval.graph.storage import StoredGraph
from pixelrag.retrieval.graph.weights import specificity
from pixelrag.retrieval.retrievers.ranker import Scored

HITS_WITH_PATH = 20
"""How many of the best hits get their path."""


class ScoredWithPath(Scored):
    """The path is no field of the tuple, so that a hit still unpacks as a unit and a score."""

    steps: list[str]

    @property
    def path(self) -> list[str]:
        return self.steps


def search(
    graph: StoredGraph,
    question: str,
    hits: Sequence[Scored],
    spec: PageRankSpec,
    depth: int,
    allowed: Numbers | None = None,
) -> list[Scored]:
    """A hit counts by its rank, as the scores of different retrievers have nothing in common.

    With `allowed`, the ascending nodes that a filter admits, the search neither returns nor passes through other units.
    """
    known, nodes = graph.nodes.find([unit_key(hit.unit.unit_id) for hit in hits])
    ranks = dict(zip(nodes.tolist(), (np.flatnonzero(known) + 1).tolist(), strict=True))
    seeds = {node: rank**-spec.rank_decay for node, rank in ranks.items()}
    if spec.name_weight:
        named = graph.nodes.find([key_of(name) for name in mentions(question, graph.names, common=True)])[1]
        weights = spec.name_weight * specificity(graph.starts[named + 1] - graph.starts[named], graph.units)
        seeds |= dict(zip(named.tolist(), weights.tolist(), strict=True))
    if not seeds:
        return []

    def admits(nodes: Numbers) -> Any:
        assert allowed is not None
        return (nodes >= graph.units) | (allowed.searchsorted(nodes, "right") > allowed.searchsorted(nodes))

    ranked = PageRank(graph.starts, graph.edges, seeds, spec, None if allowed is None else admits)
    best = np.argsort(-ranked.scores[: ranked.nodes.searchsorted(graph.units)], kind="stable")[:depth]
    found: list[Scored] = []
    for node, score in zip(ranked.nodes[best].tolist(), ranked.scores[best].tolist(), strict=True):
        unit = hits[ranks[node] - 1].unit if node in ranks else graph.unit(node)
        if len(found) < HITS_WITH_PATH:
            found.append(hit := ScoredWithPath(unit, score))
            hit.steps = _described(graph, *ranked.path(node), ranks)
        else:
            found.append(Scored(unit, score))
    return found


def _described(graph: StoredGraph, nodes: list[int], edges: list[int], ranks: dict[int, int]) -> list[str]:
    """Labels of nodes, with the relation between each two."""
    steps = ["question", f"finds at rank {ranks[nodes[0]]}" if nodes[0] in ranks else "names", graph.label(nodes[0])]
    for edge, node in zip(edges, nodes[1:], strict=True):
        steps += [graph.relation(edge), graph.label(node)]
    return steps
