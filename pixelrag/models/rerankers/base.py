"""What a reranker is."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from pydantic import PositiveInt

from pixelrag.engine.components import Component
from pixelrag.engine.stage import Context
from pixelrag.types import Content


class Reranker(Component):
    """Scores a query and each of its best hits together."""

    kind = "reranker"
    needs_gpu = True
    sees_images: ClassVar[bool] = True

    depth: PositiveInt = 20
    """How many hits are reranked."""

    device = "cpu"
    batch_size = 16

    @abstractmethod
    def __call__(self, query: Content, documents: Sequence[Content]) -> Sequence[float]:
        """A score for each document. Higher is better."""

    def load(self, context: Context) -> Self:
        """A copy that is ready to be called."""
        from pixelrag.models.devices import pick_device

        loaded = self.replace()
        loaded.device, loaded.batch_size = str(pick_device(context.device)), context.batch_size
        return loaded
