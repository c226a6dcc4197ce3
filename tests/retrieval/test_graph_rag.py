import json
import re

import igraph
import networkx
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import pixelrag
from pixelrag.corpus.rendering.chromium import find_browser
from tests.chat_server import cut_off, pictures, text_of
from tests.corpus.pdfs import pdf
from tests.helpers import capture, gap, html, read_json, read_jsonl, rows, warc, write_files, write_jsonl, write_zim

QUESTION = "Where was the director of Quiet Harbour born?"
NO_MODELS = ["models=tiny", "chunks.tokenizer=words", "chunks.parser=visible", "report.evidence_mb=0"]


def page(title, body):
    return html(f"<p>{body}</p>", f"<title>{title}</title>")


PAGES = {
    "film.html": page("Quiet Harbour (film)", "A drama made by Ada Voss, with <a href='music.html#life'>a score</a>."),
    "voss.html": page("Ada Voss", "She grew up in Oslo."),
    "music.html": page("Nils Berg", "A composer from Bergen."),
    **{f"other{n}.html": page(f"Other {n}", f"The director of a harbour was born in town {n}.") for n in range(5)},
}


@pytest.fixture
def site(tmp_path):
    questions = write_jsonl(tmp_path / "q.jsonl", [{"question": QUESTION, "answer": "Oslo", "page": "voss.html"}])
    return [*NO_MODELS, f"corpus.path={write_files(tmp_path / 'site', PAGES)}", f"questions.path={questions}"]


def scores_of(folder):
    return read_json(folder / "results.json")["systems"]


def manifest_of(store, stage):
    return read_json(max(store.glob(f"{stage}/*/manifest.json"), key=lambda path: path.stat().st_mtime_ns))


def edges_of(folder, *relations):
    labels = {row["node"]: row["label"] for row in rows(folder / "nodes.parquet")}
    edges = rows(folder / "edges.parquet")
    return {(labels[edge["source"]], labels[edge["target"]]) for edge in edges if edge["relation"] in relations}


def test_a_second_hop_is_found_and_its_path_is_drawn(cli, site):
    run = cli("run", *site, "reader=none", "systems=[bm25,text_graph]")
    assert [entry["recall@3"] for entry in scores_of(run).values()] == [0, 1]
    paths = {hit["title"]: hit["path"] for hit in rows(run / "hits.parquet") if hit["system"] == "text_graph"}
    assert paths["Ada Voss"] == [
        *("question", "names", "Quiet Harbour", "is the subject of", "Quiet Harbour (film)"),
        *("mentions", "Ada Voss", "is the subject of", "Ada Voss"),
    ]
    assert paths["Nils Berg"][5] == "links to" and paths["Other 0"][1].startswith("finds at rank")
    assert any("joins 8 chunks and 9 entities" in note for note in read_json(run / "results.json")["notes"])
    with sync_playwright() as playwright:
        report = playwright.chromium.launch(executable_path=find_browser()).new_page(offline=True)
        report.goto((run / "report.html").as_uri())
        assert paths["Ada Voss"][::2] in [
            path.locator("span").all_inner_texts() for path in report.locator(".path").all()
        ]
    with pixelrag.open_run(run, systems=["text_graph"]) as collection:
        assert "voss.html" in [hit.source for hit in collection.search(QUESTION)]


def test_a_filter_holds_for_the_neighbours_too(cli, site):
    run = cli("run", *site, "reader=none", "systems=[text_graph]", "+index.where={source:[film.html,music.html]}")
    assert [hit["source"] for hit in rows(run / "hits.parquet")] == ["film.html", "music.html"]


def test_the_tables_open_in_igraph_and_networkx(cli, site):
    folder = cli("graph", *site)
    nodes, edges = (pd.read_parquet(folder / f"{name}.parquet") for name in ("nodes", "edges"))
    first = igraph.Graph.DataFrame(edges, vertices=nodes)
    second = networkx.from_pandas_edgelist(edges, edge_attr=True, create_using=networkx.DiGraph)
    assert (first.vcount(), first.ecount()) == (len(second), second.size()) == (17, len(edges))
    assert first.strength(mode="out", weights="weight") == pytest.approx([1] * 17)
    assert set(first.vs.select(kind="entity")["label"]) >= {"Ada Voss", "Quiet Harbour"}


