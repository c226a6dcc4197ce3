"""A text model with a classification head, such as those trained on MS MARCO."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pixelrag.models.pretrained import Pretrained
from pixelrag.models.rerankers.base import Reranker
from pixelrag.types import Content, batched


class CrossEncoder(Pretrained, Reranker):
    sees_images = False

    @cached_property
    def _model_and_tokenizer(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification

        from pixelrag.models.loading import load_tokenizer, load_weights

        model = load_weights(AutoModelForSequenceClassification, self.folder, self.dtype)
        return model.to(self.device), load_tokenizer(self.folder)

    def __call__(self, query: Content, documents: Sequence[Content]) -> list[float]:
        import torch

        (model, tokenizer), scores = self._model_and_tokenizer, []
        for texts in batched((document.text for document in documents), self.batch_size):
            pairs = tokenizer([query.text] * len(texts), texts, padding=True, truncation=True, return_tensors="pt")
            with torch.inference_mode():
                scores += model(**pairs.to(model.device)).logits[:, -1].tolist()
        return scores
