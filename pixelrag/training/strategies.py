"""Ways of sharing a model among ranks. Each takes the same optimiser step as one process would on the whole batch."""

import logging
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed

from pixelrag.training.objective import Objective
from pixelrag.training.specs import LoopSpec

STATE = "state.pt"


class Replicated:
    """Data parallel: every rank holds everything, and gradients are averaged in one collective.

    torch's wrapper is not used, as it must be told of weights that a step leaves unused, such as a vision tower's.
    """

    def __init__(self, objective: Objective, spec: LoopSpec) -> None:
        self.objective, self.spec, self.team = objective, spec, objective.team
        self.trained = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(self.trained.values(), lr=spec.lr, weight_decay=spec.weight_decay)

    @property
    def layout(self) -> str:
        """A checkpoint can be loaded by any strategy with the same one."""
        return "ddp"

    def step(self, prepared: Any, rate: float) -> tuple[float, float]:
        """The loss, and the gradient's norm before clipping."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        return self._step(prepared)

    def _step(self, prepared: Any) -> tuple[float, float]:
        weights = list(self.trained.values())
        loss = self.objective(prepared)
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.team.size
        if self.team.size > 1:
            distributed.all_reduce(flat)
        for weight, gradient in zip(weights, flat.split([weight.numel() for weight in weights]), strict=True):
            weight.grad = gradient.view_as(weight)
        norm = torch.nn.utils.clip_grad_norm_(weights, self.spec.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item(), norm.item()

    def weights(self) -> dict[str, Tensor]:
        """Whole copies on the CPU. Every rank must call this, and `save` and `load`."""
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self.trained.items()}

    def save(self, folder: Path) -> None:
        if self.team.rank == 0:
            with (folder / STATE).open("wb") as file:
                torch.save({"weights": self.weights(), "optimizer": self.optimizer.state_dict()}, file)

    def load(self, folder: Path) -> None:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        with torch.no_grad():
            for name, weight in self.trained.items():
                weight.copy_(state["weights"][name])
        self.optimizer.load_state_dict(state["optimizer"])


class Zero(Replicated):
    """DeepSpeed splits the optimiser and gradients among the ranks, and in stage 3 the frozen model too."""

    def __init__(self, objective: Objective, spec: LoopSpec) -> None:
        super().__init__(objective, spec)
        os.environ.setdefault("DS_ACCELERATOR", self.team.device.type)
        import deepspeed

        deepspeed.utils.logger.setLevel(logging.ERROR)  # it logs to stdout, which is for results
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
            "gradient_clipping": spec.max_grad_norm,
            "bf16": {"enabled": objective.dtype == torch.bfloat16},
            "zero_optimization": {"stage": int(spec.strategy[-1]), "reduce_bucket_size": 2**24},
        }
        self.engine, self.optimizer, *_ = deepspeed.initialize(model=objective, optimizer=self.optimizer, config=config)

    @property
    def layout(self) -> str:
        return f"{self.spec.strategy} on {self.team.size} ranks"

    def _step(self, prepared: Any) -> tuple[float, float]:
        loss = self.engine(prepared)
        self.engine.backward(loss)
        self.engine.step()
        return loss.item(), float(self.engine.get_global_grad_norm())

    def weights(self) -> dict[str, Tensor]:
        from deepspeed.utils import safe_get_full_fp32_param

        return {name: safe_get_full_fp32_param(weight).to("cpu", copy=True) for name, weight in self.trained.items()}

    def save(self, folder: Path) -> None:
        self.engine.save_checkpoint(folder, "zero", exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        self.engine.load_checkpoint(folder, "zero", load_module_strict=False)
