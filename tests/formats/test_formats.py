"""What a release has stored must open in every later one. The samples are never made again."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import pixelrag
from pixelrag.api.searcher import Searcher
from pixelrag.config.compose import load_config
from pixelrag.engine.keys import checksum
from pixelrag.engine.store import FORMAT, Store, read_record
from pixelrag.serve.app import create_app
from pixelrag.serve.systems import offered_beside
from tests.helpers import read_json

SAMPLES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())
SYSTEMS = [
    (sample.name, system)
    for sample in SAMPLES
    for results in sample.glob("store/evaluate/*/results.json")
    for system in read_json(results)["systems"]
]
SINCE_FORMAT_2 = pytest.mark.parametrize("store", [sample.name for sample in SAMPLES[1:]], indirect=True)


@pytest.fixture(params=[sample.name for sample in SAMPLES])
def store(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / request.param, tmp_path / "sample"))
    return Path("store").absolute()


@pytest.fixture
def run(store):
    [folder] = store.glob("evaluate/*")
    return folder


def test_every_format_has_a_sample():
    assert [int(sample.name) for sample in SAMPLES] == list(range(1, FORMAT + 1))


def test_every_artefact_is_whole_and_gc_keeps_it(cli, store):
    folders = Store(store).artefacts()
    assert len({folder.parent.name for folder in folders.values()}) >= 18
    for folder in folders.values():
        assert all(checksum(folder / name) == file.sha256 for name, file in read_record(folder).files.items())
    cli("gc", "models=tiny", "corpus.path=pages", "--delete")
    assert Store(store).artefacts() == folders


@pytest.mark.parametrize(("store", "system"), SYSTEMS, indirect=["store"])
def test_each_system_searches_as_it_did_without_its_inputs(store, run, system):
    shutil.rmtree("pages") if system != "hybrid" else None  # format 1 aligns tiles by laying their pages out
    Path("dump.xml").unlink()
    Path("questions.jsonl").unlink()
    before, hits = Store(store).artefacts(), pixelrag.load_results(run, "hits")
    question = pixelrag.load_results(run, "answers").iloc[0]
    stored = hits[(hits.system == system) & (hits.question_id == question.question_id)]
    with pixelrag.open_run(run, systems=system) as collection:
        found = collection.search(question.question, k=3)
    assert [hit.score for hit in found] == pytest.approx(list(stored.score), abs=1e-3)
    assert found[0].source.endswith(".html") and (found[0].text or found[0].image().width == 200)
    assert Store(store).artefacts() == before


def test_results_load_and_the_run_answers_and_serves(store, run):
    [sweep] = store.glob("sweep/*")
    assert pixelrag.load_results(sweep).set_index("system")["recall@1"]["bm25"] == 1
    spec = load_config([f"run={run}"])
    searcher = Searcher(spec)
    with TestClient(create_app(searcher, spec, None, offered_beside(searcher, spec)), "http://localhost") as client:
        assert len(client.post("/search", json={"queries": [{"text": "red"}]}).json()["results"][0]["hits"]) == 3
        assert len(client.post("/ask", json={"question": "Which door is red?"}).json()["citations"]) == 1
        assert {"bm25", "hybrid"} <= {system["name"] for system in client.get("/collection").json()["systems"]}
        assert client.get("/documents").json()["total"] == 3
        found = client.post("/search", json={"queries": [{"text": "red"}], "system": "bm25"}).json()
        opened = client.get(f"/documents/{found['results'][0]['hits'][0]['id']}?system=bm25").json()
        assert opened["source"] == "red.html" and client.get(opened["pages"][0]["units"][0]["path"]).status_code == 200
    searcher.close()


def test_it_is_scored_again_from_its_stored_adapter_and_indexes(cli, store, run):
    before = {stage: sorted(store.glob(f"{stage}/*")) for stage in ("render", "train", "embed", "index")}
    cli("plan", f"run={run}", "k=2", "systems=[pixel_tuned]", "format=json")
    assert {step["state"] for step in json.loads(cli.out) if step["stage"] in before} == {"cached"}
    again = cli("run", f"run={run}", "k=2", "systems=[pixel_tuned]")
    assert before == {stage: sorted(store.glob(f"{stage}/*")) for stage in before}
    recalls = [read_json(folder / "results.json")["systems"]["pixel_tuned"]["recall@1"] for folder in (run, again)]
    assert recalls[0] == recalls[1]
    with pixelrag.open_run(again) as collection:
        assert len(collection.search("red", k=3)) == 3


@SINCE_FORMAT_2
def test_a_suite_loads(store):
    [suite] = Path("suite-store").glob("suite/*")
    assert pixelrag.load_results(suite).set_index("benchmark")["recall@1"]["doors"] == 1


@SINCE_FORMAT_2
def test_a_collection_keeps_its_edits(store):
    with pixelrag.build("pages", models="tiny", systems="bm25", store="collection-store") as collection:
        assert {document.source for document in collection.documents()} == {"red.html", "blue.html", "added.md"}
        assert [hit.source for hit in collection.search("yellow", where={"year": 2024})] == ["added.md"]
