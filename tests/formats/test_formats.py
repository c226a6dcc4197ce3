"""What a release has stored must open in every later one. The samples are never made again."""

import json
import shutil
from pathlib import Path

import pytest

import pixelrag
from pixelrag.engine.keys import checksum
from pixelrag.engine.store import FORMAT, Store, read_record
from tests.formats.make_sample import SETTINGS
from tests.helpers import read_json, rows


@pytest.fixture(params=range(1, FORMAT + 1))
def store(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(str(request.param)), tmp_path / "sample"))
    return Path("store").absolute()


def test_every_artefact_is_whole_and_keeps_its_key(cli, store):
    folders = Store(store).artefacts().values()
    assert len({folder.parent.name for folder in folders}) >= 18
    for folder in folders:
        assert all(checksum(folder / name) == file.sha256 for name, file in read_record(folder).files.items())
    cli("plan", *SETTINGS, "format=json")
    assert {step["state"] for step in json.loads(cli.out)} == {"cached"}


def test_results_and_indexes_open_and_search_as_they_did(store):
    [run], [sweep] = store.glob("evaluate/*"), store.glob("sweep/*")
    assert pixelrag.load_results(sweep).set_index("system")["recall@1"]["bm25"] == 1
    hits = pixelrag.load_results(run, "hits")
    question = pixelrag.load_results(run, "answers").iloc[0]
    for system in ("bm25", "pixel_tuned"):
        stored = hits[(hits.system == system) & (hits.question_id == question.question_id)]
        with pixelrag.open_run(run, systems=system) as collection:
            found = collection.search(question.question, k=3)
        assert [hit.score for hit in found] == pytest.approx(list(stored.score), abs=1e-3)
        assert found[0].text or found[0].image().size == (200, 128)


def test_each_artefact_can_be_read_by_the_stages_after_it(cli, store):
    """Some are taken away, and built again from their stored parents."""
    [run] = store.glob("evaluate/*")
    before = read_json(run / "results.json")["systems"]["bm25"], rows(next(store.glob("pairs/*/train.parquet")))
    for stage in ("pairs", "negatives", "index", "chunk", "grade", "evaluate"):
        shutil.rmtree(store / stage)
    assert cli("run", *SETTINGS) == run
    assert read_json(run / "results.json")["systems"]["bm25"]["recall@1"] == before[0]["recall@1"]
    assert rows(next(store.glob("pairs/*/train.parquet"))) == before[1]
