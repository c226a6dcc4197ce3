"""A model behind any OpenAI-compatible chat endpoint."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import openai

from pixelrag.models.chat import Chat, ChatError, Prompt, Reply, without_thinking
from pixelrag.models.specs import ChatSpec
from pixelrag.templates import data_uri
from pixelrag.types import UserError, png_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

PROBE_SECONDS = 20


class EndpointChat(Chat):
    def __init__(self, spec: ChatSpec, setting: str = "reader") -> None:
        self.spec, self.setting = spec, setting
        self._key = os.environ.get(spec.api_key_env, "").strip()
        self.client = openai.OpenAI(
            base_url=spec.base_url, api_key=self._key or "none", timeout=spec.timeout, max_retries=spec.retries
        )

    def check(self) -> None:
        """Raises a UserError if the server is unreachable, refuses the key, or does not have the model."""
        spec = self.spec
        try:
            served = self._served_models()
            if spec.model not in served:
                # Some servers list nothing, or answer to names that they do not list.
                answering = getattr(self._request(Prompt("Reply with one word.", ["Ready?"]), 1), "model", None)
                if answering in served:
                    raise UserError(
                        f"{spec.base_url} answers with {answering}, not {spec.model}. Set {self.setting}.model to it."
                    )
        except openai.APIConnectionError as error:
            raise UserError(
                f"Nothing answers at {spec.base_url}. Start the server, or correct {self.setting}.base_url."
            ) from error
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise UserError(f"{spec.base_url} refused the request. Put a valid key in ${spec.api_key_env}.") from error
        except (openai.NotFoundError, openai.BadRequestError) as error:
            listed = (
                f"It lists: {', '.join(served[:10])}." if served else f"{self.setting}.base_url usually ends in /v1."
            )
            raise UserError(
                f"The model {spec.model} is not available at {spec.base_url} ({self._describe(error)}). {listed}"
            ) from error
        except (openai.APIError, ValueError):
            return  # busy or flaky: the run counts and retries such failures

    def _served_models(self) -> list[str]:
        try:
            listing = self.client.with_options(timeout=PROBE_SECONDS, max_retries=0).models.list()
            return [model.id for model in listing.data]
        except (openai.APIStatusError, AttributeError, TypeError, ValueError):
            return []

    def reply(self, prompt: Prompt) -> Reply:
        reply = self._complete(prompt, self.spec.max_tokens)
        if reply.image_tokens is None and reply.input_tokens is not None and self.spec.split_tokens:
            text_only = replace(prompt, user=[piece for piece in prompt.user if isinstance(piece, str)])
            if text_tokens := self._complete(text_only, 1, need_text=False).input_tokens:
                return replace(reply, image_tokens=reply.input_tokens - text_tokens)
        return reply

    def _complete(self, prompt: Prompt, max_tokens: int, *, need_text: bool = True) -> Reply:
        try:
            response = self._request(prompt, max_tokens)
            choice, usage = response.choices[0], response.usage
            written = choice.message.content or ""
            text = without_thinking(written)
            cut_off = self.spec.thinking and choice.finish_reason == "length" and "</think>" not in written
        except openai.APIError as error:
            raise ChatError(self._describe(error)) from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise ChatError("the reply is not a chat completion") from None
        if need_text and (not text or cut_off):
            raise ChatError(f"the reply holds no answer; if the model thinks first, raise {self.setting}.max_tokens")
        image_tokens = getattr(getattr(usage, "prompt_tokens_details", None), "image_tokens", None)
        return Reply(
            text,
            input_tokens=getattr(usage, "prompt_tokens", None),
            image_tokens=(image_tokens or None) if prompt.images else 0,
            output_tokens=getattr(usage, "completion_tokens", None),
            views=[f"{image.width}×{image.height} as sent" for image in prompt.images],
        )

    def _request(self, prompt: Prompt, max_tokens: int) -> Any:
        user = [{"type": "text", "text": piece} if isinstance(piece, str) else _image(piece) for piece in prompt.user]
        messages: Any = [
            *([{"role": "system", "content": prompt.system}] if prompt.system else []),
            {"role": "user", "content": user},
        ]
        thinking = self.spec.thinking
        return self.client.chat.completions.create(
            model=self.spec.model,
            messages=messages,
            temperature=self.spec.temperature,
            max_tokens=max_tokens,
            extra_body=None if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}},
        )

    def _describe(self, error: Exception) -> str:
        """Servers echo keys in their errors."""
        message = str(error).replace(self._key, "[key]") if self._key else str(error)
        return " ".join(message.split())[:300]


def _image(image: "Image") -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": data_uri("image/png", png_bytes(image))}}
