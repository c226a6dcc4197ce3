"""Building parts in several processes."""

import multiprocessing
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.queues import Queue
from pathlib import Path
from typing import Any

from pixelrag.engine.parts import Shelf
from pixelrag.engine.stage import Context, Part, PartedStage
from pixelrag.types import UserError

GRACE_SECONDS = 10


def build_in_pool(
    stage: PartedStage, context: Context, shelf: Shelf, parts: list[Part], work: Path, advance: Callable[[int], object]
) -> None:
    """Builds every part or raises. Unlike concurrent.futures, it stops at once and lets workers close their browser."""
    spawn = multiprocessing.get_context("spawn")  # a fork would inherit the locks of torch's and Arrow's threads
    todo: Queue[Part | None] = spawn.Queue()
    reports: Queue[Any] = spawn.Queue()
    workers = [
        spawn.Process(target=_work, args=(stage, context, shelf, work, todo, reports), daemon=True)
        for _ in range(min(context.workers, len(parts)))
    ]
    todo.cancel_join_thread()
    for part in [*sorted(parts, key=lambda part: -part.size), *[None] * len(workers)]:
        todo.put(part)
    try:
        for worker in workers:
            worker.start()
        running = len(workers)
        while running:
            if any(worker.exitcode for worker in workers):
                raise UserError(
                    f"A {stage.name} worker was killed or crashed, perhaps for lack of memory. "
                    "Finished parts are kept: run again, with fewer workers if it recurs."
                )
            try:
                report = reports.get(timeout=0.5)
            except queue.Empty:
                continue
            if isinstance(report, Exception):
                raise report
            if report is None:
                running -= 1
            else:
                advance(report)
    finally:
        started = [worker for worker in workers if worker.pid]
        for worker in started:
            worker.terminate()
        for worker in started:
            worker.join(GRACE_SECONDS)
            worker.kill()


def _work(
    stage: PartedStage, context: Context, shelf: Shelf, work: Path, todo: "Queue[Part | None]", reports: "Queue[Any]"
) -> None:
    """Reports progress as numbers, then None for success or an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        with stage.builder(context) as builder:
            for part in iter(todo.get, None):
                shelf.build(part, builder, work, reports.put)
        reports.put(None)
    except (UserError, OSError) as error:
        reports.put(error)
    except Exception:  # noqa: BLE001 - raised again in the parent
        reports.put(RuntimeError(f"A {stage.name} worker failed:\n{traceback.format_exc()}"))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _follow_parent() -> None:
    """Ends this worker when its parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(GRACE_SECONDS)
    os._exit(1)
