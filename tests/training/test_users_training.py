"""A user's loss and encoder, named by `_target_`, through the command line."""

import pytest
import torch
from safetensors.torch import save_file

from pixelrag.training.trainer import Trainer
from pixelrag.types import Content
from tests.helpers import image_file, noise, read_json, read_jsonl, write_files, write_jsonl
from tests.training import lab

LAB = lab.__name__
PICTURES = [noise(4, 4, n).convert("RGB").resize((64, 64)) for n in range(12)]
QUESTIONS = [f"word{n}" + " again" * (n % 3) for n in range(12)]


@pytest.fixture
def settings(tmp_path):
    write_files(tmp_path, {f"{n}.png": image_file(picture) for n, picture in enumerate(PICTURES)})
    records = [{"query": question, "chunk_path": f"{n}.png"} for n, question in enumerate(QUESTIONS)]
    rows = write_jsonl(tmp_path / "rows.jsonl", records)
    recipe = ["steps=40", "batch_size=12", "lr=2e-2", "validation=0", "save_every=99", "lora.rank=8"]
    return ["models=tiny", f"train.rows={rows}", *(f"train.{setting}" for setting in recipe)]


def encoder(name, arguments=""):
    return f"+models.encoder={{_target_:{LAB}.{name}{arguments}}}"


def embed(loaded):
    documents = [Content(image=picture) for picture in PICTURES]
    return loaded.encode(list(map(Content, QUESTIONS)), "query"), loaded.encode(documents, "document")


def found(loaded):
    queries, documents = embed(loaded)
    return ((queries @ documents.T).argmax(axis=1) == range(12)).sum()


@pytest.fixture
def objectives(monkeypatch):
    """Each as training left it."""
    fit, kept = Trainer.fit, []
    monkeypatch.setattr(Trainer, "fit", lambda trainer: kept.append(trainer.objective) or fit(trainer))
    return kept


@pytest.mark.parametrize("pretrained", [False, True])
def test_a_plain_torch_module_learns_and_its_adapter_reloads(cli, settings, objectives, tmp_path, pretrained):
    chosen, made = encoder("Plain"), lab.Plain()
    if pretrained:
        write_files(weights := tmp_path / "weights", {"config.json": "{}", "tokenizer.json": "{}"})
        save_file(lab.Towers().state_dict(), weights / "model.safetensors")
        chosen, made = encoder("Saved", f",name:{weights}"), lab.Saved(name=str(weights))
    adapter = cli("train", *settings, chosen)
    assert found(made.load("cpu")) <= 4
    assert found(made.load("cpu", adapter)) == 12
    # A merged adapter gives the trained model's vectors, and so in 16 bits does one that is not merged.
    expected = embed(objectives[0].eval().encoder)
    torch.testing.assert_close(embed(made.load("cpu", adapter)), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(embed(made.replace(dtype="bfloat16").load("cpu", adapter)), expected, atol=0.1, rtol=0)


def test_systems_that_differ_in_their_loss_are_trained_and_searched(cli, study, store):
    margin = f"+system.margin={{units:tiles,tuned:true,train:{{loss:{{_target_:{LAB}.Margin,margin:0.5}}}}}}"
    run = cli("run", *study, encoder("Plain"), margin, "systems=[pixel_tuned,margin]", "reader=none")
    assert [system["failed"] for system in read_json(run / "results.json")["systems"].values()] == [0, 0]
    cards = [path.read_text() for path in store.glob("train/*/README.md")]
    assert sorted(card.split("\n- loss: ")[1].split()[0] for card in cards) == ["InfoNCE", "Margin"]
    assert len({path.read_bytes() for path in store.glob("train/*/adapter_model.safetensors")}) == 2


def test_losses_are_swept_and_their_parameters_trained(cli, settings, objectives, store):
    kinds = ["Sigmoid", "SigmoidInBody", "SigmoidModule", "SigmoidPlain"]
    losses = "train.loss=info_nce," + ",".join(f"{{_target_:{LAB}.{kind}}}" for kind in kinds)
    cli("train", "-m", *settings, encoder("Plain"), losses)
    assert [found(lab.Plain().load("cpu", folder)) for folder in store.glob("train/*")] == [12] * 5
    [bias] = {getattr(objective.loss, "wrapped", objective.loss).bias.item() for objective in objectives[1:]}
    assert bias != -5 == lab.SigmoidInBody.bias.item()
    logs = [read_jsonl(path) for path in store.glob("train/*/metrics.jsonl")]
    assert len({log[0]["loss"] for log in logs}) == 2
    assert [log[-1]["loss/bias"] for log in logs if "loss/bias" in log[-1]] == [bias] * 4
    assert not any("temperature" in log[-1] for log in logs)


def test_a_learned_temperature_is_logged(cli, settings, objectives):
    log = read_jsonl(cli("train", *settings, encoder("Plain"), "train.learn_temperature=true") / "metrics.jsonl")
    assert log[0]["temperature"] != log[-1]["temperature"] == pytest.approx(1 / objectives[0].scale().item())


@pytest.mark.parametrize("kind", ["SigmoidLate", "SigmoidOfTensor"])
def test_a_loss_whose_weight_would_not_be_trained_is_refused(refusal, settings, kind):
    loss = f"train.loss={{_target_:{LAB}.{kind}}}"
    assert "would not be trained" in refusal("train", *settings, encoder("Plain"), loss)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Detached", "depend on none of its adapted layers"),
        ("Mistargeted", "q_proj"),
        ("Unpooled", "must give [items, dimension]"),
    ],
)
def test_an_encoder_that_could_not_learn_is_refused(refusal, settings, name, message):
    assert message in refusal("train", *settings, encoder(name), "train.learn_temperature=true")
