"""Each step's seconds, the cost of building, and systems that are compared at equal cost."""

import json
import time
from datetime import UTC, datetime

import pytest

from pixelrag import Reranker, Transform
from tests.chat_server import text_of
from tests.helpers import read_json, write_files, write_jsonl

TOWNS = ["Ashby", "Brill", "Colne", "Dent", "Elham"]
PAUSE = 0.05


class SlowReranker(Reranker):
    def __call__(self, query, documents):
        time.sleep(PAUSE * (8 if "Dent" in query.text else 1))
        return [-place for place in range(len(documents))]


class SlowTransform(Transform):
    def __call__(self, question, evidence):
        time.sleep(2 * PAUSE)
        return evidence


@pytest.fixture
def run(cli, server, tmp_path):
    pages = {f"{town}.txt": f"The mayor of {town} is Mr {town[::-1]}. " + "It is a quiet town. " * 60 for town in TOWNS}
    asked = [{"question": f"Who is the mayor of {t}?", "answer": t[::-1], "page": f"{t}.txt"} for t in TOWNS]
    base = [
        *("models=tiny", "chunks.tokenizer=words", "chunks.tokens=400", "reader.concurrency=1", *server.overrides),
        f"corpus.path={write_files(tmp_path / 'site', pages)}",
        f"questions.path={write_jsonl(tmp_path / 'q.jsonl', asked)}",
    ]
    server.script = text_of

    def results(*overrides):
        server.requests.clear()
        return read_json(cli("run", *base, *overrides) / "results.json")

    return results


def test_each_step_of_each_question_is_timed(run, server):
    server.script = lambda request: time.sleep(3 * PAUSE) or "Nobody"
    slow = f"+system.slow={{units:chunks,rerank:true,transforms:[{{_target_:{__name__}.SlowTransform}}]}}"
    overrides = slow, "systems=[slow]", f"+models.text_reranker={{_target_:{__name__}.SlowReranker}}"
    timing = run(*overrides)["timing"]["slow"]
    steps = timing["steps"]
    assert list(steps) == ["encode", "search", "rerank", "transform", "read"]
    assert all(steps[step]["median"] >= n * PAUSE for n, step in enumerate(["rerank", "transform", "read"], 1))
    assert steps["rerank"]["p95"] > 6 * PAUSE > steps["rerank"]["median"]
    assert timing["total"]["median"] > 6 * PAUSE and timing["total"]["n"] == 5 and timing["queries_at_once"] == 1
    searched, transformed, read = timing["measured"]
    assert "cores of" in searched["hardware"] == transformed["hardware"] and read["hardware"] == "an endpoint"
    assert (datetime.now(UTC) - datetime.fromisoformat(read["first"])).total_seconds() < 600

    shared = run(*overrides, "queries_at_once=5")["timing"]["slow"]["steps"]["rerank"]
    assert shared["p95"] == shared["median"] >= 12 * PAUSE / 5


def test_a_kept_reply_has_the_date_of_its_seconds(run, server, monkeypatch):
    long_ago = type("Then", (), {"now": lambda zone: datetime(2001, 2, 3, tzinfo=zone)})
    with monkeypatch.context() as patch:
        patch.setattr("pixelrag.engine.timing.datetime", long_ago)
        first = run("systems=[bm25]")["timing"]["bm25"]
    again = run("systems=[bm25]", "depth=20")["timing"]["bm25"]
    assert not server.requests and again["steps"]["read"] == first["steps"]["read"]
    assert [measured["last"].startswith("2001-02-03") for measured in again["measured"]] == [False, False, True]


def test_the_cost_of_building_includes_training(cli, study, store):
    timing = read_json(cli("run", *study, "systems=[text,text_tuned]", "reader=none") / "results.json")["timing"]
    [trained] = (read_json(path)["seconds"] for path in store.glob("train/*/manifest.json"))
    tuned = timing["text_tuned"]
    assert tuned["train_seconds"] > trained
    assert tuned["build_seconds"] == pytest.approx(tuned["index_seconds"] + tuned["train_seconds"])
    assert timing["text"]["train_seconds"] is None and timing["text"]["build_seconds"] > 0


def test_systems_have_their_own_k_and_budget(run):
    added = {"one": "k:1", "four": "k:4", "cut": "k:4,budget:{tokens:500}"}
    systems = [f"+system.{name}={{units:chunks,retriever:bm25,{own}}}" for name, own in added.items()]
    results = run(*systems, "systems=[bm25,one,four,cut]", "k=2")
    scores = results["systems"]
    tokens = {name: scores[name]["input_tokens"] for name in scores}
    page = tokens["bm25"] - tokens["one"]
    assert page > 300 and tokens["four"] == tokens["one"] + 3 * page
    assert tokens["one"] < tokens["cut"] < tokens["bm25"]
    assert [scores[name]["k"] for name in scores] == [None, 1, 4, 4]
    assert all(system["recall@2"] == system["recall@4"] == system["accuracy"] == 1 for system in scores.values())
    assert "four has k=4 of its own, where the run has k=2." in results["notes"]


def test_a_system_cannot_be_shown_more_than_is_retrieved(refusal):
    assert "k=101 is more than" in refusal("run", "models=tiny", "+system.deep={units:chunks,k:101}", "systems=[deep]")


def test_long_context_is_not_scored_on_more_of_the_corpus_than_its_rivals(refusal, server, tmp_path):
    settings = ["models=tiny", f"corpus.path={tmp_path}", "systems=[long_context,bm25]", *server.overrides]
    assert "not index.where" in refusal("plan", *settings, "+index.where.source=[news/*]")


def test_long_context_reads_every_page(run, server):
    scores = run("systems=[long_context]")["systems"]["long_context"]
    assert (scores["accuracy"], scores["n_read"], scores["recall@1"]) == (1, 5, None)
    assert all(text_of(request).count(town[::-1]) == 1 for request in server.requests for town in TOWNS)


@pytest.mark.parametrize(
    ("overrides", "reply", "calls", "reason"),
    [
        (["reader.context_tokens=1000"], "Nobody", 0, "takes 1,000 tokens, which the first 3 of its 5 chunks"),
        ([], (400, json.dumps({"error": "This model's maximum context length is 512"})), 1, "maximum context length"),
        (
            [],
            (200, json.dumps({"choices": [{"message": {"content": "No"}}], "usage": {"prompt_tokens": 9}})),
            1,
            "only 9",
        ),
    ],
)
def test_a_corpus_that_does_not_fit_gets_no_score(run, server, overrides, reply, calls, reason):
    server.script = lambda request: reply if all(town in text_of(request) for town in TOWNS) else "Nobody"
    results = run("systems=[long_context,none]", *overrides)
    scores = results["systems"]
    assert (scores["long_context"]["accuracy"], scores["long_context"]["failed"]) == (None, 0)
    assert scores["none"]["n_read"] == 5 and len(server.requests) == 5 + calls
    assert "long_context: the corpus does not fit" in results["notes"][0] and reason in results["notes"][0]


def test_a_server_that_refused_the_corpus_is_asked_again(run, server):
    server.script = lambda request: (400, json.dumps({"error": "This model's maximum context length is 512"}))
    assert run("systems=[long_context]")["too_long"] == ["long_context"]
    server.script = text_of
    results = run("systems=[long_context]")
    assert (results["too_long"], results["systems"]["long_context"]["accuracy"]) == ([], 1)
