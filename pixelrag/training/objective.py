"""What the training loop needs to know about the thing that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pixelrag.models.encoders.base import Batch
from pixelrag.training.distributed import World
from pixelrag.training.pairs import Pair


class Objective(nn.Module, ABC):
    """Holds a model whose LoRA layers are the weights to train."""

    held_out: Sequence[Pair]
    """What `validate` measures on."""

    def __init__(self, world: World, dtype: torch.dtype) -> None:
        super().__init__()
        self.world, self.dtype = world, dtype

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation stays frozen, since an adapter does not hold its running statistics."""
        super().train(mode)
        for module in self.modules():
            if getattr(module, "track_running_stats", False):
                module.eval()
        return self

    @abstractmethod
    def prepare(self, step: int) -> Any:
        """This rank's share of the step's batch. It may run in another process, and uses no device."""

    @abstractmethod
    def forward(self, prepared: Any) -> Tensor:
        """The loss of the whole batch."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Measures on held-out pages, if there are any. The highest `score` picks the checkpoint."""

    def learned(self, whole: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """Numbers that are trained but not saved with the adapter, for the log. `whole` gathers a weight."""
        return {}

    def validate_on(self, pairs: Sequence[Pair]) -> dict[str, float]:
        """The same measures, as if only these were held out."""
        held_out, self.held_out = self.held_out, pairs
        try:
            return self.validate()
        finally:
            self.held_out = held_out

    def in_chunks(
        self,
        run: Callable[[Batch], Tensor],
        chunks: Sequence[Batch],
        join: Callable[[list[Tensor]], Tensor] = torch.cat,
    ) -> Tensor:
        """The chunks' results joined, with a backward pass that holds one chunk's activations at a time.

        This is gradient caching: each chunk runs again, with its dropout replayed, once its result's gradient is
        known. As it is still one backward pass, gradients are synchronised once.
        """
        device = self.world.device

        def mixed(_: Tensor, chunk: Batch) -> Tensor:
            # The adapter is in float32 and the model may not be.
            with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
                return run(chunk)

        marker = torch.empty(0, device=device)  # tells `checkpoint` which device's random state to replay
        if len(chunks) == 1 or not torch.is_grad_enabled():
            return join([mixed(marker, chunk) for chunk in chunks])
        return join([checkpoint(mixed, marker, chunk, use_reentrant=False) for chunk in chunks])
