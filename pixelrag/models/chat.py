"""The interface of chat models, in process or served."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from pixelrag.engine.keys import digest, digest_bytes

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Prompt:
    system: str
    user: "list[str | Image]"

    @classmethod
    def joined(cls, system: str, pieces: "Iterable[str | Image]") -> Self:
        """Servers differ in what they put between neighbouring texts, so none are left."""
        user: list[str | Image] = []
        for piece in pieces:
            if user and isinstance(piece, str) and isinstance(user[-1], str):
                user[-1] += piece
            else:
                user.append(piece)
        return cls(system, user)

    @property
    def images(self) -> "list[Image]":
        return [piece for piece in self.user if not isinstance(piece, str)]

    def digest(self) -> str:
        pieces = [
            piece if isinstance(piece, str) else [piece.size, digest_bytes(piece.tobytes())] for piece in self.user
        ]
        return digest([self.system, pieces])


@dataclass(frozen=True)
class Reply:
    """Token counts are the model's own, and None where a server gives none."""

    text: str
    input_tokens: int | None
    image_tokens: int | None
    output_tokens: int | None
    views: list[str] = field(default_factory=list)
    """The resolution at which the model got each image."""
    seconds: float | None = None


class ChatError(Exception):
    """One request got no usable reply."""


class Chat(ABC):
    @abstractmethod
    def reply(self, prompt: Prompt) -> Reply:
        """Raises ChatError on failure."""


def without_thinking(text: str) -> str:
    """A template may open the thinking block itself, so only its end can be relied on."""
    return text.rpartition("</think>")[2].strip()
