"""The retriever's objective: a loss over a batch's positives and hard negatives, from all ranks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from pixelrag.corpus.storage.shards import Unit
from pixelrag.models.encoders.base import Batch, TrainableEncoder
from pixelrag.training.distributed import World
from pixelrag.training.loss_parameters import own_parameters, refuse_untrained
from pixelrag.training.losses import Loss
from pixelrag.training.objective import Objective
from pixelrag.training.pairs import Pair
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Content, UserError, batched

LARGEST_SCALE = 100
TEXT_QUERIES_PER_TILE = 16
"""They are short, so this many take the place of one tile in a chunk."""


def documents_and_mask(pairs: Sequence[Pair], recipe: RecipeSpec) -> tuple[list[str], Tensor]:
    """The batch's documents, positives first, and which of them each query is scored against."""
    documents = [(pair.unit_id, -1) for pair in pairs]
    for query, pair in enumerate(pairs):
        # The released code fills a missing negative with the positive. Masking leaves it out.
        fillers = [] if recipe.mask_duplicates else [pair.unit_id] * recipe.negatives
        documents += [(name, query) for name in [*pair.negatives, *fillers][: recipe.negatives]]

    def allows(row: int, column: int) -> bool:
        name, query = documents[column]
        if column == row:
            return True
        if recipe.mask_duplicates and name in answering[pairs[row].question, pairs[row].image_id]:
            return False
        return recipe.share_negatives or query in (-1, row)

    answering: dict[tuple[str, str | None], set[str]] = {}
    for pair in pairs:
        answering.setdefault((pair.question, pair.image_id), set()).add(pair.unit_id)
    mask = [[allows(row, column) for column in range(len(documents))] for row in range(len(pairs))]
    return [name for name, _ in documents], torch.tensor(mask)


def padded(vectors: Tensor, length: int) -> Tensor:
    """[items, vectors, dimension] to [items, length, dimension], with zeros."""
    return pad(vectors, (0, 0, 0, length - vectors.shape[1]))


def joined(chunks: list[Tensor]) -> Tensor:
    """Each is [items, dimension], or [items, vectors, dimension] with its own number of vectors."""
    longest = max(chunk.shape[1] for chunk in chunks)
    return torch.cat([padded(chunk, longest) if chunk.ndim == 3 else chunk for chunk in chunks])


class Scale(nn.Module):
    """One over the temperature. A learned one is stored as its distance from the start, so that 16 bits hold it."""

    def __init__(self, recipe: RecipeSpec, device: torch.device) -> None:
        super().__init__()
        self.start = torch.tensor(1 / recipe.temperature, device=device)  # not a buffer, which ZeRO casts to 16 bits
        self.shift = nn.Parameter(torch.zeros(1, device=device)) if recipe.learn_temperature else None

    def forward(self) -> Tensor:
        """[]"""
        return self.start.clone() if self.shift is None else self.at(self.shift)

    def at(self, shift: Tensor) -> Tensor:
        """[1] to []"""
        return (self.start * shift[0].float().exp()).clamp(1, LARGEST_SCALE)


