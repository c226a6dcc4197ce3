"""Suites, from the command line."""

import csv
import json
from collections import Counter
from statistics import fmean, stdev

import pytest

import pixelrag
from pixelrag.cli.selection import Selection
from pixelrag.engine.planner import upstream
from tests.helpers import html, read_json, read_jsonl, write_files, write_jsonl

BM25 = ["models=tiny", "reader=none", "systems=[bm25,titled]", "chunks.tokenizer=words", "causes.method=none", "k=1"]
BM25 += ["report.evidence_mb=0", "+system.titled={units:chunks,retriever:bm25,chunks:{title:true}}"]


def write_benchmark(folder, name, pages, in_text):
    """Each question is about one page's word, which `in_text` of the pages say, and the others have as their title."""
    words = [f"{name}{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"[:pages]]
    texts = {word: word if number < in_text else "nothing" for number, word in enumerate(words)}
    files = {f"{word}.html": html(f"<p>It says {text}.</p>", f"<title>{word}</title>") for word, text in texts.items()}
    write_files(folder / name, files)
    rows = [{"question": f"{word}?", "answers": [word], "page": f"{word}.html"} for word in words]
    write_jsonl(folder / f"{name}.jsonl", rows)
    return {"name": name, "corpus": name, "questions": f"{name}.jsonl"}


def write_suite(folder, *entries):
    (folder / "mine.yaml").write_text(json.dumps({"benchmarks": entries}))
    return f"suite.path={folder / 'mine.yaml'}"


@pytest.fixture
def entries(tmp_path):
    return [write_benchmark(tmp_path, "few", 4, 3), write_benchmark(tmp_path, "many", 20, 5)]


