"""What each command builds. Every system is composed by the same few steps."""

from collections.abc import Callable

from pixelrag.corpus.render import Render
from pixelrag.corpus.sheet import Sheet
from pixelrag.engine.process import default_workers
from pixelrag.engine.stage import Context, Stage
from pixelrag.pipeline.scoring import ScoringGraph
from pixelrag.pipeline.system import SystemSpec
from pixelrag.synthesis.datastore import Datastore
from pixelrag.types import UserError


class Graph(ScoringGraph):
    @property
    def context(self) -> Context:
        spec = self.spec
        workers = spec.workers or default_workers()
        return Context(self.inputs.store, workers, spec.device, spec.batch_size, spec.retry_failed, spec.wandb)

    @property
    def last_stage(self) -> str:
        """Questions can be written about a corpus, but not about published tiles."""
        return "evaluate" if self.spec.questions.given or self.spec.corpus.path else "index"

    def targets(self, stage: str) -> list[Stage]:
        """What a stage command builds. The last one's folder is the one that it prints last."""
        spec = self.spec
        single: dict[str, Callable[[], Stage]] = {
            "evaluate": self.evaluate,
            "render": lambda: Render(self.corpus, spec.tiles, spec.render),
            "sheet": lambda: Sheet(Render(self.corpus, spec.tiles, spec.render)),
            "datastore": lambda: Datastore(
                self.questions, self.ranking(spec.system["pixel"]), spec.datastore, spec.seed
            ),
        }
        if stage in single:
            return [single[stage]()]
        # Each builds for those of the named systems that it applies to, and otherwise for a standard one.
        each: dict[str, tuple[str, Callable[[SystemSpec], object], Callable[[SystemSpec], Stage]]] = {
            "pairs": ("pixel_tuned", lambda system: system.tuned, lambda system: self.tuning(system).pairs()),
            "train": ("pixel_tuned", lambda system: system.tuned, lambda system: self.tuning(system).train()),
            "train-reader": (
                "pixel",
                lambda system: system.tuned_reader,
                lambda system: self.tuning(system).train_reader(),
            ),
            "chunk": ("text", lambda system: system.units == "chunks", self.indexed),
            "embed": ("pixel", lambda system: system.is_embedded, self.vectors),
            "index": ("pixel", lambda system: system.units and system.retriever != "oracle", self.index),
        }
        standard, applies, build = each[stage]
        systems = [own for own in self.with_arms.values() if spec.systems and not own.fuse and applies(own)]
        if spec.systems and not systems and stage in ("embed", "index"):
            raise UserError(
                f"None of the systems {', '.join(self.systems)} has anything to {stage}. Try systems=[pixel]."
            )
        return [*map(build, systems or [spec.system[standard]])]