def test_a_changed_link_changes_the_graph_though_no_text_does(cli, site, tmp_path):
    assert edges_of(cli("graph", *site), "links to") == {("Quiet Harbour (film)", "Nils Berg")}
    write_files(tmp_path / "site", {"film.html": PAGES["film.html"].replace("music.html#life", "./other1.html?x=1")})
    assert edges_of(cli("graph", *site), "links to") == {("Quiet Harbour (film)", "Other 1")}


def test_a_tile_has_the_links_and_titles_that_are_drawn_in_it(cli, tmp_path):
    body = f"<p>With <a href='../Old_name'>her</a></p>{gap(300)}<p>and Nils Berg</p><nav><a href='../Far'>far</a></nav>"
    entries = {
        "films/Harbour": ("Harbour", "text/html", html(body)),
        **{
            name: (name.replace("_", " "), "text/html", html("<p>Words</p>"))
            for name in ("Ada_Voss", "Nils_Berg", "Far")
        },
    }
    archive = write_zim(tmp_path / "wiki.zim", entries, [("Old_name", "Ada_Voss")])
    folder = cli("graph", "models=tiny", f"corpus.path={archive}", "systems=[pixel_graph]", "tiles.height=256")
    nodes = rows(folder / "nodes.parquet")
    assert {
        (nodes[edge["source"]]["unit_id"][-1], edge["relation"], nodes[edge["target"]]["label"])
        for edge in rows(folder / "edges.parquet")
        if edge["relation"] in ("links to", "mentions")
    } == {("0", "links to", "Ada Voss"), ("1", "mentions", "Nils Berg")}


class EachWord(pixelrag.Extractor):
    def __call__(self, unit):
        return pixelrag.Extraction(unit.text.split())


def test_a_changed_text_layer_changes_the_graph_though_no_pixel_does(cli, tmp_path):
    extractor = f"graph.extractor={{_target_:{__name__}.EachWord}}"
    for name in ("Osio", "Oslo"):
        scans = write_files(tmp_path / "scans", {"scan.pdf": pdf(f"3 Tr ({name}) Tj ET 9 9 99 99 re f BT")})
        folder = cli("graph", "models=tiny", f"corpus.path={scans}", "systems=[pixel_graph]", extractor)
        assert name in [node["label"] for node in rows(folder / "nodes.parquet")]


def test_links_between_captured_pages_follow_their_redirects(cli, tmp_path):
    moved = capture("https://a.example/old", "", status="301 Moved", headers=[("Location", "https://a.example/new")])
    pages = {
        "": page("Home", "See <a href='/old'>this</a> and <a href='http://[bad'>that</a>."),
        "new": page("New", "Hi"),
    }
    archive = warc([moved, *(capture(f"https://a.example/{path}", body) for path, body in pages.items())])
    folder = cli("graph", *NO_MODELS, f"corpus.path={write_files(tmp_path / 'web', {'a.warc.gz': archive})}")
    assert edges_of(folder, "links to") == {("Home", "New")}


def extraction(request):
    text = text_of(request).partition("List the entities")[0]
    relations = [["Ada Voss", "grew up in", "Oslo"]] if "Oslo" in text else []
    return (
        f"Here:\n```json\n{json.dumps({'entities': re.findall('Ada Voss|Bergen', text), 'relations': relations})}\n```"
    )


def test_a_chat_model_writes_the_graph_and_its_cost_is_reported(cli, site, server, store):
    server.script = lambda request: extraction(request) if "List the entities" in text_of(request) else "Oslo"
    settings = [*site, *server.overrides, "systems=[text_graph]", "graph.extractor=chat"]
    cli("plan", *settings, "format=json")
    [planned] = [step for step in json.loads(cli.out) if step["stage"] == "graph"]
    assert planned["models"] and not server.requests
    entry = scores_of(cli("run", *settings))["text_graph"]
    asked = [text_of(request) for request in server.requests if "List the entities" in text_of(request)]
    assert (entry["accuracy"], entry["index_model_calls"]) == (1, 8)
    assert entry["index_model_tokens"] == sum(len(text.split()) + 2 for text in asked)
    [folder] = store.glob("graph/*")
    assert edges_of(folder, "grew up in", "grew up in (reversed)") == {("Ada Voss", "Oslo"), ("Oslo", "Ada Voss")}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda request: "There are no entities.", "cannot be parsed"),
        (lambda request: '{"names": ["Oslo"]}', "entities: Field required"),
        (lambda request: '{"entities": [], "relations": [["a", "b"]]}', "relations.0"),
        (lambda request: cut_off(request, '{"entities": ["Os'), "graph.writer.max_tokens"),
    ],
)
def test_a_reply_that_is_not_the_json_is_a_failure_and_is_asked_for_again(
    cli, refusal, site, server, store, reply, reason
):
    server.script = lambda request: reply(request) if "Oslo" in text_of(request) else extraction(request)
    settings = [*site, *server.overrides, "graph.extractor=chat"]
    message = refusal("graph", *settings)
    assert "1 of 8 extractions failed" in message and "voss.html, chunk 1" in message and reason in message
    cli("graph", *settings, "graph.writer.max_failed=0.5")
    assert len(manifest_of(store, "graph")["failures"]) == 1
    server.script, server.requests = extraction, []
    assert edges_of(cli("graph", *settings), "grew up in") and len(server.requests) == 1
    assert not manifest_of(store, "graph")["failures"]


