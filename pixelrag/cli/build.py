"""The commands that build artefacts, or say what building them would take."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pixelrag.cli.dry_run import dry_run
from pixelrag.cli.naming import command_line
from pixelrag.cli.selection import Selection
from pixelrag.corpus.sheet import SHEET
from pixelrag.engine import local
from pixelrag.engine.files import read_json
from pixelrag.engine.planner import inputs_of, plan
from pixelrag.engine.ranks import current_rank
from pixelrag.engine.retries import retry_notices
from pixelrag.engine.reuse import reuse_notes
from pixelrag.evaluation import reproduction
from pixelrag.evaluation.evaluate import REPORT
from pixelrag.evaluation.report import sweep_tables, table
from pixelrag.evaluation.report.suite_tables import suite_text, sweep_text
from pixelrag.evaluation.report.summary import plain_summary
from pixelrag.evaluation.results import RESULTS, ReproductionResults, RunResults, SweepResults
from pixelrag.evaluation.suite_results import SuiteResults, SuiteSweepResults
from pixelrag.pipeline.history import record_command
from pixelrag.pipeline.sweep import SweepGraph

log = logging.getLogger(__name__)

TABLES: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "evaluate": lambda results: table.as_text(RunResults.model_validate(results)),
    "sweep": lambda results: sweep_tables.as_text(SweepResults.model_validate(results)),
    "suite": lambda results: suite_text(SuiteResults.model_validate(results)),
    "suite_sweep": lambda results: sweep_text(SuiteSweepResults.model_validate(results)),
    "reproduce": lambda results: reproduction.as_text(ReproductionResults.model_validate(results)),
}


def build(stage: str, selection: Selection) -> None:
    if selection.spec.slurm.dry_run:
        dry_run(selection.graph(stage, keep_pending=True))
        return
    graph = selection.graph(stage)
    if selection.multirun and graph.spec.sweep.metrics:
        graph.summary()  # a misspelt metric must not wait for the points
    for point in graph.points:  # said again at the end, which may be hours away
        if point.error:
            log.warning("%s cannot run: %s", point, point.error)
    if graph.spec.executor == "local" or not _submit(graph):
        graph.run()
        if current_rank().number == 0:
            _report(graph)
    if graph.runs and current_rank().number == 0:
        record_command(graph, command_line(selection))
    graph.raise_failures()


def _report(graph: SweepGraph) -> None:
    for number, run in graph.runs.items():
        run.track(graph.contexts[number])
    if summary := graph.summary():
        local.run([summary], graph.context, graph.tried)
        summary.track(graph.context)
    for note in reuse_notes([summary] if summary else graph.all_targets, graph.context):
        log.warning(note)
    _log_retry_notices(graph)
    last = summary or graph.all_targets[0]
    folder = graph.context.folder(last)
    if last.name in TABLES:
        results = read_json(folder / RESULTS)
        if graph.spec.format == "json":
            print(json.dumps(results))
        else:
            plain = last in graph.runs.values() and graph.spec.report.summary and _plainly(folder)
            print(f"{plain or TABLES[last.name](results)}\n\nReport: {folder / REPORT}")
    if last.name == "sheet":
        print(f"Contact sheet: {folder / SHEET}")
    _print_folders(graph)


def _log_retry_notices(graph: SweepGraph) -> None:
    for notice in retry_notices(graph.all_targets, graph.context) if graph.context.retry_failed != "all" else ():
        log.warning("%s", notice)


def _plainly(folder: Path) -> str:
    results = RunResults.read(folder)
    main, summary = table.main_table(results), plain_summary(results, folder)
    return summary and "\n\n".join([results.title, main.formatted(), main.caption, summary])


def _print_folders(graph: SweepGraph) -> None:
    summary = graph.summary()
    print(*dict.fromkeys(map(graph.context.folder, [summary] if summary else graph.all_targets)), sep="\n")


def _submit(graph: SweepGraph) -> bool:
    """False if nothing is missing."""
    from pixelrag.pipeline.cluster import submit

    if not (jobs := submit(graph)):
        return False
    if graph.spec.format == "json":
        listed = [
            {
                "job": job.id,
                "stage": job.stage.name,
                "key": job.stage.key,
                "tasks": job.tasks or 1,
                "earlier": job.earlier,
            }
            for job in jobs
        ]
        print(json.dumps(listed))
    else:
        for job in jobs:
            remark = "already in the queue" if job.earlier else f"an array of {job.tasks}" if job.tasks else ""
            print(f"{job.id:>9}  {job.stage.name:9} {job.stage.key}  {remark}".rstrip())
    if graph.context.retry_failed == "all":
        log.info("With retry_failed=all, these also train, embed and index again wherever a retry changes an input.")
    elif all(state in ("cached", "retry") for _, state in plan(graph.all_targets, graph.context)):
        log.info("These only try failures again. Add retry_failed=false to have the result as it stands.")
    _log_retry_notices(graph)
    if graph.context.rebuild:
        log.info("The store now remembers the rebuild. Leave it out of the next command, or that will ask for another.")
    log.info("`pixelrag status` follows them. When they have ended, this command prints the result, which will be in:")
    _print_folders(graph)
    return True


def prefetch(selection: Selection) -> None:
    """The corpus need not be here yet, nor be named."""
    if not (selection.multirun or selection.names_work):
        selection = Selection(
            [*selection.overrides, "corpus.path=unnamed", "questions.path=unnamed"], selection.config_dir
        )
    graph = selection.graph(keep_pending=True)

    def download(number: int) -> None:
        for item in inputs_of(graph.targets[number]):
            if item.downloads and item.identity() is None:
                item.obtain()

    graph.each(download)
    for name in dict.fromkeys(str(item) for item in inputs_of(graph.all_targets) if item.downloads):
        print(f"{name} is here")
    graph.raise_failures()
