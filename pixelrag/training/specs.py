"""Settings of fine-tuning. The defaults are the paper's, where it gives one."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pixelrag.models.specs import LoraSpec
from pixelrag.types import Spec, Unkeyed


class LoopSpec(Spec):
    steps: PositiveInt = 350
    batch_size: int = Field(64, ge=2)
    lr: PositiveFloat = 7e-6
    warmup_steps: NonNegativeInt = 20
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat = 1.0
    lora: LoraSpec = LoraSpec()
    validate_every: PositiveInt = 50
    validation_size: PositiveInt = 400
    save_every: Unkeyed[PositiveInt] = 50
    strategy: Unkeyed[Literal["ddp", "zero2", "zero3"]] = "ddp"


class RecipeSpec(LoopSpec):
    chunk_size: PositiveInt = 4
    negatives: NonNegativeInt = 2
    share_negatives: bool = True
    mask_duplicates: bool = True
    temperature: PositiveFloat = 0.07
    learn_temperature: bool = False
    matryoshka: tuple[PositiveInt, ...] = ()
    text_steps: NonNegativeInt = 0

    @model_validator(mode="after")
    def _warm_up_ends(self) -> Self:
        if self.text_steps >= self.steps:
            raise ValueError("text_steps are the first of `steps`, so they must be fewer")
        return self


class ReaderLoraSpec(LoraSpec):
    rank: PositiveInt = 256
    dropout: float = Field(0, ge=0, lt=1)


class ReaderRecipeSpec(LoopSpec):
    steps: PositiveInt = 13_000
    batch_size: int = Field(32, ge=1)
    lr: PositiveFloat = 1e-5
    warmup_steps: NonNegativeInt = 390
    weight_decay: NonNegativeFloat = 0
    lora: ReaderLoraSpec = ReaderLoraSpec()
    validate_every: PositiveInt = 1000
    save_every: Unkeyed[PositiveInt] = 200
    tiles: tuple[PositiveInt, ...] = Field((1, 2, 3, 4, 5, 6, 3, 3, 3, 3, 3, 3), min_length=1)
