"""Ways of sharing a model among ranks. Each takes the same optimiser step as one process would on the whole batch."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from pixelrag.training.distributed import accelerator_for
from pixelrag.training.objective import Objective
from pixelrag.training.specs import LoopSpec

STATE = "state.pt"


class DataParallel:
    """One process, or DDP. A checkpoint holds only what is trained, where accelerate's would hold the whole model."""

    def __init__(self, accelerator: Accelerator, objective: Objective, spec: LoopSpec) -> None:
        self.accelerator, self.objective, self.spec, self.world = accelerator, objective, spec, objective.world
        self.trained = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}
        optimizer = torch.optim.AdamW(self.trained.values(), lr=spec.lr, weight_decay=spec.weight_decay)
        self.model, self.optimizer = accelerator.prepare(objective, optimizer)

    @property
    def layout(self) -> str:
        """A checkpoint can be loaded by any strategy with the same one."""
        return "ddp"

    def step(self, prepared: Any, rate: float) -> tuple[float, float]:
        """The loss, and the gradient's norm before clipping."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        loss = self.model(prepared)
        self.accelerator.backward(loss)
        self._fill_unused_gradients()
        norm = self.accelerator.clip_grad_norm_(self.trained.values(), self.spec.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item(), float(norm)

    def _fill_unused_gradients(self) -> None:
        """AdamW would skip a weight that has none, and ZeRO cannot."""
        for weight in self.trained.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)

    def weights(self) -> dict[str, Tensor]:
        """Whole copies on the CPU. Every rank must call this, and `save` and `load`."""
        return {name: self.whole(weight).to("cpu", copy=True) for name, weight in self.trained.items()}

    def whole(self, weight: Tensor) -> Tensor:
        """A trained weight, however the ranks share it. Every rank must call this."""
        return weight.detach()

    def save(self, folder: Path) -> None:
        if self.world.rank == 0:
            with (folder / STATE).open("wb") as file:
                torch.save({"weights": self.weights(), "optimizer": self.optimizer.state_dict()}, file)

    def load(self, folder: Path) -> None:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        with torch.no_grad():
            for name, weight in self.trained.items():
                weight.copy_(state["weights"][name])
        self.optimizer.load_state_dict(state["optimizer"])


class Zero(DataParallel):
    """DeepSpeed splits the optimiser and gradients among the ranks, and in stage 3 the frozen model too."""

    @property
    def layout(self) -> str:
        return f"{self.spec.strategy} on {self.world.size} ranks"

    def _fill_unused_gradients(self) -> None:
        """DeepSpeed keeps the gradients itself, and has stepped already."""

    def whole(self, weight: Tensor) -> Tensor:
        from deepspeed.utils import safe_get_full_fp32_param

        return safe_get_full_fp32_param(weight)

    def save(self, folder: Path) -> None:
        self.model.save_checkpoint(folder, "zero", exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        self.model.load_checkpoint(folder, "zero", load_module_strict=False)


@contextmanager
def open_strategy(objective: Objective, spec: LoopSpec) -> Iterator[DataParallel]:
    if spec.strategy == "ddp" or objective.world.size == 1:
        with accelerator_for(objective.world) as accelerator:
            yield DataParallel(accelerator, objective, spec)
        return
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "gradient_clipping": spec.max_grad_norm,
        "bf16": {"enabled": objective.dtype == torch.bfloat16},
        "zero_optimization": {"stage": int(spec.strategy[-1]), "reduce_bucket_size": 2**24},
    }
    with accelerator_for(objective.world, config) as accelerator:
        import deepspeed

        deepspeed.utils.logger.setLevel(logging.ERROR)  # it logs to stdout, which is for results
        yield Zero(accelerator, objective, spec)
