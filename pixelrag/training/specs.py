"""Settings of fine-tuning. The defaults are the paper's, where it gives one."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pixelrag.models.specs import LoraSpec
from pixelrag.types import Spec, Unkeyed


class RecipeSpec(Spec):
    steps: PositiveInt = 350
    batch_size: int = Field(64, ge=2)
    chunk_size: PositiveInt = 4
    lr: PositiveFloat = 7e-6
    warmup_steps: NonNegativeInt = 20
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat = 1.0
    temperature: PositiveFloat = 0.07
    lora: LoraSpec = LoraSpec()
    save_every: Unkeyed[PositiveInt] = 50
