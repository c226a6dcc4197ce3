"""A collection that changes, and its filters."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zlib import crc32

import numpy as np
import pytest

import pixelrag
from pixelrag import UserError
from pixelrag.api.searcher import Options, Searcher
from pixelrag.config.compose import python_config
from pixelrag.corpus.parsing.parsers import VisibleTextParser
from pixelrag.types import Content
from tests.helpers import capture, html, image_file, noise, warc, write_files, write_jsonl
from tests.usage.conftest import write_pdf

ENCODED, LOADED = [], []


class Words(pixelrag.Encoder):
    """A bag of words, and for a picture its mean colour."""

    needs_gpu = False
    query_instruction: str = "find "

    def load(self, device, adapter=None):
        LOADED.append(threading.current_thread())
        return super().load(device, adapter)

    def __call__(self, items, role):
        vectors = np.full((len(items), 64), 0.01)
        for vector, item in zip(vectors, items, strict=True):
            for word in (self.instruction(role) + item.text).lower().split():
                vector[crc32(word.encode()) % 64] += 1
            if item.image:
                vector[:3] += np.asarray(item.image).mean(axis=(0, 1)) / 50
        ENCODED.extend(item.text for item in items if role == "document")
        return vectors


class Longest(pixelrag.Retriever):
    def build(self, items, folder):
        (folder / "lengths").write_text(json.dumps([len(item.text) for item in items]))

    def search(self, queries, folder, depth):
        ranked = sorted(enumerate(json.loads((folder / "lengths").read_text())), key=lambda pair: -pair[1])
        return [ranked[:depth] for _ in queries]


class Wordiest(pixelrag.Reranker):
    needs_gpu = False

    def __call__(self, query, documents):
        return [len(document.text) for document in documents]


ENCODER = {"_target_": f"{__name__}.Words"}
SETTINGS = {
    "models": {"encoder": ENCODER, "text_encoder": ENCODER},
    "chunks": {"parser": "visible"},
    "reader": "none",
    "systems": "text",
    "workers": 1,
}
FILES = {"a.txt": "apple orchard", "b.txt": "banana plantation", "news/c.html": html("<p>cherry blossom</p>")}


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "docs", FILES)


@pytest.fixture
def opened(folder, store):
    return lambda **settings: pixelrag.build(folder, store=store, **SETTINGS | settings)


def sources(found):
    return [item.source for item in found]


def state_of(folder):
    return {
        path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in (folder, *folder.rglob("*"))
    }


def test_refresh_follows_the_folder_and_does_only_the_new_work(opened, folder, monkeypatch):
    write_files(folder, {f"more/{number}.html": html(f"<p>page w{number}</p>") for number in range(20)})
    with opened() as collection:
        assert len(collection) == 23 and not collection.refresh()
        parsed, parse = [], VisibleTextParser.__call__
        monkeypatch.setattr(VisibleTextParser, "__call__", lambda *given: parsed.append(1) or parse(*given))
        ENCODED.clear(), LOADED.clear()
        (folder / "a.txt").unlink()
        write_files(folder, {"b.txt": "blueberry bush", "d.html": html("<p>date palm</p>")})
        assert collection.refresh().as_dict() == {"added": ["d.html"], "changed": ["b.txt"], "removed": ["a.txt"]}
        assert sorted(ENCODED) == ["blueberry bush", "date palm"] and len(parsed) < 15
        assert len(LOADED) == 1  # to embed; the queries' encoder stays
        assert "a.txt" not in sources(collection.search("apple orchard", k=30)) and "a.txt" not in collection
        assert collection.search("date palm")[0].source == "d.html"


def test_edits_last_and_leave_the_users_files_alone(opened, folder, tmp_path, store):
    outside = write_files(tmp_path / "inbox", {"kiwi.txt": "kiwi vine"})
    before = state_of(folder) | state_of(outside)
    with opened() as collection:
        ENCODED.clear()
        assert collection.add(outside / "kiwi.txt", metadata={"Year": 2020}).added == ("kiwi.txt",)
        assert collection.remove(collection.search("banana")[0]).removed == ("b.txt",)
        assert ENCODED == ["kiwi vine"]
        assert not (collection.add(outside / "kiwi.txt") or collection.remove(folder / "b.txt") or collection.refresh())
    assert state_of(folder) | state_of(outside) == before
    shutil.rmtree(outside)
    with opened(systems="bm25") as collection:
        assert sources(collection) == ["a.txt", "kiwi.txt", "news/c.html"] and not collection.search("banana")
        [hit] = collection.search("kiwi", where={"year": 2020})
        assert (hit.source, hit.metadata) == ("kiwi.txt", {"year": 2020})

    (moved := tmp_path / "moved").mkdir()
    with pixelrag.build(shutil.move(folder, moved), store=shutil.move(store, moved), **SETTINGS) as collection:
        assert sources(collection) == ["a.txt", "kiwi.txt", "news/c.html"]
        collection.add(moved / "docs/b.txt")
        collection.remove("kiwi.txt")
        assert sources(collection) == list(FILES) and not list(moved.rglob("kiwi.txt"))


def test_a_refused_edit_changes_nothing(opened, folder, tmp_path, store):
    outside = write_files(tmp_path / "inbox", {"a.txt": "apricot", "bad.pdf": "no PDF", "x.psd": "?", "y.warc": ""})
    with opened(chunks={"parser": "visible", "max_failed": 1}) as collection:
        for name, message in [
            ("a.txt", "has another a.txt"),
            ("bad.pdf", "bad.pdf cannot be added"),
            ("x.psd", "not a kind of document"),
            ("y.warc", "is an archive"),
            ("absent.txt", "does not exist"),
            ("", "is a folder"),
        ]:
            with pytest.raises(UserError, match=message):
                collection.add(outside / name)
        with pytest.raises(UserError, match=r"z\.txt is not in the collection"):
            collection.remove(["a.txt", "z.txt"])
        folder.rename(away := tmp_path / "away")
        with pytest.raises(UserError, match="does not exist"):
            collection.refresh()
        away.rename(folder)
        assert not collection.refresh() and sources(collection) == list(FILES)
        assert not list(store.glob(".collections/*/files/*"))
        assert collection.add(outside / "a.txt", source="a.txt").changed == ("a.txt",)
        assert collection.search("apricot")[0].text == "apricot" and len(collection) == 3
    with pytest.raises(UserError, match="closed"):
        collection.search("apple")
    edits = next(store.glob(".collections/*/edits.json"))
    later = json.dumps(json.loads(edits.read_text()) | {"format": 2})
    for text, message in [(later, "by a later release"), ("{", "is damaged")]:
        edits.write_text(text)
        with pytest.raises(UserError, match=message):
            opened()


def test_a_file_in_the_folder_does_not_displace_the_only_copy_of_another_unasked(opened, folder, tmp_path):
    files = {"kiwi.txt": "kiwi vine", "lime.txt": "lime tree"}
    outside = write_files(tmp_path / "inbox", files)
    with opened(systems="bm25") as collection:
        collection.add([outside / name for name in files])
        shutil.rmtree(outside)
        write_files(folder, files | {"kiwi.txt": "kiwi bird"})
        collection.add(folder / "lime.txt")
        with pytest.raises(UserError, match=r"has another kiwi\.txt"):
            collection.add(folder / "kiwi.txt")
        assert collection.search("kiwi")[0].text == "kiwi vine"
        collection.add(folder / "kiwi.txt", source="kiwi.txt")
        assert collection.search("kiwi")[0].text == "kiwi bird" and not list(
            tmp_path.glob("store/.collections/*/files/*")
        )


def test_a_collection_may_lose_every_document_and_fill_again(opened, folder):
    with opened() as collection:
        assert collection.remove(collection.documents()).removed == tuple(FILES)
    with opened() as collection:
        assert (len(collection), collection.search("apple"), collection.documents({"kind": "text"})) == (0, [], [])
        with pytest.raises(UserError, match="no documents left"):
            collection.ask("What?")
        assert collection.add(folder / "a.txt").added == ("a.txt",) and collection.search("apple")
        for name in FILES:
            (folder / name).unlink()
        assert collection.refresh().removed == ("a.txt",) and collection.search(["apple"]) == [[]]


def test_a_change_trains_nothing_again(folder, store, tmp_path):
    asked = [{"question": f"Where is {name}?", "page": name} for name in FILES]
    train = {"questions": {"path": write_jsonl(tmp_path / "train.jsonl", asked)}}
    system = {"fitted": {"units": "chunks", "fuse": {"text": 1, "bm25": 1}, "fusion": {"fit": True}}}
    with pixelrag.build(
        folder, store=store, **SETTINGS | {"systems": "fitted", "system": system, "train": train}
    ) as collection:
        trained = list(store.glob("*/*/weights.json"))
        (folder / "a.txt").unlink()
        assert collection.refresh() and list(store.glob("*/*/weights.json")) == trained and len(trained) == 1


def test_two_openings_lose_none_of_each_others_edits(opened):
    with opened() as first, opened() as second:
        first.remove("a.txt")
        assert len(second) == 3 and second.remove("b.txt").removed == ("a.txt", "b.txt")
        assert first.refresh().removed == ("b.txt",)


def test_searches_go_on_during_a_change_and_one_under_way_keeps_its_state(opened, folder, monkeypatch):
    reached, go_on = {role: threading.Event() for role in ("query", "document")}, threading.Event()
    call, find = Words.__call__, Searcher.find

    def wait(role):
        reached[role].set()
        assert go_on.wait(300)

    def embed(self, items, role):
        if role == "document":
            wait(role)
        return call(self, items, role)

    def slow_find(self, queries, options):
        if queries[0].text == "slow":
            wait("query")
            changing.result()
        return find(self, queries, options)

    with opened() as collection, ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(Words, "__call__", embed)
        monkeypatch.setattr(Searcher, "find", slow_find)
        (folder / "a.txt").rename(folder / "z.txt")
        (folder / "z.txt").write_text("zucchini")
        changing, slow = pool.submit(collection.refresh), pool.submit(collection.search, "slow")
        assert all(event.wait(300) for event in reached.values())
        during = sorted(sources(collection.search("apple")))
        go_on.set()
        assert during == sorted(sources(slow.result())) == list(FILES)
        assert sorted(sources(collection.search("apple"))) == ["b.txt", "news/c.html", "z.txt"]


@pytest.mark.parametrize(
    "settings",
    [
        {"systems": "text"},
        {"systems": "bm25"},
        {"systems": "text_fused"},
        {"systems": "text_graph"},
        {"systems": "own", "system": {"own": {"units": "chunks", "retriever": {"_target_": f"{__name__}.Longest"}}}},
    ],
)
def test_a_filter_finds_what_lies_below_the_depth(opened, folder, settings):
    write_files(folder, {f"loud/{number}.txt": "apple " * 20 + f"w{number}" for number in range(13)})
    (folder / "metadata.csv").write_text("file_name,Year\na.txt,2019\nloud/1.txt,2021\n")
    with opened(depth=10, **settings) as collection:
        assert "a.txt" not in sources(collection.search("apple", k=10))
        assert sources(collection.search("apple", where={"year": {"lt": 2020}})) == ["a.txt"]
        assert sources(collection.search("apple", where={"year": [2019, 2021]})) == ["loud/1.txt", "a.txt"]
        assert collection.search(["apple", "pear"], where={"source": "nowhere/*"}) == [[], []]
        assert len(collection.search("apple", k=10)) == 10


@pytest.mark.parametrize(
    "steps",
    [
        {"rerank": True},
        {"expand": 2},
        {"graph_search": "local"},
        {"encoder": {"_target_": "tests.retrieval.word_encoders.Words"}},
        {"fuse": {"text": 1, "text_pages": 1}, "expand": 2, "graph_search": "local", "rerank": True},
    ],
)
def test_no_later_step_brings_back_what_a_filter_left_out(opened, folder, server, steps):
    """The pages that are left out match the rewordings better, are linked from the others, and rerank higher."""
    pages = {f"out/{n}.html": html(f"<p>{'apple pear ' * 9} w{n}</p>", f"<title>Out {n}</title>") for n in range(13)}
    pages |= {f"in/{n}.html": html(f"<p>apple, and <a href='../out/{n}.html'>Out {n}</a></p>") for n in range(2)}
    write_files(folder, pages)
    server.script = lambda request: "pear\napple pear"
    settings = {
        "depth": 10,
        "systems": ["own", "text_pages"],
        "system": {"own": {"units": "chunks"} | steps},
        "models": SETTINGS["models"] | {"text_reranker": {"_target_": f"{__name__}.Wordiest"}},
        "reader": {"backend": "openai", "base_url": f"http://127.0.0.1:{server.server_port}/v1", "model": "scripted"},
    }
    wanted, query, where = ["in/0.html", "in/1.html"], "apple pear of Out 1", {"source": "in/*"}
    with opened(**settings) as collection:
        assert collection.search(query)[0].source.startswith("out/")
        assert sorted(sources(collection.search(query, k=10, where=where))) == wanted
        assert sorted(sources(collection.ask(query, where=where).citations)) == wanted
        with pytest.raises(UserError, match="nothing to read"):
            collection.ask(query, where={"source": "nowhere/*"})
    for standing in ({"where": where}, {"index": {"where": {"source": ["in/*"]}}}):
        with opened(**settings, **standing) as collection:
            assert sorted(sources(collection.search(query, k=10))) == wanted


def test_the_fields_of_documents(opened, folder):
    write_pdf(folder / "report.pdf", "First page.", "Second page.")
    pages = [
        capture(f"https://example.org/{name}", html(f"<p>{name}</p>"), date="2020-05-06T07:08:09Z")
        for name in ("x.txt", "y")
    ]
    write_files(folder, {"crawl.warc.gz": warc(pages)})
    os.utime(folder / "a.txt", (moment := datetime(2021, 3, 31, 12).timestamp(), moment))
    write_jsonl(
        folder / "metadata.jsonl", [{"source": "b.txt", "date": "2021-04-01", "kind": "memo", "tags": ["p", "q"]}]
    )
    with opened() as collection:
        for where, expected in [
            ({"date": "2021"}, ["a.txt", "b.txt"]),
            ({"date": {"gt": 2020, "lte": "2021-03"}}, ["a.txt"]),
            ({"date": "2020-05-06", "kind": "html"}, ["https://example.org/x.txt", "https://example.org/y"]),
            ({"kind": ["pdf", "memo"]}, ["b.txt", "report.pdf"]),
            ({"kind": "text", "tags": {"ne": "q"}}, ["a.txt"]),
            ({"$or": [{"page": 2}, {"source": "news/*"}]}, ["news/c.html", "report.pdf"]),
        ]:
            assert sources(collection.documents(where)) == expected
            assert set(sources(collection.search("page", k=10, where=where))) == set(expected)
        assert (len(collection), collection.documents()[-1].pages) == (6, 2)
        assert collection.remove("https://example.org/y").removed == ("https://example.org/y",)
        write_jsonl(folder / "metadata.jsonl", [{"source": "a.txt", "tags": "q"}])
        assert collection.refresh().changed == ("a.txt", "b.txt")
        assert sources(collection.search("page", where={"tags": "q"})) == ["a.txt"]


def test_a_batch_gives_what_single_calls_give_and_encode_gives_their_vectors(opened):
    queries = ["cherry blossom in spring", "apple", "a banana"]
    with opened(systems="text") as collection:
        batch = collection.search(queries, k=1)
        assert [sources(hits) for hits in batch] == [["news/c.html"], ["a.txt"], ["b.txt"]]
        assert batch == [collection.search(query, k=1) for query in queries] and collection.search([]) == []
        documents = collection.encode([hit.text for [hit] in batch], role="document")
        scores = (collection.encode(queries) * documents).sum(axis=1)
        assert scores == pytest.approx([hit.score for [hit] in batch], abs=1e-3)
        assert collection.encode("apple").shape == (64,)
        assert not np.allclose(collection.encode("apple"), collection.encode("apple", "document"))
        with pytest.raises(UserError, match="query is empty"):
            collection.search(["apple", " "])
    with opened(systems="bm25") as collection, pytest.raises(UserError, match="cannot encode"):
        collection.encode("apple")


def test_an_added_page_keeps_its_pictures_and_a_hybrid_filters_its_tiles(folder, store, tmp_path, server):
    page = html('<table><tr><td style="height:1000px">plum</table><p style="height:900px">plum <img src="img/p.png">')
    outside = write_files(tmp_path / "inbox", {"plum.html": page, "img/p.png": image_file(noise(64, 64))})
    write_pdf(outside / "pear.pdf", "One.", "Two.")
    reader = {"backend": "openai", "base_url": f"http://127.0.0.1:{server.server_port}/v1", "model": "scripted"}
    settings = SETTINGS | {"systems": "hybrid", "reader": reader, "tiles": {"keep": False}}
    with pixelrag.build(folder / "a.txt", store=store, **settings) as collection, ThreadPoolExecutor(1) as pool:
        assert sources(collection.ask("What?").citations) == ["a.txt"]
        pool.submit(collection.add, [outside / "plum.html", outside / "pear.pdf"]).result()
        shutil.rmtree(outside)
        [table] = collection.search("plum", k=10, where={"kind": "table"})
        [rest] = collection.search("plum", k=10, where={"kind": {"ne": "table"}, "source": "plum.html"})
        assert (table.box[1], rest.box[1]) == (0, 1024) and len(rest.image().getcolors(10**6)) > 1000
        assert sources(collection.documents({"kind": {"ne": "table"}, "source": "plum.html"})) == ["plum.html"]
        [cited] = collection.ask("What?", where={"page": 2}).citations
        assert (cited.source, cited.page) == ("pear.pdf", 2)


def test_searchers_beside_each_other_share_a_state_and_an_encoder(opened, folder, store):
    opened().close()
    spec = python_config(SETTINGS | {"corpus": {"path": folder}, "store": store, "systems": ["text", "text_fused"]})
    LOADED.clear()
    dense = Searcher(spec)
    fused = dense.beside("text_fused")
    dense.close()
    rows = np.array([row for row in range(3) if fused.tables.page(fused.indexed_units[row].page_id).source != "a.txt"])
    [found] = fused.find_among(rows, [Content("apple")], Options(where=fused.filter({"kind": "text"})))
    assert sources(fused.hits(found, 3)) == ["b.txt"] and len(LOADED) == 1
    fused.close()


def test_the_command_line_filters_and_sees_edits_and_a_run_does_not(cli, refusal, opened, folder, store, tmp_path):
    (table := tmp_path / "fields.csv").write_text("source;team\na.txt;red\nb.txt;red\n")
    settings = [f"corpus.path={folder}", "systems=bm25", "chunks.parser=visible", "reader=none", "models=tiny"]
    search = ["search", "apple banana cherry", *settings, f"metadata={table}", "format=json"]
    assert "no field named taem. Did you mean team?" in refusal(*search, "where.taem=red")
    assert "by colour" in refusal(*search, "+index.where.colour=red") and not (store / "chunk").exists()
    with opened(systems="bm25") as collection:
        collection.remove("a.txt")
    for where in (["where.team=red"], ["where.source=*.txt", "where.date.gte=2020-01-01"], ["where={team:red}"]):
        cli(*search, *where)
        assert [(hit["source"], hit["metadata"]) for hit in json.loads(cli.out)] == [("b.txt", {"team": "red"})]

    questions = write_jsonl(tmp_path / "q.jsonl", [{"question": "apple", "page": "a.txt"}])
    assert "index.where" in refusal("run", *settings, f"questions.path={questions}", "where.kind=pdf")
    run = cli("run", *settings, f"questions.path={questions}")
    (folder / "b.txt").unlink()
    with pixelrag.open_run(run) as collection:
        assert sources(collection) == list(FILES)
        assert collection.refresh().removed == ("b.txt",) and sources(collection.search("apple banana")) == ["a.txt"]
