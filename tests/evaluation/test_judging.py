"""Judges, causes, costs and ragas, through whole runs against a scripted server."""

import json
import re
import sys
import threading
import time

import pytest

from pixelrag.models.encoders.base import Encoder
from tests.chat_server import completion, pieces, text_of
from tests.helpers import html, read_json, rows, write_files, write_jsonl

FILLER = "<p>" + "The harbour town has a long and quiet history of fishing and trade. " * 12 + "</p>"


def number(request):
    return int(re.search(r"Question: Q(\d+)", text_of(request))[1])


def is_judging(request):
    return "<reply>" in text_of(request)


def behave(request):
    """Reads even questions rightly, and judges truly."""
    if is_judging(request):
        return (
            "CORRECT"
            if "<reply>\nyes" in text_of(request)
            else "NOT_ATTEMPTED"
            if number(request) == 1
            else "INCORRECT"
        )
    return "no" if number(request) % 2 else "yes"


@pytest.fixture
def run(cli, server, tmp_path):
    site = write_files(
        tmp_path / "site", {"a.html": html(f"<p>Harbour yes</p>{FILLER}"), "b.html": html("<p>Other</p>")}
    )
    server.script = behave

    def scores(*overrides, count=10):
        questions = write_jsonl(
            tmp_path / "q.jsonl",
            [{"question": f"Q{n} harbour?", "answer": "yes", "page": "a.html"} for n in range(count)],
        )
        base = ["models=tiny", f"corpus.path={site}", f"questions.path={questions}", "systems=[bm25]", "grader=judge"]
        scores.folder = cli("run", *base, *server.overrides, *overrides)
        scores.results = read_json(scores.folder / "results.json")
        return next(iter(scores.results["systems"].values()))

    return scores


def test_a_failed_judge_call_is_no_verdict_and_is_all_that_a_rerun_asks(run, server, cli):
    faults = {0: (429, "{}"), 2: "", 4: (200, "{broken"), 6: "Answer: B"}
    server.script = lambda request: (
        faults.get(number(request), behave(request)) if is_judging(request) else behave(request)
    )
    with pytest.raises(SystemExit, match="4 of 10 judge calls failed"):
        run()
    scores = run("judge.max_failed=0.5")
    assert (scores["failed"], scores["n_read"], scores["accuracy"], scores["not_attempted"]) == (4, 6, 1 / 6, 1 / 6)
    assert "4 (4 judge)" in cli.out and "own model judged" in cli.out
    for table in (run.folder / "results.md").read_text().split("\n## ")[1:-1]:
        assert "Failed" in table
    server.script, server.requests = behave, []
    assert run()["accuracy"] == 0.5
    assert sorted(map(number, server.requests)) == list(faults) and all(map(is_judging, server.requests))


def test_a_server_that_times_out_limits_and_babbles_changes_no_score(run, server, tmp_path):
    expected, seen, lock = run(f"store={tmp_path / 'clean'}"), {}, threading.Lock()

    def hostile(request):
        with lock:
            tries = seen[text_of(request)] = seen.get(text_of(request), 0) + 1
        if tries == 1:
            time.sleep(1.2)
        return {2: (429, "{}", [("Retry-After", "0.01")]), 3: (200, "<html>"), 4: (200, '{"choices": [{}]}')}.get(
            tries
        ) or behave(request)

    server.script = hostile
    lenient = ["reader.timeout=1", "judge.timeout=1", "reader.retries=2", "reader.max_failed=1", "judge.max_failed=1"]
    runs = [run(*lenient) for _ in range(5)]
    assert [(scores["failed"], scores["accuracy"]) for scores in runs[:4]] == [(10, None)] * 4
    assert runs[-1] == expected


def test_a_failed_search_is_no_miss_and_is_all_that_a_rerun_searches(run, cli, server, monkeypatch):
    run("systems=[text]", count=1)
    encode, asked, broken = Encoder.encode, [], {"Q3 harbour?"}

    def flaky(encoder, items, role):
        asked.extend(item.text for item in items)
        if broken & {item.text for item in items}:
            raise ValueError("too thin")
        return encode(encoder, items, role)

    monkeypatch.setattr(Encoder, "encode", flaky)
    with pytest.raises(SystemExit, match="1 of 10 searches failed"):
        run("systems=[text]", "max_failed_searches=0")
    scores = run("systems=[text]")
    assert (scores["failures"]["search"], scores["n_recall"], scores["n_read"], scores["recall@3"]) == (1, 9, 9, 1)
    assert "text: 1 questions failed" in cli.out and "a sample" not in cli.out
    for log in (asked, broken, server.requests):
        log.clear()
    assert run("systems=[text]")["n_read"] == 10
    assert asked == ["Q3 harbour?"] and list(map(number, server.requests)) == [3, 3]


