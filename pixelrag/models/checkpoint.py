"""A model's files as an input: a hub model, a local folder, or the built-in tiny model."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrag.engine.files import read_json
from pixelrag.engine.inputs import Input, file_checksums
from pixelrag.engine.keys import digest
from pixelrag.types import UserError

if TYPE_CHECKING:
    from tokenizers import Tokenizer

log = logging.getLogger(__name__)

TINY = "tiny"
TINY_VERSION = "tiny-1"  # bump it with any change to what tiny.py builds
NEEDED_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja")
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclass(eq=False)
class Checkpoint(Input):
    downloads = True

    name: str
    revision: str | None
    cache: Path

    def __str__(self) -> str:
        return self.name

    def identity(self) -> str | None:
        if self.name == TINY:
            return TINY_VERSION
        return self._found[1] if self._found else None

    @cached_property
    def _found(self) -> tuple[Path, str] | None:
        """The folder and identity of a whole copy on this machine."""
        local = Path(self.name).expanduser().absolute()
        if local.is_dir():
            files = sorted(file for pattern in NEEDED_FILES for file in local.glob(pattern))
            checksums = file_checksums(local, files, self.cache)
            return (local, digest([(file.name, checksums[file]) for file in files])) if _is_whole(local) else None
        if not HUB_NAME.fullmatch(self.name):
            return None
        from huggingface_hub import constants

        repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *self.name.split("/")]))
        reference = repository / "refs" / (self.revision or "main")
        commit = reference.read_text().strip() if reference.is_file() else self.revision
        if commit and _is_whole(snapshot := repository / "snapshots" / commit):
            return snapshot, f"{self.name}@{commit}"
        return None

    def obtain(self) -> None:
        expected = "config.json, tokenizer.json and safetensors weights"
        if Path(self.name).expanduser().is_dir() or not HUB_NAME.fullmatch(self.name):
            raise UserError(f"The model {self.name} is not available: it is not a folder that holds {expected}.")
        from huggingface_hub import errors, snapshot_download

        log.info("Downloading %s", self.name)
        try:
            snapshot_download(
                self.name, revision=self.revision, allow_patterns=list(NEEDED_FILES), ignore_patterns="*/*"
            )
        except (OSError, errors.HFValidationError) as error:
            raise UserError(
                f"The model {self.name} is not available: it is not in the Hugging Face cache, and the download failed "
                f"({str(error).strip().splitlines()[0]}). Check its name and your access, download it where there is "
                "a network, name a local folder instead, or try models=small."
            ) from error
        vars(self).pop("_found", None)
        if self._found is None:
            raise UserError(f"The model {self.name} cannot be used: it does not have {expected}.")

    def folder(self) -> Path:
        if self.name == TINY:
            from pixelrag.models.tiny import tiny_folder

            return tiny_folder(self.cache / TINY_VERSION)
        assert self._found, f"{self.name} has not been obtained"
        return self._found[0]

    def config(self) -> dict[str, Any]:
        if self.name == TINY:
            return {"model_type": "qwen3_vl", "vision_config": {}}  # all that is asked of it, without loading torch
        return read_json(self.folder() / "config.json")

    def tokenizer(self) -> "Tokenizer":
        """For counting tokens, without loading torch."""
        from tokenizers import Tokenizer

        from pixelrag.models.tiny import tiny_tokenizer

        if self.name == TINY:
            return tiny_tokenizer()
        tokenizer = Tokenizer.from_file(str(self.folder() / "tokenizer.json"))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves a folder with only some of the files."""
    index = folder / "model.safetensors.index.json"
    weights = set(read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return all((folder / name).exists() for name in ("config.json", "tokenizer.json", *weights))
