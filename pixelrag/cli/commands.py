"""What each command does. Results go to stdout, and progress to stderr."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from pixelrag.corpus.sheet import SHEET
from pixelrag.corpus.shot import default_folder, find_pages, write_shot
from pixelrag.demo.files import write_demo
from pixelrag.engine import local
from pixelrag.engine.files import read_json
from pixelrag.engine.planner import plan
from pixelrag.engine.ranks import own_rank
from pixelrag.engine.stage import Context, Stage
from pixelrag.engine.store import Store
from pixelrag.evaluation.evaluate import REPORT, RESULTS, Evaluate
from pixelrag.evaluation.sweep import Sweep, SweptRun, sweep_table
from pixelrag.evaluation.table import as_text
from pixelrag.models.tokens import ImageGrid
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.specs import SHARED_SECTIONS, RunSpec
from pixelrag.pipeline.sweep import Point, SweepGraph
from pixelrag.qa.prompts import compressed_size
from pixelrag.types import UserError

log = logging.getLogger(__name__)


def build(stage: str, spec: RunSpec) -> None:
    graph = _graph(spec)
    targets = graph.targets(stage)
    local.run(targets, graph.context)
    if own_rank().number > 0:
        return
    folders = list(dict.fromkeys(graph.context.folder(target) for target in targets))
    if isinstance(targets[0], Evaluate):
        targets[0].track(graph.context)
        _print_results(folders[0], as_text, spec)
    if stage == "sheet":
        print(f"Contact sheet: {folders[0] / SHEET}")
    print(*folders, sep="\n")


def run_crawl(spec: RunSpec) -> None:
    from pixelrag.corpus.crawling.crawl import crawl

    crawl(spec.crawl)
    print(spec.crawl.path)


def shoot(target: str, spec: RunSpec) -> None:
    folder = spec.shot.path or default_folder(target)
    with find_pages(target, spec.corpus, spec.crawl, Store(spec.store)) as pages:
        print(*write_shot(pages, folder, spec.shot, spec.tiles, spec.render), folder, sep="\n")


def sweep(stage: str | None, points: list[Point]) -> None:
    """Without a stage, it only plans."""
    specs = [point.spec for point in points if point.spec]
    for demo in {spec.demo for spec in specs}:
        write_demo(demo)
    graph = SweepGraph(points, stage)
    if stage is None:
        _print_plan([target for targets in graph.targets.values() for target in targets], graph.context, specs[0])
    else:
        graph.run()
        _report_sweep(graph, specs[0])
    if failed := [f"\n  {point}: {point.error}" for point in points if point.error]:
        raise UserError(f"{len(failed)} of {len(points)} points failed:{''.join(failed)}")


def _report_sweep(graph: SweepGraph, spec: RunSpec) -> None:
    targets = [target for own in graph.targets.values() for target in own]
    if runs := {number: own[0] for number, own in graph.targets.items() if isinstance(own[0], Evaluate)}:
        swept = [SweptRun(point.settings, runs.get(number), point.error) for number, point in enumerate(graph.points)]
        targets = [Sweep(swept)]
        local.run(targets, graph.context, graph.tried)
        for number, run in runs.items():
            run.track(graph.contexts[number])
        _print_results(graph.context.folder(targets[0]), lambda results: sweep_table(results).formatted(), spec)
    for folder in dict.fromkeys(map(graph.context.folder, targets)):
        print(folder)


def _print_results(folder: Path, as_table: Callable[[Any], str], spec: RunSpec) -> None:
    results = read_json(folder / RESULTS)
    print(json.dumps(results) if spec.format == "json" else f"{as_table(results)}\n\nReport: {folder / REPORT}")


def show_plan(spec: RunSpec) -> None:
    graph = _graph(spec)
    _print_plan(graph.targets(graph.last_stage), graph.context, spec)
    for name, system in graph.systems.items():
        if system.units == "tiles" and system.shows_images and system.reader.backend != "none" and not system.agentic:
            each = ImageGrid().tokens(*compressed_size(system.tiles.width, system.tiles.height, system.compression))
            log.info("%s: a question shows a Qwen reader up to %s image tokens", name, f"{spec.k * each:,}")


def _print_plan(targets: list[Stage], context: Context, spec: RunSpec) -> None:
    steps = plan(targets, context)
    if spec.format == "json":
        print(json.dumps([{"stage": stage.name, "key": stage.key, "state": state} for stage, state in steps], indent=1))
        return
    for stage, state in steps:
        absent = [str(item) for item in stage.inputs() if item.identity() is None]
        print(f"{stage.name:9} {stage.key}  {state}{': needs ' + ', '.join(absent) if absent else ''}")


def doctor(spec: RunSpec) -> None:
    from pixelrag.pipeline.doctor import examine

    findings = []
    for finding in examine(Graph(spec)):
        findings.append(finding)
        if spec.format == "text":
            print(f"{finding.check:8} {finding.status:8} {finding.detail}", flush=True)
    if spec.format == "json":
        print(json.dumps([vars(finding) for finding in findings], indent=1))
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        raise UserError(f"These checks failed: {', '.join(failed)}.")


def show_config(spec: RunSpec) -> None:
    config = spec.model_dump(mode="json", exclude={"system": {"__all__": {*SHARED_SECTIONS, "encoder"}}})
    print(json.dumps(config, indent=1) if spec.format == "json" else yaml.safe_dump(config, sort_keys=False).strip())


def _graph(spec: RunSpec) -> Graph:
    write_demo(spec.demo)
    return Graph(spec)
