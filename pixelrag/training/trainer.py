"""The optimisation loop, which a kill at any point leaves resumable."""

import json
import logging
import math
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pixelrag.engine.keys import digest
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.tracking import Log
from pixelrag.models.prefetch import STOP_SIGNALS, decoders_for, prefetched
from pixelrag.training.batches import validation_sample
from pixelrag.training.checkpoints import Checkpoints, Progress
from pixelrag.training.objective import Objective
from pixelrag.training.pairs import Pair
from pixelrag.training.specs import LoopSpec
from pixelrag.training.strategies import DataParallel, open_strategy
from pixelrag.types import PreemptedError, UserError

log = logging.getLogger(__name__)

METRICS = "metrics.jsonl"
DECODERS = 2  # each holds whole steps, of half a gigabyte in the paper's recipe


def reseed(seed: int, *moment: object) -> None:
    """Randomness then depends on the moment alone, and not on whether the run was resumed."""
    torch.manual_seed(int(digest([seed, moment])[:15], 16))


@dataclass(frozen=True)
class Trained:
    weights: dict[str, torch.Tensor]
    """Those that validated best, or without validation the last."""
    progress: Progress
    layout: str


def train(
    objective: Objective, spec: LoopSpec, seed: int, scratch: Path, track: Log, mixed: Sequence[Pair] = ()
) -> Trained:
    """Carries on from the checkpoint in `scratch`, if there is one. `mixed` has all the held-out pairs of a mix."""
    # Each source has a sample of its own, as a small one would hardly be in that of the whole mix.
    by_source = {
        source: validation_sample([pair for pair in mixed if pair.source == source], spec.validation_size)
        for source in dict.fromkeys(pair.source for pair in mixed)
    }
    with open_strategy(objective, spec) as strategy:
        return Trainer(strategy, seed, scratch, track, by_source).fit()


class Trainer:
    def __init__(
        self, strategy: DataParallel, seed: int, scratch: Path, track: Log, by_source: Mapping[str, Sequence[Pair]]
    ) -> None:
        self.strategy, self.seed, self.scratch, self.track, self.by_source = strategy, seed, scratch, track, by_source
        self.objective, self.spec, self.world = strategy.objective, strategy.spec, strategy.world
        self.checkpoints = Checkpoints(scratch / "checkpoints", self.strategy)
        self.progress, self.best = self.checkpoints.restore()

    def fit(self) -> Trained:
        progress, spec = self.progress, self.spec
        if progress.step:
            log.info("resumed from step %d", progress.step)
        if self.world.rank == 0:
            write_metrics(progress, self.scratch)
        steps = range(progress.step, spec.steps)
        batches = prefetched(self.objective.prepare, steps, decoders_for(self.world.device, DECODERS))
        bar = progress_bar("train", "step", spec.steps, steps, initial=steps.start, disable=self.world.rank > 0)
        with _stop_requests() as stop, closing(batches), bar:
            for step, prepared in zip(bar, batches, strict=True):
                entry = self._step(step, prepared)
                progress.step = step + 1
                if progress.step % spec.validate_every == 0 or progress.step == spec.steps:
                    entry |= self._validate()
                self._record(entry)
                bar.set_postfix(loss=entry["loss"], refresh=False)
                stopping = self.world.any(stop.is_set())
                if stopping or progress.step % spec.save_every == 0:
                    self.checkpoints.save(progress, self.best)
                if stopping:
                    raise PreemptedError(f"Saved at step {progress.step}. The same command carries on from there.")
        return Trained(self.best or self.strategy.weights(), progress, self.strategy.layout)

    def _step(self, step: int, prepared: Any) -> dict[str, Any]:
        reseed(self.seed, step, self.world.rank)
        self.objective.train()
        rate = learning_rate(step, self.spec)
        try:
            loss, norm = self.strategy.step(prepared, rate)
        except torch.OutOfMemoryError:
            raise UserError(
                f"{self.world.device} ran out of memory at step {step + 1}. Lower chunk_size, or show fewer tiles."
            ) from None
        if not (math.isfinite(loss) and math.isfinite(norm) and norm >= 0):
            broken = "gradient" if math.isfinite(loss) else "loss"
            raise UserError(
                f"The {broken} is not finite at step {step + 1} (loss {loss:g}, norm {norm:g}, rate {rate:g}). "
                "Lower lr, raise the temperature, or use bfloat16 in place of float16."
            )
        learned = self.objective.learned(self.strategy.whole)
        return {"step": step + 1, "loss": loss, "lr": rate, "grad_norm": norm, **learned}

    def _validate(self) -> dict[str, float]:
        self.objective.eval()
        with torch.no_grad():
            measured = self.objective.validate()
            for source, pairs in self.by_source.items():
                own = self.objective.validate_on(pairs) | {"questions": len(pairs)}
                measured |= {f"{source}/{name}": value for name, value in own.items()}
        progress = self.progress
        if "score" in measured and (progress.best_score is None or measured["score"] >= progress.best_score):
            progress.best_step, progress.best_score, self.best = (
                progress.step,
                measured["score"],
                self.strategy.weights(),
            )
        return {f"validation/{name}": value for name, value in measured.items()}

    def _record(self, entry: Mapping[str, Any]) -> None:
        self.progress.metrics.append(dict(entry))
        self.track(entry)
        if self.world.rank == 0:
            with (self.scratch / METRICS).open("a") as file:
                print(json.dumps(entry), file=file)


def write_metrics(progress: Progress, folder: Path) -> None:
    (folder / METRICS).write_text("".join(json.dumps(entry) + "\n" for entry in progress.metrics))


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """While this lasts, a scheduler's warning is noted for the end of the step."""
    requested = threading.Event()
    signals = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: requested.set()) for number in signals}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def learning_rate(step: int, spec: LoopSpec) -> float:
    """Linear warm-up, then cosine decay. Steps count from 0, and none has a rate of zero."""
    if step < spec.warmup_steps:
        return spec.lr * (step + 1) / spec.warmup_steps
    progress = (step - spec.warmup_steps) / (spec.steps - spec.warmup_steps)
    return spec.lr * (1 + math.cos(math.pi * progress)) / 2
