"""Settings of reading."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from pixelrag.models.specs import ChatSpec
from pixelrag.types import Spec

Manner = Literal["together", "joined", "best"]


class PromptSpec(Spec):
    system: str | None = None
    request: str = "Give only the answer, in as few words as possible."
    question_first: bool = True


class BudgetSpec(Spec):
    image_tokens: int | None = Field(None, ge=128)
    trim: bool = True
    decay: float = Field(0.7, gt=0, le=1)
    least_scale: float = Field(0.6, gt=0, le=1)


class ReaderSpec(PromptSpec, ChatSpec):
    backend: Literal["local", "openai", "none"] = "local"
    adapter: str | None = None
    counter: str | None = None
    sample: PositiveInt | None = None

    @model_validator(mode="after")
    def _names_its_model(self) -> Self:
        if self.backend == "openai" and not (self.base_url and self.model):
            raise ValueError("an endpoint needs reader.base_url and reader.model")
        if self.backend == "local" and self.base_url:
            raise ValueError("reader.base_url is for endpoints; add reader=openai")
        return self
