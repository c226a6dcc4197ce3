"""What an encoder is. Importing an encoder's module must not import torch, since planning does so."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field

from pixelrag.engine.components import Component, parameters_of
from pixelrag.engine.estimates import Rate
from pixelrag.models.checkpoint import TokenizerFile
from pixelrag.models.encoders.specs import MultiVectorSpec
from pixelrag.models.pretrained import Pretrained
from pixelrag.models.specs import Dtype, Role
from pixelrag.types import Content, UserError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from torch import Tensor, nn

Batch = dict[str, "Tensor"]


class EncodingError(UserError):
    """These items could not be encoded just now, and others may be."""


class Encoder(Component):
    """Turns queries and documents into vectors. They are normalised for it, and compared by inner product."""

    kind = "encoder"
    needs_gpu = True
    sees_images: ClassVar[bool] = True
    follows_instructions: ClassVar[bool] = False
    """Whether it was trained to take any instruction, so that a request to the service may bring its own."""
    multi_vector: ClassVar[bool] = False
    """Whether it gives several vectors for an item. Items are then compared by MaxSim."""

    query_instruction: str = ""
    """Put before each query: Qwen's system turn, and a prefix for other models."""
    document_instruction: str = ""
    """The same for each document."""

    device = "cpu"
    """As torch names it. `load` sets it."""

    @abstractmethod
    def __call__(self, items: Sequence[Content], role: Role) -> Any:
        """An array or a tensor, [items, dimension].

        With `multi_vector`, a list of [vectors, dimension], or [items, vectors, dimension] with zeros as padding.
        """

    def multi_vector_form(self, spec: MultiVectorSpec) -> "Encoder":
        """What a late-interaction system embeds with. By default, this encoder on each region of a document."""
        from pixelrag.models.encoders.regions import by_regions

        return self if self.multi_vector else by_regions(self, spec)

    @classmethod
    def adds_late_head(cls) -> bool:
        """Whether its multi-vector form has a new layer, and so is trained by default."""
        return False

    def expected_vectors(self, tokens: float, *, images: bool) -> float:
        """For `plan`: how many it gives for a full document of so many tokens."""
        return tokens if self.multi_vector else 1

    def expected_dimension(self) -> int | None:
        """For `plan`."""
        return None

    @property
    def embedding_rate(self) -> Rate | None:
        """For `plan`."""
        return None

    @property
    def training_rate(self) -> Rate | None:
        return None

    def check(self, device: str) -> None:
        """Raises a UserError if it could not run."""

    def load(self, device: str, adapter: Path | None = None) -> Self:
        """A copy that is ready to be called."""
        loaded = self.replace()
        loaded.device = device
        return loaded

    def for_documents(self) -> Self:
        """Without the query instruction, so that changing it embeds no document again."""
        is_setting = self.query_instruction and "query_instruction" in parameters_of(type(self))
        return self.replace(query_instruction="") if is_setting else self

    def instruction(self, role: Role) -> str:
        return self.query_instruction if role == "query" else self.document_instruction

    @property
    def tokenizer_file(self) -> TokenizerFile | None:
        """What chunks are measured with. Without one, they are measured in words."""
        return None

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        return [len(text.split()) for text in texts]

    def text_room(self) -> int | None:
        """How many of a document's tokens are encoded, if that is known."""
        return None

    def document_precision(self, *, images: bool) -> str | None:
        """The precision, such as `int8`, in which it embeds images or texts once it is loaded, if that is known."""
        return None

    def accelerate(self) -> None:
        """Spends time now to go faster over many batches, where that is possible."""

    def encode(self, items: Sequence[Content], role: Role) -> "NDArray[np.float32]":
        """[items, dimension] unit vectors. Of an item's several, their mean direction."""
        import torch

        with torch.inference_mode():
            vectors = self.unit_vectors(items, role)
            return self.checked(torch.nn.functional.normalize(vectors.sum(dim=1)) if self.multi_vector else vectors)

    def encode_each(self, items: Sequence[Content], role: Role) -> "list[NDArray[np.float32]]":
        """For each item, [vectors, dimension] unit vectors: one, or several."""
        import torch

        with torch.inference_mode():
            return self.unpadded(self.unit_vectors(items, role))

    def unpadded(self, vectors: "Tensor") -> "list[NDArray[np.float32]]":
        if not self.multi_vector:
            return list(self.checked(vectors)[:, None])
        sets = [item[item.any(axis=1)] for item in self.checked(vectors)]
        if not all(map(len, sets)):
            raise UserError(f"{self} gave no vector for an item, or only zeros. Each needs at least one.")
        return sets

    def unit_vectors(self, items: Sequence[Content], role: Role) -> "Tensor":
        """[items, dimension], or with `multi_vector` [items, vectors, dimension] and padded with zeros."""
        import torch

        vectors = self._as_tensor(self(items, role))
        if vectors.ndim != 2 + self.multi_vector or len(vectors) != len(items):
            raise UserError(
                f"{self} gave an array of shape {tuple(vectors.shape)} for {len(items)} items. {self._shape_rule}"
            )
        return torch.nn.functional.normalize(vectors.float(), dim=-1)

    def _as_tensor(self, given: Any) -> "Tensor":
        import numpy as np
        import torch

        def converted(array: Any) -> "Tensor":
            return array if isinstance(array, torch.Tensor) else torch.from_numpy(np.array(array, np.float32))

        if not (self.multi_vector and isinstance(given, list | tuple)):
            return converted(given)
        sets = list(map(converted, given))
        if len({item.shape[1:] for item in sets}) != 1:
            raise UserError(f"{self} gave no vectors, or vectors of several dimensions. {self._shape_rule}")
        return torch.nn.utils.rnn.pad_sequence(sets, batch_first=True)

    @property
    def _shape_rule(self) -> str:
        if self.multi_vector:
            return "It must give [items, vectors, dimension], as it has multi_vector = True."
        return "It must give [items, dimension], unless its class has multi_vector = True."

    def checked(self, vectors: "Tensor") -> "NDArray[np.float32]":
        if not vectors.isfinite().all():
            raise UserError(f"{self} gave vectors that are not finite. Try the encoder with dtype=float32.")
        return vectors.cpu().numpy()


