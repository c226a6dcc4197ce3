"""Text encoders and cross-encoders keep to what their checkpoints declare."""

import numpy as np
import pytest
import transformers as tf
from sentence_transformers import SentenceTransformer

from pixelrag import Content, Encoder, Reranker
from pixelrag.engine.catalogue import Catalogue, Choice
from pixelrag.pipeline.model_set import all_presets
from tests.models.late_checkpoints import LAYERS, save_bert

TEXTS = ["Who built it?", "Bees make honey."]


@pytest.fixture
def made(tmp_path):
    catalogue = Catalogue(all_presets(), tmp_path / "cache")
    return lambda kind, family, folder, **given: catalogue.create(
        kind, Choice(family=family, name=str(folder), **given), "model"
    )


@pytest.mark.parametrize(
    ("declared", "given", "prefixes"),
    [
        ({"prompts": {"query": "ask ", "passage": "tell "}}, {}, ("ask ", "tell ")),
        ({"prompts": {"query": "ask ", "document": "tell "}}, {"query_instruction": "mine "}, ("mine ", "tell ")),
        ({"prompts": {"query": "ask "}, "default_prompt_name": "query"}, {}, ("ask ", "")),
    ],
)
def test_a_sentence_transformer_has_its_own_prompts_unless_others_are_given(made, tmp_path, declared, given, prefixes):
    model = SentenceTransformer(str(save_bert(tmp_path / "bert", colbert=False)), device="cpu", **declared)
    model.save(str(tmp_path / "prompted"), create_model_card=False)
    encoder = made(Encoder, "sentence_transformers", tmp_path / "prompted", **given)
    for role, prefix in zip(("query", "document"), prefixes, strict=True):
        expected = model.encode(TEXTS, prompt=prefix, normalize_embeddings=True)
        np.testing.assert_allclose(encoder.encode(list(map(Content, TEXTS)), role), expected, atol=1e-5)


@pytest.mark.parametrize(("family", "positions"), [("Bert", 64), ("Roberta", 66)])
def test_text_is_cut_at_the_last_position_if_the_tokenizer_states_no_limit(made, tmp_path, family, positions):
    folder, long = save_bert(tmp_path / "model", colbert=False), Content("a " * 100)
    config = getattr(tf, f"{family}Config")(vocab_size=99, max_position_embeddings=positions, **LAYERS)
    getattr(tf, f"{family}ForSequenceClassification")(config).save_pretrained(folder)
    assert len(made(Reranker, "cross_encoder", folder)(Content("a"), [long])) == 1
    getattr(tf, f"{family}Model")(config).save_pretrained(folder)
    encoder = made(Encoder, "mean_pooled", folder)
    assert len(encoder.encode([long], "document")) == 1 and encoder.token_limit == 64
