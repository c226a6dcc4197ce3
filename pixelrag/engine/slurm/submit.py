"""Submits what a plan lacks: a job for each artefact, after an array if it has many parts."""

import logging
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pixelrag.engine.claims import claimed
from pixelrag.engine.estimates import Estimator
from pixelrag.engine.files import write_json
from pixelrag.engine.parts import PartStore
from pixelrag.engine.planner import State, plan
from pixelrag.engine.retries import is_kept
from pixelrag.engine.slurm import environment
from pixelrag.engine.slurm.queue import LAST, QueuedJob, cancel, job_name, last_submitted, queued
from pixelrag.engine.slurm.requests import Request
from pixelrag.engine.slurm.specs import Resources, SlurmSpec
from pixelrag.engine.slurm.task import Recipe, Task
from pixelrag.engine.stage import CollectiveStage, Context, PartedStage, Stage
from pixelrag.engine.store import Store
from pixelrag.types import UserError

log = logging.getLogger(__name__)

CAP_ON_JOBS = re.compile(r"(Max|Grp)SubmitJob")
"""As in QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit."""


class QueueFullError(UserError):
    pass


@dataclass(frozen=True)
class Submitted:
    id: str
    stage: Stage
    tasks: int = 0
    """Of an array that builds parts."""
    earlier: bool = False
    """Whether it was in the queue already."""


@dataclass
class Submission:
    store: Store
    queue: list[QueuedJob]
    jobs: list[Submitted] = field(default_factory=list)
    _last: dict[str, Submitted] = field(default_factory=dict)
    """By key, the job that ends with that artefact."""
    _pending: set[str] = field(default_factory=set)
    """In a dry run, the keys of stages whose parts cannot be listed yet."""
    _ignored: set[str] = field(default_factory=set)
    _estimator: Estimator | None = None

    def add(self, targets: Sequence[Stage], context: Context, recipe: Recipe, spec: SlurmSpec) -> None:
        estimator = self._estimator = self._estimator or Estimator(context)
        for stage, state in self._plan(targets, context):
            # A retry upstream may change what is cached.
            if state == "pending":
                self._pending.add(stage.key)
            may_change = self._before(stage) and not is_kept(stage, context)
            if stage.key not in self._last and (state != "cached" or may_change):
                request = Request(stage, estimator.estimate(stage).cost, spec)
                self._add_stage(request, context, Task(recipe, stage.key, spec.max_requeues))

    def _plan(self, targets: Sequence[Stage], context: Context) -> list[tuple[Stage, State]]:
        return plan(targets, context)

    def _before(self, stage: Stage) -> list[Submitted]:
        return [self._last[parent.key] for parent in stage.parents() if parent.key in self._last]

    def _add_stage(self, request: Request, context: Context, task: Task) -> None:
        stage, spec, resources = request.stage, request.spec, request.resources
        before = self._before(stage)
        parts = self._missing_parts(stage, context) if isinstance(stage, PartedStage) else 0
        live = {job.builds_parts: job for job in self.queue if job.artefact == stage.label and job.will_run}
        # A job that waits for one that has died will never run.
        awaits_dead_array = parts and True not in live and len(last_submitted(self.store, stage.label)) > 1
        if False in live and all(job.earlier for job in before) and not awaits_dead_array:
            self.jobs.append(Submitted(live[False].id, stage, earlier=True))
            self._last[stage.key] = self.jobs[-1]
            return
        if request.shortfall:
            log.warning("%s", request.shortfall)
        if isinstance(stage, CollectiveStage) and spec.gpu.partition and not (resources.partition or spec.partition):
            log.warning("%s goes to the default partition, not slurm.gpu's. Set slurm.train.partition.", stage.name)
        count = request.tasks(parts)
        after = _after(before, failed_too=stage.summarises)
        if count > 1 and isinstance(stage, PartedStage):
            shares = [replace(task, share=(number, count)) for number in range(count)]
            array = self._submit(stage, shares, resources, after, spec)
            # It keeps the array's condition too, since an array that was cancelled for that has also ended.
            after = ",".join(filter(None, [after, _after([array], failed_too=True)]))
            task, resources = replace(task, assembles=True), request.assembly
        self._last[stage.key] = self._submit(stage, [task], resources, after, spec)
        self._remember(stage)

    def _remember(self, stage: Stage) -> None:
        write_json(self.store.jobs / stage.label / LAST, [job.id for job in self.jobs if job.stage is stage])

    def _missing_parts(self, stage: PartedStage, context: Context) -> int:
        if self._before(stage) or stage.key in self._pending:
            return stage.parts_expected()
        part_store = replace(PartStore.of(stage, context), share=frozenset())  # their jobs read the checksums
        return sum(not part_store.is_done(part) for part in stage.parts(context))

    def _submit(
        self, stage: Stage, tasks: list[Task], resources: Resources, after: str | None, spec: SlurmSpec
    ) -> Submitted:
        is_array = tasks[0].share is not None
        parameters = _parameters(stage, resources, spec)
        parameters |= {"job_name": job_name(self.store, stage.label, builds_parts=is_array), "dependency": after}
        self.jobs.append(Submitted(self._send(stage, tasks, parameters), stage, len(tasks) if is_array else 0))
        return self.jobs[-1]

    def _send(self, stage: Stage, tasks: list[Task], parameters: dict[str, Any]) -> str:
        """Returns the job's id."""
        import submitit
        from submitit.core.utils import FailedJobError

        executor = submitit.SlurmExecutor(self.store.jobs / stage.label)
        executor.update_parameters(**parameters)
        options = [name for name, value in parameters.items() if value is not None]
        hidden = environment.overriding([*options, *parameters["additional_parameters"]])
        for name in (name for name in hidden if name not in self._ignored):
            log.warning("%s is ignored, as it would override the `slurm` settings.", name)
            self._ignored.add(name)
        try:
            with environment.without(hidden):
                return executor.submit_array(tasks)[0].job_id.partition("_")[0]
        except FailedJobError as error:
            if CAP_ON_JOBS.search(str(error)):
                raise QueueFullError(
                    f"The queue takes no more of your jobs. {len(self.jobs)} were submitted, and they stay. "
                    "Run the same command later to add the rest."
                ) from None
            raise UserError(
                f"SLURM refused the job for {stage.name}, so nothing is left in the queue:\n{str(error).strip()}\n"
                "Check the `slurm` settings that `pixelrag config` prints."
            ) from None