def test_a_passage_without_a_title_is_about_its_first_name_with_or_without_the_middle(cli, server, tmp_path):
    names = {"p0": ["Dark Water", "Ada Voss"], "p1": ["Ada Marie Voss", "Oslo"]}
    (folder := tmp_path / "set").mkdir()
    write_jsonl(folder / "corpus.jsonl", [{"_id": name, "title": "", "text": f"{name} text"} for name in names])
    server.script = lambda request: json.dumps({"entities": names[text_of(request)[:2]], "relations": []})
    graph = cli("graph", *NO_MODELS, f"corpus.path={folder}", *server.overrides, "graph.extractor=chat")
    about = {("p0", "p0"), ("p0", "Dark Water"), ("p1", "p1"), ("p1", "Ada Marie Voss"), ("p1", "Ada Voss")}
    assert (edges_of(graph, "is about"), edges_of(graph, "mentions")) == (about, {("p0", "Ada Voss"), ("p1", "Oslo")})


def test_a_cap_stops_the_extraction_and_a_higher_one_carries_on(cli, refusal, site, server):
    server.script = extraction
    settings = [*site, *server.overrides, "graph.extractor=chat", "graph.writer.concurrency=1"]
    settings.append("prices=[{model:scripted,input:0,output:500000}]")
    assert "graph.writer.max_usd=3" in refusal("graph", *settings, "graph.writer.max_usd=3")
    assert len(server.requests) == 3
    cli("graph", *settings, "graph.writer.max_usd=9")
    assert len(server.requests) == 8


def test_a_vision_model_is_shown_tiles_and_none_of_their_words(cli, site, server):
    server.script = lambda request: '{"entities": ["Logo"], "relations": []}'
    folder = cli("graph", *site, *server.overrides, "graph.extractor=chat", "systems=[pixel_graph]")
    assert all(len(pictures(request)) == 1 and "Oslo" not in text_of(request) for request in server.requests)
    assert len(edges_of(folder, "mentions")) == 8


def test_the_tiny_models_noise_is_neither_a_graph_nor_a_summary(refusal, site):
    assert "8 of 8 extractions failed" in refusal("graph", *site, "graph.extractor=chat", "graph.writer.max_tokens=4")
    assert "summaries failed" in refusal("run", *site, "systems=[text_global]", "graph.writer.max_tokens=4")


def findings(request):
    """It passes on whichever source speaks of Oslo, and otherwise sums up the first."""
    text = text_of(request)
    about = [int(number) for number in re.findall(r"^\[(\d+)\][^\[]*Oslo", text, re.MULTILINE)]
    if "cite its points" in text:
        return "In Oslo [1], not [77]."
    if "Reply with JSON" not in text:
        return "Answers: Oslo" if "Oslo" in text else "Search: her home"
    other = [] if "Question:" in text else [{"text": "Some town.", "sources": [1], "score": 5}]
    return json.dumps({"findings": [{"text": "Voss is from Oslo.", "sources": about, "score": 90}] if about else other})


GLOBAL = ["systems=[text_global]", "graph.community_size=2", "graph.max_summaries=3"]


def tokens_of(requests):
    return sum(len(text_of(request).split()) for request in requests)


