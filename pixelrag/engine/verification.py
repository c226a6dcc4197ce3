"""Checking every stored file against its manifest, and marking what must be built again."""

import logging
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pixelrag.engine.activity import PARENTS
from pixelrag.engine.attempts import Version, discard, version_of
from pixelrag.engine.files import read_note, write_json
from pixelrag.engine.keys import checksum
from pixelrag.engine.lineage import descendants, stage_of
from pixelrag.engine.progress import progress_bar
from pixelrag.engine.stage import stage_names
from pixelrag.engine.store import DAMAGED, MANIFEST, SUSPECT, WRONG_CHECKSUM, Store, StoredFile, read_manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Damage:
    folder: str
    """Under the store."""
    file: str
    problem: str


@dataclass
class Verification:
    files: int = 0
    """One that has several names counts once."""
    bytes: int = 0
    damage: list[Damage] = field(default_factory=list)
    suspect: list[str] = field(default_factory=list)
    """Artefacts that may have read the damage, and have been marked too."""
    costly_suspect: list[str] = field(default_factory=list)
    """The same, but only the user can have these built again."""


def verify(store: Store, labels: Collection[str] | None, workers: int) -> Verification:
    """With `labels`, only those artefacts, and whatever shares a damaged file with them."""
    artefacts, result = store.artefacts(), Verification()
    everything = [*artefacts.values(), *store.stored_parts()]
    chosen = everything if labels is None else [artefacts[label] for label in labels if label in artefacts]
    versions = {folder: version_of(folder) for folder in everything}
    problems = _examine(chosen, workers, result)
    if labels is not None and problems:
        problems |= _sharing(problems, {*everything} - {*chosen})
    for folder in {*chosen} - problems.keys():
        if (folder / DAMAGED).exists():  # it has been restored from a copy
            (folder / DAMAGED).unlink()
    for folder, found in sorted(problems.items()):
        if version_of(folder) == versions[folder]:  # or a run has replaced it meanwhile
            name = folder.relative_to(store.root).as_posix()
            result.damage += [Damage(name, file, problem) for file, problem in found.items()]
            _mark(folder / DAMAGED, found)
    _mark_readers(store, versions, result)
    return result


def _examine(folders: Iterable[Path], workers: int, result: Verification) -> dict[Path, dict[str, str]]:
    """By folder and file, what is wrong."""
    problems: dict[Path, dict[str, str]] = {}
    by_inode: dict[tuple[int, int], list[tuple[Path, str, StoredFile]]] = {}
    for folder in folders:
        if (record := read_manifest(folder)) is None:
            problems[folder] = {MANIFEST: "cannot be read"}
            continue
        for name, file in record.files.items():
            try:
                stat = (folder / name).stat()
            except FileNotFoundError:
                problems.setdefault(folder, {})[name] = "is missing"
                continue
            if stat.st_size == file.bytes:
                by_inode.setdefault((stat.st_dev, stat.st_ino), []).append((folder, name, file))
            else:
                problems.setdefault(folder, {})[name] = f"has {stat.st_size:,} bytes in place of {file.bytes:,}"
    firsts = [names[0] for names in by_inode.values()]
    result.files, result.bytes = len(firsts), sum(file.bytes for *_, file in firsts)
    pool = ThreadPoolExecutor(workers)  # hashlib releases the GIL
    try:
        sums = pool.map(_checksum, (folder / name for folder, name, _ in firsts))
        with progress_bar("verify", "B", result.bytes, unit_scale=True) as bar:
            for names, found in zip(by_inode.values(), sums, strict=True):
                bar.update(names[0][2].bytes)
                for folder, name, file in names:
                    if found != file.sha256:
                        problems.setdefault(folder, {})[name] = WRONG_CHECKSUM if found else "cannot be read"
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return problems


def _checksum(path: Path) -> str | None:
    try:
        return checksum(path)
    except PermissionError:
        raise  # which says nothing of the file
    except OSError:
        return None


def _sharing(problems: dict[Path, dict[str, str]], others: Iterable[Path]) -> dict[Path, dict[str, str]]:
    """Unmarked, a part would bring its damage into the artefact that is assembled again."""
    bad = {
        (folder / name).stat().st_ino: problem
        for folder, found in problems.items()
        for name, problem in found.items()
        if (folder / name).exists()
    }
    shared: dict[Path, dict[str, str]] = {}
    for folder in others:
        for name in record.files if (record := read_manifest(folder)) else ():
            with suppress(FileNotFoundError):
                if problem := bad.get((folder / name).stat().st_ino):
                    shared.setdefault(folder, {})[name] = problem
    return shared


def _mark_readers(store: Store, versions: dict[Path, Version], result: Verification) -> None:
    """A repair gives the same digest again, so nothing else would undo a score that came from the damage."""
    # Reading any other kind of damage fails, or is refused.
    silent = [item for item in result.damage if item.problem == WRONG_CHECKSUM]
    written: dict[str, int] = {}
    for item in (item for item in silent if not item.folder.startswith(".")):
        # A write leaves its time. What the disk itself spoils keeps that of the build, which precedes every reader.
        moment = (store.root / item.folder / item.file).stat().st_mtime_ns
        written[item.folder] = min(moment, written.get(item.folder, moment))
    adapters = stage_names("stands_alone")
    costly = adapters | stage_names("is_indexing")
    readers = {
        reader: None
        for source, moment in written.items()
        for reader in descendants(store, [source], stop_at=adapters)
        if (version := versions.get(store.root / reader)) and version[-1] >= moment and reader not in written
    }
    for reader in readers:
        if stage_of(reader) in costly:
            result.costly_suspect.append(reader)
        else:
            result.suspect.append(reader)
            _mark(store.root / reader / SUSPECT, list(written))
    for work in store.unfinished():  # such as the searches that a stopped job has kept
        parents = read_note(work / PARENTS, dict[str, str]())
        if work.name.rpartition("-")[0] not in costly and parents.keys() & {*written, *readers}:
            for scratch in list(work.glob("scratch-*")):
                discard(scratch)


def _mark(path: Path, reason: object) -> None:
    try:
        write_json(path, reason)
    except OSError as error:
        log.warning("%s could not be marked: %s", path.parent, error.strerror)
