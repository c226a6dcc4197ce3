"""Runs a plan on this machine."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib import metadata
from pathlib import Path

from pixelrag.engine import services
from pixelrag.engine.activity import PARENTS
from pixelrag.engine.attempts import (
    Attempt,
    OvertakenError,
    Version,
    discard,
    discard_abandoned,
    remove_if_empty,
    unique_name,
    version_of,
)
from pixelrag.engine.claims import claimed
from pixelrag.engine.files import make_folder, write_json
from pixelrag.engine.inputs import Input
from pixelrag.engine.keys import digest
from pixelrag.engine.memory import release_memory
from pixelrag.engine.part_building import stored_parts
from pixelrag.engine.planner import State, inputs_of, parent_digests, planned_state, stored_state, upstream
from pixelrag.engine.provenance import running_code
from pixelrag.engine.ranks import current_rank, launch_name
from pixelrag.engine.rebuild import demand_rebuild, stages_to_rebuild
from pixelrag.engine.retries import latest_rebuild
from pixelrag.engine.stage import (
    CollectiveStage,
    Composite,
    Context,
    Job,
    Outcome,
    PartedStage,
    Stage,
    StoredPart,
)
from pixelrag.engine.store import Record, is_fit_to_copy, seal
from pixelrag.types import UserError

log = logging.getLogger(__name__)

Tried = dict[str, UserError | None]
"""By key, the artefacts that have been attempted, each with the error that stopped it."""

POLL_SECONDS = 0.5
RECORDED_PACKAGES = "pixelrag-lab bm25s faiss-cpu faiss-gpu libzim peft pillow torch trafilatura transformers"


@services.stopped_afterwards()
def run(targets: Sequence[Stage], context: Context, tried: Tried | None = None) -> None:
    """Builds whatever the targets lack. Calls that share `tried` attempt no artefact twice, nor retry its failures."""
    tried = {} if tried is None else tried
    preflight(targets, context, tried)
    for stage in upstream(targets):
        if stage.key not in tried:
            try:
                bring_up_to_date(stage, context)
                tried[stage.key] = None
            except UserError as error:
                tried[stage.key] = error
        if failure := tried[stage.key]:
            raise failure


def provide(bundle: Composite, context: Context) -> None:
    """Builds and obtains all that it holds."""
    for item in bundle.members():
        if isinstance(item, Input) and item.identity() is None:
            item.obtain()
    run(bundle.parents(), context)


def bring_up_to_date(stage: Stage, context: Context, *, build_parts: bool = True) -> None:
    """One stage, whose parents are in the store."""
    _build_or_accept(stage, context.for_stage(stage), build_parts)
    release_memory()


def _build_or_accept(stage: Stage, context: Context, build_parts: bool) -> None:
    if isinstance(stage, CollectiveStage) and current_rank().number > 0:
        services.make_way_for(stage)
        _assist(stage, context)
    # Not the plan's state: a retry upstream, or another process, may have changed it.
    elif stored_state(stage, context) != "cached":
        services.make_way_for(stage)
        started, before = time.monotonic(), version_of(context.folder(stage))
        parts = stored_parts(stage, context, build=build_parts) if isinstance(stage, PartedStage) else []
        if built := _build_unless_done(stage, context, parts, before):
            _announce(stage, built, f"built in {time.monotonic() - started:.0f} s")
            return
    manifest = context.manifest(stage)
    if not stage.is_pinned:
        stage.accept(_outcome(manifest))
    _announce(stage, manifest, "cached")


def preflight(
    targets: Sequence[Stage], context: Context, tried: Tried, check: Callable[[Stage], None] | None = None
) -> None:
    """Finds the user's mistakes before any long work, and the cheap ones before any download."""
    for item in inputs_of(targets):
        if not item.downloads and item.identity() is None:
            item.obtain()
    states, forced = dict[str, State](), stages_to_rebuild(targets, context.rebuild)
    for stage in upstream(targets):
        for item in stage.inputs():
            if item.identity() is None:
                item.obtain()
        if stage.key in states:
            continue
        if stage.key not in tried and stage in forced:
            demand_rebuild(stage, context)
        states[stage.key] = planned_state(stage, states, context)
        if stage.key not in tried and states[stage.key] != "cached":
            check(stage) if check else stage.check(context)


def _claim(stage: Stage, context: Context) -> AbstractContextManager[None]:
    waiting = partial(log.info, "%-9s %s  waiting for another process that is building it", stage.name, stage.key)
    return claimed(context.store.claim(stage.label), on_wait=waiting)


