"""The embed stage: one unit vector for each tile or chunk."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pixelrag.corpus.shards import UnitStore
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.files import link
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Job, Outcome, Part, PartBuilder, PartedStage, PartJob, Stage
from pixelrag.engine.tables import concatenate, write_rows
from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.encoders import check_encoder, load_encoder
from pixelrag.models.specs import EncoderSpec
from pixelrag.types import batched

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from pixelrag.models.encoder import Encoder

IDS = "ids.parquet"


@dataclass(frozen=True)
class IdRow:
    unit_id: str


@dataclass(frozen=True, eq=False)
class Embed(PartedStage):
    """Holds a float16 `.npy` for each shard. `ids.parquet` names their rows, with the files in order of name."""

    name = "embed"
    unit = "unit"

    units: UnitStage
    encoder: EncoderSpec
    checkpoint: Checkpoint
    adapter: Stage | None = None

    def check(self, context: Context) -> None:
        check_encoder(self.encoder, self.checkpoint, context.device)

    def load_encoder(self, context: Context, query_instruction: str = "") -> "Encoder":
        """The only way to get an encoder for these vectors, so queries cannot come from another one."""
        spec = self.encoder.model_copy(update={"query_instruction": query_instruction})
        adapter = context.folder(self.adapter) if self.adapter else None
        return load_encoder(spec, self.checkpoint, context.device, adapter)

    def part_settings(self, context: Context) -> object:
        return [self.encoder, self.checkpoint, context.manifest(self.adapter).digest if self.adapter else None]

    def parts(self, context: Context) -> Iterator[Part]:
        files = context.manifest(self.units).files
        with self.units.store(context) as store:
            for shard, size in store.shard_sizes().items():
                yield Part(Path(shard).stem, digest(files[shard].sha256), size, shard)

    @contextmanager
    def builder(self, context: Context) -> Iterator[PartBuilder]:
        with self.units.store(context) as store:
            yield partial(self._build_part, self.load_encoder(context), store, context.batch_size)

    def _build_part(self, encoder: "Encoder", store: UnitStore, batch_size: int, job: PartJob) -> Outcome:
        import numpy as np

        ids, vectors = [], []
        for units in batched(store.shard(job.part.payload), batch_size):
            ids += [IdRow(unit.id) for unit in units]
            vectors.append(encoder.encode([unit.content() for unit in units], "document").astype(np.float16))
            job.advance(len(units))
        np.save(job.output / f"{job.part.name}.npy", np.concatenate(vectors))
        write_rows(job.output / IDS, IdRow, ids)
        return Outcome(Counter(vectors=len(ids)))

    def build(self, job: Job) -> Outcome:
        files = sorted((f"{name}.npy", folder) for name, folder in job.parts.items())
        for name, folder in files:
            link(folder / name, job.output / name)
        concatenate((folder / IDS for _, folder in files), job.output / IDS, IdRow)
        return Outcome()

    def blocks(self, context: Context) -> "Iterator[NDArray[np.float32]]":
        """[units of one shard, dimension] at a time, in the order of `ids.parquet`."""
        import numpy as np

        for name in sorted(name for name in context.manifest(self).files if name.endswith(".npy")):
            yield np.load(context.folder(self) / name).astype(np.float32)
