"""Settings of encoders and readers."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from pixelrag.types import Share, Spec, Unkeyed

Dtype = Literal["float32", "bfloat16", "float16"]
Role = Literal["query", "document"]


class EncoderSpec(Spec):
    # The weights enter a key through their Checkpoint, so a local copy can move.
    name: Unkeyed[str]
    revision: Unkeyed[str | None] = None
    family: Literal["qwen3_vl", "siglip", "mean_pooled"]
    dtype: Dtype = "float32"
    query_instruction: str = ""
    document_instruction: str = ""
    max_tokens: int = Field(8192, ge=16)
    max_pixels: int = Field(1_310_720, ge=4096)
    implementation: Literal["auto", "tuned", "stock"] = "auto"
    fp8: bool = False

    @model_validator(mode="after")
    def _can_be_tuned(self) -> Self:
        if self.family != "qwen3_vl" and (self.fp8 or self.implementation == "tuned"):
            raise ValueError("only qwen3_vl has a tuned implementation, or fp8")
        if self.fp8 and (self.implementation == "stock" or self.dtype != "bfloat16"):
            raise ValueError("fp8 needs the tuned implementation and dtype=bfloat16")
        return self

    @property
    def sees_images(self) -> bool:
        return self.family != "mean_pooled"

    def for_documents(self) -> Self:
        """Without the query instruction, so that changing it embeds no document again."""
        return self.model_copy(update={"query_instruction": ""})


class LoraSpec(Spec):
    rank: PositiveInt = 32
    alpha: PositiveInt | None = None
    dropout: float = Field(0.05, ge=0, lt=1)
    vision: bool = True


class ReaderSpec(Spec):
    backend: Literal["local", "openai", "none"] = "local"
    model: Unkeyed[str] = ""
    revision: Unkeyed[str | None] = None
    max_tokens: PositiveInt = 200
    thinking: bool | None = None
    question_first: bool = True
    sample: PositiveInt | None = None
    max_failed: Unkeyed[Share] = 0.1

    dtype: Dtype = "float32"
    longest_edge: PositiveInt | None = None

    base_url: Unkeyed[str | None] = None
    api_key_env: Unkeyed[str] = "OPENAI_API_KEY"
    concurrency: Unkeyed[PositiveInt] = 16
    timeout: Unkeyed[PositiveFloat] = 300
    retries: Unkeyed[NonNegativeInt] = 4
    split_tokens: bool = False

    @field_validator("base_url")
    @classmethod
    def _is_plain_url(cls, value: str | None) -> str | None:
        if value is not None:
            url = urlsplit(value)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("must look like http://HOST:PORT/v1")
            if url.username or url.query:
                raise ValueError(
                    "must hold no credentials or query; put the key in the variable that api_key_env names"
                )
        return value

    @model_validator(mode="after")
    def _names_its_model(self) -> Self:
        if self.backend == "openai" and not (self.base_url and self.model):
            raise ValueError("an endpoint needs reader.base_url and reader.model")
        if self.backend == "local" and self.base_url:
            raise ValueError("reader.base_url is for endpoints; add reader=openai")
        return self
