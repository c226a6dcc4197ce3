"""Asking a chat model for JSON, and counting its replies."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pixelrag.models.chat.base import ChatError, Prompt, Reply
from pixelrag.models.chat.session import Session

M = TypeVar("M", bound=BaseModel)
QUOTED = 80
"""How many characters of a bad reply its error shows."""


def ask_for_json(session: Session, prompt: Prompt, schema: type[M], replies: list[Reply], **context: object) -> M:
    """Raises ChatError if the reply does not fit the schema, and does not cache it. Any reply is added to `replies`."""
    model = session.model

    def parse(reply: Reply) -> M:
        replies.append(reply)
        try:
            # Models put fences and sentences around it.
            value, _ = json.JSONDecoder(strict=False).raw_decode(reply.text, max(reply.text.find("{"), 0))
            return schema.model_validate(_encodable(value), context=context)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        except (ValueError, RecursionError):
            problem = "it cannot be parsed"
        if reply.is_truncated_at(model.spec.max_tokens):
            problem = f"it was cut off, so raise {model.setting}.max_tokens"
        raise ChatError(f"the reply is not the JSON that was asked for ({problem}): {reply.text[:QUOTED]!r}")

    return session.ask(prompt, parse)


def _encodable(value: object) -> object:
    """JSON can spell half of a surrogate pair, which no table can hold."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def usage_counts(replies: Sequence[Reply]) -> Counter[str]:
    """The calls and tokens of these replies, under the names that a manifest gives them."""
    tokens = sum((reply.input_tokens or 0) + (reply.output_tokens or 0) for reply in replies)
    return +Counter(model_calls=len(replies), model_tokens=tokens)
