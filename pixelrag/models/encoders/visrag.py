"""VisRAG-Ret, whose class comes with its checkpoint and takes texts and images as they are."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.encoders.base import Encoder
from pixelrag.models.pretrained import Pretrained
from pixelrag.models.specs import Role
from pixelrag.types import Content, Unkeyed

if TYPE_CHECKING:
    from torch import Tensor


class RemoteCodeCheckpoint(Checkpoint):
    expected = "config.json, its Python files and safetensors weights"
    patterns = (*Checkpoint.patterns, "*.py")

    def is_whole(self, folder: Path) -> bool:
        return all(any(folder.glob(pattern)) for pattern in ("config.json", "*.py", "*.safetensors"))


class VisragEncoder(Pretrained, Encoder):
    checkpoint_class = RemoteCodeCheckpoint

    name: Unkeyed[str]
    """A hub model or a folder."""
    trust_remote_code: Unkeyed[bool] = False
    """Whether a checkpoint's own Python may run."""

    def __post_init__(self) -> None:
        if not self.trust_remote_code:
            raise ValueError("VisRAG-Ret runs code from its repository, so it needs trust_remote_code=true")

    @cached_property
    def _model_and_tokenizer(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer

        from pixelrag.models.loading import load_processor, load_weights

        model = load_weights(AutoModel, self.folder, self.dtype, trust_remote_code=True)
        return model.to(self.device), load_processor(AutoTokenizer, self.folder, trust_remote_code=True)

    def __call__(self, items: Sequence[Content], role: Role) -> "Tensor":
        model, tokenizer = self._model_and_tokenizer
        texts = [self.instruction(role) + item.text for item in items]
        output = model(text=texts, image=[item.image for item in items], tokenizer=tokenizer)
        return position_weighted_mean(output.last_hidden_state, output.attention_mask)


def position_weighted_mean(hidden: "Tensor", mask: "Tensor") -> "Tensor":
    """[items, tokens, width] to [items, width]. The i-th real token has weight i, since later ones have seen more."""
    weights = (mask * mask.cumsum(dim=1)).unsqueeze(-1).float()
    return (hidden.float() * weights).sum(dim=1) / weights.sum(dim=1)
