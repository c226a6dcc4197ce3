"""The same function as `QwenEncoder`, arranged for a GPU. Embedding and training both use it.

Pixels travel as bytes, an eighth the size of the stock floats, and nothing in `forward` waits for the device.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torchvision.transforms.v2 import functional as transforms
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from pixelrag.models.encoders.base import Batch
from pixelrag.models.encoders.fp8 import convert_to_fp8
from pixelrag.models.encoders.qwen import MIN_PIXELS, QwenEncoder
from pixelrag.models.encoders.qwen_blocks import language_block, vision_block
from pixelrag.models.encoders.qwen_late import LateQwenEncoder
from pixelrag.models.shapes import in_powers_of_two, padded_length
from pixelrag.models.specs import Role
from pixelrag.types import Content

Block = Callable[[Any, Tensor, Tensor, Tensor], Tensor]

ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]
GRAPHS_ALLOWED = 32  # training adds some: with and without gradients, and with and without dropout
VISION_ROPE_THETA = 10_000.0


class OptimisedQwenEncoder(QwenEncoder):
    def __post_init__(self) -> None:
        self._vision_block: Block = vision_block
        self._language_block: Block = language_block

    @property
    def merges_adapter(self) -> bool:
        return True

    @property
    def _patch(self) -> int:
        return self.model.config.vision_config.patch_size

    @property
    def _merge(self) -> int:
        return self.model.config.vision_config.spatial_merge_size

    def accelerate(self) -> None:
        if self.fp8:
            convert_to_fp8([*self.model.visual.blocks, *self.model.language_model.layers])
        if self.device.startswith("cuda"):
            self.compile_blocks()

    def compile_blocks(self, backend: Any = "inductor") -> None:
        self._vision_block, self._language_block = _compiled(vision_block, backend), _compiled(language_block, backend)

    def prepare(self, items: Sequence[Content], role: Role) -> Batch:
        """For each group of like images, `pixels/SHAPE` is [images, 3, height, width] and `slots/SHAPE` [tokens]."""
        images = {row: self._resize(item.image) for row, item in enumerate(items) if item.image is not None}
        side = self._patch * self._merge
        grids = {row: (image.shape[1] // side, image.shape[2] // side) for row, image in images.items()}
        tokens = self.tokenise(items, [rows * columns for rows, columns in grids.values()], role)
        length = padded_length(longest := tokens["input_ids"].shape[1])
        ids = nn.functional.pad(tokens["input_ids"], (0, length - longest))
        starts = tokens["mm_token_type_ids"].argmax(dim=1).tolist()
        positions = [_positions(length, start, *grids.get(row, (0, 0))) for row, start in enumerate(starts)]
        batch = {"input_ids": ids, "positions": torch.stack(positions), "last": tokens["attention_mask"].sum(dim=1) - 1}
        for grid in dict.fromkeys(grids.values()):
            for rows in in_powers_of_two([row for row in images if grids[row] == grid]):
                shape = len(rows), *grid
                batch[f"pixels/{shape}"] = torch.stack([images[row] for row in rows])
                batch[f"slots/{shape}"] = torch.cat(
                    [row * length + starts[row] + torch.arange(grid[0] * grid[1]) for row in rows]
                )
        return batch

    def _resize(self, image: Image) -> Tensor:
        size = smart_resize(image.height, image.width, self._patch * self._merge, MIN_PIXELS, self.max_pixels)
        return transforms.resize(transforms.pil_to_tensor(image), size, transforms.InterpolationMode.BICUBIC)

    def forward(self, batch: Batch) -> Tensor:
        hidden = self._before_norm(batch)
        return self.model.language_model.norm(hidden[torch.arange(len(hidden), device=hidden.device), batch["last"]])

    def token_states(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.model.language_model.norm(self._before_norm(batch)), batch["last"]

    def _before_norm(self, batch: Batch) -> Tensor:
        language = self.model.language_model
        hidden = language.embed_tokens(batch["input_ids"])  # [items, tokens, width]
        shapes = [name.removeprefix("pixels/") for name in batch if name.startswith("pixels/")]
        with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
            deep: list[Tensor] = []
            if shapes:
                slots = torch.cat([batch[f"slots/{shape}"] for shape in shapes])
                seen = [self._image_features(batch[f"pixels/{shape}"]) for shape in shapes]
                final, *deep = (torch.cat(level) for level in zip(*seen, strict=True))
                hidden = hidden.flatten(0, 1).index_copy(0, slots, final.to(hidden.dtype)).view_as(hidden)
            cos, sin = self._language_rotation(batch["positions"])
            for number, block in enumerate(language.layers):
                hidden = self._language_block(block, hidden, cos, sin)
                if number < len(deep):
                    hidden = hidden.flatten(0, 1).index_add(0, slots, deep[number].to(hidden.dtype)).view_as(hidden)
        return hidden

    def _image_features(self, pixels: Tensor) -> list[Tensor]:
        """The image tokens, then what is added to them after each early language layer. Each [tokens, width]."""
        visual = self.model.visual
        rows, columns = (side // self._patch for side in pixels.shape[2:])
        hidden = self._embed_patches(pixels, rows, columns)
        cos, sin = self._vision_rotation(rows, columns)
        deep = []
        mergers = dict(zip(visual.deepstack_visual_indexes, visual.deepstack_merger_list, strict=True))
        for number, block in enumerate(visual.blocks):
            hidden = self._vision_block(block, hidden, cos, sin)
            if number in mergers:
                deep.append(mergers[number](hidden.flatten(0, 1)))
        return [visual.merger(hidden.flatten(0, 1)), *deep]

    def _embed_patches(self, pixels: Tensor, rows: int, columns: int) -> Tensor:
        """[images, patches, width]. A still image fills both frames of the 3-D convolution, which is then linear."""
        visual, patch = self.model.visual, self._patch
        patches = pixels.unflatten(2, (rows, patch)).unflatten(4, (columns, patch)).permute(0, 2, 4, 1, 3, 5)
        patches = self._merge_order(patches.flatten(3)).float() / 127.5 - 1
        convolution, side = visual.patch_embed.proj, visual.num_grid_per_side
        embedded = nn.functional.linear(
            patches, convolution.weight.float().sum(dim=2).flatten(1), convolution.bias.float()
        )
        table = visual.pos_embed.weight.float().T.reshape(1, -1, side, side)
        places = nn.functional.interpolate(table, (rows, columns), mode="bilinear", align_corners=True)
        return (embedded + self._merge_order(places.permute(0, 2, 3, 1))).to(convolution.weight.dtype)

    def _merge_order(self, grid: Tensor) -> Tensor:
        """[n, rows, columns, width] to [n, patches, width], with the patches of each token next to each other."""
        merge = self._merge
        return grid.unflatten(1, (-1, merge)).unflatten(3, (-1, merge)).transpose(2, 3).flatten(1, 4)

    def _vision_rotation(self, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        vision = self.model.config.vision_config
        axes = [torch.arange(count, device=self.device) for count in (rows, columns)]
        places = self._merge_order(torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)[None])  # [1, patches, 2]
        frequencies = self._frequencies(VISION_ROPE_THETA, vision.hidden_size // vision.num_heads // 2)
        return _rotation((places[..., None] * frequencies).flatten(2))

    def _language_rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """positions: [items, tokens, (time, row, column)]. The frequencies take those three in turn."""
        text = self.model.config.text_config
        frequencies = self._frequencies(text.rope_parameters["rope_theta"], text.head_dim)
        angles = positions[..., :1] * frequencies
        for axis in (1, 2):
            turn = slice(axis, 3 * text.rope_parameters["mrope_section"][axis], 3)
            angles[..., turn] = positions[..., axis, None] * frequencies[turn]
        return _rotation(angles)

    def _frequencies(self, theta: float, width: int) -> Tensor:
        return 1 / theta ** (torch.arange(0, width, 2, device=self.device) / width)


class OptimisedLateQwenEncoder(LateQwenEncoder, OptimisedQwenEncoder):
    """The head on the optimised token states."""


OPTIMISED: dict[type, type] = {QwenEncoder: OptimisedQwenEncoder, LateQwenEncoder: OptimisedLateQwenEncoder}


def _positions(length: int, start: int, rows: int, columns: int) -> Tensor:
    """[length, (time, row, column)] for a sequence with an image at `start`. Text resumes after its longer side."""
    positions = torch.arange(length)[:, None].repeat(1, 3)
    if count := rows * columns:
        cells = torch.arange(count)
        positions[start : start + count] = start + torch.stack([0 * cells, cells // columns, cells % columns], dim=1)
        positions[start + count :] += max(rows, columns) - count
    return positions


def _rotation(angles: Tensor) -> tuple[Tensor, Tensor]:
    doubled = torch.cat((angles, angles), dim=-1)[:, :, None]
    return doubled.cos(), doubled.sin()


def _compiled(function: Block, backend: Any) -> Block:
    """Batch size and length are left open, so tiles of every height share a graph. Only a batch of one gets its own."""
    torch._dynamo.config.recompile_limit = GRAPHS_ALLOWED
    compiled = torch.compile(function, backend=backend)

    def call(block: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        for tensor in (hidden, cos, sin):
            torch._dynamo.maybe_mark_dynamic(tensor, [0, 1])
        return compiled(block, hidden, cos, sin)

    return call