def read_csv(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_one_command_gives_a_table_of_systems_by_benchmarks_with_a_macro_average(cli, entries, tmp_path, store):
    entries[1] |= {"name": "=many <b>&_", "in_domain": ["titled"]}
    suite = write_suite(tmp_path, *entries)
    folder = cli("run", suite, *BM25)
    results = read_json(folder / "results.json")
    few, many = results["benchmarks"].values()
    assert [one["systems"]["bm25"]["recall@1"] for one in (few, many)] == [0.75, 0.25]
    assert few["systems"] == read_json(store / "evaluate" / few["run"] / "results.json")["systems"]
    average = results["average"]["bm25"]
    assert average["recall@1"] == 0.5 and average["intervals"]["recall@1"][0] < 0.5  # over all questions, a third
    [pair] = results["comparisons"]
    assert (pair["better"], pair["n"], pair["difference"], pair["established"]) == ("titled", 24, 0.5, True)
    [row] = [line.split() for line in cli.out.splitlines() if line.startswith("titled  ")]
    assert row[1::2] == ["100.0", "100.0†", "100.0", "0"] and "In-domain" in cli.out

    page = (folder / "report.html").read_text()
    assert "=many &lt;b&gt;&amp;_" in page and "100.0†" in page and f"../../evaluate/{few['run']}/report.html" in page
    assert "100.0†" in (folder / "results.md").read_text() and (folder / "recall@1.pdf").exists()
    assert r"100.0$\dagger$" in (folder / "results.tex").read_text()
    plain, titled = read_csv(folder)[:2]
    assert (plain["metric"], plain["few"], plain["'=many <b>&_"], plain["average"]) == (
        "recall@1",
        "0.75",
        "0.25",
        "0.5",
    )
    assert (plain["in_domain"], titled["in_domain"]) == ("", "'=many <b>&_")
    assert len(pixelrag.load_results(folder).set_index(["benchmark", "system"])) == 4

    cli("plan", f"corpus.path={tmp_path / 'few'}", f"questions.path={tmp_path / 'few.jsonl'}", *BM25, "format=json")
    assert {step["stage"] for step in json.loads(cli.out) if step["state"] != "cached"} == {"evaluate"}
    cli("search", "fewb", f"run={store / 'evaluate' / few['run']}", "systems=[bm25]")
    assert "fewb.html" in cli.out


def test_a_benchmark_that_fails_leaves_the_others_whole_and_no_average(cli, refusal, entries, tmp_path, store):
    write_jsonl(tmp_path / "wrong.jsonl", [{"question": "Who?", "answers": ["x"], "page": "absent.html"}])
    suite = write_suite(tmp_path, {"name": "wrong", "corpus": "few", "questions": "wrong.jsonl"}, entries[0])
    assert "1 of 2 benchmarks failed:\n  wrong: None of the pages" in refusal("run", suite, *BM25)
    [folder] = store.glob("suite/*")
    results = read_json(folder / "results.json")
    assert results["benchmarks"]["few"]["systems"]["bm25"]["recall@1"] == 0.75
    assert "absent.html" in results["benchmarks"]["wrong"]["error"]
    assert not (results["average"] or results["comparisons"] or results["verdict"])
    for text in (cli.out, *((folder / name).read_text() for name in ("report.html", "results.md", "results.tex"))):
        assert "75.0" in text and "failed" in text and "Average" not in text
    assert "average" not in read_csv(folder)[0]


def test_a_suite_is_swept_and_each_benchmark_keeps_its_grader(cli, refusal, entries, tmp_path, store, server):
    server.script = lambda request: " ".join(f"{name}{letter}" for name in ("few", "many") for letter in "acegikmoqs")
    suite = write_suite(tmp_path, entries[0] | {"grader": "exact_match"}, entries[1])
    settings = [setting for setting in BM25 if not setting.startswith(("reader=", "systems=", "k="))]
    swept = ["-m", suite, *settings, *server.overrides, "systems=[bm25]", "reader.sample=3", "k=1,101", "seed=0,1"]
    assert "k=101 seed=0: k=101 is more than" in refusal("run", *swept)
    [folder] = store.glob("suite_sweep/*")
    results = read_json(folder / "results.json")
    first, second, invalid, _ = results["points"]
    assert first["settings"] == {"k": "1", "seed": "0"} and "raise depth" in invalid["error"]
    assert first["benchmarks"]["few"]["systems"]["bm25"]["accuracy"] == 0
    averages = [point["average"]["bm25"]["accuracy"] for point in (first, second)]
    [group] = results["groups"]
    assert group["average"]["accuracy"] == pytest.approx({"mean": fmean(averages), "sd": stdev(averages), "seeds": 2})
    assert stdev(averages) > 0 and group["average"]["recall@1"] == {"mean": 0.5, "sd": None, "seeds": 1}
    assert read_csv(folder)[1].items() >= {"k": "1", "metric": "recall@1", "average": "0.5"}.items()
    assert (folder / first["folder"] / f"../../../../evaluate/{first['benchmarks']['few']['run']}/report.html").exists()
    assert {*pixelrag.load_results(folder, "hits").benchmark} == {"few", "many"}


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({"corpus": "gone"}, [], "benchmark many: its corpus, {}/gone, does not exist"),
        ({"questions": "gone.csv"}, [], "benchmark many: its questions, {}/gone.csv, does not exist"),
        ({"corpus": {}}, [], "benchmark many: it has no corpus"),
        ({}, ["benchmark=nq"], "leave out benchmark="),
        ({}, ["suite=visrag"], "not both"),
        ({}, ["systems=[text_tuned]", "train.questions.path=x"], "set train.corpus.path"),
    ],
)
def test_a_mistake_is_refused_before_any_work(refusal, entries, tmp_path, store, change, more, message):
    suite = write_suite(tmp_path, entries[0], entries[1] | change)
    assert message.format(tmp_path) in refusal("run", suite, *BM25, *more)
    assert not list(store.glob("[!.]*"))


def planned(store, *overrides):
    graph = Selection(["models=tiny", f"store={store}", *map(str, overrides)], None).graph(keep_pending=True)
    return graph, {stage.key: stage for stage in upstream(graph.all_targets)}.values()


