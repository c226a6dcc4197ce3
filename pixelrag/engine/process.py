"""What a process needs before it builds anything, in a terminal or in a batch job."""

import io
import logging
import os
import sys

MAX_DEFAULT_WORKERS = 16


def set_up_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # batch jobs may run in an ASCII locale
    log = logging.getLogger("pixelrag")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def default_workers() -> int:
    """What the job was given, or else a share that leaves a large shared machine usable."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", MAX_DEFAULT_WORKERS)))
