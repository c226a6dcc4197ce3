"""Qwen3-VL with a late-interaction head: a small vector for each token."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pixelrag.models.encoders.base import Batch
from pixelrag.models.encoders.qwen import QwenEncoder
from pixelrag.models.specs import Role
from pixelrag.types import Content

if TYPE_CHECKING:
    from torch import Tensor, nn

FIRST_KEPT = "first"
"""In a batch: [items], the position of the first token that gets a vector."""
CHAT_TOKENS = 8
"""How many of the chat's own tokens get a vector, beside the document's."""


class LateQwenEncoder(QwenEncoder):
    """The head starts as a seeded random projection. LoRA trains it with the rest, so an adapter holds all of it.

    Tokens before the user's words get no vector: they have seen nothing of the item, so they are the same in all.
    """

    multi_vector = True
    lora_targets = f"{QwenEncoder.lora_targets}|late_head"

    dimension: int = 128
    """The size of each vector."""

    def expected_vectors(self, tokens: float, *, images: bool) -> float:
        return min(tokens, self.max_pixels / 32**2 if images else self.max_tokens) + CHAT_TOKENS

    def expected_dimension(self) -> int:
        return self.dimension

    def load_model(self) -> "nn.Module":
        return self._with_head(super().load_model())

    def with_model(self, model: "nn.Module", device: str, *, as_on_gpu: bool) -> Self:
        return super().with_model(self._with_head(model), device, as_on_gpu=as_on_gpu)

    def _with_head(self, model: Any) -> Any:
        import numpy as np
        import torch

        like = model.get_input_embeddings().weight
        width = like.shape[1]
        model.late_head = torch.nn.Linear(width, self.dimension, bias=False, device=like.device, dtype=like.dtype)
        # NumPy's legacy generator never changes, and every adapter depends on these numbers.
        noise = np.random.RandomState(0).standard_normal((self.dimension, width)) / width**0.5
        with torch.no_grad():
            model.late_head.weight.copy_(torch.from_numpy(noise))
        return model

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        import torch

        first = len(self.system_turn(role)) + 1 + len(self._plain("user\n"))
        return super().prepare(items, role) | {FIRST_KEPT: torch.full((len(items),), first)}

    def forward(self, batch: Batch) -> "Tensor":
        import torch

        hidden, last = self.token_states({name: tensor for name, tensor in batch.items() if name != FIRST_KEPT})
        positions = torch.arange(hidden.shape[1], device=hidden.device)
        kept = (batch[FIRST_KEPT][:, None] <= positions) & (positions <= last[:, None])  # [items, tokens]
        return self.model.late_head(hidden).masked_fill(~kept[..., None], 0)
