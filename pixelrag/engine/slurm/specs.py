"""Settings of a cluster, and what each kind of job asks it for."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from pixelrag.engine.stage import CollectiveStage, Stage
from pixelrag.types import Spec

Word = Annotated[str, Field(pattern=r"^[^\s'\"\\#]+$")]
"""Fits in an #SBATCH line as it is."""


class Resources(Spec):
    """Of one node."""

    partition: Word | None = None
    cpus: PositiveInt = 16
    gpus: NonNegativeInt = 0
    mem_gb: PositiveInt | None = 64
    minutes: PositiveInt = 720
    nodes: PositiveInt = 8
    """The most that one stage takes: the tasks of an array, or the nodes that train together."""
    options: dict[Word, Word | bool] = Field(default_factory=dict)


class GpuResources(Resources):
    gpus: NonNegativeInt = 1


class TrainResources(GpuResources):
    nodes: PositiveInt = 1


class SlurmSpec(Spec):
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    gpu_type: Word | None = None
    modules: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    max_array: PositiveInt = 1000
    max_running: PositiveInt = 64
    max_requeues: NonNegativeInt = 20
    warning_seconds: PositiveInt = 300
    cpu: Resources = Resources()
    gpu: GpuResources = GpuResources()
    train: TrainResources = TrainResources()
    stages: dict[str, Resources] = Field(default_factory=dict)

    def resources(self, stage: Stage) -> Resources:
        """Those of its kind, with what `stages` changes for it."""
        kind = self.train if isinstance(stage, CollectiveStage) else self.gpu if stage.wants_gpu else self.cpu
        own = self.stages.get(stage.name)
        return (
            kind.model_copy(update=own.model_dump(exclude_unset=True) | {"options": kind.options | own.options})
            if own
            else kind
        )
