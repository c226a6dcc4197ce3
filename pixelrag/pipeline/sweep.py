"""Many configs as one graph. Points that need the same artefact have the same key for it, so it is built once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from pixelrag.engine import local
from pixelrag.engine.stage import Context, Stage
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.inputs import Made
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import PreemptedError, UserError

log = logging.getLogger(__name__)


@dataclass
class Point:
    settings: dict[str, str]
    """The values that the sweep gave it."""
    spec: RunSpec | None
    error: str | None = None

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.settings.items()) or "the only point"


class SweepGraph:
    """A point that fails gets its `error`, and the others carry on."""

    def __init__(self, points: Sequence[Point], stage: str | None) -> None:
        """Without a `stage`, each point goes as far as it has the means for."""
        self.points, made = points, Made()
        self.targets: dict[int, list[Stage]] = {}
        self.tried: local.Tried = {}
        self.contexts: dict[int, Context] = {}
        for number, point in enumerate(points):
            if point.spec:
                try:
                    graph = Graph(point.spec, made)
                    self.targets[number], self.contexts[number] = (
                        graph.targets(stage or graph.last_stage),
                        graph.context,
                    )
                except UserError as error:
                    point.error = str(error)
        if not self.targets:
            raise UserError(f"No point of the sweep can run. {points[0]}: {points[0].error}")
        if len({context.store for context in self.contexts.values()}) > 1:
            raise UserError("The points of a sweep share their work through one store, so `store` cannot be swept.")
        self.context = next(iter(self.contexts.values()))

    def run(self) -> None:
        for number, targets in list(self.targets.items()):
            point = self.points[number]
            log.info("point %d of %d: %s", number + 1, len(self.points), point)
            try:
                local.run(targets, self.contexts[number], self.tried)
            except PreemptedError:
                raise
            except Exception as error:  # the point is reported as failed, and so is the command
                log.warning("%s failed: %s", point, error, exc_info=not isinstance(error, UserError))
                point.error = str(error) or type(error).__name__
                del self.targets[number]
