"""What each command does. Results go to stdout, and progress to stderr."""

import json
import logging

import yaml

from pixelrag.corpus.sheet import SHEET
from pixelrag.corpus.shot import default_folder, find_pages, write_shot
from pixelrag.demo.files import write_demo
from pixelrag.engine import local
from pixelrag.engine.files import read_json
from pixelrag.engine.planner import plan
from pixelrag.engine.ranks import own_rank
from pixelrag.engine.store import Store
from pixelrag.evaluation.evaluate import REPORT, RESULTS, Evaluate
from pixelrag.evaluation.table import as_text
from pixelrag.models.tokens import ImageGrid
from pixelrag.pipeline.graph import Graph
from pixelrag.pipeline.specs import SHARED_SECTIONS, RunSpec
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
        results = read_json(folders[0] / RESULTS)
        print(json.dumps(results) if spec.format == "json" else f"{as_text(results)}\n\nReport: {folders[0] / REPORT}")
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


def show_plan(spec: RunSpec) -> None:
    """Without questions there is nothing to evaluate, so the plan ends at the index."""
    graph = _graph(spec)
    steps = plan(graph.targets("evaluate" if spec.questions.given else "index"), graph.context)
    if spec.format == "json":
        print(json.dumps([{"stage": stage.name, "key": stage.key, "state": state} for stage, state in steps], indent=1))
        return
    for stage, state in steps:
        absent = [str(item) for item in stage.inputs() if item.identity() is None]
        print(f"{stage.name:9} {stage.key}  {state}{': needs ' + ', '.join(absent) if absent else ''}")
    for name, system in graph.systems.items():
        if system.units == "tiles" and system.reader.backend != "none" and not system.agentic:
            each = ImageGrid().tokens(*compressed_size(system.tiles.width, system.tiles.height, system.compression))
            log.info("%s: %d whole tiles are %s image tokens to a Qwen reader", name, spec.k, f"{spec.k * each:,}")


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
