"""Settings of late interaction."""

from typing import Literal

from pydantic import Field, PositiveInt

from pixelrag.models.encoders.specs import MultiVectorSpec
from pixelrag.retrieval.specs import DenseSearch
from pixelrag.types import Spec

Bits = Literal[16, 8, 4, 1]


class StorageSpec(Spec):
    """What decides the stored vectors, beside the encoder."""

    pool_factor: PositiveInt = 1
    """Merges a unit's most alike vectors until one in this many is left."""
    bits: Bits = 16
    """For each dimension of a stored vector: 16, 8, 4 or 1."""


class LateSpec(StorageSpec, MultiVectorSpec):
    codes: str = Field("SQ4", pattern=r"^(Flat|SQ(4|6|8|fp16)|PQ[1-9]\d*)$")
    """How FAISS keeps the vectors that it finds candidates by: `SQ4`, `SQ8`, `Flat`, or `PQ16` for 16 bytes."""
    nprobe: PositiveInt = 32
    """Inverted lists that each of a query's vectors visits."""
    neighbours: PositiveInt = 1024
    """Stored vectors that FAISS finds for each of a query's vectors."""
    candidates: PositiveInt = 256
    """Units that get their exact MaxSim, and at least `depth`."""
    write_pairs: bool = True
    """Whether a new head is trained on questions that a model writes, if no training data is named."""


class LateSearch(DenseSearch):
    neighbours: int
    shortlist: int
    """How many units get their exact MaxSim: `late.candidates`, and at least the depth."""
