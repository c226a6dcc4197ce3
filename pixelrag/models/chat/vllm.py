"""A reader that vLLM serves on this job's GPUs. The run starts it when a prompt first needs it, and stops it."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt

from pixelrag.engine.services import service
from pixelrag.models.chat.base import ChatError, Prompt, Reply
from pixelrag.models.chat.local import CheckpointReader
from pixelrag.models.chat.server import Server
from pixelrag.models.chat.tokens import ImageGrid
from pixelrag.models.devices import all_devices, may_use_gpu
from pixelrag.types import Unkeyed, UserError

if TYPE_CHECKING:
    from pixelrag.models.chat.client import Client

LAUNCHERS_VARIABLES = re.compile(r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|TORCHELASTIC_.*")
KEY = secrets.token_urlsafe()
"""Other users of a node can reach the port."""


class VllmReader(CheckpointReader):
    is_thread_safe = True
    starts_service = True
    runs_other_models = True

    program: Unkeyed[str | None] = None
    """vLLM's program, which needs an environment of its own. By default `$VLLM`, or else `vllm` on the PATH."""
    gpus: Unkeyed[PositiveInt] = 1
    """The GPUs over which one copy of the model is split. Further GPUs hold further copies."""
    memory_share: Unkeyed[Annotated[float, Field(gt=0, lt=1)]] = 0.7
    """Of each GPU. The rest is for an encoder or reranker that works beside it."""
    start_seconds: Unkeyed[PositiveFloat] = 1800
    """How long it may take to be ready."""
    arguments: tuple[str, ...] = ()
    """Further arguments of `vllm serve`, which override ours."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spec.longest_edge:
            raise ValueError("longest_edge is for reader=local; set it to null")

    def check(self, setting: str, *, images: bool) -> None:
        super().check(setting, images=images)
        self._program()

    def bytes_on_each_gpu(self) -> float:
        """Its weights must fit in its share. An argument may quantise or offload them, and then vLLM decides."""
        return 0 if self.arguments else super().bytes_on_each_gpu() / self.gpus / self.memory_share

    def _program(self) -> str:
        name = self.program or os.environ.get("VLLM") or "vllm"
        if found := shutil.which(Path(name).expanduser()):
            return found
        raise UserError(
            f"reader=vllm needs vLLM, and there is no program {name}. Install it in an environment of its own, and set "
            "$VLLM or reader.backend.program to its bin/vllm. reader=local needs nothing, and is much slower."
        )

    def load(self, device: str, adapter: Path | None, seed: int) -> Self:
        loaded = super().load(device, adapter, seed)
        loaded._server()  # now, or the first reply's seconds would include it
        return loaded

    def __call__(self, prompt: Prompt) -> Reply:
        server = self._server()
        try:
            reply = server.client(self).reply(prompt)
        except ChatError:
            server.require_alive()
            raise
        if (grid := self._grid) is None:
            return reply
        sizes = [picture.size for picture in prompt.pictures]
        views = ["{}×{}".format(*grid.fitted(*size)) for size in sizes]
        return replace(reply, image_tokens=reply.image_tokens or sum(grid.tokens(*size) for size in sizes), views=views)

    @cached_property
    def _grid(self) -> ImageGrid | None:
        """vLLM does not count image tokens apart. Qwen's can be, unless an argument changes its processor."""
        with suppress(UserError, FileNotFoundError):
            if not any(re.match("--mm.processor.kwargs", argument) for argument in self.arguments):
                return ImageGrid.of(self.checkpoint.folder())
        return None

    def _server(self) -> "VllmServer":
        """Roles that differ only in how they decode share one."""
        placement = self.configured_device, self.gpus
        name = self.checkpoint.identity(), self.adapter, self.spec.dtype, tuple(self.arguments), placement
        return service(name, lambda others: VllmServer(self, others))

    def command(self, folder: Path, gpus: int, other_servers: int) -> list[str]:
        if 0 < gpus < self.gpus:
            raise UserError(f"reader.backend.gpus={self.gpus}, but this job has {gpus}.")
        options = {
            "--dtype": self.spec.dtype,
            "--tensor-parallel-size": self.gpus,
            "--data-parallel-size": max(gpus // self.gpus, 1),
            "--gpu-memory-utilization": round(self.memory_share * (1 - self.memory_share) ** other_servers, 3),
            "--max-model-len": "auto",  # Qwen's 262,144 tokens would not fit on a small GPU
        }
        flags = [str(word) for option in options.items() for word in option]
        return [self._program(), "serve", str(folder), *flags, "--disable-uvicorn-access-log", *self.arguments]


class VllmServer(Server):
    def __init__(self, reader: VllmReader, other_servers: int) -> None:
        gpus = gpu_names(reader.configured_device)
        self._clients: dict[tuple[str, int], Client] = {}
        self._folder, self._files = reader.checkpoint.folder(), ExitStack()
        with ExitStack() as files:
            if reader.adapter:
                merged = Path(files.enter_context(tempfile.TemporaryDirectory(prefix="pixelrag-merged-")))
                self._folder = _merged(self._folder, reader.adapter, reader, merged)
            command = reader.command(self._folder, len(gpus), other_servers)
            super().__init__(command, environment(command[0], gpus), reader.cache / "servers", reader.start_seconds)
            self._files = files.pop_all()

    def client(self, reader: VllmReader) -> "Client":
        from pixelrag.models.chat.client import Client

        if (name := (reader.spec.model_dump_json(), reader.sampling_seed)) not in self._clients:
            spec = reader.spec.model_copy(update={"base_url": self.base_url, "model": str(self._folder)})
            self._clients[name] = Client(spec, sampling_seed=reader.sampling_seed, private_key=KEY)
        return self._clients[name]

    def stop(self) -> None:
        super().stop()
        self._files.close()


def gpu_names(device: str) -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` names them. torch numbers the visible ones from 0."""
    numbers = [each.index for each in all_devices(device) if each.type == "cuda"] if may_use_gpu(device) else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [visible.split(",")[number].strip() if visible else str(number) for number in numbers]


def environment(program: str, gpus: Sequence[str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not LAUNCHERS_VARIABLES.fullmatch(name)}
    return inherited | {
        "CUDA_VISIBLE_DEVICES": ",".join(gpus),
        "PATH": f"{Path(program).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",  # it runs its ninja
        "VLLM_API_KEY": KEY,
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_OFFLINE": "1",
    }


def _merged(folder: Path, adapter: Path, reader: VllmReader, target: Path) -> Path:
    """vLLM's own LoRA leaves out the vision tower by default, so the adapter goes into a copy of the weights."""
    from pixelrag.models.chat.local_model import load_chat_model

    load_chat_model(folder, reader.spec.dtype, adapter).save_pretrained(target)
    # The rest is kept as it came, since vLLM has another version of transformers.
    (target / "generation_config.json").unlink(missing_ok=True)
    for file in folder.iterdir():
        if file.is_file() and file.suffix in (".json", ".txt", ".model", ".jinja") and ".safetensors" not in file.name:
            shutil.copyfile(file, target / file.name)
    return target
