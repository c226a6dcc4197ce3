"""The systems that are served, all over one state of the corpus."""

import logging
import secrets
from dataclasses import dataclass, field
from functools import cached_property

from fastapi import HTTPException

from pixelrag.api.searcher import Searcher
from pixelrag.config.compose import python_config
from pixelrag.corpus.published import PublishedTiles
from pixelrag.pipeline.specs import RunSpec
from pixelrag.serve.articles import ArticleNumbers
from pixelrag.serve.batching import Batcher
from pixelrag.serve.catalogue import Catalogue
from pixelrag.serve.documents import Documents
from pixelrag.serve.published import PublishedCatalogue
from pixelrag.types import UserError, without_seed

log = logging.getLogger(__name__)

MOST_PAGES_UNASKED = 20_000
"""A larger corpus gets no index that the config did not ask for."""


def offered_beside(searcher: Searcher, spec: RunSpec) -> dict[str, RunSpec]:
    """The other systems to serve, each with a spec that has it."""
    if spec.systems:
        able = (name for name, one in spec.chosen_systems().items() if spec.takes_queries(one) and not one.agentic)
        return {name: spec for name in able if without_seed(name) != without_seed(searcher.name)}
    if isinstance(searcher.tables.stage, PublishedTiles) or len(searcher.tables.pages) > MOST_PAGES_UNASKED:
        return {}
    offered = {name: spec for name in ("text", "bm25") if name != searcher.name}
    return offered | ({"hybrid": _with_hybrid(searcher, spec)} if searcher.system.units == "tiles" else {})


def _with_hybrid(searcher: Searcher, spec: RunSpec) -> RunSpec:
    """The standard `hybrid`, with the served system as its pixel arm, so that no tile is drawn or embedded again."""
    standard = python_config({"systems": ["hybrid"]}).system["hybrid"]
    changes = {name: getattr(standard, name) for name in ("retriever", "tuned", "adapter", "tuned_reader")}
    changes["fuse"] = {searcher.name if arm == "pixel" else arm: weight for arm, weight in standard.fuse.items()}
    changes["fusion"] = standard.fusion.model_copy(update={"fit": False})
    added = {searcher.name: searcher.system, "hybrid": searcher.system.model_copy(update=changes)}
    return spec.model_copy(update={"system": spec.system | added})


class System:
    def __init__(self, searcher: Searcher, numbers: ArticleNumbers, default: Searcher) -> None:
        self.searcher, self.batcher = searcher, Batcher(searcher.find)
        units = searcher.tables.stage
        # Filtering a ranking of everything is quick, but its hits were not fused or reranked among themselves.
        # The authors' tiles have no other way, since our tables list only those that were downloaded.
        self.can_filter_afterwards = searcher.is_one_index or isinstance(units, PublishedTiles)
        name = None if units.key == default.tables.stage.key else searcher.name
        self.catalogue = (
            PublishedCatalogue(searcher, units.corpus, numbers, name)
            if isinstance(units, PublishedTiles)
            else Catalogue(searcher, numbers, name)
        )


@dataclass(eq=False)
class Systems:
    """It never changes. A refresh makes another."""

    default: Searcher
    offered: dict[str, RunSpec]
    numbers: ArticleNumbers
    version: str = field(default_factory=lambda: secrets.token_hex(6))
    """Tells a client whether two replies are of one state."""

    def __post_init__(self) -> None:
        self.by_name = {self.default.name: System(self.default, self.numbers, self.default)}
        for name, spec in self.offered.items():
            try:
                self.by_name[name] = System(self.default.beside(name, spec), self.numbers, self.default)
            except (UserError, OSError) as error:  # scans have no text, and a store may be another user's
                log.warning("%s is not served: %s", name, error)

    def named(self, name: str | None) -> System:
        if name and name not in self.by_name:
            raise HTTPException(404, f"That system is not served. Choose from: {', '.join(self.by_name)}.")
        return self.by_name[name or self.default.name]

    @cached_property
    def documents(self) -> Documents:
        return Documents([system.catalogue for system in self.by_name.values()])

    def refreshed(self) -> "Systems":
        searcher = self.default.refreshed()
        if searcher is self.default:
            return self
        changes = searcher.changes_since(self.default).as_dict()
        fresh = Systems(searcher, self.offered, self.numbers)
        log.info("refreshed: %s", ", ".join(f"{len(sources):,} {change}" for change, sources in changes.items()))
        return fresh

    def close(self) -> None:
        for system in self.by_name.values():
            system.searcher.close()