def test_a_cut_reply_is_graded_on_what_it_has_and_counted(run, server, cli):
    def script(request):
        if is_judging(request) or number(request) not in (0, 2):
            return behave(request)
        reply = completion(request, "yes, and" if number(request) else "<think>The harbour")
        reply["choices"][0]["finish_reason"] = "length"
        return 200, json.dumps(reply)

    server.script = script
    scores = run("reader.max_tokens=7")
    assert (scores["truncated"], scores["failed"], scores["n_read"], scores["accuracy"]) == (2, 0, 10, 0.4)
    assert sum(map(is_judging, server.requests)) == 9
    assert (
        "Truncated" in cli.out and "2 of 10 replies were cut at 7 tokens" in cli.out and "reader.max_tokens" in cli.out
    )


def test_a_local_judge_needs_no_server_and_its_babble_is_no_verdict(run, server):
    scores = run("judge.model=tiny", "judge.max_tokens=4", "judge.max_failed=1", count=2)
    assert (scores["failures"]["judge"], scores["accuracy"]) == (2, None)
    assert not any(map(is_judging, server.requests))


def test_money_comes_from_the_price_table_and_missing_usage_from_the_counter(run, server, tiny):
    scores = run("prices=[{model:scripted,input:1000,output:5000}]")
    assert scores["usd"] == pytest.approx((scores["input_tokens"] * 1000 + 2 * 5000) / 1e6)
    assert scores["usd_per_correct"] == pytest.approx(2 * scores["usd"])
    assert 0 < run.results["timing"]["bm25"]["seconds"] < 5
    server.script = lambda request: (200, json.dumps({"choices": [{"message": {"content": "yes"}}]}))
    settings = ["systems=[pixel]", "k=1", "grader=f1"]
    assert run(*settings)["input_tokens"] is None
    scores = run(*settings, f"reader.counter={tiny.folder()}")
    assert (scores["image_tokens"], scores["output_tokens"]) == (56, 3) and scores["text_tokens"] > 100


@pytest.mark.slow
def test_a_thousand_questions_with_three_tiles_each_are_read_in_fifteen_seconds(cli, server, encyclopedia, tmp_path):
    server.script = lambda request: time.sleep(0.1) or "yes"
    questions = write_jsonl(tmp_path / "q.jsonl", [{"question": f"Q{n}", "answer": "yes"} for n in range(1000)])
    cli(
        "run",
        "models=tiny",
        f"corpus.path={encyclopedia / 'test'}",
        f"questions.path={questions}",
        "systems=[pixel]",
        *server.overrides,
    )
    assert len(server.requests) == 1000 and len(pieces(server.requests[0], "image_url")) == 3
    seconds = int(re.search(r"answer .* built in (\d+) s", cli.err)[1])
    print(seconds)
    assert seconds < 15


@pytest.fixture
def traced(cli, server, tmp_path):
    """Trafilatura drops the navigation. BM25 finds the chunk that has a question's rare word."""
    body = f"<nav><a href=x>Ferry Zephyr</a></nav><article><p>Founder Ada Voss.</p>{FILLER}<table style='height:1500px'><tr><td valign=bottom>Lighthouse keeper Tom Reed</td></tr></table></article>"
    site = write_files(tmp_path / "site", {"a.html": html(body), "b.html": html(f"<p>Decoy decoy</p>{FILLER}")})
    cases = {
        "correct": ("founder", "Ada Voss"),
        "misread": ("founder again", "Ada Voss"),
        "lost": ("ferry", "Zephyr"),
        "ranked_low": ("decoy", "Tom Reed"),
        "untraced": ("how many", "17"),
    }
    questions = write_jsonl(
        tmp_path / "q.jsonl",
        [{"id": name, "question": text, "answer": answer, "page": "a.html"} for name, (text, answer) in cases.items()],
    )

    def causes(*overrides):
        causes.folder = cli(
            "run",
            "models=tiny",
            f"corpus.path={site}",
            f"questions.path={questions}",
            "k=1",
            *server.overrides,
            *overrides,
        )
        return {(row["system"], row["question_id"]): row["cause"] for row in rows(causes.folder / "answers.parquet")}

    return causes


