"""Any text model of sentence-transformers."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrag.engine.components import make
from pixelrag.engine.files import read_json
from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.encoders.base import Batch, Encoder
from pixelrag.models.encoders.mean_pooled import MeanPooledEncoder
from pixelrag.models.encoders.specs import MultiVectorSpec
from pixelrag.models.portable.forms import PortableSentence
from pixelrag.models.specs import Role
from pixelrag.types import Content, Unkeyed

if TYPE_CHECKING:
    from torch import Tensor, nn

PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
"""Those that the library's `encode_query` and `encode_document` look for."""


class SentenceCheckpoint(Checkpoint):
    """Its pooling and projections are in subfolders."""

    patterns = (*Checkpoint.patterns, "[0-9]_*/*.json", "[0-9]_*/*.safetensors")
    ignored = ("[!0-9]*/*",)

    def is_whole(self, folder: Path) -> bool:
        modules = read_json(folder / "modules.json") if (folder / "modules.json").exists() else []
        needed = (module["path"] for module in modules if not module["type"].endswith("Normalize"))
        return super().is_whole(folder) and all((folder / path).is_dir() for path in needed)


class SentenceEncoder(MeanPooledEncoder):
    """With the pooling, projections, prompts and length limit that the checkpoint declares."""

    version = 2
    checkpoint_class = SentenceCheckpoint
    portable = PortableSentence

    trust_remote_code: Unkeyed[bool] = False
    """Whether a checkpoint's own Python may run."""

    def multi_vector_form(self, spec: MultiVectorSpec) -> Encoder:
        if type(self) is SentenceEncoder:
            return make(SentenceTokenEncoder, self._arguments, self.cache)
        return super().multi_vector_form(spec)

    @cached_property
    def saved_settings(self) -> dict[str, Any]:
        file = self.folder / "config_sentence_transformers.json"
        return read_json(file) if file.exists() else {}

    def instruction(self, role: Role) -> str:
        """Unless one is given, the checkpoint's own prompt. A model that was trained with it is weaker without."""
        prompts = self.saved_settings.get("prompts") or {}
        return super().instruction(role) or next(filter(None, map(prompts.get, PROMPT_NAMES[role])), "")

    def load_model(self) -> "nn.Module":
        from sentence_transformers import SentenceTransformer

        return self.load_as(SentenceTransformer)

    def load_as(self, model_class: Any) -> Any:
        import torch
        from transformers import AutoModel

        from pixelrag.models.loading import load_weights

        if not self.trust_remote_code:
            load_weights(AutoModel, self.folder, self.dtype, unused="pooler.")  # it would only warn of a missing tensor
        options = {"trust_remote_code": self.trust_remote_code, "model_kwargs": {"dtype": getattr(torch, self.dtype)}}
        model = model_class(str(self.folder), device="cpu", local_files_only=True, **options)
        model.max_seq_length = min(self.max_tokens, model.max_seq_length or self.max_tokens)
        return model

    @cached_property
    def tokenizer(self) -> Any:
        return self.model.tokenizer

    @property
    def token_limit(self) -> int:
        return self.model.max_seq_length

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        from torch import is_tensor

        features = self.model.preprocess([self.instruction(role) + item.text for item in items])
        return {name: value for name, value in features.items() if is_tensor(value)}

    def forward(self, batch: Batch) -> "Tensor":
        return self.model(dict(batch))["sentence_embedding"]


class SentenceTokenEncoder(SentenceEncoder):
    """The token states, from before its pooling."""

    multi_vector = True

    def forward(self, batch: Batch) -> "Tensor":
        return self.model(dict(batch))["token_embeddings"] * batch["attention_mask"].unsqueeze(-1)
