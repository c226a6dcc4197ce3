"""Finding and building the parts of one stage."""

import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Part, PartBuilder, PartedStage, PartJob, keyed
from pixelrag.engine.store import Record, publish, read_record, seal

EARLIER_VERSIONS = 8  # bounds the search for reusable items, however often a corpus has changed


@dataclass(frozen=True)
class Shelf:
    """All parts ever built with one stage's settings, whichever artefact they were built for.

    A part lives at `<name>/<content>-<transient failures>/` and never changes: a better retry lands beside it.
    """

    stage: str
    root: Path

    @classmethod
    def of(cls, stage: PartedStage, context: Context) -> "Shelf":
        family = digest([stage.version, keyed(stage.part_settings(context))])
        return cls(stage.name, context.store.parts / stage.name / family)

    def find(self, part: Part) -> tuple[Path, Record] | None:
        """The stored version of the part with the fewest failures."""
        folders = (self.root / part.name).glob(f"{part.content}-*")
        found = [(folder, record) for folder in folders if (record := read_record(folder))]
        return min(found, key=lambda pair: pair[1].transient_failures, default=None)

    def build(self, part: Part, builder: PartBuilder, work: Path, advance: Callable[[int], object]) -> None:
        aside = work / f"{part.name}-{uuid.uuid4().hex}"
        aside.mkdir(parents=True)
        try:
            earlier = self._earlier(part)
            outcome = builder(PartJob(part, aside, earlier, advance))
            record = seal(aside, Record(stage=self.stage, key=part.content, **vars(outcome)), earlier)
            folder = self.root / part.name / f"{part.content}-{record.transient_failures}"
            if folder.exists() and read_record(folder) is None:
                shutil.rmtree(folder)
            publish(aside, folder)
        finally:
            shutil.rmtree(aside, ignore_errors=True)

    def _earlier(self, part: Part) -> list[Path]:
        folders = [folder for name in (part.name, *part.kin) for folder in (self.root / name).glob("*")]
        folders.sort(key=lambda folder: folder.stat().st_mtime_ns, reverse=True)
        return [folder for folder in folders[:EARLIER_VERSIONS] if read_record(folder)]
