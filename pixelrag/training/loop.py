"""The optimisation loop, which a kill at any point leaves resumable."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from tqdm import tqdm

from pixelrag.engine.files import written_aside
from pixelrag.engine.keys import digest
from pixelrag.models.adapters import add_lora, save_adapter
from pixelrag.models.encoder import Encoder
from pixelrag.models.specs import Role
from pixelrag.training.contrastive import encode_in_chunks, info_nce
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Content, UserError, batched

log = logging.getLogger(__name__)

METRICS = "metrics.jsonl"

Examples = tuple[Sequence[Content], Sequence[Content]]
"""Queries, and the document that each should find."""


class Trainer:
    def __init__(self, encoder: Encoder, recipe: RecipeSpec, seed: int) -> None:
        self.encoder, self.recipe, self.seed = encoder, recipe, seed
        self.device = encoder.device
        self.accelerator = Accelerator(device_placement=False, mixed_precision="no")
        self._reseed("start")
        self.adapted = add_lora(encoder, recipe.lora)
        self.weights = {name: weight for name, weight in encoder.named_parameters() if weight.requires_grad}
        optimizer = torch.optim.AdamW(self.weights.values(), lr=recipe.lr, weight_decay=recipe.weight_decay)
        self.optimizer = self.accelerator.prepare(optimizer)
        self.history: list[dict[str, Any]] = []

    def fit(self, examples: Callable[[int], Examples], state: Path) -> None:
        """Trains on `examples(step)`, carrying on from `state` if it exists."""
        if state.exists():
            self._restore(state)
            log.info("resumed from step %d", len(self.history))
        self.encoder.train()
        done, steps = len(self.history), self.recipe.steps
        with tqdm(total=steps, initial=done, desc="train", unit="step", leave=False, mininterval=1) as bar:
            for step in range(done, steps):
                self.history.append(self._step(step, *examples(step)))
                if (step + 1) % self.recipe.save_every == 0:
                    self._save(state)
                bar.set_postfix(loss=self.history[-1]["loss"], refresh=False)
                bar.update()
        self.encoder.eval()

    def export(self, folder: Path) -> None:
        save_adapter(self.adapted, folder, Path(name).name if Path(name := self.encoder.spec.name).is_dir() else name)
        (folder / METRICS).write_text("".join(json.dumps(entry) + "\n" for entry in self.history))

    def _step(self, step: int, queries: Sequence[Content], documents: Sequence[Content]) -> dict[str, Any]:
        self._reseed(step)
        rate = learning_rate(step, self.recipe)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        loss = info_nce(self._encode(queries, "query"), self._encode(documents, "document"), self.recipe.temperature)
        self.accelerator.backward(loss)
        norm = self.accelerator.clip_grad_norm_(self.weights.values(), self.recipe.max_grad_norm)
        if not (loss.isfinite() and norm.isfinite()):
            raise UserError(
                f"The loss or gradient is not finite at step {step + 1}. Lower train.lr, or raise train.temperature."
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"step": step + 1, "loss": loss.item(), "lr": rate, "grad_norm": norm.item()}

    def _encode(self, items: Sequence[Content], role: Role) -> torch.Tensor:
        chunks = [self.encoder.prepare(chunk, role) for chunk in batched(items, self.recipe.chunk_size)]
        return encode_in_chunks(self.encoder, chunks, self.device)

    def _reseed(self, moment: int | str) -> None:
        """Dropout then depends on the step alone, and not on whether the run was resumed."""
        torch.manual_seed(int(digest([self.seed, moment])[:15], 16))

    def _save(self, path: Path) -> None:
        weights = {name: weight.detach() for name, weight in self.weights.items()}
        with written_aside(path) as aside, aside.open("wb") as file:
            torch.save({"weights": weights, "optimizer": self.optimizer.state_dict(), "history": self.history}, file)

    def _restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        with torch.no_grad():
            for name, weight in self.weights.items():
                weight.copy_(state["weights"][name])
        self.optimizer.load_state_dict(state["optimizer"])
        self.history = state["history"]


def learning_rate(step: int, recipe: RecipeSpec) -> float:
    """Linear warm-up, then cosine decay. Steps count from 0, and none has a rate of zero."""
    if step < recipe.warmup_steps:
        return recipe.lr * (step + 1) / recipe.warmup_steps
    progress = (step - recipe.warmup_steps) / (recipe.steps - recipe.warmup_steps)
    return recipe.lr * (1 + math.cos(math.pi * progress)) / 2
