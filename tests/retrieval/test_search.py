import numpy as np
import pytest

from pixelrag import Reranker
from pixelrag.config.compose import load_config
from pixelrag.engine.local import run
from pixelrag.models.encoders.qwen import QwenEncoder
from pixelrag.pipeline.graph import Graph
from pixelrag.types import Content, UserError
from tests.helpers import html, rows, write_files


@pytest.fixture
def indexed(tmp_path, store):
    """Builds an index over 70 pages of unequal length, which fill 16 shards."""
    generator = np.random.default_rng(0)
    texts = [
        " ".join(f"w{word}" for word in generator.integers(0, 10**6, generator.integers(5, 30))) for _ in range(70)
    ]
    site = write_files(
        tmp_path / "site", {f"{number}.html": html(f"<p>{text}</p>") for number, text in enumerate(texts)}
    )

    def build(system, *overrides):
        spec = load_config(
            ["models=tiny", f"corpus.path={site}", f"store={store}", "workers=1", "chunks.tokens=96", *overrides]
        )
        graph = Graph(spec)
        index = graph.index(spec.system[system])
        run([index], graph.context)
        shards = index.indexed.store(graph.context)
        units = [unit for name in shards.shard_sizes() for unit in shards.shard(name)]
        ids = [row["unit_id"] for row in rows(graph.context.folder(index) / "ids.parquet")]

        def search(queries, depth=10, nprobe=128):
            settings = graph.method(spec.system[system]).search_settings(depth, {})
            settings = settings.model_copy(
                update={"instruction": spec.models.encoder.document_instruction, "nprobe": nprobe}
            )
            with index.open(graph.context, settings) as searcher:
                return [[ids[row] for row, _ in matches] for matches in searcher(queries)]

        return [unit for unit in units if len(unit.data) > 30], search

    return build


@pytest.mark.parametrize("settings", [["text"], ["text", "index=paper"], ["text", "index=exhaustive"], ["bm25"]])
def test_every_unit_finds_itself_first(indexed, settings):
    units, search = indexed(*settings)
    assert [found[0] for found in search([unit.content() for unit in units])] == [unit.id for unit in units]


def test_a_short_list_is_not_padded_with_phantom_hits(indexed):
    units, search = indexed("text", "index.factory=IVF2,Flat")
    [found] = search([units[0].content()], depth=1000, nprobe=1)
    assert 0 < len(found) == len(set(found)) < len(units)


def test_bm25_finds_nothing_for_words_that_it_has_not_seen(indexed):
    _, search = indexed("bm25")
    assert search([Content("zebra"), Content("the of"), Content("?")]) == [[], [], []]


@pytest.mark.parametrize(("value", "message"), [(0.125, "vectors are the same"), (np.nan, "not finite")])
def test_a_broken_encoder_is_an_error_and_not_a_score(indexed, monkeypatch, value, message):
    forward = QwenEncoder.forward
    monkeypatch.setattr(QwenEncoder, "forward", lambda self, batch: forward(self, batch) * 0 + value)
    with pytest.raises(UserError, match=message):
        indexed("text")


class Overflowing(Reranker):
    def __call__(self, query, documents):
        return [np.nan, *range(1, len(documents))]


def test_a_rerankers_nan_is_no_score(refusal, tmp_path):
    pages = write_files(tmp_path / "pages", {f"{number}.txt": f"Mill {number}" for number in range(3)})
    settings = "models=tiny", "chunks.tokenizer=words", f"corpus.path={pages}", "systems=[mine]"
    system = "+system.mine={units:chunks,retriever:bm25,rerank:true}"
    reranker = f"+models.text_reranker={{_target_:{__name__}.Overflowing}}"
    assert "not a number" in refusal("search", "mill", *settings, system, reranker)
