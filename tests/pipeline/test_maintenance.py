import json
import os

import pytest

from pixelrag.config.compose import load_config
from tests.helpers import html, read_json, write_files, write_jsonl


@pytest.fixture
def pages(tmp_path):
    files = {f"{number}.html": html(f"<p>{f'Page {number} has words of its own. ' * 9}</p>") for number in range(9)}
    return ["models=tiny", f"corpus.path={write_files(tmp_path / 'pages', files)}", "systems=[bm25]"]


def test_gc_shows_first_and_keeps_what_the_config_needs(cli, pages, store, tmp_path):
    old = cli("index", *pages)
    (tmp_path / "pages/0.html").write_text(html("<p>It has been written again, at some length.</p>"))
    new = cli("index", *pages)
    (store / "notes" / "mine").mkdir(parents=True)
    cli("gc")
    assert cli.out == "Nothing to delete.\n"
    cli("gc", *pages)
    assert str(old.relative_to(store)) in cli.out and old.exists()
    cli("gc", *pages, "--delete")
    assert not old.exists() and (store / "notes" / "mine").exists()
    assert len(list(store.glob(".parts/chunk/*/*/*"))) == len(list(store.glob("chunk/*/*.tar")))
    assert cli("index", *pages) == new and "built" not in cli.err


def test_gc_deletes_nothing_for_a_corpus_that_is_not_there(cli, refusal, pages):
    folder = cli("index", *pages)
    assert "Nothing was deleted" in refusal("gc", *pages, "corpus.path=misspelt", "--delete")
    assert folder.exists()


def test_gc_keeps_training_whether_finished_or_not(cli, pages, store):
    (checkpoint := store / ".work" / f"train-{'a' * 20}" / "scratch").mkdir(parents=True)
    cli("gc", "--delete")
    assert checkpoint.exists()
    adapter = write_files(store / "train" / ("b" * 20), {"manifest.json": "{}"})
    (other := store / ".work" / f"embed-{'a' * 20}").mkdir()
    cli("gc", *pages, "--delete")
    assert checkpoint.exists() and adapter.exists() and not other.exists()


def test_gc_removes_a_run_only_by_name(cli, refusal, pages, store, tmp_path):
    questions = write_jsonl(tmp_path / "q.jsonl", [{"question": "Page 3?", "page": "3.html"}])
    settings = [*pages, f"questions.path={questions}", "reader=none"]
    first, second = cli("run", *settings), cli("run", *settings, "chunks.tokens=64")
    cli("gc", *pages[:2], "--delete")
    (tmp_path / "pages/new.html").write_text(html("<p>One more page has come since the run.</p>"))
    cli("gc", *settings, "--delete")
    assert cli.out == "Nothing to delete.\n" or cli.out.startswith("Deleted 0 ")
    index = next(name for name in read_json(first / "manifest.json")["parents"] if name.startswith("chunk"))
    assert "is needed by" in refusal("gc", f"remove=[{index}]", "--delete")
    cli("gc", f"remove=[{second}]", "--delete")
    assert not second.exists() and len(list(store.glob("chunk/*"))) == 1
    cli("search", "page 3", f"run={first}")
    assert "built" not in cli.err


def test_gc_keeps_the_parts_that_the_next_build_would_take(cli, pages, store, tmp_path):
    cli("chunk", *pages)
    (tmp_path / "pages/new.html").write_text(html("<p>One more page has come since then.</p>"))
    parts = sorted(store.glob(".parts/chunk/*/*/*"))
    cli("gc", *pages, "--delete")
    assert sorted(store.glob(".parts/chunk/*/*/*")) == parts != [] and not list(store.glob("chunk/*"))


def test_status_works_without_a_scheduler(cli, pages):
    cli("chunk", *pages)
    cli("status", *pages, "format=json")
    states = {one["stage"]: one["state"] for one in json.loads(cli.out)}
    assert (states["chunk"], states["index"]) == ("done", "todo")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("slurm.account='a\nrm x'", "slurm.account"),
        ("+slurm.stages.embedding.gpus=2", "there is no stage embedding"),
        ("executor=slurm", "needs sbatch"),
    ],
)
def test_mistakes(refusal, pages, setting, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert message in refusal("index", *pages, setting)


def test_a_site_profile_changes_only_what_it_names():
    slurm = load_config(["site=example"]).slurm
    answer = slurm.resources(type("Answer", (), {"name": "answer", "wants_gpu": True}))
    assert (answer.partition, answer.gpus, answer.mem_gb, answer.options) == ("gpu", 4, 512, {"constraint": "h100"})


@pytest.mark.slow
def test_after_prefetch_a_run_needs_no_network(spawn, pages, tmp_path):
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")}
    settings = ["models=small", "systems=[bm25]", "reader=none", f"store={tmp_path / 'store'}"]
    assert (
        "intfloat/e5-small-v2 is here"
        in spawn("prefetch", *settings, pages[1], "questions.path=later", env=environment).communicate()[0]
    )
    assert spawn("index", *settings, pages[1], env=environment | {"HF_HUB_OFFLINE": "1"}).wait() == 0