def test_a_global_answer_cites_its_sources_and_pays_for_every_call(cli, site, server, store):
    server.script = findings
    run = cli("run", *site, *server.overrides, *GLOBAL)
    entry, [trace] = scores_of(run)["text_global"], read_jsonl(run / "text_global.traces.jsonl")
    asking = [request for request in server.requests if QUESTION in text_of(request)]
    building = [request for request in server.requests if request not in asking]
    assert manifest_of(store, "communities")["counts"]["levels"] > 1
    assert all(any(f"town {n}" in text_of(request) for request in building) for n in range(5))
    assert (entry["accuracy"], entry["input_tokens"], entry["output_tokens"]) == (1, tokens_of(asking), 2 * len(asking))
    assert entry["index_model_calls"] == manifest_of(store, "communities")["counts"]["communities"]
    assert entry["index_model_tokens"] >= tokens_of(building) and trace["calls"] == len(asking) > 1
    [answer], [chunks] = rows(next(store.glob("answer/*/answers.parquet"))), store.glob("chunk/*")
    [voss] = [row["page_id"] for row in rows(chunks / "pages.parquet") if row["source"] == "voss.html"]
    assert (answer["text"], answer["shown"]) == ("In Oslo, not [77].", [f"{voss}-0000"])
    assert trace["answer"] == "In Oslo [1], not [77]."
    server.requests = []
    with pixelrag.open_run(run) as collection:
        asked = collection.ask("Which places come up?")
        with pytest.raises(pixelrag.UserError, match="no filter"):
            collection.ask("Which places come up?", where={"source": "film.html"})
    assert [hit.source for hit in asked.citations] == ["voss.html"]
    assert (asked.input_tokens, len(server.requests)) == (tokens_of(server.requests), len(asking))


def test_an_agent_searches_either_way_and_pays_for_the_map(cli, site, server):
    server.script = findings
    entry = scores_of(cli("run", *site, *server.overrides, *GLOBAL, "system.text_global.agentic=true"))["text_global"]
    asking = [request for request in server.requests if "Summarise them" not in text_of(request)]
    assert (entry["accuracy"], entry["searches"], entry["input_tokens"]) == (1, 1, tokens_of(asking))
    assert len(asking) > 2
    server.script = lambda request: "Answers: Oslo" if "Oslo" in text_of(request) else f"Search: {QUESTION}"
    run = cli(
        "run",
        *site,
        *server.overrides,
        "systems=[text_graph]",
        "system.text_graph.agentic=true",
        "agent.max_searches=1",
    )
    assert (scores_of(run)["text_graph"]["accuracy"], scores_of(run)["text_graph"]["searches"]) == (1, 1)


def test_bad_summaries_and_points_are_failures(cli, refusal, site, server):
    settings = [*site, *server.overrides, *GLOBAL]
    server.script = lambda request: '{"findings": [{"text": "Made up.", "sources": [9], "score": 1}]}'
    assert "there is no source 9" in refusal("run", *settings)
    server.script = lambda request: "Oslo" if QUESTION in text_of(request) else findings(request)
    entry = scores_of(cli("run", *settings, "reader.max_failed=1"))["text_global"]
    assert (entry["failures"]["search"], entry["accuracy"]) == (1, None)
    assert "needs a reader" in refusal("run", *site, "reader=none", *GLOBAL)


@pytest.mark.slow
def test_a_tagger_joins_passages_that_have_no_titles(cli, tmp_path):
    texts = [
        "The film was made by Ingrid Solberg in Norway.",
        "And so on. " * 140 + "Ingrid Solberg was born in Bergen.",
    ]
    passages = [{"_id": f"p{place}", "title": "", "text": text} for place, text in enumerate(texts)]
    (tmp_path / "set").mkdir()
    write_jsonl(tmp_path / "set/corpus.jsonl", passages)
    folder = cli("graph", *NO_MODELS, f"corpus.path={tmp_path / 'set'}", "graph.extractor=ner")
    assert edges_of(folder, "mentions") == {("p0", "Norway"), ("p1", "Bergen")}  # the second is past 512 tokens
    assert {("p0", "Ingrid Solberg"), ("p1", "Ingrid Solberg")} <= edges_of(folder, "is about")


@pytest.mark.slow
def test_nine_in_ten_multi_hop_questions_get_all_their_passages(cli, data):
    settings = ["benchmark=beir", f"corpus.path={data / 'multi-hop'}", "systems=[text_graph]", "causes.method=none"]
    assert scores_of(cli("run", *NO_MODELS, *settings))["text_graph"]["all_recall@8"] >= 0.9
