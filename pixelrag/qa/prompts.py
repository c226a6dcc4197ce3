"""What the reader is asked. Like the paper's reader, it is shown no titles or URLs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pixelrag.models.chat import Prompt
from pixelrag.qa.specs import PromptSpec
from pixelrag.types import Content

if TYPE_CHECKING:
    from PIL.Image import Image

WITH_EVIDENCE = "Answer the question from the material provided. Be direct."
WITHOUT_EVIDENCE = "Answer the question. Be direct."


def reading_prompt(question: Content, evidence: Sequence[Content], spec: PromptSpec) -> Prompt:
    """Text evidence precedes the question. Tiles follow it if `question_first`, which is the paper's order."""
    passages = [f"{item.text}\n\n" for item in evidence if item.text]
    tiles = [item.image for item in evidence if item.image is not None]
    images = tiles if question.image is None else [question.image, *tiles]
    asked = f"Question: {question.text}\n"
    pieces: list[str | Image] = [*passages, asked, *images] if spec.question_first else [*images, *passages, asked]
    standard = WITH_EVIDENCE if evidence else WITHOUT_EVIDENCE
    return Prompt.joined(standard if spec.system is None else spec.system, filter(None, [*pieces, spec.request]))


def compress(content: Content, factor: float) -> Content:
    """Keeps one pixel in `factor`, by scaling each side with Lanczos."""
    if content.image is None or factor == 1:
        return content
    from PIL.Image import Resampling

    width, height = (max(int(side / factor**0.5), 1) for side in content.image.size)
    return Content(content.text, content.image.resize((width, height), Resampling.LANCZOS))
