"""What a stage is: settings, inputs and parents, which together name its artefact."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from pixelrag.engine.inputs import Input
from pixelrag.engine.keys import digest
from pixelrag.engine.store import Record, Store
from pixelrag.engine.tracking import WandbSpec
from pixelrag.types import UNKEYED, UserError


@dataclass(frozen=True)
class Context:
    """Where and how stages run. Nothing here enters a key."""

    store: Store
    workers: int = 1
    device: str = "auto"
    batch_size: int = 16
    retry_failed: bool = True
    wandb: WandbSpec = field(default_factory=WandbSpec)

    def folder(self, stage: "Stage") -> Path:
        return self.store.folder(stage.name, stage.key)

    def manifest(self, stage: "Stage") -> Record:
        manifest = self.store.manifest(stage.name, stage.key)
        assert manifest is not None, f"{stage.name} has not been built"
        return manifest


@dataclass
class Outcome:
    """What a piece of work reports for its manifest."""

    counts: Counter[str] = field(default_factory=Counter)
    failures: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def fail(self, what: str, reason: str, *, transient: bool) -> None:
        """Records a failure. A transient one, such as a timeout, is tried again by the next run."""
        self.failures.append({"what": what, "reason": reason, "transient": transient})

    def with_errors(self, errors: Iterable[tuple[str, str | None]]) -> Self:
        """Records a transient failure for each thing that has an error."""
        for what, error in errors:
            if error is not None:
                self.fail(what, error, transient=True)
        return self


@dataclass(frozen=True)
class StoredPart:
    name: str
    folder: Path
    record: Record


@dataclass(frozen=True)
class Job:
    """The building of one artefact."""

    context: Context
    output: Path
    """Starts empty, and becomes the artefact."""
    scratch: Path
    """Survives a kill, and is removed when the artefact is finished."""
    parts: Sequence[StoredPart] = ()


@dataclass(frozen=True, eq=False)
class Bundle:
    """Settings, inputs and stages that go together. Every field enters a key, unless it has `compare=False`."""

    def settings(self) -> dict[str, Any]:
        return {item.name: keyed(getattr(self, item.name)) for item in fields(self) if item.compare}

    def members(self) -> Iterator[object]:
        for item in fields(self):
            yield from _flattened(getattr(self, item.name))


def _flattened(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _flattened(inner)
    elif isinstance(value, Bundle) and not isinstance(value, Stage):
        yield from value.members()
    else:
        yield value


@dataclass(frozen=True, eq=False)
class Stage(Bundle, ABC):
    """Subclasses are dataclasses. Every field enters the key, so none can be forgotten."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Bump it when the same settings and inputs would give another result."""
    lends_model: ClassVar[bool] = False
    """Whether its children run its model, as whatever searches a dense index must."""
    unlogged_counts: ClassVar[tuple[str, ...]] = ()
    summarises: ClassVar[bool] = False
    """Whether there is something to report even if some of its parents fail."""

    @cached_property
    def key(self) -> str:
        return digest([self.name, self.version, self.settings()])

    @property
    def label(self) -> str:
        return f"{self.name}-{self.key}"

    @property
    def wants_gpu(self) -> bool:
        return any(item.is_model for item in self.inputs()) or any(parent.lends_model for parent in self.parents())

    def parents(self) -> "list[Stage]":
        return [value for value in self.members() if isinstance(value, Stage)]

    def inputs(self) -> list[Input]:
        return [value for value in self.members() if isinstance(value, Input)]

    def check(self, context: Context) -> None:
        """Raises a UserError if the stage could not run. Called before any stage starts."""

    def accept(self, outcome: Outcome) -> None:
        """Raises a UserError if the result must not be used."""

    def track(self, context: Context) -> None:
        """Called for a finished target, built or cached. So turning W&B on logs a finished run too."""

    @abstractmethod
    def build(self, job: Job) -> Outcome:
        """Writes the artefact's files into `job.output`."""


class CollectiveStage(Stage):
    """Under a launcher, every rank calls `build`. What rank 0 writes and returns is the artefact."""


@dataclass(frozen=True)
class Part:
    """A share of a stage's work that is built and stored on its own."""

    name: str
    content: str
    """A digest of what this part reads, beyond the stage's `part_settings`."""
    size: int
    """Its share of the progress bar."""
    payload: Any = None
    kin: tuple[str, ...] = ()
    """Names of other parts that may have held the same items."""


@dataclass(frozen=True)
class PartJob:
    part: Part
    output: Path
    earlier: list[Path]
    """Finished versions of this part and of its kin, newest first, to take unchanged items from."""
    advance: Callable[[int], object]


PartBuilder = Callable[[PartJob], Outcome]


@dataclass(frozen=True, eq=False)
class PartedStage(Stage):
    """A stage whose work comes in parts, which `build` then assembles."""

    unit: ClassVar[str]
    """What `Part.size` counts."""
    assembles_cheaply: ClassVar[bool] = True
    """Whether `build` can do without what the parts needed, such as a GPU."""

    def workers(self, context: Context) -> list[Context]:
        """One context for each process that may build parts on this machine."""
        return [context]

    def parts_expected(self) -> int:
        """At most, before its parents are built. A stage keeps the parts of the one that it reads."""
        return next((parent.parts_expected() for parent in self.parents() if isinstance(parent, PartedStage)), 1)

    @abstractmethod
    def part_settings(self, context: Context) -> object:
        """What all parts depend on. With a part's own content, it must determine that part's result."""

    @abstractmethod
    def parts(self, context: Context) -> Iterable[Part]: ...

    @abstractmethod
    def builder(self, context: Context) -> AbstractContextManager[PartBuilder]:
        """Sets up what is costly, such as a browser or a model, once per process."""


def keyed(value: Any) -> Any:
    """The form in which a value enters a key."""
    match value:
        case Stage():
            return f"{value.name}/{value.key}"
        case Bundle():
            return value.settings()
        case Input():
            return value.identity() or f"pending:{value}"
        case BaseModel():
            declared = type(value).model_fields
            return {name: keyed(item) for name, item in value if UNKEYED not in declared[name].metadata}
        case Mapping():
            # Pairs, because the order of a mapping can show in the result.
            return [[name, keyed(item)] for name, item in value.items()]
        case list() | tuple():
            return [keyed(item) for item in value]
        case str() | int() | float() | None:
            return value
    raise TypeError(f"{type(value).__name__} cannot enter a key")


def limit_failures(outcome: Outcome, total: int, limit: float, noun: str, setting: str) -> None:
    """Refuses a result in which more than the share `limit` of the items failed."""
    failed = len(outcome.failures)
    if failed > limit * total:
        examples = "".join(f"\n  {failure['what']}: {failure['reason']}" for failure in outcome.failures[:5])
        raise UserError(
            f"{failed} of {total} {noun} failed, more than {setting}={limit} allows:{examples}\n"
            f"Finished work is kept. Fix the cause and run again, or raise {setting}."
        )
