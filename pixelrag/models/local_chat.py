"""A vision-language model run in process by transformers."""

import re
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from pixelrag.models.chat import Chat, ChatError, Prompt, Reply, without_thinking
from pixelrag.models.loading import load_processor, load_weights, pick_device
from pixelrag.models.specs import ReaderSpec

ZERO_WIDTH_SPACE = "\u200b"


class LocalChat(Chat):
    def __init__(self, spec: ReaderSpec, folder: Path, device: str) -> None:
        self.spec = spec
        self.model = load_weights(AutoModelForImageTextToText, folder, spec.dtype).to(pick_device(device))
        size = {"size": {"longest_edge": spec.longest_edge}} if spec.longest_edge else {}
        self.processor = load_processor(AutoProcessor, folder, **size)
        controls = [token.content for token in self.processor.tokenizer.added_tokens_decoder.values() if token.special]
        self._controls = re.compile("|".join(map(re.escape, controls)))

    @torch.inference_mode()
    def reply(self, prompt: Prompt) -> Reply:
        try:
            inputs = self._inputs(prompt)
            ids = inputs["input_ids"][0]  # [tokens]
            limit = self.model.config.get_text_config().max_position_embeddings
            if len(ids) + self.spec.max_tokens > limit:
                raise ChatError(f"the prompt has {len(ids):,} tokens, and the model takes {limit:,}; lower k")
            output = self.model.generate(
                **inputs.to(self.model.device, dtype=self.model.dtype),
                max_new_tokens=self.spec.max_tokens,
                do_sample=False,
            )[0, len(ids) :]
        except (torch.OutOfMemoryError, ValueError) as error:
            raise ChatError(str(error).splitlines()[0]) from error
        text = self.processor.tokenizer.decode(output, skip_special_tokens=True)
        if self.spec.thinking and "</think>" not in text and len(output) == self.spec.max_tokens:
            raise ChatError("it was still thinking at reader.max_tokens")
        image_tokens = int((ids == self.model.config.image_token_id).sum())
        return Reply(without_thinking(text), len(ids), image_tokens, len(output), self._views(prompt, inputs))

    def _inputs(self, prompt: Prompt) -> Any:
        user = [self._text(piece) if isinstance(piece, str) else {"type": "image"} for piece in prompt.user]
        messages = [{"role": "system", "content": [self._text(prompt.system)]}, {"role": "user", "content": user}]
        options = {} if self.spec.thinking is None else {"enable_thinking": self.spec.thinking}
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **options)
        return self.processor(text=[text], images=prompt.images or None, add_special_tokens=False, return_tensors="pt")

    def _text(self, text: str) -> dict[str, str]:
        """A page that mentions `<image>` must not be read as holding one."""
        broken_up = self._controls.sub(lambda token: token[0][0] + ZERO_WIDTH_SPACE + token[0][1:], text)
        return {"type": "text", "text": broken_up}

    def _views(self, prompt: Prompt, inputs: Any) -> list[str]:
        if not prompt.images:
            return []
        processor = self.processor.image_processor
        if "image_grid_thw" in inputs:
            sizes = inputs["image_grid_thw"][:, 1:] * processor.patch_size  # [images, (height, width)]
            return [f"{width}×{height}" for height, width in sizes.tolist()]
        height, width = inputs["pixel_values"].shape[-2:]
        if not getattr(processor, "do_image_splitting", False):
            return [f"{width}×{height}"] * len(prompt.images)
        grid = processor([prompt.images], return_row_col_info=True)
        shapes = zip(grid["rows"][0], grid["cols"][0], strict=True)
        return [f"{width * max(columns, 1)}×{height * max(rows, 1)}" for rows, columns in shapes]