def test_one_adapter_serves_every_benchmark_and_is_trained_on_none_of_their_questions(entries, tmp_path, store):
    wiki = {split: write_benchmark(tmp_path, f"wiki_{split}", 4, 4) for split in ("train", "test")}
    with (tmp_path / "wiki_train.jsonl").open("a") as file:
        for name in ("fewa", "manyb"):
            print(json.dumps({"question": f"{name.upper()}!", "answers": ["x"], "page": "wiki_traina.html"}), file=file)
    (tmp_path / "charts.json").write_text(json.dumps([{"imgname": "fewa.html", "query": "Which?", "label": "1"}]))
    (tmp_path / "torn.jsonl").write_text("{")
    charts = {"benchmark": "chartqa", "corpus": "few", "questions": "charts.json"}  # it cuts pictures another way
    torn = {"corpus": "few", "questions": "torn.jsonl"}
    graph, stages = planned(
        store,
        write_suite(tmp_path, *entries, wiki["test"], charts, torn),
        f"train.corpus.path={tmp_path / 'wiki_train'}",
        f"train.questions.path={tmp_path / 'wiki_train.jsonl'}",
        "systems=[pixel,pixel_tuned,mixed,read]",
        f"+system.mixed={{units:tiles,tuned:true,train:{{mix:{{x:{{corpus:{{path:'{tmp_path}/many'}}}}}}}}}}",
        "+system.read={units:tiles,tuned_reader:true,show:ocr}",
    )
    counts = Counter(stage.name for stage in stages)
    assert (counts["train"], counts["train_reader"], counts["evaluate"]) == (2, 1, 4)
    assert graph.points[3].spec.tiles.pictures == "page" and "torn.jsonl" in graph.points[4].error
    [training] = [stage for stage in stages if hasattr(stage, "overlap")]
    training.overlap.obtain()
    assert [one.question for one in training.examples] == [f"wiki_train{letter}?" for letter in "abcd"]
    marked = [point.membership.in_domain for point in graph.points[:4]]
    assert marked == [[], ["mixed"], ["pixel_tuned", "mixed", "read"], []]


def test_a_mix_is_trained_once_a_seed_and_its_seeds_compete_as_their_mean(cli, entries, tmp_path, store):
    for name in ("few_train", "other"):
        write_benchmark(tmp_path, name, 8, 8)
    other = f"{{corpus:{{path:'{tmp_path}/other'}},questions:{{path:'{tmp_path}/other.jsonl'}}}}"
    training = [f"corpus.path={tmp_path / 'few_train'}", f"questions.path={tmp_path / 'few_train.jsonl'}"]
    training += ["steps=2", "negatives=0", "validation=0.5"]
    suite = write_suite(tmp_path, entries[0], write_benchmark(tmp_path, "few_test", 3, 3))
    settings = [*BM25, *(f"train.{setting}" for setting in training), f"+train.mix.other={other}", "seeds=[0,1]"]
    results = read_json(cli("run", suite, *settings, "systems=[bm25,text_tuned]") / "results.json")
    adapters = list(store.glob("train/*"))
    assert len(adapters) == 2 and "other" in (adapters[0] / "README.md").read_text()
    assert read_jsonl(adapters[0] / "metrics.jsonl")[-1].keys() >= {"validation/main/score", "validation/other/score"}
    assert [one["in_domain"] for one in results["benchmarks"].values()] == [[], ["text_tuned@0", "text_tuned@1"]]
    mean = fmean(results["average"][f"text_tuned@{seed}"]["recall@1"] for seed in (0, 1))
    assert results["seeds"]["text_tuned"]["recall@1"]["mean"] == pytest.approx(mean)
    [pair] = results["comparisons"]
    assert (pair["worse"], pair["difference"]) == ("text_tuned", pytest.approx(0.875 - mean))
    assert "text_tuned (" in " ".join(results["verdict"])


def test_an_experiments_benchmark_does_not_reach_the_others(entries, tmp_path, store):
    suite = write_suite(tmp_path, entries[0], "nq", "visrag_chartqa")
    graph, _ = planned(store, "experiment=paper", suite, "systems=[pixel]", "reader.max_tokens=7")
    own, nq, charts = (point.spec for point in graph.points)
    assert (own.grader, own.questions.limit, own.corpus.expected_pages) == ("containment", None, None)
    assert (nq.grader, nq.corpus.path.suffix, charts.corpus.path) == ("judge", ".zim", None)
    assert charts.reader.max_tokens == 7 and not any(point.error for point in graph.points)


@pytest.mark.parametrize(("name", "count"), [("visrag", 6), ("vidore", 10), ("wikipedia", 5), ("wiki_qa", 2)])
def test_each_shipped_suite_is_planned(cli, name, count, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"wiki-qa/test/a.html": html("<p>a</p>")}))
    for split in ("test", "test-no-title"):
        write_jsonl(tmp_path / f"wiki-qa/{split}.jsonl", [{"question": split, "answers": ["a"]}])
    limit = [] if name == "wiki_qa" else ["questions.limit=5"]
    cli("plan", f"suite={name}", "models=tiny", "corpus.path=wiki-qa/test", "systems=[pixel]", *limit, "format=json")
    steps = json.loads(cli.out)
    assert len({step["benchmarks"][0] for step in steps if step["stage"] == "evaluate"}) == count
    assert sum(step["stage"] == "render" for step in steps) == (count if name.startswith("vi") else 1)
