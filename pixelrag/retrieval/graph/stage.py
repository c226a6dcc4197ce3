"""The graph stage: units, the entities that they name, and the relations between those."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.pages import PageRow
from pixelrag.corpus.storage.shards import PAGES, UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Job, Outcome, Part, PartBuilder, PartedStage, PartJob, limit_failures
from pixelrag.engine.tables import concatenate, select_rows, write_rows
from pixelrag.models.chat.base import ChatError
from pixelrag.retrieval.graph.extractors.base import Batch, Extract, Extraction, ExtractionMethod
from pixelrag.retrieval.graph.replies import usage_counts
from pixelrag.retrieval.graph.titles import Titles, address_key
from pixelrag.types import UserError

if TYPE_CHECKING:
    from pixelrag.retrieval.graph.storage import StoredGraph

EXTRACTED, RELATIONS = "extracted.parquet", "relations.parquet"
EDGES = Rate(25, "edges a unit", "assumed: about a dozen entities, each joined in both directions")
ASSEMBLY_SPEED = Rate(600_000, "edges assembled a core-second", "measured on a generated graph")
ASSEMBLY_BYTES = Rate(27, "bytes of RAM an edge to assemble a graph", "measured on a generated graph")
MAPPED_BYTES = Rate(19, "bytes an edge that a search maps", "measured on a generated graph")


@dataclass(frozen=True)
class Extracted:
    """A unit's row of `extracted.parquet`. Names are hashed here, so that the assembly has only numbers to join."""

    unit_key: int
    entities: list[str]
    keys: list[int]
    link_keys: list[int]


@dataclass(frozen=True)
class Relation:
    """A row of `relations.parquet`."""

    source: str
    relation: str
    target: str
    unit_id: str
    source_key: int
    target_key: int


@dataclass(frozen=True, eq=False)
class EntityGraph(PartedStage):
    """A unit whose extraction failed is joined only to its own document. It is counted, and tried by the next run."""

    name = "graph"
    unit = "unit"
    is_indexing = True

    units: UnitStage
    titles: Titles
    extractor: ExtractionMethod
    max_failed: float = field(compare=False)

    def check(self, context: Context) -> None:
        if not (self.extractor.sees_images or isinstance(self.units.corpus, Corpus)):
            raise UserError("Published tiles come with neither words nor links. Set graph.extractor=chat.")
        self.extractor.check(self.units)

    def expected_edges(self, estimator: Estimator) -> float:
        return estimator.stored_count(self, "edges") or self.units.expected_units(estimator) * estimator.use(EDGES)

    def mapped_gb(self, estimator: Estimator) -> float:
        return self.expected_edges(estimator) * estimator.use(MAPPED_BYTES) / 1e9

    def estimate(self, estimator: Estimator) -> Cost:
        units, edges = self.units.expected_units(estimator), self.expected_edges(estimator)
        assembly = Cost(
            core_hours=estimator.hours(edges, ASSEMBLY_SPEED, "assembling the graph"),
            memory_gb=edges * estimator.use(ASSEMBLY_BYTES) / 1e9,
            disk_gb=2 * self.mapped_gb(estimator),  # with the tables and the parts
        )
        extraction = self.extractor.cost(estimator, units, self.units.unit_tokens(estimator))
        return Cost.of_parts(self.units.expected_parts(estimator), files=2) + extraction + assembly

    def workers(self, context: Context) -> list[Context]:
        return self.extractor.workers(context)

    def part_settings(self, context: Context) -> object:
        return self.extractor.part_settings(context)

    def parts(self, context: Context) -> Iterator[Part]:
        """Links and a tile's words are not in its shard, and can change while it does not. Then the pages count too."""
        corpus, pages, of_tiles = self.units.corpus, {}, self.units.noun == "tiles"
        reads_tile_words = of_tiles and not self.extractor.sees_images
        if (self.extractor.reads_pages or reads_tile_words) and isinstance(corpus, Corpus):
            pages = {part.name: part for part in corpus.parts(drawn=of_tiles)}
        for part in self.units.shard_parts(context):
            source = pages.get(part.name)
            content = digest([part.content, source and source.content])
            yield replace(part, content=content, payload=(part.payload, source))

    @contextmanager
    def builder(self, context: Context) -> Iterator[PartBuilder]:
        with self.extractor.open(context, self.units) as extract:
            yield partial(self._build_part, context, extract)

    def _build_part(self, context: Context, extract: Extract, job: PartJob) -> Outcome:
        shard, pages = job.part.payload
        with self.units.store(context) as store:
            batch = Batch(store.rows(shard), pages, [])
        results = dict(zip(batch.rows, extract(batch), strict=True))
        rows = [_rows(row, Extraction() if isinstance(found, ChatError) else found) for row, found in results.items()]
        relations = [relation for _, related in rows for relation in related]
        write_rows(job.output / EXTRACTED, Extracted, (row for row, _ in rows))
        write_rows(job.output / RELATIONS, Relation, relations)
        job.advance(len(rows))
        outcome = Outcome(Counter(units=len(rows), relations=len(relations)) + usage_counts(batch.replies))
        failed = {row: str(found) for row, found in results.items() if isinstance(found, ChatError)}
        return outcome.with_errors(zip(unit_names(context, self.units, list(failed)), failed.values(), strict=True))

    def build(self, job: Job) -> Outcome:
        from pixelrag.retrieval.graph.assembly import Assembly

        concatenate((part.folder / RELATIONS for part in job.parts), job.output / RELATIONS, Relation)
        units, titles = job.context.folder(self.units), job.context.folder(self.titles)
        assembly = Assembly(units, titles, [part.folder / EXTRACTED for part in job.parts])
        return Outcome(assembly.write(job.output, job.output / RELATIONS))

    def accept(self, outcome: Outcome) -> None:
        limit_failures(outcome, outcome.counts["units"], self.max_failed, "extractions", "graph.writer.max_failed")

    @contextmanager
    def open(self, context: Context) -> "Iterator[StoredGraph]":
        from pixelrag.retrieval.graph.storage import StoredGraph

        with ExitStack() as stack:
            yield StoredGraph(context.folder(self), context.manifest(self).counts["units"], stack)


def unit_names(context: Context, units: UnitStage, rows: Sequence[UnitRow]) -> list[str]:
    """For messages, such as `report.pdf, tile 3`."""
    pages = select_rows(context.folder(units) / PAGES, PageRow, "page_id", {row.page_id for row in rows})
    files = {page.page_id: page.reference for page in pages}
    return [f"{files[row.page_id]}, {units.noun.removesuffix('s')} {row.index + 1}" for row in rows]


def _rows(unit: UnitRow, found: Extraction) -> tuple[Extracted, list[Relation]]:
    """The two ends of a relation are entities of the unit, whether or not they were listed."""
    from pixelrag.retrieval.graph.keys import unit_key
    from pixelrag.retrieval.graph.names import name_key

    names = dict.fromkeys(
        [*found.entities, *(name for source, _, target in found.relations for name in (source, target))]
    )
    keys = {name: key for name in names if (key := name_key(name)) is not None}
    relations = [
        Relation(source, relation, target, unit.unit_id, keys[source], keys[target])
        for source, relation, target in found.relations
        if source in keys and target in keys and keys[source] != keys[target]
    ]
    labels, links = [" ".join(name.split()) for name in keys], list(map(address_key, dict.fromkeys(found.links)))
    return Extracted(unit_key(unit.unit_id), labels, list(keys.values()), links), relations
