"""The communities stage: Leiden's groups of units, and groups of those groups until few enough are left."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Job, Outcome, Stage
from pixelrag.engine.tables import write_rows
from pixelrag.retrieval.graph.specs import CommunitySpec
from pixelrag.retrieval.graph.stage import EntityGraph
from pixelrag.types import batched

COMMUNITIES = "communities.parquet"
SPEED = Rate(20_000, "edges clustered a core-second", "assumed")
EDGE_BYTES = Rate(100, "bytes of RAM an edge to find communities", "assumed")
FILL = Rate(0.6, "of graph.community_size in a community", "assumed")


@dataclass(frozen=True)
class Community:
    level: int
    number: int
    """Within its level."""
    members: list[int]
    """At level 0 the nodes of units, and above that the numbers of communities of the level below."""


@dataclass(frozen=True, eq=False)
class Communities(Stage):
    """Every unit is in exactly one community of each level."""

    name = "communities"
    is_indexing = True

    graph: EntityGraph
    spec: CommunitySpec

    def expected_levels(self, estimator: Estimator) -> list[float]:
        """How many communities each has."""
        size = max(self.spec.community_size * estimator.use(FILL), 2)
        levels = [max(self.graph.units.expected_units(estimator) / size, 1)]
        while levels[-1] > self.spec.max_summaries:
            levels.append(levels[-1] / size)
        return levels

    def estimate(self, estimator: Estimator) -> Cost:
        edges = self.graph.expected_edges(estimator)
        hours = estimator.hours(edges, SPEED, "finding communities")
        return Cost(core_hours=hours, memory_gb=edges * estimator.use(EDGE_BYTES) / 1e9)

    def build(self, job: Job) -> Outcome:
        import igraph

        network, units = _undirected(job.context.folder(self.graph)), job.context.manifest(self.graph).counts["units"]
        igraph.set_random_number_generator(random.Random(0))
        try:
            levels = hierarchy(network, units, self.spec)
        finally:
            igraph.set_random_number_generator(random)
        rows = (Community(level, *group) for level, groups in enumerate(levels) for group in enumerate(groups))
        write_rows(job.output / COMMUNITIES, Community, rows)
        return Outcome(Counter(communities=sum(map(len, levels)), levels=len(levels)))


def _undirected(folder: Path) -> Any:
    """Units come before entities, so each pair keeps the weight that its unit gives it, which favours rare entities."""
    import igraph
    import numpy as np
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from pixelrag.retrieval.graph.storage import EDGES, NODES

    columns = ["source", "target", "weight"]
    table = pq.read_table(folder / EDGES, columns=columns, filters=pc.field("source") < pc.field("target"))
    sources, targets, weights = (table[name].to_numpy() for name in columns)
    nodes = pq.read_metadata(folder / NODES).num_rows
    return igraph.Graph(nodes, np.stack([sources, targets], axis=1), edge_attrs={"weight": weights.tolist()})


def hierarchy(network: Any, members: int, spec: CommunitySpec) -> list[list[list[int]]]:
    """Each level's groups. The first `members` nodes are grouped. The rest are entities, which only connect them."""
    levels = []
    while True:
        network.vs["node"] = range(network.vcount())
        levels.append(
            groups := _with_small_merged(list(_split(network, members, spec.community_size)), spec.community_size)
        )
        if len(groups) <= spec.max_summaries:
            return levels
        merged = [0] * members + list(range(len(groups), len(groups) + network.vcount() - members))
        for number, group in enumerate(groups):
            for member in group:
                merged[member] = number
        network.contract_vertices(merged)
        network.simplify(combine_edges="sum")
        members = len(groups)


def _split(network: Any, members: int, size: int) -> Iterator[list[int]]:
    """A community that is too large is clustered again on its own, as in Edge et al. (2024)."""
    nodes = network.vs["node"]
    weights = "weight" if network.ecount() else None
    clusters = list(network.community_leiden("modularity", weights))
    for cluster in clusters:
        found = [nodes[place] for place in cluster if nodes[place] < members]
        if len(found) <= size or len(clusters) == 1:
            yield from batched(found, size)
        else:
            yield from _split(network.induced_subgraph(cluster), members, size)


def _with_small_merged(groups: list[list[int]], size: int) -> list[list[int]]:
    """Otherwise a corpus with few links would cost a model's call for each unit, at every level."""
    least = max(size // 3, 2)
    small = [member for group in groups if len(group) < least for member in group]
    return [*(group for group in groups if len(group) >= least), *batched(small, size)]
