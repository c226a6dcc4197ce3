"""Joining the titles and what was extracted from each part into one graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pixelrag.corpus.storage.shards import PAGES, UNITS
from pixelrag.engine.tables import scan_columns
from pixelrag.retrieval.graph import titles as title_files
from pixelrag.retrieval.graph.keys import KeyTable, Numbers, mapped, unit_key
from pixelrag.retrieval.graph.names import name_key, name_table, without_middle
from pixelrag.retrieval.graph.storage import BATCH, NAMES, NODE_KEYS, UNIT_COLUMNS, write_nodes
from pixelrag.retrieval.graph.weights import LINK, MENTION, PART, SHORT_SUBJECT, SUBJECT, Pairs, write_weighted


class Assembly:
    def __init__(self, units: Path, titles: Path, extracted: Sequence[Path]) -> None:
        """The folders of two stages, and each part's table of `Extracted`."""
        self.unit_folder, self.extracted = units, extracted
        self.subjects = pq.read_table(titles / title_files.SUBJECTS)
        self.addresses = KeyTable.load(titles / title_files.ADDRESSES)
        self.documents = mapped(titles / title_files.DOCUMENTS)
        self.units = len(self.documents)
        self.entities, self.titled = self._entities()
        ids = (name for table in scan_columns(units / UNITS, ["unit_id"]) for name in table["unit_id"].to_pylist())
        keys = np.concatenate([np.fromiter(map(unit_key, ids), np.int64), self.entities["key"].to_numpy()])
        self.nodes = KeyTable.of(keys, np.arange(len(keys)))

    def write(self, folder: Path, relations: Path) -> Counter[str]:
        labels = self.entities["label"]
        write_nodes(folder, self._labelled_units(), labels)
        self.nodes.save(folder / NODE_KEYS)
        names = chain.from_iterable(labels[start : start + BATCH].to_pylist() for start in range(0, len(labels), BATCH))
        # A model may name concepts, which a question has in lower case. A title must be written as one.
        name_table((name, place >= self.titled and name.islower()) for place, name in enumerate(names)).save(
            folder / NAMES
        )
        subjects = self._subject_pairs()
        known = KeyTable.of(_codes(subjects.first, subjects.second), subjects.kind)
        untitled = np.zeros(self.units, bool)
        untitled[self.subjects.filter(pc.field("is_untitled"))["unit"].to_numpy()] = True
        related, words = self._related_pairs(relations)
        pairs = [subjects, related, *(self._unit_pairs(path, known, untitled) for path in self.extracted)]
        edges = write_weighted(folder, pairs, self.units, self.units + len(labels), words)
        return Counter(entities=len(labels), edges=edges)

    def _entities(self) -> tuple[pa.Table, int]:
        """Every entity's key and first spelling, and how many come from titles. Those are listed first."""
        titled = _distinct(self.subjects.select(["key", "label"]))
        known, others = KeyTable.of(titled["key"].to_numpy(), np.zeros(len(titled))), [titled[:0]]
        for path in self.extracted:
            table = pq.read_table(path, columns=["keys", "entities"])
            found = pa.table([pc.list_flatten(column) for column in table.columns], schema=titled.schema)
            others.append(_distinct(found.filter(~known.find(found["key"].to_numpy())[0])))
            if sum(map(len, others[1:])) > len(others[0]):
                others = [_distinct(pa.concat_tables(others))]
        return pa.concat_tables([titled, _distinct(pa.concat_tables(others))]), len(titled)

    def _labelled_units(self) -> Iterator[pa.Table]:
        pages = pq.read_table(self.unit_folder / PAGES, columns=["page_id", "source", "title"])
        labels = pc.if_else(pc.equal(pages["title"], ""), pages["source"], pages["title"]).combine_chunks()
        ids = pq.read_table(self.unit_folder / UNITS, columns=["page_id"])["page_id"]
        places, start = pc.index_in(ids, pages["page_id"].combine_chunks()), 0
        for table in scan_columns(self.unit_folder / UNITS, UNIT_COLUMNS):
            yield table.append_column("label", labels.take(places[start : start + len(table)]))
            start += len(table)

    def _node(self, keys: Any) -> Numbers:
        return self.nodes.find(keys)[1]

    def _subject_pairs(self) -> Pairs:
        units, keys, is_short = (self.subjects[name].to_numpy() for name in ("unit", "key", "is_short"))
        return _pairs(units, self._node(keys), np.where(is_short, SHORT_SUBJECT, SUBJECT))

    def _unit_pairs(self, path: Path, subjects: KeyTable, untitled: Any) -> Pairs:
        """What one part's units are joined to, but for the pairs in `subjects`. `untitled` has a flag for each unit."""
        table = pq.read_table(path, columns=["unit_key", "entities", "keys", "link_keys"]).combine_chunks()
        units = self._node(table["unit_key"].to_numpy())
        (naming, named), (linking, addresses) = (
            (units[pc.list_parent_indices(table[name]).to_numpy()], pc.list_flatten(table[name]).to_numpy())
            for name in ("keys", "link_keys")
        )
        is_known, linked = self.addresses.find(addresses)
        # A document that has no title is taken to be about the first entity that it names, unless another is.
        is_first = np.diff(naming, prepend=-1) != 0
        is_subject = untitled[naming] & is_first & (self._node(named) >= self.units + self.titled)
        names = pc.list_flatten(table["entities"]).filter(is_subject).to_pylist()
        short = np.array([name_key(without_middle(name) or name) or 0 for name in names], np.int64)
        is_entity = self.nodes.find(short)[0]
        joined = [
            (units, self.documents[units], PART),
            (naming[is_subject], named[is_subject], SUBJECT),
            (naming[is_subject][is_entity], short[is_entity], SHORT_SUBJECT),
            (linking[is_known], linked, LINK),
            (naming, named, MENTION),
        ]
        first = np.concatenate([nodes for nodes, _, _ in joined])
        second = self._node(np.concatenate([keys for _, keys, _ in joined]))
        kinds = np.concatenate([np.full(len(nodes), kind) for nodes, _, kind in joined])
        is_new = ~subjects.find(_codes(first, second))[0]
        return _pairs(first[is_new], second[is_new], kinds[is_new])

    def _related_pairs(self, relations: Path) -> tuple[Pairs, list[str]]:
        table = pq.read_table(relations, columns=["source_key", "target_key", "relation"])
        first, second = (self._node(table[name].to_numpy()) for name in ("source_key", "target_key"))
        words = table["relation"].combine_chunks().dictionary_encode()
        return _pairs(first, second, words.indices.to_numpy() + MENTION + 1), words.dictionary.to_pylist()


def _distinct(entities: pa.Table) -> pa.Table:
    return entities.take(np.sort(np.unique(entities["key"].to_numpy(), return_index=True)[1]))


def _codes(first: Any, second: Any) -> Numbers:
    """One number for two nodes, in either order."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def _pairs(first: Any, second: Any, kinds: Any) -> Pairs:
    """Where two nodes are joined more than once, the first is kept."""
    kept = np.unique(_codes(first, second), return_index=True)[1]
    return Pairs(*(column[kept].astype(np.int32) for column in (first, second, kinds)))
