import pytest

from pixelrag.cli.main import main
from tests.helpers import write_files, write_jsonl


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("corpus.path={tmp}/nowhere", "corpus.path: {tmp}/nowhere does not exist"),
        ("corpus.path={tmp}/empty", "the corpus is empty"),
        ("corpus.path=null", "Set corpus.path=PATH"),
        ("questions.path={tmp}/no.jsonl", "questions.path: {tmp}/no.jsonl does not exist"),
        ("questions.path={tmp}/strays.jsonl", "None of the pages"),
        ("train.corpus.path={tmp}/nowhere", "train.corpus.path: {tmp}/nowhere does not exist"),
        ("train.questions.path={tmp}/strays.jsonl", "None of the pages"),
        ("tiles.heigth=512", "Unknown config key tiles.heigth. Did you mean tiles.height?"),
        ("+tiles.colour=red", "Unknown config key tiles.colour"),
        ("tiles.height=tall", "tiles.height: Input should be a valid integer"),
        ("tiles.overlap=2000", "overlap must be less than height"),
        ("models=huge", "Choose from: paper, small, tiny"),
        ("systems=[pixle]", "no system named pixle"),
        ("systems=[pixel", "Cannot read the override of systems"),
        ("k=500", "raise depth"),
        ("index.factory=Nonsense", "FAISS refuses"),
        ("index.device=gpu", "FAISS sees no GPU"),
        ("+index.where.colour=red", "cannot filter these units by colour"),
        (
            "+system.pixel={agentic:true,agent:{search_url:'http://127.0.0.1:9'},index:{where:{source:[a]}}}",
            "cannot filter another",
        ),
        ("train.loss=my_lab.Margin", "name a class as '{_target_:my_lab.Margin}'"),
        ("train.loss={_target_:absent.Margin}", "export PYTHONPATH="),
        ("models.encoder.fp8=true", "fp8 needs the optimised implementation and dtype=bfloat16"),
        ("system.pixel_tuned.adapter={tmp}/empty", "The adapter {tmp}/empty is not available"),
        ("published.tiles={tmp}/empty", "is not a folder of the authors' tiles"),
        ("models.encoder.name={tmp}/nowhere", "is not available"),
        ("models.encoder.family=siglip", "is a qwen3_vl model"),
        ("reader.model={tmp}/empty", "is not available"),
        ("reader.longest_edge=512", "applies to SmolVLM alone"),
        ("reader=openai", "needs reader.base_url"),
        ("reader.base_url=http://me:hunter2@127.0.0.1/v1", "must hold no credentials"),
        ("render.browser={tmp}/chromium", "does not exist or cannot be run. Install one"),
        ("render.browser=/bin/false", "did not start"),
        ("render.hide=['[[']", "not a CSS selector"),
        ("device=cuda:99", "torch sees"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(refusal, study, store, tmp_path, override, message):
    (tmp_path / "empty").mkdir()
    write_jsonl(tmp_path / "strays.jsonl", [{"question": "Who?", "answer": "Me", "page": "absent.html"}])
    said = refusal("run", *study, override.replace("{tmp}", str(tmp_path)))
    assert message.replace("{tmp}", str(tmp_path)) in said
    assert "hunter2" not in said
    assert not list(store.glob("[!.]*"))


def test_a_column_of_pages_under_another_name_is_pointed_out_before_the_work(cli, tmp_path):
    site = write_files(tmp_path / "site", {"harbour.md": "Ada Voss designed the sea wall."})
    row = {"question": "Who designed it?", "answer": "Ada Voss", "notes": "easy", "Document": "harbour.md"}
    questions = write_jsonl(tmp_path / "q.jsonl", [row])
    cli("run", "models=tiny", f"corpus.path={site}", f"questions.path={questions}", "reader=none", "systems=[bm25]")
    assert cli.err.index("If `document` names the gold pages") < cli.err.index("built in")


def test_no_browser_anywhere(refusal, study, tmp_path, monkeypatch):
    for name in ("PATH", "HOME", "PLAYWRIGHT_BROWSERS_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("PIXELRAG_BROWSER", raising=False)
    assert "No Chromium browser was found. Install one" in refusal("run", *study)


def test_a_hub_model_that_cannot_be_had_exits_without_a_traceback(spawn, study, store, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    process = spawn("run", *study, "reader.model=someone/absent", f"store={store}")
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "The model someone/absent is not available" in err
    assert "Traceback" not in err
    assert not list(store.glob("[!.]*"))


@pytest.mark.parametrize(
    ("overrides", "noted"),
    [(["device=cpu"], True), (["device=cpu", "models=paper"], False), (["device=cuda:99"], False)],
)
def test_the_small_models_are_named_to_whoever_chose_none_and_has_no_gpu(cli, refusal, tmp_path, overrides, noted):
    refusal("ask", " ", f"corpus.path={tmp_path}", *overrides)
    assert ("On a CPU, add models=small" in cli.err) == noted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "pixelrag run experiment=demo"), (["run", "--corpus.path", "docs"], "Settings are written KEY=VALUE")],
)
def test_a_first_guess_at_the_command_line_is_shown_its_form(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