def test_causes_by_answer_strings_and_the_oracle(traced, server):
    server.script = lambda request: "Ada Voss" if "Question: founder\n" in text_of(request) else "unsure"
    causes = traced("systems=[bm25,oracle]")
    assert all(cause == name for (system, name), cause in causes.items() if system == "bm25")
    assert [causes["oracle", name] for name in ("lost", "ranked_low", "untraced")] == ["misread", "misread", "untraced"]
    results = read_json(traced.folder / "results.json")
    bm25, oracle = results["systems"].values()
    assert (bm25["evidence_recall@1"], oracle["evidence_recall@1"], oracle["recall@1"]) == (0.5, 1, 1)
    assert bm25["by_evidence"]["table"]["causes"]["ranked_low"] == 1
    assert results["pareto_front"] == ["bm25"]


def test_causes_verified_by_a_model(traced, server):
    def script(request):
        text = text_of(request)
        if is_judging(request):
            gold, reply = re.search(r"Accepted answer: (.*)\n<reply>\n(.*)", text).groups()
            return "CORRECT" if gold in reply else "INCORRECT"
        if "alone" in request["messages"][0]["content"]:
            return " ".join(text.split())
        return "Ada Voss" if "Question: founder\n" in text else "unsure"

    server.script = script
    causes = traced("systems=[text]", "causes.method=model", "chunks.tokens=300")
    hits = [hit for hit in rows(traced.folder / "hits.parquet") if hit["rank"] == 1]
    assert [causes["text", name] for name in ("correct", "lost", "untraced")] == ["correct", "lost", "lost"]
    assert {causes["text", name] for name in ("misread", "ranked_low")} <= {"misread", "ranked_low"}
    assert read_json(traced.folder / "results.json")["systems"]["text"]["evidence_recall@10"] == 0.6 and len(hits) == 5


def test_seeds_repeat_what_is_trained_and_give_its_spread(cli, study):
    results = read_json(
        cli(
            "run",
            *study,
            "reader=none",
            "systems=[pixel,pixel_tuned]",
            "seeds=[0,1]",
            "train.steps=3",
            "train.lr=0.05",
            "train.negatives=0",
        )
        / "results.json"
    )
    assert list(results["systems"]) == ["pixel", "pixel_tuned@0", "pixel_tuned@1"]
    first, second = (results["systems"][f"pixel_tuned@{seed}"]["ndcg@10"] for seed in (0, 1))
    assert first != second
    assert [{pair["better"], pair["worse"]} for pair in results["comparisons"]] == [{"pixel", "pixel_tuned"}]
    assert results["seeds"]["pixel_tuned"]["ndcg@10"] == pytest.approx(
        {"mean": (first + second) / 2, "sd": abs(first - second) / 2**0.5, "seeds": 2}
    )


def ragas_judge(request):
    """One reply that fits every schema, but gives Q1 no statements, for which ragas gives NaN."""
    if "response_format" not in request:
        return "yes"
    asked = json.dumps(request["messages"])
    verdicts = [{"statement": "s", "reason": "r", "verdict": n, "attributed": 1} for n in (1, 0)]
    statements = verdicts if "StatementFaithfulnessAnswer" in asked else [] if "Q1 " in asked else ["s", "t"]
    return json.dumps(
        {
            "statements": statements,
            "classifications": verdicts,
            "question": "Q0 harbour?",
            "noncommittal": 0,
            "faithful": True,
            "relevant": False,
            "reason": "r",
        }
    )


@pytest.mark.slow
def test_ragas_scores_text_and_tiles_and_its_nan_is_a_failure(run, server, monkeypatch):
    import socket

    connect, reached = socket.socket.connect, set()
    monkeypatch.setattr(socket.socket, "connect", lambda end, address: reached.add(address) or connect(end, address))
    server.script = ragas_judge
    settings = ["ragas.enabled=true", "ragas.max_failed=0.5", "systems=[bm25,pixel]", "grader=f1", "k=1"]
    text = run(*settings, count=2)
    tiles = run.results["systems"]["pixel"]
    assert (text["faithfulness"], text["context_recall"], text["failures"]["ragas"]) == (0.5, 1, 1)
    assert 0.5 < text["answer_relevancy"] <= 1
    assert (tiles["multimodal_faithfulness"], tiles["multimodal_relevance"], tiles["faithfulness"]) == (1, 0, None)
    assert sum("data:image" in json.dumps(request) for request in server.requests if "response_format" in request) >= 3
    assert reached == {server.server_address}
    server.requests.clear()
    run(*settings, count=2)
    assert len(server.requests) == 1


def test_only_ragas_needs_ragas(run, monkeypatch):
    for name in ("ragas", "ragas.llms"):
        monkeypatch.setitem(sys.modules, name, None)
    assert run()["accuracy"] == 0.5
    with pytest.raises(SystemExit, match="Install the `ragas` extra"):
        run("ragas.enabled=true")
