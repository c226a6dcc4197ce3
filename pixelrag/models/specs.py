"""Settings of encoders and readers."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pixelrag.engine.plugins import Target
from pixelrag.types import Share, Spec, Unkeyed

Dtype = Literal["float32", "bfloat16", "float16"]
Role = Literal["query", "document"]

OPENAI = "api.openai.com"
QWEN, QWEN_COMMIT = "Qwen/Qwen3-VL-Embedding-2B", "9f2f7e710d6d81056aa5c0a4f04764fec6bb7bda"
QWEN_INSTRUCTIONS = (
    "Retrieve images or text relevant to the user's query.",
    "Retrieve text relevant to the user's query.",
    "Represent the user's input.",
)


def _plain_url(value: str | None) -> str | None:
    if value is not None:
        url = urlsplit(value)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("must look like http://HOST:PORT/PATH")
        if url.username or url.query:
            raise ValueError("must hold no credentials or query; put the key in the variable that api_key_env names")
    return value


PlainUrl = Annotated[str | None, AfterValidator(_plain_url)]


class EncoderSpec(Spec):
    # The weights enter a key through their Checkpoint, so a local copy can move.
    name: Unkeyed[str]
    revision: Unkeyed[str | None] = None
    family: Literal["qwen3_vl", "siglip", "visrag", "mean_pooled", "sentence_transformers", "openai", "plugin"]
    dtype: Dtype = "float32"
    query_instruction: str = ""
    document_instruction: str = ""
    max_tokens: int = Field(8192, ge=16)
    max_pixels: int = Field(1_310_720, ge=4096)
    implementation: Literal["auto", "tuned", "stock"] = "auto"
    fp8: bool = False
    trust_remote_code: Unkeyed[bool] = False
    base_url: Unkeyed[PlainUrl] = None
    api_key_env: Unkeyed[str] = "OPENAI_API_KEY"
    plugin: Unkeyed[Target | None] = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_it_replaces(cls, given: Any) -> Any:
        """Overrides are laid over the paper's encoder, whose commit and instructions suit no other."""
        if not isinstance(given, dict):
            return given
        if "_target_" in given:
            inherited = cls.model_fields if "family" in given else {}
            plugin = {name: value for name, value in given.items() if name not in inherited}
            return {"name": given["_target_"], "family": "plugin", "plugin": plugin}
        foreign = [] if given.get("name") == QWEN else [QWEN_COMMIT]
        foreign += [] if given.get("family") == "qwen3_vl" else QWEN_INSTRUCTIONS
        return {name: value for name, value in given.items() if value not in foreign}

    @model_validator(mode="after")
    def _has_what_its_family_needs(self) -> Self:
        if (self.family == "openai") != bool(self.base_url):
            raise ValueError("family=openai and base_url go together")
        if (self.family == "plugin") != bool(self.plugin):
            raise ValueError("name your own encoder with _target_")
        if self.family == "visrag" and not self.trust_remote_code:
            raise ValueError("VisRAG-Ret runs code from its repository, so it needs trust_remote_code=true")
        return self

    @property
    def can_be_trained(self) -> bool:
        return self.family not in ("visrag", "openai", "plugin")

    @model_validator(mode="after")
    def _can_be_tuned(self) -> Self:
        if self.family != "qwen3_vl" and (self.fp8 or self.implementation == "tuned"):
            raise ValueError("only qwen3_vl has a tuned implementation, or fp8")
        if self.fp8 and (self.implementation == "stock" or self.dtype != "bfloat16"):
            raise ValueError("fp8 needs the tuned implementation and dtype=bfloat16")
        return self

    @property
    def sees_images(self) -> bool:
        return self.family in ("qwen3_vl", "siglip", "visrag", "plugin")

    def for_documents(self) -> Self:
        """Without the query instruction, so that changing it embeds no document again."""
        return self.model_copy(update={"query_instruction": ""})


class RerankerSpec(Spec):
    name: Unkeyed[str]
    revision: Unkeyed[str | None] = None
    family: Literal["cross_encoder", "qwen3_vl"]
    dtype: Dtype = "float32"
    depth: PositiveInt = 20
    instruction: str = "Given a search query, retrieve relevant candidates that answer the query."


class LoraSpec(Spec):
    rank: PositiveInt = 32
    alpha: PositiveInt | None = None
    dropout: float = Field(0.05, ge=0, lt=1)
    vision: bool = True


class Price(Spec):
    """US dollars for a million tokens."""

    model: str
    input: NonNegativeFloat
    output: NonNegativeFloat

    def of(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if input_tokens is None or output_tokens is None:
            return None
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class ChatSpec(Spec):
    """A served model if it has a `base_url`, and otherwise one in this process."""

    model: Unkeyed[str] = ""
    revision: Unkeyed[str | None] = None
    max_tokens: PositiveInt = 200
    temperature: float = Field(0, ge=0, le=2)
    thinking: bool | None = None
    max_failed: Unkeyed[Share] = 0.1
    max_usd: Unkeyed[NonNegativeFloat | None] = None

    dtype: Dtype = "float32"
    longest_edge: PositiveInt | None = None

    base_url: Unkeyed[PlainUrl] = None
    api_key_env: Unkeyed[str] = "OPENAI_API_KEY"
    concurrency: Unkeyed[PositiveInt] = 16
    timeout: Unkeyed[PositiveFloat] = 300
    retries: Unkeyed[NonNegativeInt] = 4
    seed: int | None = None
    png: Unkeyed[bool] = False
    max_tokens_name: Unkeyed[Literal["max_tokens", "max_completion_tokens"]] = "max_tokens"
    split_tokens: bool = False

    @model_validator(mode="after")
    def _endpoint_has_a_model(self) -> Self:
        if self.base_url and not self.model:
            raise ValueError("an endpoint needs `model` as well as `base_url`")
        return self
