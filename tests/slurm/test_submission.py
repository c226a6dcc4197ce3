"""What is sent to sbatch. These need no scheduler: a script stands in for its commands."""

import csv
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from pixelrag.engine.local import run
from pixelrag.engine.slurm.dry_run import dry_run_folder, rehearsing
from pixelrag.engine.slurm.specs import SlurmSpec
from pixelrag.engine.slurm.submit import QueueFullError, submitting
from pixelrag.engine.stage import Context
from pixelrag.engine.store import Store
from pixelrag.types import UserError
from tests.engine.toy import Copy, Join, Learn, Settings, Shout

SBATCH = """#!/bin/sh
cd "$(dirname "$0")"
echo >> count
number=$(wc -l < count)
if [ "$number" -gt 1 ] && [ -e refusal ]; then cat refusal >&2; exit 1; fi
cp "$1" "$number.sbatch"
env | grep ^SBATCH_ > "$number.env"
echo "Submitted batch job $number"
"""
SITE = SlurmSpec(partition="short", cpu={"cpus": 1})


@pytest.fixture
def scheduler(tmp_path, monkeypatch):
    (folder := tmp_path / "scheduler").mkdir()
    others = '#!/bin/sh\necho "$@" >> "$0.log"\n'
    for name, script in {"sbatch": SBATCH, "srun": others, "squeue": others, "scancel": others}.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


@pytest.fixture
def context(store):
    return Context(Store(store))


@pytest.fixture
def joined(tmp_path):
    return Join(Shout(("a", "b", "c"), Settings(control=tmp_path)))


def submit(stage, context, way=submitting, spec=SITE):
    with way(context.store) as submission:
        submission.add([stage], context, tuple, spec)
    return submission.jobs


def test_a_dry_run_writes_the_files_that_sbatch_would_get(joined, context, scheduler):
    submit(joined, context, rehearsing)
    assert not (scheduler / "count").exists() and not context.store.unfinished()
    written = [path.read_text() for path in sorted(dry_run_folder(context.store).glob("*.sbatch"))]
    submit(joined, context)
    assert written == [path.read_text() for path in sorted(scheduler.glob("*.sbatch"))]
    assert "--array=0-2" in written[0] and "--dependency=afterok:2" in written[2]


def test_a_dry_run_shows_a_rebuild_without_asking_for_it(joined, context):
    run([joined], context)
    assert submit(joined, context, rehearsing) == []
    assert [job.stage for job in submit(joined, replace(context, rebuild=("join",)), rehearsing)] == [joined]
    assert not context.store.awaits_rebuild(joined.label)


def test_a_dry_run_of_table_1_needs_no_scheduler_and_no_corpus(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    settings = ["experiment=paper", "slurm.dry_run=true", "slurm.gpu.partition=gpu", "format=json"]
    folder = cli("reproduce", "table1", *settings)
    assert cli.err.count("Set slurm.train.partition") == 1
    with (folder / "order.tsv").open() as order:
        jobs = list(csv.DictReader(order, delimiter="\t"))
    assert len(jobs) == len(json.loads(cli.out.splitlines()[0])) == len(list(folder.glob("*.sbatch")))
    assert all(int(before) < int(job["job"]) for job in jobs for before in re.findall(r"\d+", job["dependency"]))
    arrays = {job["stage"] for job in jobs if "--array" in Path(folder, job["file"]).read_text()}
    assert {"render", "chunk", "embed"} <= arrays and jobs[-1]["stage"] == "reproduce"


def test_sbatch_variables_are_defaults_and_override_nothing(joined, context, scheduler, monkeypatch, caplog):
    ignored = ["PARTITION", "TIMELIMIT", "MEM_PER_CPU", "GPUS_PER_NODE", "GRES", "JOB_NAME", "NO_REQUEUE", "WAIT"]
    for name in (*ignored, "ACCOUNT", "RESERVATION"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    submit(joined, context)
    assert sorted((scheduler / "1.env").read_text().split()) == ["SBATCH_ACCOUNT=1", "SBATCH_RESERVATION=1"]
    assert caplog.text.count("SBATCH_PARTITION is ignored") == 1 and os.environ["SBATCH_PARTITION"] == "1"
    submit(joined, context, spec=SlurmSpec(account="lab", cpu={"mem_gb": None, "options": {"reservation": "mine"}}))
    assert sorted((scheduler / "4.env").read_text().split()) == ["SBATCH_MEM_PER_CPU=1", "SBATCH_PARTITION=1"]


@pytest.mark.parametrize(
    ("reason", "is_cap"),
    [
        ("AssocGrpSubmitJobsLimit", True),
        ("QOSGrpSubmitJobsLimit", True),
        ("QOSMaxSubmitJobPerUserLimit", True),
        ("QOSMaxWallDurationPerJobLimit", False),
    ],
)
def test_jobs_stay_after_a_cap_and_go_after_any_other_refusal(joined, context, scheduler, reason, is_cap):
    (scheduler / "refusal").write_text(
        f"sbatch: error: {reason}\nsbatch: error: Batch job submission failed: Job violates accounting/QOS policy "
        "(job submit limit, user's size and/or time limits)\n"
    )
    with pytest.raises(UserError) as refusal:
        submit(joined, context)
    assert isinstance(refusal.value, QueueFullError) == is_cap != (scheduler / "scancel.log").exists()


def test_a_retry_submits_no_training_unless_asked(joined, context, tmp_path):
    (tmp_path / "fail-b").touch()
    run([last := Copy(Learn(joined))], context)
    assert [job.stage.name for job in submit(last, context, rehearsing)] == ["shout", "join"]
    asked = replace(context, retry_failed="all")
    assert [job.stage.name for job in submit(last, asked, rehearsing)] == ["shout", "join", "learn", "copy"]
