import json
import time
from collections import Counter
from statistics import fmean, stdev

import pytest

from pixelrag.config.compose import load_config
from pixelrag.config.multirun import load_points
from tests.chat_server import text_of
from tests.helpers import read_json, read_jsonl
from tests.pipeline.test_scripts import run as run_script


def test_a_swept_list_may_hold_quoted_text():
    points = load_points(["corpus.exclude=['a b.html',c],[]"])
    assert [list(point.spec.corpus.exclude) for point in points] == [["a b.html", "c"], []]


def test_each_point_is_the_config_that_a_single_run_would_have():
    fixed = ["experiment=demo", "index.factory=IVF4,Flat", "title='a, b'", "systems=[text,x]"]
    points = load_points(
        [
            *fixed,
            "models=small,tiny",
            "demo.seed=range(0,2)",
            "reader.model=/a b,c",
            "+system.x={units:tiles},{units:chunks}",
        ]
    )
    assert len(points) == 16
    assert points[-2].spec == load_config(
        [*fixed, "models=tiny", "demo.seed=1", "reader.model=c", "+system.x={units:tiles}"]
    )
    assert points[-2].settings["system.x"] == "{units:tiles}"
    assert points[0].spec.reader.model == "/a b" and "demo-0" in str(points[0].spec.corpus.path)


def test_a_sweep_builds_each_artefact_once_and_averages_over_seeds(cli, server, encyclopedia, store):
    gold = {row["question"]: row["answers"][0] for row in read_jsonl(encyclopedia / "test.jsonl")[:8]}
    server.script = lambda request: next(
        (answer for question, answer in gold.items() if question in text_of(request)), "no"
    )
    settings = [
        "models=tiny",
        f"corpus.path={encyclopedia / 'test'}",
        f"questions.path={encyclopedia / 'test.jsonl'}",
        "causes.method=none",
        "report.evidence_mb=0",
    ]
    folder = cli(
        "run",
        "-m",
        *settings,
        *server.overrides,
        "systems=[pixel]",
        "reader.sample=4",
        "tiles.height=512,1024",
        "k=1,3",
        "seed=0,1,2",
    )
    built = Counter(line.split()[0] for line in cli.err.replace("\r", "\n").splitlines() if "built in" in line)
    assert [built[stage] for stage in ("render", "embed", "retrieve", "answer", "evaluate")] == [2, 2, 2, 12, 12]
    assert len(list(store.glob("render/*"))) == 2
    results = read_json(folder / "results.json")
    accuracies = [point["systems"]["pixel"]["accuracy"] for point in results["points"][:3]]
    assert [group["settings"] for group in results["groups"]][:2] == [{"tiles.height": "512", "k": k} for k in "13"]
    assert results["groups"][0]["accuracy"] == {"mean": fmean(accuracies), "sd": stdev(accuracies), "seeds": 3}
    assert stdev(accuracies) > 0 and (folder / "accuracy.pdf").exists()
    assert (folder / f"../../evaluate/{results['points'][0]['run']}/report.html").exists()


def test_a_failed_point_does_not_stop_the_others(encyclopedia, store, tmp_path):
    settings = [
        "models=tiny",
        "systems=[bm25]",
        "reader=none",
        f"store={store}",
        "workers=1",
        f"questions.path={encyclopedia / 'test.jsonl'}",
    ]
    done = run_script("eval/sweep.py", *settings, f"corpus.path={tmp_path}/<absent>,{encyclopedia / 'test'}", "k=0,1")
    assert done.returncode == 1 and "3 of 4 points failed" in done.stderr and "Traceback" not in done.stderr
    assert done.stderr.index("k=0 cannot run: k:") < done.stderr.index("built in")
    report = (store / done.stdout.splitlines()[-1] / "report.html").read_text()
    assert report.count(" failed: ") == 3 and "<absent>" not in report and ">bm25 <small>" in report


def test_a_hundred_points_are_planned_quickly_with_each_artefact_once(cli, study):
    start = time.process_time()
    cli("plan", "-m", *study, "tiles.height=256,512,768,1024", "k=1,2,3,4,5", "seed=range(0,5)", "format=json")
    assert time.process_time() - start < 10
    steps = json.loads(cli.out)
    assert len({step["key"] for step in steps}) == len(steps)
    assert [Counter(step["stage"] for step in steps)[stage] for stage in ("render", "train", "evaluate")] == [
        8,
        20,
        100,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["k=1,3"], "Add -m"),
        (["-m", "k=0,-1"], "No point of the sweep can run"),
        (["-m", "k=1,3", "tiles.heigth=1,2"], "Did you mean"),
    ],
)
def test_mistakes_in_a_sweep(refusal, study, arguments, message):
    assert message in refusal("plan", *study, *arguments)
