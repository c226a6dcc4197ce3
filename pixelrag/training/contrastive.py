"""The contrastive loss, and its gradient for batches too large to hold in memory."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pixelrag.models.encoder import Batch


def info_nce(queries: Tensor, documents: Tensor, temperature: float) -> Tensor:
    """Queries [n, dimension] against documents [n or more, dimension], all unit vectors. Query i wants document i."""
    logits = queries @ documents.T / temperature
    return torch.nn.functional.cross_entropy(logits, torch.arange(len(queries), device=logits.device))


def encode_in_chunks(encode: Callable[[Batch], Tensor], chunks: Sequence[Batch], device: torch.device) -> Tensor:
    """[items of all chunks, dimension], whose backward pass holds one chunk's activations at a time.

    This is gradient caching: each chunk runs again, with its dropout replayed, once its vectors' gradient is known.
    """
    if len(chunks) == 1:
        return encode(chunks[0])
    # The tensor tells `checkpoint` which device's random state to replay.
    marker = torch.empty(0, device=device)
    return torch.cat(
        [checkpoint(lambda _, batch: encode(batch), marker, chunk, use_reentrant=False) for chunk in chunks]
    )
