"""executor=slurm, on a real scheduler."""

import json
import re
from collections import Counter

import pytest

from tests.helpers import checksums, read_json, write_jsonl

pytestmark = pytest.mark.slow

TRAINING = ["train.steps=24", "train.batch_size=4", "train.negatives=0", "train.save_every=100"]


def submitted(cli):
    return json.loads(cli.out.splitlines()[0])


def states(cli, *overrides):
    cli("status", *overrides, "format=json")
    return {one["stage"]: one for one in json.loads(cli.out)}


def parsed(control):
    return Counter((control / "log").read_text().split())


def test_the_whole_pipeline_trains_on_two_nodes_and_a_requeue_changes_no_weight(cli, cluster, study, store, tmp_path):
    settings = [*study, *cluster.overrides, *TRAINING, "systems=[bm25,pixel_tuned]", "causes.method=none"]
    folder = cli("run", *settings, "format=json")
    jobs = {(job["stage"], job["tasks"]): job["job"] for job in submitted(cli)}
    assert not folder.exists() and {("render", 2), ("embed", 2)} <= jobs.keys()
    on_gpus = {job for job in jobs if "gres:gpu" in cluster.ask("scontrol", "show", "job", jobs[job])}
    assert {("embed", 2), ("train", 1), ("answer", 1)} <= on_gpus and not {("embed", 1), ("render", 2)} & on_gpus
    cluster.drain()
    results = read_json(folder / "results.json")["systems"]
    assert results["bm25"]["recall@3"] > 0.9 and results["pixel_tuned"]["n_read"] == 6
    assert cli("run", *settings) == folder and "Recall@3" in cli.out and not cluster.jobs()

    adapter = cli("train", *settings)
    assert read_json(adapter / "manifest.json")["details"]["ranks"] == 2
    unbroken = checksums(adapter)
    adapter.rename(tmp_path / "unbroken")
    cli("train", *settings, "format=json")
    [job] = submitted(cli)
    cluster.wait_for(lambda: any(path.read_text() for path in store.glob(".work/train-*/scratch-*/metrics.jsonl")))
    cluster.ask("scancel", "--signal=USR2", job["job"])
    cluster.drain()
    log = next(store.glob(f".jobs/train-*/{job['job']}_0_log.out")).read_text()
    assert 0 < int(re.search(r"resumed from step (\d+)", log)[1]) < 24
    assert checksums(adapter) == unbroken


def test_after_a_killed_task_the_same_command_builds_only_its_part(cli, cluster, steered, control):
    (control / "die").write_text("word5")
    folder = cli("index", *steered, *cluster.overrides, "slurm.cpu.nodes=4")
    cluster.drain()
    found = states(cli, *steered)
    assert (found["chunk"]["state"], found["chunk"]["progress"]) == ("failed", "3 of 4 parts")
    assert "Killed" in found["chunk"]["tail"][-1] and found["index"]["state"] == "cancelled"

    (control / "die").unlink()
    (control / "log").unlink()
    assert cli("index", *steered, *cluster.overrides, "format=json") == folder
    assert [job["tasks"] for job in submitted(cli) if job["stage"] == "chunk"] == [1]
    cluster.drain()
    assert "word5" in parsed(control) and len(parsed(control)) < 7
    assert {one["state"] for one in states(cli).values()} == {"done"} and folder.exists()


def test_overlapping_submissions_share_jobs_and_a_cancelled_one_blocks_nobody(cli, cluster, steered, control, refusal):
    (control / "wait").touch()
    cli("chunk", *steered, *cluster.overrides, "format=json")
    first = submitted(cli)[-1]["job"]
    cluster.wait_for((control / "waiting").exists)
    cli("index", *steered, *cluster.overrides, "format=json")
    assert [job["job"] for job in submitted(cli) if job["earlier"]] == [first]
    assert {name: one["state"] for name, one in states(cli).items()} == {"chunk": "running", "index": "queued"}
    assert "nothing was deleted" in refusal("gc", "--delete")
    cli("cancel")
    cluster.drain()

    for command in ("chunk", "index"):
        folder = cli(command, *steered, *cluster.overrides)
    (control / "wait").unlink()
    cluster.drain()
    assert folder.exists() and sorted(parsed(control).values()) == [1] * 12


def test_a_warned_array_task_requeues_itself_alone(cli, cluster, steered, control, store):
    (control / "wait").touch()
    folder = cli("chunk", *steered, *cluster.overrides, "slurm.max_running=1", "format=json")
    array = submitted(cli)[0]["job"]
    cluster.wait_for((control / "waiting").exists)
    cluster.ask("scancel", "--signal=USR2", f"{array}_0")
    log = next(store.glob(f".jobs/chunk-*/{array}_0_0_log.out"))
    cluster.wait_for(lambda: "requeueing" in log.read_text())
    (control / "wait").unlink()
    cluster.drain()
    assert folder.exists() and log.read_text().count("Starting with") == 2


def test_jobs_do_not_inherit_the_allocation_that_they_were_submitted_from(cli, cluster, steered, monkeypatch):
    monkeypatch.setenv("SLURM_CPU_BIND", "quiet,mask_cpu:0x100000")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "999999")
    folder = cli("chunk", *steered, *cluster.overrides, "slurm.cpu.nodes=1")
    cluster.drain()
    assert folder.exists()


def test_a_job_refuses_a_corpus_that_changed_while_it_waited(cli, cluster, steered, tmp_path):
    folder = cli(
        "chunk", *steered, *cluster.overrides, "slurm.cpu.nodes=1", "+slurm.cpu.options.hold=true", "format=json"
    )
    (tmp_path / "pages/0.html").unlink()
    cluster.ask("scontrol", "release", submitted(cli)[0]["job"])
    cluster.drain()
    assert not folder.exists() and any("An input has changed" in line for line in states(cli)["chunk"]["tail"])


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("slurm.partition=nowhere", "Invalid partition name"),
        ("+slurm.stages.index.mem_gb=900", "Memory specification can not be satisfied"),
        ("+slurm.stages.index.options.no-such=1", "unrecognized option"),
    ],
)
def test_bad_settings_show_the_schedulers_reason_and_leave_no_job(refusal, cluster, steered, control, setting, reason):
    (control / "wait").touch()
    assert reason in refusal("index", *steered, *cluster.overrides, setting)
    cluster.wait_for(lambda: not cluster.jobs(), seconds=45)


def test_a_sweep_reports_on_the_points_whose_jobs_finished(cli, cluster, steered, control, store, tmp_path):
    questions = write_jsonl(tmp_path / "questions.jsonl", [{"question": "word3?", "page": "3.html"}])
    (control / "die").write_text("word5")
    sweep = ["-m", *steered, f"questions.path={questions}", "reader=none", "causes.method=none"]
    cli("run", *sweep, *cluster.overrides, "slurm.cpu.nodes=1", "corpus.exclude=['5.html'],[]")
    cluster.drain()
    [report] = store.glob("sweep/*/results.json")
    done, failed = read_json(report)["points"]
    assert done["systems"]["bm25"]["recall@1"] == 1 and "chunk did not finish" in failed["error"]


def test_hydras_own_launcher(spawn, cluster, steered, store):
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=1"]
    process = spawn("index", "-m", *steered, f"store={store.parent / 'plain'}", "chunks.tokens=64,128", *launcher)
    assert process.wait(300) == 0, process.stderr.read()
    assert len(list(store.parent.glob("plain/index/*"))) == 2
