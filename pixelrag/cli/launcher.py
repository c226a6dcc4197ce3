"""Sweeps through a launcher of Hydra's own, which runs each point as a whole, in a job or a process."""

import os
import signal
import sys
from collections.abc import Sequence
from functools import partial, update_wrapper
from pathlib import Path

import hydra
from omegaconf import DictConfig

from pixelrag.cli.naming import sweep_group
from pixelrag.config.compose import refuse_hidden_files, resolved, store_defaults
from pixelrag.config.overrides import protect_text, quote, with_force
from pixelrag.engine.process import set_up_process
from pixelrag.pipeline.settings import validated
from pixelrag.types import PreemptedError, UserError

SETTINGS = (
    "hydra.sweep.dir=${store}/.jobs/hydra/${now:%Y%m%d-%H%M%S-%f}",
    "hydra.sweep.subdir=${hydra.job.num}",
    "hydra.job.chdir=false",
    "hydra/job_logging=none",
)


def launch(stage: str, overrides: Sequence[str], config_dir: Path | None) -> None:
    """Waits for the points. They share their work through the store's locks."""
    store_defaults()
    if config_dir:
        refuse_hidden_files(overrides, config_dir)
    given = [with_force(override if "," in override else protect_text(override))[-1] for override in overrides]
    given.append(f"wandb.group={quote(sweep_group(overrides))}")
    sys.argv[1:] = ["--multirun", *(["--config-dir", str(config_dir)] if config_dir else []), *SETTINGS, *given]
    task = update_wrapper(partial(_run_point, stage), _run_point)
    hydra.main("pkg://pixelrag.conf", "config", version_base="1.3")(task)()


def _run_point(stage: str, config: DictConfig) -> None:
    from pixelrag.demo.files import write_demo
    from pixelrag.engine import local
    from pixelrag.pipeline.graph import Graph

    set_up_process()
    spec = validated(resolved(config))
    if spec.executor != "local":
        raise UserError("A Hydra launcher takes the place of executor=slurm. Use one of the two.")
    if spec.suite.given:
        raise UserError("A Hydra launcher runs single points, and no suite. Use executor=slurm.")
    write_demo(spec.demo)
    graph = Graph(spec)
    targets = graph.targets(stage)
    try:
        local.run(targets, graph.context)
    except PreemptedError:
        if "SUBMITIT_EXECUTOR" in os.environ:
            signal.raise_signal(signal.SIGUSR2)  # training took the warning on which submitit requeues
        raise
    for target in targets:
        target.track(graph.context)
        print(graph.context.folder(target))
