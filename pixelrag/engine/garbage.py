"""What can be deleted from a store. `.cache` is left alone, since replies in it were paid for."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from filelock import FileLock

from pixelrag.engine.slurm.queue import queued
from pixelrag.engine.status import is_locked, listed_parts
from pixelrag.engine.store import MANIFEST, Store
from pixelrag.types import UserError


@dataclass(frozen=True)
class Garbage:
    path: Path
    reason: str


def find_garbage(store: Store, needed: Collection[str] | None) -> list[Garbage]:
    """`needed` has the `<stage>-<key>` of all that must stay. Without it, every artefact does, finished or not."""
    finished = store.artefacts()
    begun = [folder.name for folder in store.unfinished() if folder.parent == store.work]
    kept = {*([*finished, *begun] if needed is None else needed), *(job.artefact for job in queued(store))}
    return [
        *(Garbage(folder, "not needed by this config") for label, folder in finished.items() if label not in kept),
        *(
            Garbage(folder, "unfinished work" if folder.parent == store.work else "logs of jobs")
            for folder in store.unfinished()
            if folder.name not in kept
        ),
        *(Garbage(folder, "half of a part") for folder in store.work.glob("parts/*") if folder.is_dir()),
        *_unused_parts(store, kept, [finished[label] for label in kept if label in finished]),
    ]


def _unused_parts(store: Store, kept: Collection[str], artefacts: list[Path]) -> Iterator[Garbage]:
    """A part is in use if an artefact that stays links one of its files, or is still to be assembled from it."""
    used = set[int]().union(*map(_inodes, artefacts))
    awaited = {folder for label in kept for name in listed_parts(store, label) for folder in store.parts.glob(name)}
    for folder in (manifest.parent for manifest in sorted(store.parts.glob(f"*/*/*/*/{MANIFEST}"))):
        if folder not in awaited and used.isdisjoint(_inodes(folder)):
            yield Garbage(folder, "a part that nothing uses")


def _inodes(folder: Path) -> set[int]:
    return {path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def bytes_freed(garbage: Collection[Garbage]) -> int:
    """A file that has a link elsewhere frees nothing."""
    stats = [path.lstat() for item in garbage for path in item.path.rglob("*") if not path.is_dir()]
    links = Counter(stat.st_ino for stat in stats)
    return sum({stat.st_ino: stat.st_size for stat in stats if links[stat.st_ino] == stat.st_nlink}.values())


@contextmanager
def undisturbed(store: Store) -> Iterator[None]:
    """Refuses while anything is being built, and holds back submissions."""
    with FileLock(store.submissions):
        locks = chain(store.work.glob("*.lock"), store.work.glob("parts/*.lock"))
        if queued(store) or any(map(is_locked, locks)):
            raise UserError("Something is being built in this store, so nothing was deleted. See `pixelrag status`.")
        yield
