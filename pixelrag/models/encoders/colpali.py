"""ColPali, ColQwen2 and ColModernVBERT, through transformers' classes and processors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pixelrag.models.encoders.base import Batch, ProcessorEncoder
from pixelrag.models.specs import Role
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    from torch import Tensor, nn

MODEL_CLASSES = {
    "colpali": "ColPaliForRetrieval",
    "colqwen2": "ColQwen2ForRetrieval",
    "colmodernvbert": "ColModernVBertForRetrieval",
}
USUAL_DIMENSION = 128


class ColPaliEncoder(ProcessorEncoder):
    """The checkpoint says which model it is. Each takes an image or text, so an item with both is encoded twice."""

    multi_vector = True

    def check(self, device: str) -> None:
        if (found := self.checkpoint.config().get("model_type")) not in MODEL_CLASSES:
            raise UserError(
                f"{self.name} is a {found} model, but the encoder's family is for {', '.join(MODEL_CLASSES)}. Name a "
                "checkpoint in transformers' own format, such as vidore/colqwen2-v1.0-hf."
            )

    def expected_dimension(self) -> int:
        return self.configured("embedding_dim") or USUAL_DIMENSION

    def load_model(self) -> "nn.Module":
        import transformers

        from pixelrag.models.loading import load_weights

        model_class = getattr(transformers, MODEL_CLASSES[self.checkpoint.config()["model_type"]])
        return load_weights(model_class, self.folder, self.dtype)

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        """`image/NAME` and `text/NAME` are the model's arguments, and `image` and `text` say which items have one."""
        import torch

        has_image = [item.image is not None for item in items]
        has_text = [bool(item.text) or item.image is None for item in items]
        parts = {}
        if any(has_image):
            parts["image"] = self.processor.process_images([item.image for item in items if item.image is not None])
        if any(has_text):
            texts = [self.instruction(role) + item.text for item, used in zip(items, has_text, strict=True) if used]
            # Only a query is padded with tokens to reason in.
            options = {} if role == "query" else {"suffix": ""}
            parts["text"] = self.processor.process_queries(
                texts, truncation=True, max_length=self.token_limit, **options
            )
        batch = {f"{kind}/{name}": value for kind, part in parts.items() for name, value in part.items()}
        batch.pop("image/labels", None)
        return batch | {"image": torch.tensor(has_image), "text": torch.tensor(has_text)}

    def forward(self, batch: Batch) -> "Tensor":
        import torch

        halves = []
        for kind in ("image", "text"):
            prefix = f"{kind}/"
            if given := {name.removeprefix(prefix): value for name, value in batch.items() if name.startswith(prefix)}:
                vectors = self.model(**given).embeddings  # [those items, tokens, dimension], with zeros as padding
                halves.append(
                    vectors.new_zeros(len(batch[kind]), *vectors.shape[1:]).index_put((batch[kind],), vectors)
                )
        return torch.cat(halves, dim=1)
