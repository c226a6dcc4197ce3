"""Loading weights strictly: transformers only warns when it leaves a layer random."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from pixelrag.engine.files import read_json
from pixelrag.models.specs import Dtype
from pixelrag.types import UserError

# Everything that these would report is checked below.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_weights(model_class: Any, folder: Path, dtype: Dtype, *, unused: str | None = None, **options: Any) -> Any:
    """`unused` starts the names of tensors that the caller never reaches, which may be absent."""
    try:
        model, report = model_class.from_pretrained(
            folder, dtype=getattr(torch, dtype), output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
    except (OSError, ImportError, ValueError, SafetensorError) as error:
        raise UserError(f"The model in {folder} cannot be loaded: {str(error).splitlines()[0]}") from error
    absent = sorted([*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])])
    if absent := [name for name in absent if not (unused and name.startswith(unused))]:
        raise UserError(
            f"The model in {folder} lacks {len(absent)} of the tensors that {type(model).__name__} needs, such as "
            f"{absent[0]}. Download it again, or check that it is the kind of model that the config says."
        )
    return model.eval()


def load_processor(processor_class: Any, folder: Path, **options: Any) -> Any:
    try:
        return processor_class.from_pretrained(folder, **options)
    except (OSError, ValueError) as error:
        raise UserError(f"The model in {folder} has no usable processor: {str(error).splitlines()[0]}") from error


def load_tokenizer(folder: Path) -> Any:
    """Many state no limit, and would then pass the model more tokens than it has positions."""
    tokenizer = load_processor(transformers.AutoTokenizer, folder)
    positions = read_json(folder / "config.json").get("max_position_embeddings")
    if positions and tokenizer.model_max_length > positions:
        tokenizer.model_max_length = positions // 8 * 8  # RoBERTa's family has 514 positions for 512 tokens
    return tokenizer
