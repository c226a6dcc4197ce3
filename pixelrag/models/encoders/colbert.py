"""ColBERT text models, as Stanford's code, PyLate or sentence-transformers saved them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pixelrag.engine.files import read_json
from pixelrag.models.encoders.base import Batch, Encoder
from pixelrag.models.encoders.colpali import USUAL_DIMENSION
from pixelrag.models.encoders.sentence import SentenceCheckpoint, SentenceEncoder
from pixelrag.models.specs import Role
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    from torch import Tensor, nn

IS_QUERY = "is_query"


class ColbertCheckpoint(SentenceCheckpoint):
    patterns = (*SentenceCheckpoint.patterns, "artifact.metadata")


class ColbertEncoder(SentenceEncoder):
    """With the checkpoint's markers, query expansion and skipped punctuation.

    A chunk is read up to `max_tokens`, as by the other encoders, and not cut at the length of the training passages.
    """

    version = 1
    multi_vector = True
    checkpoint_class = ColbertCheckpoint

    def check(self, device: str) -> None:
        super().check(device)
        saved_as = self.saved_settings.get("model_type")
        # For any other, the library would make up a random projection.
        is_stanfords = "HF_ColBERT" in (self.configured("architectures") or ())
        if not (saved_as in ("ColBERT", "MultiVectorEncoder") or (is_stanfords and saved_as is None)):
            raise UserError(
                f"{self.name} is no ColBERT checkpoint, as it has no trained projection. For its token states as they "
                "are, use family=mean_pooled with `text_late`."
            )

    def expected_dimension(self) -> int:
        for name, setting in (("artifact.metadata", "dim"), ("1_Dense/config.json", "out_features")):
            if self.checkpoint.identity() and (self.folder / name).exists():
                return read_json(self.folder / name).get(setting, USUAL_DIMENSION)
        return USUAL_DIMENSION

    def load_model(self) -> "nn.Module":
        from sentence_transformers import MultiVectorEncoder

        model = self.load_as(MultiVectorEncoder)
        positions = self.configured("max_position_embeddings") or self.max_tokens
        model.max_seq_length = model[0].document_length = min(self.max_tokens, positions)
        return model

    def instruction(self, role: Role) -> str:
        """Its prompts are its markers, so a given instruction follows them."""
        return (self.model.prompts.get(role) or "") + Encoder.instruction(self, role)

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        import torch

        features = self.model.preprocess([item.text for item in items], prompt=self.instruction(role), task=role)
        tensors = {name: value for name, value in features.items() if torch.is_tensor(value)}
        return tensors | {IS_QUERY: torch.full((len(items),), role == "query")}

    def forward(self, batch: Batch) -> "Tensor":
        features = dict(batch)
        output = self.model(features, task="query" if features.pop(IS_QUERY).all() else "document")
        return output["token_embeddings"] * output["attention_mask"].unsqueeze(-1)