def _build_unless_done(stage: Stage, context: Context, parts: list[StoredPart], before: Version) -> Record | None:
    """`before` tells whether another process has just done the retry that this one meant to do."""
    while True:
        with suppress(OvertakenError), _claim(stage, context):
            present = version_of(context.folder(stage))
            state = stored_state(stage, context)
            if state == "cached" or (state == "retry" and present != before):
                return None
            return _build(stage, context, parts, present)


def _places(stage: Stage, context: Context, parents: dict[str, str]) -> tuple[Attempt, Path]:
    """An attempt and its scratch folder. The ranks of one launch have the same."""
    is_launched = isinstance(stage, CollectiveStage) and current_rank().size > 1
    work, name = context.store.work / stage.label, digest(launch_name()) if is_launched else unique_name()
    scratch = work / f"scratch-{digest(parents)}-{name}"
    return Attempt(work / "aside" / name, scratch), scratch


def _assist(stage: CollectiveStage, context: Context) -> None:
    """Joins rank 0 once it holds the claim. It may never need to: another job may finish the artefact first."""
    while stored_state(stage, context) != "cached":
        attempt, scratch = _places(stage, context, parent_digests(stage, context))
        if attempt.output.exists():
            stage.build(Job(context, attempt.output, scratch))
            with _claim(stage, context):
                if stored_state(stage, context) != "cached":
                    raise UserError(f"Rank 0 did not finish {stage.name}. Its log has the cause.")
        else:
            time.sleep(POLL_SECONDS)


def _take_over_scratch(scratch: Path) -> None:
    """By a rename, so that an earlier attempt that still runs can write no more into it."""
    remove_if_empty(scratch)
    for earlier in scratch.parent.glob(f"{scratch.name.rpartition('-')[0]}-*"):
        if not scratch.exists():
            with suppress(FileNotFoundError):
                if any(earlier.iterdir()):
                    earlier.rename(scratch)
    make_folder(scratch)


def _build(stage: Stage, context: Context, parts: list[StoredPart], replacing: Version) -> Record:
    parents, work = parent_digests(stage, context), context.store.work / stage.label
    rebuilt_at = latest_rebuild(upstream([stage]) if stage.stands_alone else [stage], context)
    attempt, scratch = _places(stage, context, parents)
    discard_abandoned(list(work.glob("aside/*")))
    try:
        write_json(work / PARENTS, parents)
        _take_over_scratch(scratch)
    except FileNotFoundError:  # whoever finishes removes the work folder
        raise OvertakenError from None
    with attempt:
        started = time.monotonic()
        outcome = stage.build(Job(context, attempt.output, scratch, parts))
        for part in parts:
            outcome.counts.update(part.record.counts)
            outcome.failures += part.record.failures
            outcome.details |= part.record.details
        stage.accept(outcome)

        record = Record(
            stage=stage.name,
            key=stage.key,
            settings=stage.settings(),
            parents=parents,
            seconds=time.monotonic() - started + sum(part.record.seconds for part in parts),
            packages=_packages(),
            code=running_code(),
            part_code=sorted({part.record.code for part in parts} - {running_code()}, key=str),
            rebuilt_at=rebuilt_at,
            **vars(outcome),
        )
        record = seal(attempt.output, record, [*(part.folder for part in parts), *map(context.folder, stage.parents())])
        linked = {file.sha256 for file in record.files.values()}
        if damaged := [part for part in parts if not is_fit_to_copy(part.folder, part.record, linked)]:
            raise UserError(f"{damaged[0].folder} is damaged. The same command builds only the damaged parts again.")
        attempt.publish(context.folder(stage), replacing)
    context.store.rebuild_marker(stage.label).unlink(missing_ok=True)
    discard(work)
    return record


def _outcome(manifest: Record) -> Outcome:
    outcome = Outcome(failures=manifest.failures, details=manifest.details)
    outcome.counts.update(manifest.counts)
    return outcome


def _announce(stage: Stage, manifest: Record, state: str) -> None:
    shown = {name: count for name, count in manifest.counts.items() if count and name not in stage.unlogged_counts}
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in shown.items())
    log.info("%-9s %s  %s", manifest.stage, manifest.key, f"{state}: {counts}" if counts else state)
    for failure in manifest.failures[:5]:
        log.warning("%s failed: %s", failure["what"], failure["reason"])
    if len(manifest.failures) > 5:
        log.warning("manifest.json lists all %d failures", len(manifest.failures))


def _packages() -> dict[str, str]:
    versions = {}
    for name in RECORDED_PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
