"""Searching by MaxSim: over every unit, or over the candidates that FAISS finds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from pixelrag.retrieval.embedding.vectors import Floats, Halves, Rows
from pixelrag.retrieval.late.maxsim import max_sim
from pixelrag.retrieval.late.specs import LateSearch
from pixelrag.retrieval.late.stored import READ_AT_ONCE, StoredSets
from pixelrag.types import batched

if TYPE_CHECKING:
    from pixelrag.retrieval.indexes.faiss_backend import Faiss

Queries = Sequence[Floats]
"""Each is [vectors, dimension]."""
Found = tuple[Floats, Rows]
"""Scores and units, each [queries, at most k] and best first. A unit of -1 is no hit."""

QUERIES_AT_ONCE = 128
WIDENING = 4


def scan(stored: StoredSets, queries: Queries, k: int, device: torch.device, allowed: Rows | None = None) -> Found:
    """Streams the vectors from disk once."""
    asked = [_padded(some, device) for some in batched(queries, QUERIES_AT_ONCE)]
    scores = torch.empty(len(queries), 0, device=device)
    units = torch.empty(len(queries), 0, dtype=torch.int64, device=device)
    for rows, sets in stored.groups(np.arange(len(stored.lengths)) if allowed is None else allowed, READ_AT_ONCE):
        documents = _padded(sets, device)
        scores = torch.cat([scores, torch.cat([max_sim(some, documents) for some in asked])], dim=1)
        units = torch.cat([units, torch.tensor(rows, device=device).expand(len(queries), -1)], dim=1)
        order = scores.argsort(dim=1, descending=True, stable=True)[:, :k]
        scores, units = scores.gather(1, order), units.gather(1, order)
    return scores.cpu().numpy(), units.cpu().numpy()


def _padded(sets: Sequence[Floats | Halves], device: torch.device) -> torch.Tensor:
    return pad_sequence(list(map(torch.from_numpy, sets)), batch_first=True).to(device).float()


def candidates(faiss: "Faiss", queries: Queries, search: LateSearch, nprobe: int, allowed: Rows | None) -> list[Rows]:
    """Each query's most promising units. There must be `search.depth` units to find."""
    found: list[Rows] = []
    for some in batched(queries, QUERIES_AT_ONCE):
        scores, units = faiss.search(np.concatenate(some), search.neighbours, nprobe, allowed)
        cuts = np.cumsum(list(map(len, some)))[:-1]
        for query, its_scores, its_units in zip(some, np.split(scores, cuts), np.split(units, cuts), strict=True):
            ranked, times = _by_estimated_max_sim(its_scores, its_units), 1
            # A few units may hold all the neighbours, and a filter may leave few in the lists that were visited.
            while len(ranked) < search.depth and times < faiss.shape()[0]:
                times *= WIDENING
                wanted = min(times * search.neighbours, faiss.shape()[0])
                ranked = _by_estimated_max_sim(*faiss.search(query, wanted, times * nprobe, allowed))
            found.append(ranked[: search.shortlist])
    return found


def _by_estimated_max_sim(scores: Floats, units: Rows) -> Rows:
    """From each query vector's neighbours, [vectors, neighbours] and best first, to units by their estimated MaxSim.

    A unit that a vector did not find is taken to score as its last neighbour does (XTR: Lee et al., 2023).
    """
    is_found = units >= 0
    vector, _ = np.nonzero(is_found)
    gains = scores[is_found] - np.where(is_found, scores, np.inf).min(axis=1)[vector]
    distinct, unit = np.unique(units[is_found], return_inverse=True)
    _, best = np.unique(vector * len(distinct) + unit, return_index=True)  # the first of each vector in each unit
    return distinct[np.argsort(-np.bincount(unit[best], gains[best], len(distinct)), kind="stable")]


def rescore(stored: StoredSets, queries: Queries, shortlists: Sequence[Rows], k: int) -> Found:
    """The best `k` of each query's candidates, by exact MaxSim. A unit is read once, however many queries want it."""
    units = np.full((len(queries), max(map(len, shortlists))), -1)
    for row, shortlist in zip(units, shortlists, strict=True):
        row[: len(shortlist)] = np.sort(shortlist)  # so that ties fall as in a scan
    scores = np.full(units.shape, -np.inf, np.float32)
    owners, columns = np.nonzero(units >= 0)
    order = np.argsort(units[owners, columns], kind="stable")
    distinct, firsts = np.unique(units[owners, columns][order], return_index=True)
    sets = (vectors for _, group in stored.groups(distinct, READ_AT_ONCE) for vectors in group)
    for pairs, vectors in zip(np.split(order, firsts)[1:], sets, strict=True):
        asking = [queries[owner] for owner in owners[pairs]]
        best = (torch.from_numpy(np.concatenate(asking)) @ torch.from_numpy(vectors).float().T).amax(dim=1).numpy()
        scores[owners[pairs], columns[pairs]] = np.add.reduceat(best, np.cumsum([0, *map(len, asking[:-1])]))
    top = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, top, axis=1), np.take_along_axis(units, top, axis=1)