class Contrastive(Objective):
    def __init__(
        self,
        encoder: TrainableEncoder,
        loss: Loss,
        recipe: RecipeSpec,
        world: World,
        batches: Callable[[int], list[Pair]],
        held_out: Sequence[Pair],
        fetch: Callable[[str], Unit],
    ) -> None:
        super().__init__(world, getattr(torch, encoder.dtype))
        if encoder.multi_vector and not loss.multi_vector:
            raise UserError(
                f"{encoder} gives several vectors for an item, and the loss {loss} takes one. Score them with "
                "`Loss.similarity`, and give its class multi_vector = True."
            )
        self.encoder, self.model, self.scale = encoder, encoder.model, Scale(recipe, world.device)
        self.recipe, self.batches, self.held_out, self.fetch = recipe, batches, held_out, fetch
        self.loss = loss.replace()  # a fresh one, without what an earlier training taught it
        for name, value in own_parameters(self.loss).items():
            setattr(self, f"loss_{name}", value)
        self.to(world.device)
        self.loss_scalars = {  # listed now, since ZeRO hides the weights' shapes
            re.sub(r"^loss(_module\.|[_.])", "loss/", name): weight
            for name, weight in self.named_parameters()
            if name.startswith("loss") and weight.requires_grad and weight.numel() == 1
        }

    def learned(self, whole: Callable[[Tensor], Tensor]) -> dict[str, float]:
        numbers = {name: whole(weight).item() for name, weight in self.loss_scalars.items()}
        if self.scale.shift is not None:
            numbers["temperature"] = 1 / self.scale.at(whole(self.scale.shift)).item()
        return numbers

    def prepare(self, step: int) -> dict[str, Any]:
        pairs = self.batches(step)
        documents, mask = documents_and_mask(pairs, self.recipe)
        chunks, order = self._document_chunks(documents)
        return {"queries": self._query_chunks(pairs), "documents": list(chunks), "order": order, "mask": mask}

    def _query_chunks(self, pairs: Sequence[Pair]) -> list[Batch]:
        size = self.recipe.chunk_size * (1 if any(pair.image_id for pair in pairs) else TEXT_QUERIES_PER_TILE)
        queries = (
            Content(pair.question, self.fetch(pair.image_id).content().image if pair.image_id else None)
            for pair in self.world.shard(pairs)
        )
        return [self.encoder.prepare(chunk, "query") for chunk in batched(queries, size)]

    def _document_chunks(self, names: Sequence[str]) -> tuple[Iterator[Batch], Tensor]:
        """Sorted by size, so that a chunk holds like shapes. The tensor puts the vectors back in order."""
        units = [self.fetch(name) for name in names]
        sizes = [math.prod(unit.image_size() or [len(unit.data)]) for unit in units]
        order = sorted(range(len(units)), key=lambda position: -sizes[position])
        contents = (units[position].content() for position in self.world.shard(order))
        chunks = (self.encoder.prepare(chunk, "document") for chunk in batched(contents, self.recipe.chunk_size))
        return chunks, torch.tensor(order).argsort()

    def forward(self, prepared: dict[str, Any]) -> Tensor:
        mask, order = prepared["mask"].to(self.world.device), prepared["order"]
        queries = self._gathered(self._embedded(prepared["queries"]), len(mask))
        documents = self._gathered(self._embedded(prepared["documents"]), len(order))[order]
        if torch.is_grad_enabled() and not (queries.requires_grad or documents.requires_grad):
            raise UserError(
                f"The vectors of {self.encoder} depend on none of its adapted layers, so it could learn nothing. Its "
                "`forward` must call them, and not under `no_grad`. See also `lora_targets` and train.lora.vision."
            )
        widths, scale = sorted({queries.shape[-1], *self.recipe.matryoshka}), self.scale()
        prefixes = ([normalize(side[..., :width], dim=-1) for side in (queries, documents)] for width in widths)
        losses = [self.loss.checked(self.loss(asked, offered, mask, scale)) for asked, offered in prefixes]
        total = torch.stack(losses).mean()
        refuse_untrained(self.loss, total, [queries, documents, scale], self.parameters())
        return total

    def _embedded(self, chunks: Sequence[Batch]) -> Tensor:
        return self.in_chunks(self.encoder.embed, chunks, joined)

    def _gathered(self, local: Tensor, count: int) -> Tensor:
        """Ranks exchange tensors of one shape, so they first agree on the most vectors that an item has."""
        if local.ndim == 3:
            lengths = self.world.gather(torch.tensor([local.shape[1]], device=local.device), self.world.size)
            local = padded(local, int(lengths.max()))
        return self.world.gather(local, count)

    def validate(self) -> dict[str, float]:
        """Each held-out question searches the positives and negatives of them all."""
        pairs = self.held_out
        if not pairs:
            return {}
        names = sorted({name for pair in pairs for name in (pair.unit_id, *pair.negatives)})
        chunks, order = self._document_chunks(names)
        documents = self._gathered(joined([self._embedded([chunk]) for chunk in chunks]), len(names))[order]
        scores = Loss.similarity(self._gathered(self._embedded(self._query_chunks(pairs)), len(pairs)), documents)
        wanted = torch.tensor([names.index(pair.unit_id) for pair in pairs], device=scores.device)
        ranks = (scores >= scores.gather(1, wanted[:, None])).sum(dim=1).double()  # a tie counts against it
        recalls = {f"recall@{k}": (ranks <= k).double().mean().item() for k in (1, 3)}
        return {"score": (1 / ranks).mean().item(), **recalls}
