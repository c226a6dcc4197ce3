"""Checking and loading an encoder of any family. Importing this does not import torch."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pixelrag.models.checkpoint import Checkpoint
from pixelrag.models.specs import EncoderSpec
from pixelrag.types import UserError

if TYPE_CHECKING:
    from pixelrag.models.encoder import Encoder

CLASSES = {
    "qwen3_vl": ("qwen", "QwenEncoder"),
    "siglip": ("siglip", "SiglipEncoder"),
    "mean_pooled": ("mean_pooled", "MeanPooledEncoder"),
}


def check_encoder(spec: EncoderSpec, checkpoint: Checkpoint, device: str) -> None:
    model_type = checkpoint.config().get("model_type", "")
    if spec.family != (model_type if model_type in CLASSES else "mean_pooled"):
        raise UserError(f"{checkpoint} is a {model_type} model, but the encoder's family is set to {spec.family}.")
    if device not in ("auto", "cpu"):
        from pixelrag.models.loading import pick_device

        pick_device(device)


def load_encoder(spec: EncoderSpec, checkpoint: Checkpoint, device: str, adapter: Path | None = None) -> "Encoder":
    from pixelrag.models.loading import pick_device

    module, name = CLASSES[spec.family]
    encoder: Encoder = getattr(import_module(f"pixelrag.models.{module}"), name)(spec, checkpoint.folder())
    if adapter is not None:
        from pixelrag.models.adapters import apply_adapter

        apply_adapter(encoder, adapter)
    return encoder.to(pick_device(device)).eval()
