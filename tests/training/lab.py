"""A researcher's file, with losses and encoders that owe nothing to the built-in ones."""

import zlib
from functools import cached_property

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

import pixelrag
from pixelrag.training.losses import Loss


class Margin(Loss):
    margin: float = 0.2

    def __call__(self, queries, documents, mask, scale):
        scores = queries @ documents.T
        negatives = mask & ~torch.eye(*mask.shape, dtype=torch.bool, device=mask.device)
        return (scores - scores.diagonal()[:, None] + self.margin).relu()[negatives].mean()


class Sigmoid(Loss):
    def __init__(self):
        self.bias = nn.Parameter(torch.tensor(-5.0))

    def __call__(self, queries, documents, mask, scale):
        signs = 2 * torch.eye(*mask.shape, device=mask.device) - 1
        return -nn.functional.logsigmoid(signs * (queries @ documents.T * scale + self.bias))[mask].sum() / len(queries)


class SigmoidModule(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.tensor(-5.0))

    forward = Sigmoid.__call__


class SigmoidInBody(Loss):
    bias = nn.Parameter(torch.tensor(-5.0))

    __call__ = Sigmoid.__call__


class SigmoidPlain:
    __init__, __call__ = Sigmoid.__init__, Sigmoid.__call__


class SigmoidLate(Loss):
    @cached_property
    def bias(self):
        return nn.Parameter(torch.tensor(-5.0))

    __call__ = Sigmoid.__call__


class SigmoidOfTensor(Loss):
    bias = torch.tensor(-5.0, requires_grad=True)

    __call__ = Sigmoid.__call__


class Towers(nn.Module):
    """With torch's own transformer, batch normalisation, and blocks that differ under like names."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(256, 32)
        self.text = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 32, dropout=0, batch_first=True), 1)
        self.image = nn.Sequential(
            nn.Sequential(nn.Linear(48, 32), nn.BatchNorm1d(32)), nn.Sequential(nn.Tanh(), nn.Linear(32, 32))
        )


class Plain(pixelrag.TrainableEncoder):
    def load_model(self):
        return Towers()

    def prepare(self, items, role):
        if items[0].image:
            pixels = np.stack([np.asarray(item.image.resize((4, 4))).flatten() for item in items])
            return {"pixels": torch.from_numpy(pixels) / 127.5 - 1}
        rows = [torch.tensor([1 + zlib.crc32(word.encode()) % 255 for word in item.text.split()]) for item in items]
        return {"ids": nn.utils.rnn.pad_sequence(rows, batch_first=True)}

    def forward(self, batch):
        if "pixels" in batch:
            return self.model.image(batch["pixels"].to(self.model.words.weight.dtype))
        return self.model.text(self.model.words(batch["ids"]), src_key_padding_mask=batch["ids"] == 0)[:, 0]


class Saved(Plain, pixelrag.PretrainedEncoder):
    def load_model(self):
        model = Towers()
        model.load_state_dict(load_file(self.folder / "model.safetensors"))
        return model


class Detached(Plain):
    def forward(self, batch):
        return super().forward(batch).detach()


class Unpooled(Plain):
    def forward(self, batch):
        return super().forward(batch)[:, None]


class Mistargeted(Plain):
    lora_targets = "q_proj"
