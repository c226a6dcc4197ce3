"""What a command line selects: one config, a sweep over several, or a target from the paper."""

import logging
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from pixelrag.cli.naming import named_points
from pixelrag.config.compose import composed, load_config, resolved
from pixelrag.config.multirun import load_points
from pixelrag.config.overrides import key_of
from pixelrag.config.suites import names_a_suite, suite_points
from pixelrag.demo.files import write_demo
from pixelrag.models.devices import may_use_gpu
from pixelrag.pipeline.overlay import Config
from pixelrag.pipeline.paper.reproduce import Configs, points_for
from pixelrag.pipeline.specs import RunSpec
from pixelrag.pipeline.suite import tabulate_suite
from pixelrag.pipeline.sweep import Point, SweepGraph, compare_points
from pixelrag.types import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    overrides: list[str]
    config_dir: Path | None
    multirun: bool = False
    target: str | None = None

    @cached_property
    def spec(self) -> RunSpec:
        """For a sweep, that of its first valid point."""
        if not self.multirun:
            return load_config(self.overrides, self.config_dir)
        points = load_points(self.overrides, self.config_dir)
        return next((point.spec for point in points if point.spec), None) or self.graph().spec

    def ready_spec(self) -> RunSpec:
        """With the demo's pages written, if it names them."""
        if not self.spec.run:
            write_demo(self.spec.demo)
        return self.spec

    @property
    def names_work(self) -> bool:
        """Whether it says what to build, and not only where the store is."""
        spec = self.spec
        named = spec.corpus.path, spec.published.tiles, spec.questions.given, spec.suite.given, spec.run
        return bool(self.target) or any(named)

    def note_default_models(self) -> None:
        """Before a laptop downloads gigabytes that it will run at a crawl."""
        spec, keys = self.spec, {key_of(override).partition(".")[0] for override in self.overrides}
        chosen = keys & {"models", "experiment", "run"} or spec.systems == ("bm25",)
        is_here = spec.executor == "local" and not spec.slurm.dry_run
        if self.names_work and is_here and not chosen and not may_use_gpu(spec.device):
            log.warning("The default models are the paper's, which are made for a GPU. On a CPU, add models=small.")

    def graph(self, stage: str | None = None, *, keep_pending: bool = False) -> SweepGraph:
        points = load_points(self.overrides, self.config_dir) if self.multirun else [Point({}, self.spec)]
        for demo in {point.spec.demo for point in points if point.spec}:
            write_demo(demo)
        if names_a_suite(points):
            if self.target:
                raise UserError(f"{self.target} has benchmarks of its own, so leave out the suite.")
            given = self.overrides, self.config_dir
            points = suite_points(points, *given, swept=self.multirun, keep_pending=keep_pending)
            return SweepGraph(named_points(points, self.overrides), stage, tabulate_suite)
        points = named_points(points, self.overrides) if self.multirun else points
        if not self.target:
            return SweepGraph(points, stage, compare_points if self.multirun else None)

        chosen = bool(self.spec.questions.path) or any(given.startswith("benchmark=") for given in self.overrides)
        ours = Configs(cache(partial(_composed, self.overrides, self.config_dir)), chosen)
        paper = Configs(cache(partial(_composed, ["experiment=paper"], None)), False)
        points, assignment = points_for(self.target, ours, paper, keep_pending=keep_pending)
        return SweepGraph(points, "evaluate", assignment)


def _composed(overrides: list[str], config_dir: Path | None, benchmark: str | None) -> Config:
    return resolved(composed([*overrides, *([f"benchmark={benchmark}"] if benchmark else [])], config_dir))
