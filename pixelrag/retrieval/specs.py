"""Settings of indexes."""

from pydantic import NonNegativeFloat, PositiveInt

from pixelrag.types import Share, Spec


class IndexSpec(Spec):
    factory: str = "Flat"
    nprobe: PositiveInt = 128


class Bm25Spec(Spec):
    k1: NonNegativeFloat = 1.5
    b: Share = 0.75