class TrainableEncoder(Encoder):
    """Its torch model can be fine-tuned with LoRA. Training, indexing and search share `prepare` and `forward`."""

    lora_targets: ClassVar[str | None] = None
    """A regular expression over the names of the model's modules. By default, every linear layer."""
    vision_lora_targets: ClassVar[str | None] = None
    """Those that are added with `train.lora.vision`."""

    dtype: Dtype = "float32"
    """The precision of the weights."""

    @abstractmethod
    def load_model(self) -> "nn.Module":
        """On the CPU, and the same every time. It becomes `self.model`."""

    @abstractmethod
    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        """Tokenises and resizes, on the CPU. It may run in another process."""

    @abstractmethod
    def forward(self, batch: Batch) -> "Tensor":
        """[items, dimension], from a prepared batch that is on the model's device.

        With `multi_vector`, [items, vectors, dimension] with zeros as padding.
        """

    @cached_property
    def model(self) -> Any:
        import torch

        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # layers that are not pretrained must come out the same in every process
            return self.load_model().eval()

    def load(self, device: str, adapter: Path | None = None) -> Self:
        import torch

        from pixelrag.models.devices import pick_device

        loaded = super().load(str(pick_device(device)))
        if loaded.dtype != "float32" and next(loaded.model.parameters()).dtype == torch.float32:
            loaded.model.to(getattr(torch, loaded.dtype))
        if adapter is not None:
            from pixelrag.models.adapters import apply_adapter

            apply_adapter(loaded.model, adapter, merge=loaded.merges_adapter)
        loaded.model.to(loaded.device).eval()
        return loaded

    def document_precision(self, *, images: bool) -> str:
        return self.dtype

    @property
    def merges_adapter(self) -> bool:
        return self.dtype == "float32"

    def for_training(self, *, sharded: bool = False) -> Self:
        """A `sharded` model gathers its weights module by module, so each of them must be called."""
        return self

    def adapted_modules(self, *, vision: bool) -> str:
        from pixelrag.models.adapters import linear_layers

        if self.lora_targets is None:
            return linear_layers(self.model, vision=vision)
        return "|".join(filter(None, [self.lora_targets, self.vision_lora_targets if vision else None]))

    def embed(self, batch: Batch) -> "Tensor":
        """What `forward` gives, as unit vectors in float32, with gradients."""
        from torch.nn.functional import normalize

        return normalize(self._forward_on_device(batch).float(), dim=-1)

    def _forward_on_device(self, batch: Batch) -> "Tensor":
        vectors = self.forward({name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()})
        if vectors.ndim != 2 + self.multi_vector:
            raise UserError(f"{self}.forward gave shape {list(vectors.shape)}. {self._shape_rule}")
        return vectors

    def __call__(self, items: Sequence[Content], role: Role) -> Any:
        return self._forward_on_device(self.prepare(items, role))


class PretrainedEncoder(Pretrained, TrainableEncoder):
    """One that is loaded from a checkpoint, which is downloaded for it and enters its identity."""

    portable: ClassVar[type | None] = None
    """How `pixelrag export` and an adapter's card give its vectors elsewhere. A subclass does not inherit it."""

    max_tokens: Annotated[int, Field(ge=16)] = 8192
    """Longer text is cut."""

    @cached_property
    def tokenizer_file(self) -> TokenizerFile | None:
        return TokenizerFile(self.name, self.revision, self.cache)

    @cached_property
    def tokenizer(self) -> Any:
        from pixelrag.models.loading import load_tokenizer

        return load_tokenizer(self.folder)

    def configured(self, *path: str) -> Any:
        """A value of the checkpoint's config. None if it has no such value, or has not been downloaded."""
        value: Any = self.checkpoint.config() if self.checkpoint.identity() else {}
        for name in path:
            value = (value or {}).get(name)
        return value

    def require_model_type(self, wanted: str) -> None:
        if (found := self.checkpoint.config().get("model_type", "")) != wanted:
            raise UserError(f"{self.name} is a {found} model, but the encoder's family is set to {wanted}.")

    def require_text_model(self) -> None:
        if "vision_config" in (config := self.checkpoint.config()):
            raise UserError(f"{self.name} is a {config.get('model_type')} model, but the encoder's family is for text.")

    @property
    def token_limit(self) -> int:
        return min(self.max_tokens, self.tokenizer.model_max_length)

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.tokenizer(list(texts), add_special_tokens=False)["input_ids"]]

    def text_room(self) -> int | None:
        return self.token_limit - len(self.tokenizer(self.instruction("document"))["input_ids"])


class ProcessorEncoder(PretrainedEncoder):
    """One whose checkpoint has a processor for both images and text."""

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoProcessor

        from pixelrag.models.loading import load_processor

        return load_processor(AutoProcessor, self.folder)

    @cached_property
    def tokenizer(self) -> Any:
        return self.processor.tokenizer
