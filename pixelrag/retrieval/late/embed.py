"""The embed stage for an encoder that gives several vectors."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pixelrag.corpus.storage.shards import Unit
from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Context, Outcome, keyed
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.models.encoders.qwen_late import LateQwenEncoder
from pixelrag.retrieval.embedding.embed import VECTORS, Embed, Stored, VectorRow
from pixelrag.retrieval.indexes.base import IDS
from pixelrag.retrieval.late.specs import StorageSpec

if TYPE_CHECKING:
    from collections.abc import Callable

    from pixelrag.retrieval.embedding.batching import BatchEncoder
    from pixelrag.retrieval.late.stored import StoredSets

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SetRow(VectorRow):
    vectors: int
    """How many the unit has."""


@dataclass(frozen=True, eq=False)
class LateEmbed(Embed):
    """Each shard's `.npy` holds its units' vectors one after another, pooled and compressed."""

    version = 1
    row_type = SetRow

    storage: StorageSpec

    def check(self, context: Context) -> None:
        super().check(context)
        if isinstance(self.source.encoder, LateQwenEncoder) and self.source.adapter is None:
            log.warning(
                "The late-interaction head on %s is untrained, so its scores understate the method. Set "
                "train.questions.path, or tuned=true for the system.",
                self.source.encoder,
            )

    def part_settings(self, context: Context) -> object:
        return [super().part_settings(context), keyed(self.storage)]

    def expected_dimension(self, estimator: Estimator) -> float:
        known = None if estimator.manifest(self) else self.source.encoder.expected_dimension()
        return known or super().expected_dimension(estimator)

    def expected_vectors(self, estimator: Estimator) -> float:
        return estimator.stored_count(self, "vectors") or self.units.expected_units(estimator) * self._vectors_per_unit(
            estimator
        )

    def _vectors_per_unit(self, estimator: Estimator) -> float:
        tokens, images = self.units.unit_tokens(estimator), self.units.noun == "tiles"
        return -(-self.source.encoder.expected_vectors(tokens, images=images) // self.storage.pool_factor)

    def expected_gb(self, estimator: Estimator) -> float:
        return super().expected_gb(estimator) * self.storage.bits / 16

    def estimate(self, estimator: Estimator) -> Cost:
        count, dimension, bits = (
            self._vectors_per_unit(estimator),
            self.expected_dimension(estimator),
            self.storage.bits,
        )
        unit = f"bytes of vectors for each full one of the {self.units.noun}"
        source = f"{count:,.0f} vectors of {dimension:,.0f} dimensions and {bits} bits; see late.pool_factor, late.bits"
        estimator.use(Rate(count * dimension * bits / 8, unit, source))
        # A shard's vectors are held twice as they are joined, and the largest shards are several times the mean.
        held = 6 * self.expected_gb(estimator) / self.units.expected_parts(estimator)
        memory = Cost(worker_gb=held) if self.source.encoder.needs_gpu else Cost(memory_gb=held)
        return super().estimate(estimator) + memory

    def encoded(self, encoder: "BatchEncoder", units: list[Unit], advance: "Callable[[int], object]") -> Stored:
        from pixelrag.retrieval.late.compression import compressed, pooled

        codes = {
            position: compressed(pooled(vectors, self.storage.pool_factor), self.storage.bits)
            for position, vectors in encoder.encode_each(units, advance)
        }
        return [codes[position] for position in range(len(units))]

    def write_part(self, folder: Path, rows: list[VectorRow], vectors: Stored) -> Outcome:
        import numpy as np

        np.save(folder / VECTORS, codes := np.concatenate(vectors))
        counted = (SetRow(**vars(row), vectors=len(its)) for row, its in zip(rows, vectors, strict=True))
        write_rows(folder / IDS, SetRow, counted)
        details = {"dimension": codes[0].nbytes * 8 // self.storage.bits, "bits": self.storage.bits}
        return Outcome(Counter(units=len(rows), vectors=len(codes)), details=details)

    def read_part(self, folder: Path) -> Stored:
        import numpy as np

        ends = np.cumsum([row.vectors for row in read_rows(folder / IDS, SetRow)])
        return np.split(np.load(folder / VECTORS), ends[:-1])

    def stored(self, context: Context) -> "StoredSets":
        from pixelrag.retrieval.late.stored import StoredSets

        details = context.manifest(self).details
        return StoredSets(context.folder(self), details["rows"], details["dimension"], details["bits"])
