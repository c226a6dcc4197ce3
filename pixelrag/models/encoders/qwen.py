"""Qwen3-VL as an embedder."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from pixelrag.engine.components import make
from pixelrag.engine.estimates import Rate
from pixelrag.engine.provenance import is_built_in
from pixelrag.models.devices import pick_device
from pixelrag.models.encoders.base import Batch, Encoder, PretrainedEncoder
from pixelrag.models.encoders.specs import MultiVectorSpec
from pixelrag.models.measured import measured_rate, rate_name
from pixelrag.models.portable.forms import PortableQwen
from pixelrag.models.specs import Role
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    from torch import Tensor, nn

MIN_PIXELS = 4096
POOLED_TOKEN = "<|endoftext|>"
EMBEDDING_RATE = Rate(
    27.3, "units a GPU-second", "Qwen3-VL-2B's stock loop on an H100, with full tiles; `doctor gpu` measures yours"
)
TRAINING_RATE = Rate(7.5, "trained tiles a GPU-second", "Qwen3-VL-2B's stock step on an H100")


class QwenEncoder(PretrainedEncoder):
    """Pools the final hidden state of an end-of-text token that follows this chat:

        <|im_start|>system\\n{instruction}<|im_end|>\\n<|im_start|>user\\n{image}{text}<|im_end|>\\n<|im_start|>assistant\\n

    The ids are assembled here. Going through the chat template loses or doubles the pooled token depending on the
    call, and would let a page's text smuggle in control tokens.
    """

    lora_targets = r"language_model\..*\.(q|k|v|o)_proj"
    vision_lora_targets = r"visual\.blocks\.\d+\.(attn\.(qkv|proj)|mlp\.linear_fc[12])"
    follows_instructions = True
    portable = PortableQwen

    max_pixels: Annotated[int, Field(ge=MIN_PIXELS)] = 1_310_720
    """Larger images are shrunk."""
    implementation: Literal["auto", "tuned", "stock"] = "auto"
    """`stock` is transformers' and `tuned` is our optimised one, which `auto` picks on a GPU."""
    fp8: bool = False
    """Whether documents are embedded with 8-bit products, on an H100 or newer."""

    def __post_init__(self) -> None:
        if self.fp8 and (self.implementation == "stock" or self.dtype != "bfloat16"):
            raise ValueError("fp8 needs the optimised implementation and dtype=bfloat16")
        if not is_built_in(type(self)) and (self.fp8 or self.implementation == "tuned"):
            raise ValueError("the optimised implementation would pass over a subclass's methods")

    @property
    def embedding_rate(self) -> Rate:
        name = rate_name("embed", self.implementation, self.document_precision(images=True))
        return measured_rate(self.cache, name, EMBEDDING_RATE)

    @property
    def training_rate(self) -> Rate:
        return measured_rate(self.cache, rate_name("train", self.implementation, self.dtype), TRAINING_RATE)

    def check(self, device: str) -> None:
        self.require_model_type("qwen3_vl")
        if self.fp8:
            from pixelrag.models.encoders.fp8 import require_fp8

            require_fp8(pick_device(device))

    @classmethod
    def adds_late_head(cls) -> bool:
        return cls is QwenEncoder

    def multi_vector_form(self, spec: MultiVectorSpec) -> Encoder:
        from pixelrag.models.encoders.qwen_late import LateQwenEncoder

        if self.adds_late_head():
            return make(LateQwenEncoder, self._arguments | {"dimension": spec.dimension}, self.cache)
        return super().multi_vector_form(spec)

    def load(self, device: str, adapter: Path | None = None) -> Self:
        chosen = self._implemented(on_gpu=pick_device(device).type == "cuda")
        return super().load(device, adapter) if chosen is self else chosen.load(device, adapter)

    def with_model(self, model: "nn.Module", device: str, *, as_on_gpu: bool) -> Self:
        """A copy that runs this model, which is on that device, in place of its checkpoint's."""
        made = self._implemented(on_gpu=as_on_gpu).replace()
        made.model, made.device = model, device
        return made

    def _implemented(self, *, on_gpu: bool) -> Self:
        from pixelrag.models.encoders.qwen_optimised import OPTIMISED

        is_optimised = self.implementation == "tuned" or (self.implementation == "auto" and on_gpu)
        if type(self) in OPTIMISED and is_optimised:
            return make(OPTIMISED[type(self)], self._arguments, self.cache)
        return self

    def document_precision(self, *, images: bool) -> str:
        return "fp8" if self.fp8 else self.dtype

    def load_model(self) -> "nn.Module":
        from transformers import Qwen3VLForConditionalGeneration

        from pixelrag.models.loading import load_weights

        # The checkpoint's keys are those of the generation class.
        return load_weights(Qwen3VLForConditionalGeneration, self.folder, self.dtype).model

    @cached_property
    def images(self) -> Any:
        from transformers import Qwen2VLImageProcessor

        vision = self.model.config.vision_config
        return Qwen2VLImageProcessor(
            patch_size=vision.patch_size,
            merge_size=vision.spatial_merge_size,
            temporal_patch_size=vision.temporal_patch_size,
            image_mean=[0.5] * 3,
            image_std=[0.5] * 3,
            size={"shortest_edge": MIN_PIXELS, "longest_edge": self.max_pixels},
        )

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        batch: Batch = {}
        image_tokens: list[int] = []
        if images := [item.image for item in items if item.image is not None]:
            # pixel_values: [patches of all images, channels * 2 * 16 * 16]; image_grid_thw: [images, 3]
            batch |= self.images(images, return_tensors="pt")
            image_tokens = (batch["image_grid_thw"].prod(dim=1) // self.images.merge_size**2).tolist()
        return batch | self.tokenise(items, image_tokens, role)

    def tokenise(self, items: Sequence[Content], image_tokens: Sequence[int], role: Role) -> Batch:
        """Padded on the right. `image_tokens` has a count for each item that has an image."""
        import torch
        from torch.nn.utils.rnn import pad_sequence

        batch: Batch = {}
        counts = iter(image_tokens)
        rows = [
            torch.tensor(self.token_ids(item.text, 0 if item.image is None else next(counts), role)) for item in items
        ]
        batch["input_ids"] = pad_sequence(rows, batch_first=True, padding_value=self._control(POOLED_TOKEN))
        # From lengths, since the pooled token is also the padding token.
        batch["attention_mask"] = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        batch["mm_token_type_ids"] = (batch["input_ids"] == self.model.config.image_token_id).int()
        return batch

    def token_ids(self, text: str, image_tokens: int, role: Role) -> list[int]:
        start, end, newline = self._control("<|im_start|>"), self._control("<|im_end|>"), self._plain("\n")
        head = [*self.system_turn(role), start]
        tail = [end, *newline, start, *self._plain("assistant\n"), self._control(POOLED_TOKEN)]
        if image_tokens:
            config = self.model.config
            image = [config.vision_start_token_id, *[config.image_token_id] * image_tokens, config.vision_end_token_id]
            head += [*self._plain("user\n"), *image]
            body = self._plain(text)
        else:
            body = self._plain(f"user\n{text or 'NULL'}")
        room = self.max_tokens - len(head) - len(tail)
        if room < 0:
            raise UserError(f"The encoder's max_tokens={self.max_tokens} is too few for its instruction and image.")
        return [*head, *body[:room], *tail]

    def system_turn(self, role: Role) -> list[int]:
        words = self._plain(f"system\n{as_sentence(self.instruction(role))}")
        return [self._control("<|im_start|>"), *words, self._control("<|im_end|>"), *self._plain("\n")]

    def text_room(self) -> int:
        return self.max_tokens - len(self.token_ids(".", 0, "document")) + 1

    def forward(self, batch: Batch) -> "Tensor":
        import torch

        hidden, last = self.token_states(batch)
        return hidden[torch.arange(len(hidden)), last]

    def token_states(self, batch: Batch) -> "tuple[Tensor, Tensor]":
        """The final hidden states, [items, tokens, width], and the position of each item's last token, [items]."""
        return self.model(**batch, use_cache=False).last_hidden_state, batch["attention_mask"].sum(dim=1) - 1

    def _plain(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def _control(self, token: str) -> int:
        return self.tokenizer.convert_tokens_to_ids(token)


def as_sentence(instruction: str) -> str:
    """The model's own wrapper ends every instruction with punctuation."""
    instruction = instruction.strip()
    return (
        instruction if not instruction or unicodedata.category(instruction[-1]).startswith("P") else f"{instruction}."
    )
