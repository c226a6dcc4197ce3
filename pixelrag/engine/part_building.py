"""Building the parts that a stage lacks, as one process of a machine or as one task of an array."""

import logging
from dataclasses import replace

from pixelrag.engine.parts import PartStore
from pixelrag.engine.planner import stored_state
from pixelrag.engine.pool import build_in_pool
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.stage import Context, Part, PartedStage, StoredPart
from pixelrag.types import UserError

log = logging.getLogger(__name__)


def stored_parts(stage: PartedStage, context: Context, *, build: bool) -> list[StoredPart]:
    part_store, parts = PartStore.of(stage, context), list(stage.parts(context))
    if build:
        part_store.list_parts(parts)
        _fill(part_store, sorted(parts, key=lambda part: -part.size))
    stored = [found for part in parts if (found := part_store.find(part))]
    if len(stored) < len(parts):
        raise UserError(
            f"{len(parts) - len(stored)} of the {len(parts)} parts of {stage.name} were not built. "
            "The same command builds only those."
        )
    return stored


def build_share(stage: PartedStage, context: Context, number: int, count: int) -> None:
    """As one of `count` tasks."""
    if stored_state(stage, context) == "cached":
        return
    context = context.for_stage(stage)
    parts = list(stage.parts(context))
    share = {part.name: part for part in parts[number::count]}
    part_store = replace(PartStore.of(stage, context), share=frozenset(share))
    part_store.list_parts(parts)
    _fill(
        part_store,
        [*share.values(), *(part for part in reversed(parts) if part.name not in share and not part_store.find(part))],
    )


def _fill(part_store: PartStore, parts: list[Part]) -> None:
    stage = part_store.stage
    if missing := [part for part in parts if not part_store.is_done(part)]:
        if len(missing) < len(parts):
            log.info("%-9s %s  lacks %d of its %d parts", stage.name, stage.key, len(missing), len(parts))
        total = sum(part.size for part in parts)
        done = total - sum(part.size for part in missing)
        part_stores = [
            replace(part_store, context=worker) for worker in stage.workers(part_store.context)[: len(missing)]
        ]
        with progress_bar(stage.name, stage.unit, total, initial=done) as bar:
            if len(part_stores) > 1:
                build_in_pool(part_stores, missing, bar.update)
            else:
                part_stores[0].fill(missing, bar.update)