@contextmanager
def submitting(store: Store) -> Iterator[Submission]:
    """One at a time for each store, so that it sees the jobs of the others. It submits all of its jobs or none."""
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("executor=slurm needs sbatch and srun on the PATH. Run it on the cluster's login node.")
    if re.search(r"[%\\\n]", str(store.root)):
        raise UserError("SLURM cannot write logs under a path that has %, \\ or a line break. Choose another store.")
    with claimed(store.submissions):
        submission = Submission(store, queued(store))
        try:
            yield submission
        except QueueFullError:
            raise
        except BaseException:
            cancel([job.id for job in reversed(submission.jobs) if not job.earlier])
            raise


def _after(jobs: Sequence[Submitted], *, failed_too: bool) -> str | None:
    ids = dict.fromkeys(job.id for job in jobs)
    return ":".join(["afterany" if failed_too else "afterok", *ids]) if ids else None


def _parameters(stage: Stage, resources: Resources, spec: SlurmSpec) -> dict[str, Any]:
    trains = isinstance(stage, CollectiveStage)
    ranks = max(resources.gpus, 1) if trains else 1
    cpus = max(resources.cpus // ranks, 1)
    return {
        "partition": resources.partition or spec.partition,
        "account": spec.account,
        "qos": spec.qos,
        "nodes": resources.nodes if trains else 1,
        "ntasks_per_node": ranks,
        "cpus_per_task": cpus,
        "gres": ":".join(filter(None, ["gpu", spec.gpu_type, str(resources.gpus)])) if resources.gpus else None,
        "mem": resources.mem_gb and f"{resources.mem_gb}G",
        "time": resources.minutes,
        "signal_delay_s": min(spec.warning_seconds, resources.minutes * 60 // 4),
        "array_parallelism": spec.max_running,
        "wckey": None,
        "stderr_to_stdout": True,
        "setup": [*(f"module load {shlex.quote(name)} || exit" for name in spec.modules), *spec.setup],
        # srun does not inherit the first, since SLURM 22.05.
        "srun_args": [f"--cpus-per-task={cpus}", "--kill-on-bad-exit=1"],
        "additional_parameters": {"requeue": True, "kill-on-invalid-dep": "yes"}
        | {name: value for name, value in resources.options.items() if value is not False},
    }
