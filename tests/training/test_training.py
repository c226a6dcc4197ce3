import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelrag.cli.config import load_config
from pixelrag.models.adapters import add_lora
from pixelrag.models.encoders import load_encoder
from pixelrag.models.specs import LoraSpec
from pixelrag.training.batches import Batches
from pixelrag.training.contrastive import encode_in_chunks, info_nce
from pixelrag.training.loop import Trainer
from pixelrag.training.pairs import Pair
from pixelrag.training.specs import RecipeSpec
from pixelrag.types import Content, UserError, batched
from tests.helpers import checksums, html, noise, rows, units_of, write_files, write_jsonl

SPEC = load_config(["models=tiny"]).models.encoder
QUERIES = [Content(word * 6) for word in ("red ", "blue ", "GOLD ", "12345 ", "what? ", "zzz ")]
TILES = [Content(image=noise(4, 4, seed).resize((128, 32 * (2 + seed % 3)))) for seed in range(6)]


def test_the_loss_worked_out_by_hand():
    queries, documents = torch.eye(2), torch.tensor([[1.0, 0.0], [0.6, 0.8]])
    expected = (math.log(1 + math.exp(1.2 - 2)) + math.log(1 + math.exp(0 - 1.6))) / 2
    assert info_nce(queries, documents, temperature=0.5).item() == pytest.approx(expected)


@pytest.mark.parametrize(("dropout", "reference_chunk"), [(0.3, 4), (0.0, 6)])
def test_cached_gradients_equal_those_with_the_graph_kept(tiny, dropout, reference_chunk):
    encoder = load_encoder(SPEC, tiny, "cpu")
    add_lora(encoder, LoraSpec(rank=4, dropout=dropout))
    weights = [weight for weight in encoder.train().parameters() if weight.requires_grad]
    torch.manual_seed(1)
    for weight in weights:
        torch.nn.init.normal_(weight, std=0.1)

    def gradient(encode, size):
        torch.manual_seed(0)
        sides = [(QUERIES, "query"), (TILES, "document")]
        vectors = [encode([encoder.prepare(chunk, role) for chunk in batched(items, size)]) for items, role in sides]
        return torch.cat([part.flatten() for part in torch.autograd.grad(info_nce(*vectors, 0.02), weights)])

    cached = gradient(lambda chunks: encode_in_chunks(encoder, chunks, torch.device("cpu")), 4)
    kept = gradient(lambda chunks: torch.cat([encoder(chunk) for chunk in chunks]), reference_chunk)
    assert (cached - kept).norm() < 1e-4 * kept.norm()


def test_the_tiny_model_learns_to_retrieve(tiny, tmp_path):
    encoder = load_encoder(SPEC, tiny, "cpu")

    def found():
        best = (encoder.encode(QUERIES, "query") @ encoder.encode(TILES, "document").T).argmax(axis=1)
        return sum(best == range(6))

    before = found()
    recipe = RecipeSpec(
        steps=60, chunk_size=6, lr=5e-3, warmup_steps=5, temperature=0.05, lora=LoraSpec(rank=8, dropout=0)
    )
    Trainer(encoder, recipe, seed=0).fit(lambda step: (QUERIES, TILES), tmp_path / "state")
    assert before <= 3
    assert found() == 6


def test_a_diverging_run_stops_with_the_cause(tiny, tmp_path):
    trainer = Trainer(load_encoder(SPEC, tiny, "cpu"), RecipeSpec(steps=2, temperature=1e-45), seed=0)
    with pytest.raises(UserError, match="not finite at step 1"):
        trainer.fit(lambda step: (QUERIES, TILES), tmp_path / "state")


@settings(derandomize=True, database=None)
@given(st.lists(st.integers(0, 12), min_size=2, max_size=60), st.integers(2, 8), st.integers(0, 99))
def test_a_batch_never_repeats_a_page_and_ignores_the_files_order(pages, size, step):
    pairs = [Pair(str(number), "?", f"{page}-0", str(page)) for number, page in enumerate(pages)]
    batch = Batches(pairs, size, seed=0)[step]
    assert len({pair.page_id for pair in batch}) == len(batch) == min(size, len(set(pages)))
    assert batch == Batches(pairs[::-1], size, seed=0)[step]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(cli, study, tmp_path, monkeypatch):
    unbroken = cli("train", *study, f"store={tmp_path / 'other'}")
    step = Trainer._step

    def interrupt(trainer, number, *examples):
        if number == 5:
            raise KeyboardInterrupt
        return step(trainer, number, *examples)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "_step", interrupt)
        cli("train", *study)
    resumed = cli("train", *study)
    assert "resumed from step 4" in cli.err
    assert checksums(resumed) == checksums(unbroken)
    assert set(checksums(resumed)) == {"adapter_config.json", "adapter_model.safetensors", "metrics.jsonl"}
    assert checksums(cli("train", *study, "seed=1")) != checksums(unbroken)


def test_the_positive_is_the_first_tile_or_the_closest(cli, tiny, tmp_path):
    colours = ["#000", "#f00", "#0f0", "#00f", "#fff"]
    page = html("".join(f'<div style="height:1024px;background:{colour}">Text</div>' for colour in colours))
    site = write_files(tmp_path / "site", {"a.html": page, "b.html": page})
    records = [
        {"question": query.text, "answer": "-", "page": f"{'ab'[number % 2]}.html"}
        for number, query in enumerate(QUERIES)
    ]
    base = ["models=tiny", f"corpus.path={site}", f"train.questions.path={write_jsonl(tmp_path / 'q.jsonl', records)}"]

    def chosen(positive):
        return [
            int(row["unit_id"][-4:])
            for row in rows(cli("pairs", *base, f"train.positive={positive}") / "pairs.parquet")
        ]

    encoder = load_encoder(SPEC, tiny, "cpu")
    tiles = encoder.encode(units_of(cli("render", *base), "a.html"), "document")
    closest = (encoder.encode([Content(query.text.strip()) for query in QUERIES], "query") @ tiles.T).argmax(axis=1)
    assert chosen("first") == [0] * 6
    assert chosen("best") == closest.tolist() != [0] * 6
