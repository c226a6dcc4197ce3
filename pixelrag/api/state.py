"""One system over a collection as it was at one moment, before any index is built or opened."""

import threading
from dataclasses import replace
from functools import cached_property

from pixelrag.api.documents import Changes, Document, Documents
from pixelrag.api.listing import Listing
from pixelrag.api.where import Where, both, parse_where
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.edits import EditFolder, Edits
from pixelrag.engine.stage import Context
from pixelrag.models.chat.session import Session
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.inputs import Made
from pixelrag.pipeline.specs import RunSpec
from pixelrag.pipeline.system import SystemSpec
from pixelrag.types import UserError, without_seed


class Shared:
    """What the searchers of one collection have in common, whichever system and state each stands for."""

    def __init__(self) -> None:
        self.made = Made()
        self.context: Context | None = None
        """Indexes that are open in one context share their encoders."""
        self.sessions: dict[str, Session] = {}
        """The readers that are loaded, by a digest of their settings."""
        self.reading = threading.RLock()
        """Held while a reader is loaded, or evidence is prepared for it."""


class State:
    """A collection at one moment. An edit or a refresh makes a new state, and calls that are under way keep the old.

    `Searcher` adds the indexes. A plain `State` has none, and serves for a collection that has no documents left.
    """

    def __init__(
        self, spec: RunSpec, name: str | None = None, listing: Listing | None = None, shared: Shared | None = None
    ) -> None:
        self._shared = shared or Shared()
        self._graph = graph = Graph(spec, self._shared.made)
        self.name, self.system = _chosen(graph, name)
        self._is_published = self.system.units == "tiles" and bool(self.system.published.tiles)
        self.listing = listing or Listing(spec, None if self._is_published and not spec.corpus.path else graph.corpus)
        self._corpus = None if self._is_published else self.listing.corpus
        self._config_filter = self.filter(spec.where)
        self.contents = Documents(None, self.listing)

    def close(self) -> None:
        """It has nothing open."""

    def changeable(self) -> tuple[Corpus, EditFolder]:
        """The corpus's folder, and where its edits are stored. Raises a UserError if the corpus cannot change."""
        folder, edits = self.listing.folder, self.listing.edit_folder
        if self._is_published or not (self._graph.spec.corpus.path and folder and edits):
            raise UserError("Published tiles and a benchmark's own pages cannot change. That needs a corpus.path.")
        return folder, edits

    def relisted(self, folder: Corpus | None = None, edits: Edits | None = None) -> Listing | None:
        """A new listing, or None if nothing has changed. By default it reads the folder and the stored edits again."""
        folder = folder or replace(self.changeable()[0])  # a copy lists its files afresh
        if not folder.path.exists():  # it may only be unmounted
            folder.obtain()
        listing = Listing(self._graph.spec, folder, edits, follows=True)
        return None if listing.is_same(self.listing) else listing

    def successor(self, listing: Listing) -> tuple[RunSpec, str, Listing, Shared]:
        """The arguments from which a state of the same system is made over that listing."""
        return self._graph.spec, self.name, listing, self._shared

    def changes_since(self, earlier: "State") -> Changes:
        return self.contents.changes_since(earlier.contents)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.listing.fields)

    def filter(self, where: object) -> Where | None:
        """Parses a filter, and raises a UserError if it does not fit this collection's fields."""
        return parse_where(where, self.listing.fields)

    @property
    def is_filtered(self) -> bool:
        """Whether the config has a `where`, which holds for every search."""
        return self._config_filter is not None

    def documents(self, where: Where | None = None) -> list[Document]:
        return self.contents.listed(both(self._config_filter, where))

    @cached_property
    def document_count(self) -> int:
        return len(self.documents()) if self._config_filter else self.contents.count()

    def count(self, k: int | None) -> int:
        spec = self._graph.spec
        if k is not None and not 1 <= k <= spec.depth:
            raise UserError(f"{k} hits were asked for, and the limit is from 1 to depth={spec.depth}.")
        return k or spec.k_of(self.system)


def _chosen(graph: Graph, name: str | None) -> tuple[str, SystemSpec]:
    spec = graph.spec
    offered = spec.system | graph.systems if name else graph.systems
    able = {key: system for key, system in offered.items() if spec.takes_queries(system) and not system.is_remote}
    if name and name not in able:
        raise UserError(f"There is no system named {name} that can search. Choose from: {', '.join(able)}.")
    if not able:
        raise UserError(f"None of the systems {', '.join(graph.systems)} can search. Try systems=pixel.")
    # A config that names training data and no systems has asked for the tuned encoder.
    zooms = spec.use_zoom and (spec.systems or "pixel_tuned" not in map(without_seed, able))
    preferred = [*(["pixel_zoom"] if zooms else []), "pixel_tuned", "pixel", without_seed(next(iter(able)))]
    name = name or next(key for wanted in preferred for key in able if without_seed(key) == wanted)
    return name, able[name]
