"""The interface of chat models, in process or served."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from pixelrag.engine.components import Component
from pixelrag.engine.keys import digest, digest_bytes
from pixelrag.engine.stage import Context
from pixelrag.models.devices import check_device, pick_device
from pixelrag.types import ImageFile, UserError

if TYPE_CHECKING:
    from PIL.Image import Image

    Piece = str | Image | ImageFile

COSTS = ("input_tokens", "image_tokens", "output_tokens", "seconds")

Turn = tuple[str, "list[Piece]"]
"""A role, and what it said."""


@dataclass(frozen=True)
class Prompt:
    """What a chat model is asked: a system turn, and a user's turn of texts and images."""

    system: str
    user: "list[Piece]"
    earlier: "tuple[Turn, ...]" = ()
    """The turns of user and assistant that come before `user`."""
    confidence: bool = False
    """Whether the reply must come with its `logprob`."""
    is_graded: bool = False
    """Whether a reply that is cut off before it holds an answer stands, as an empty one. Otherwise it is a failure."""

    @classmethod
    def joined(cls, system: str, pieces: "Iterable[Piece]") -> Self:
        """Servers differ in what they put between neighbouring texts, so none are left."""
        user: list[Piece] = []
        for piece in pieces:
            if user and isinstance(piece, str) and isinstance(user[-1], str):
                user[-1] += piece
            else:
                user.append(piece)
        return cls(system, user)

    def followed_by(self, reply: str, pieces: "Iterable[Piece]") -> "Prompt":
        earlier = (*self.earlier, ("user", self.user), ("assistant", [reply]))
        return replace(self, user=self.joined("", pieces).user, earlier=earlier)  # type: ignore[arg-type]

    @property
    def turns(self) -> list[Turn]:
        system: list[Turn] = [("system", [self.system])] if self.system else []
        return [*system, *self.earlier, ("user", self.user)]

    @property
    def pictures(self) -> "list[Image | ImageFile]":
        return [piece for _, pieces in self.turns for piece in pieces if not isinstance(piece, str)]

    @property
    def images(self) -> "list[Image]":
        return [picture.decode() if isinstance(picture, ImageFile) else picture for picture in self.pictures]

    @property
    def text(self) -> str:
        """Of the last turn."""
        return "".join(piece for piece in self.user if isinstance(piece, str))

    def without_images(self) -> "Prompt":
        turns: list[Turn] = [
            (role, [piece for piece in pieces if isinstance(piece, str)]) for role, pieces in self.turns
        ]
        return Prompt(self.system, turns[-1][1], tuple(turns[bool(self.system) : -1]))

    def digest(self) -> str:
        return digest(
            [[role, list(map(_mark, pieces))] for role, pieces in self.turns] + [["logprob"]] * self.confidence
        )


def _mark(piece: "Piece") -> object:
    if isinstance(piece, str):
        return piece
    return [piece.size, digest_bytes(piece.data if isinstance(piece, ImageFile) else piece.tobytes())]


@dataclass(frozen=True)
class Reply:
    """Token counts are the model's own, and None where a server gives none."""

    text: str
    input_tokens: int | None = None
    image_tokens: int | None = None
    output_tokens: int | None = None
    views: list[str] = field(default_factory=list)
    """The resolution at which the model got each image."""
    seconds: float | None = None
    logprob: float | None = None
    """The mean over its tokens."""
    truncated: bool | None = None
    """Whether it was cut off at `max_tokens`. None where the reader does not say."""

    def is_truncated_at(self, max_tokens: int) -> bool:
        return self.output_tokens == max_tokens if self.truncated is None else self.truncated


def with_costs_of(reply: Reply, replies: Sequence[Reply]) -> Reply:
    """The reply, charged for all of `replies`. A cost that any of them lacks is unknown."""
    costs: dict[str, Any] = {name: [getattr(each, name) for each in replies] for name in COSTS}
    return replace(reply, **{name: None if None in spent else sum(spent) for name, spent in costs.items()})  # type: ignore[arg-type]


class ChatError(Exception):
    """One request got no usable reply."""


class Reader(Component):
    """A chat model. It answers from the evidence, and plays the other roles unless they name a model of their own."""

    kind = "reader"
    needs_gpu = True
    sees_images: ClassVar[bool] = True
    takes_adapter: ClassVar[bool] = False
    is_thread_safe: ClassVar[bool] = False
    """Whether it may be asked `concurrency` things at once."""
    runs_other_models: ClassVar[bool] = False
    """Whether it also runs the models that other roles name, which would otherwise run in process."""

    configured_device = "cpu"
    """As the config names it. `load` sets these three."""
    adapter = cast("Path | None", None)
    sampling_seed = 0

    @abstractmethod
    def __call__(self, prompt: Prompt) -> Reply | str:
        """Raises ChatError if there is no usable reply, which then counts as a failure and not as a wrong answer."""

    @cached_property
    def device(self) -> str:
        """Where to put its model, as torch names it."""
        return str(pick_device(self.configured_device)) if self.needs_gpu else "cpu"

    def check(self, setting: str, *, images: bool) -> None:
        """Raises a UserError if it could not run."""
        if images and not self.sees_images:
            raise UserError(f"{setting}: {self} is not a vision model, and here it must look at images.")

    def check_gpu(self, context: Context) -> None:
        """Raises a UserError if it needs the job's GPUs, and could not use them."""
        if self.needs_gpu:
            check_device(context.device)

    def load(self, device: str, adapter: Path | None, seed: int) -> Self:
        """A copy that is ready to be called."""
        loaded = self.replace()
        loaded.configured_device, loaded.adapter, loaded.sampling_seed = device, adapter, seed
        return loaded

    def replies_as_in_format_1(self) -> bool:
        """Whether the replies that format 1 kept for its model still stand."""
        return False

    def context_tokens(self) -> int | None:
        """The most that a prompt and its reply may have, if that is known."""
        return None

    def processor_folder(self) -> Path | None:
        """Where the settings are by which it counts an image's tokens."""
        return None


def is_still_thinking(text: str, *, opened: bool) -> bool:
    """`opened` says that the template opened the thinking block, and that the reply ran out of tokens."""
    return (opened or "<think>" in text) and "</think>" not in text


def without_thinking(text: str) -> str:
    """A template may open the thinking block itself, so only its end can be relied on."""
    return text.rpartition("</think>")[2].strip()
