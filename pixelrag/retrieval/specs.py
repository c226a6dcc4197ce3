"""Settings of indexes and searches."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from pixelrag.types import Share, Spec, Unkeyed


class LayoutSpec(Spec):
    """What decides the files of a FAISS index."""

    factory: str = "Flat"
    dimensions: PositiveInt | None = None
    part_gb: PositiveFloat = 8
    reuse_quantiser: bool = True
    device: Unkeyed[Literal["auto", "cpu", "gpu"]] = "auto"


class Bm25Spec(Spec):
    k1: NonNegativeFloat = 1.5
    b: Share = 0.75


class Search(Spec):
    """What may vary between searches of one index."""

    depth: int
    instruction: str = ""
    nprobe: int = 0
    rescore: int = 0
    bm25: Bm25Spec = Bm25Spec()
    where: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @property
    def candidates(self) -> int:
        return self.depth * max(self.rescore, 1)


class IndexSpec(LayoutSpec):
    method: Literal["faiss", "exhaustive"] = "faiss"
    nprobe: PositiveInt = 128
    rescore: PositiveInt | None = None
    where: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @field_validator("where", mode="before")
    @classmethod
    def _one_pattern_or_several(cls, where: object) -> object:
        if not isinstance(where, dict):
            return where
        return {column: value if isinstance(value, list | tuple) else [value] for column, value in where.items()}

    @model_validator(mode="after")
    def _exhaustive_has_no_layout(self) -> Self:
        if self.method == "exhaustive" and (self.factory != "Flat" or self.dimensions):
            raise ValueError("method=exhaustive scans the whole vectors, so it takes no factory or dimensions")
        return self


class FusionSpec(Spec):
    k: NonNegativeFloat = 60
    mapped_depth: PositiveInt = 20
    fit: Unkeyed[bool] = False
