"""What `add` and `remove` did to a collection. It is kept in the store, and the user's files are only ever read."""

import os
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

from pydantic import BaseModel

from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.pages import PDF
from pixelrag.corpus.sources.discovery import Contents
from pixelrag.corpus.sources.edited import AddedFiles, without
from pixelrag.corpus.sources.file_types import OFFICE, PAGED_TYPES, document_type, holds_pages
from pixelrag.corpus.sources.files import FileSource
from pixelrag.corpus.sources.folder import MAX_FILE_BYTES
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.engine.claims import claimed
from pixelrag.engine.files import read_json, read_note, sync, write_json
from pixelrag.engine.keys import checksum, digest
from pixelrag.engine.store import Store, publish
from pixelrag.types import UserError

EDITS = "edits.json"
FORMAT = 1


class Added(BaseModel):
    path: str
    """Of its copy, as `DIGEST/NAME`. The files that it loads lie beside it."""
    origin: str
    date: str


class Edits(BaseModel):
    """Each is by source."""

    added: dict[str, Added] = {}
    removed: set[str] = set()
    metadata: dict[str, dict[str, Any]] = {}

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.metadata)


def modified(path: Path) -> str:
    return date.fromtimestamp(path.stat().st_mtime).isoformat()


@dataclass(frozen=True)
class EditFolder:
    """One collection's edits, with the copies of what was added."""

    store: Store
    path: Path
    place: str
    """Where the corpus is, as seen from the store. It finds the edits again after both have moved."""

    @classmethod
    def of(cls, store: Store, corpus: Path, run: Path | None = None) -> Self:
        """The collection of a run has edits of its own."""
        root, of_run = store.root / ".collections", f"#{run.resolve().name}" if run else ""
        own = root / digest(f"{corpus.resolve()}{of_run}")
        place = os.path.relpath(corpus.resolve(), store.root.resolve()) + of_run
        others = sorted(root.glob(f"*/{EDITS}"))
        moved = (file.parent for file in others if read_note(file, dict[str, Any]()).get("place") == place)
        return cls(store, own if (own / EDITS).exists() else next(moved, own), place)

    @property
    def copies(self) -> Path:
        return self.path / "files"

    def claimed(self) -> AbstractContextManager[None]:
        """Held from reading the edits to writing them, so that no process loses another's."""
        return claimed(self.path / "editing.claim")

    def read(self) -> Edits:
        try:
            stored = read_json(self.path / EDITS)
            # Writing it back would drop what this release does not know, and it cannot be built again.
            if isinstance(stored, dict) and stored.get("format", FORMAT) != FORMAT:
                raise UserError(f"{self.path / EDITS} was written by a later release. Upgrade to open this collection.")
            return Edits.model_validate(stored)
        except FileNotFoundError:
            return Edits()
        except ValueError:
            raise UserError(
                f"{self.path / EDITS} is damaged, and it lists what was added to this collection and removed from it. "
                "Restore it, or delete it to have the corpus as its folder has it."
            ) from None

    def write(self, edits: Edits) -> None:
        stored = edits.model_dump() | {"removed": sorted(edits.removed), "place": self.place, "format": FORMAT}
        write_json(self.path / EDITS, stored)

    def copy(self, path: Path) -> Added:
        if not path.is_file():
            cause = "is a folder. Give its files" if path.is_dir() else "does not exist"
            raise UserError(f"{path} cannot be added: it {cause}.")
        if holds_pages(path.name) and not document_type(path.name):
            raise UserError(f"{path} is an archive, not one document. Put it in the corpus's folder, and refresh.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} cannot be added: it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
        alone = Corpus(path, CorpusSpec(), self.store, "add")
        if alone.identity() is None:
            alone.obtain()
        if not isinstance(source := alone.sources[0], FileSource):
            raise UserError(f"{path} is a corpus, not one document.")
        [document], names = source.documents, sorted(source.reachable or ())
        self.copies.mkdir(parents=True, exist_ok=True)
        aside = Path(mkdtemp(dir=self.copies), "copy")  # mkdtemp's own folder is closed to colleagues
        for name in names:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            sync(shutil.copyfile(source.root / name, aside / name))
        content = digest([[name, checksum(aside / name)] for name in names])
        publish(aside, self.copies / content)
        return Added(path=f"{content}/{document}", origin=str(path), date=modified(path))

    def prune(self) -> None:
        """Deletes the copies that the stored edits do not name."""
        wanted = {added.path.partition("/")[0] for added in self.read().added.values()}
        for folder in self.copies.glob("*"):
            if folder.name not in wanted:
                shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class EditedCorpus(Corpus):
    """Without edits it has its folder's identity, and so its artefacts."""

    folder: Corpus = field(repr=False)
    edits: Edits = field(repr=False)
    copies: Path

    @classmethod
    def of(cls, folder: Corpus, edits: Edits, copies: Path) -> Self:
        return cls(folder.path, folder.spec, folder.store, folder.setting, folder=folder, edits=edits, copies=copies)

    @cached_property
    def contents(self) -> Contents:
        """A document that was added stands in for the folder's of the same name."""
        added = {name: item.path for name, item in sorted(self.edits.added.items())}
        hidden = self.edits.removed | added.keys()
        sources = [kept for source in self.folder.sources if (kept := without(source, hidden))]
        if added:
            kinds = set(map(document_type, added.values()))
            sources.append(
                AddedFiles(
                    self.copies,
                    added,
                    assets="",
                    cache=self.store.cache,
                    password=os.environ.get(self.spec.password_env),
                    needs_browser=not kinds.issubset(PAGED_TYPES),
                    may_hold_pdfs=not kinds.isdisjoint([PDF, OFFICE]),
                )
            )
        return replace(self.folder.contents, sources=sources)

    def obtain(self) -> None:
        if self.folder.sources:
            raise UserError(f"Every document of {self.path} has been removed. Collection.add brings one back.")
        self.folder.obtain()
