"""Qwen3-VL-Reranker, which scores `yes` against `no`, one hit at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pixelrag.models.chat.base import Prompt
from pixelrag.models.pretrained import Pretrained
from pixelrag.models.rerankers.base import Reranker
from pixelrag.models.specs import ChatSpec
from pixelrag.types import Content

if TYPE_CHECKING:
    from pixelrag.models.chat.local_model import LocalChat

# The words that it was trained with.
JUDGE = (
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided. "
    'Note that the answer can only be "yes" or "no".'
)


class QwenReranker(Pretrained, Reranker):
    instruction: str = "Given a search query, retrieve relevant candidates that answer the query."
    """What it is told that relevance means."""

    @cached_property
    def _chat(self) -> "LocalChat":
        from pixelrag.models.chat.local_model import LocalChat

        return LocalChat(ChatSpec(dtype=self.dtype), self.folder, self.device)

    def __call__(self, query: Content, documents: Sequence[Content]) -> list[float]:
        yes, no = (self._chat.tokenizer.encode(word, add_special_tokens=False)[0] for word in ("yes", "no"))
        prompts = (reranking_prompt(self.instruction, query, document) for document in documents)
        return [(logits[yes] - logits[no]).sigmoid().item() for logits in map(self._chat.next_logits, prompts)]


def reranking_prompt(instruction: str, query: Content, document: Content) -> Prompt:
    asked = [f"<Instruct>: {instruction}<Query>:", query.image, query.text]
    return Prompt.joined(JUDGE, filter(None, [*asked, "\n<Document>:", document.image, document.text]))
