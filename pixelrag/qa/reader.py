"""A reader whose replies are kept, so that no prompt is ever paid for twice."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from pixelrag.engine.files import read_json, write_json
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, keyed
from pixelrag.models.chat import Chat, Prompt, Reply
from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.specs import ReaderSpec
from pixelrag.types import UserError

REPLY_VERSION = 1  # bump it when a chat back end would reply differently to the same prompt


class Reader:
    """`model` is the checkpoint to load, or the name and revision that an endpoint serves."""

    def __init__(self, spec: ReaderSpec, model: Checkpoint | str, context: Context) -> None:
        self.spec, self.model, self.device = spec, model, context.device
        self.concurrency = 1 if isinstance(model, Checkpoint) else spec.concurrency
        family = digest([REPLY_VERSION, keyed(spec.model_copy(update={"sample": None})), keyed(model)])
        self._replies = context.store.cache / "replies" / family

    def check(self) -> None:
        if not isinstance(self.model, Checkpoint):
            from pixelrag.models.endpoint import EndpointChat

            EndpointChat(self.spec).check()
            return
        config = self.model.config()
        if "vision_config" not in config:
            raise UserError(f"reader.model: {self.model} is not a vision model. Serve it, and use reader=openai.")
        if self.spec.longest_edge and config.get("model_type") not in ("idefics3", "smolvlm"):
            raise UserError(f"reader.longest_edge applies to SmolVLM alone. Set it to null for {self.model}.")

    def reply(self, prompt: Prompt) -> Reply:
        """Raises ChatError on failure. Failures are not kept, so the next run asks again."""
        path = self._path(prompt)
        if path.exists():
            return Reply(**read_json(path))
        reply = self._chat.reply(prompt)
        write_json(path, asdict(reply))
        return reply

    def _path(self, prompt: Prompt) -> Path:
        name = prompt.digest()
        return self._replies / name[:2] / f"{name}.json"

    @cached_property
    def _chat(self) -> Chat:
        if isinstance(self.model, Checkpoint):
            from pixelrag.models.local_chat import LocalChat

            return LocalChat(self.spec, self.model.folder(), self.device)
        from pixelrag.models.endpoint import EndpointChat

        return EndpointChat(self.spec)
