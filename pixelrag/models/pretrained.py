"""What the components that run a checkpoint have in common."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pixelrag.engine.components import Component
from pixelrag.engine.inputs import Input
from pixelrag.models.checkpoint import Checkpoint, label_of
from pixelrag.models.specs import Dtype
from pixelrag.types import Unkeyed


class Pretrained(Component):
    """Its checkpoint is downloaded for it, and enters its identity in place of the name and revision."""

    checkpoint_class: ClassVar[type[Checkpoint]] = Checkpoint

    name: Unkeyed[str]
    """A hub model, a folder, or `tiny`."""
    revision: Unkeyed[str | None] = None
    """A commit or branch on the hub."""
    dtype: Dtype = "float32"
    """The precision of the weights."""

    def __str__(self) -> str:
        return label_of(self.name)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self.checkpoint_class(self.name, self.revision, self.cache)

    def inputs(self) -> Sequence[Input]:
        return [self.checkpoint]

    @property
    def folder(self) -> Path:
        """Where the checkpoint's files are."""
        return self.checkpoint.folder()
