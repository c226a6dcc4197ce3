"""What a collection held at one moment: its folder's files, its edits, and what is known of each document."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pixelrag.api.metadata import SIDECARS, Metadata, read_metadata, source_key
from pixelrag.api.where import Field
from pixelrag.corpus.corpus import Corpus
from pixelrag.corpus.edits import EditedCorpus, EditFolder, Edits, modified
from pixelrag.corpus.pages import IMAGE, MARKDOWN, PDF, PLAIN_TEXT, Source
from pixelrag.corpus.sources.edited import AddedFiles
from pixelrag.corpus.sources.file_types import OFFICE, document_type
from pixelrag.corpus.sources.files import FileSource
from pixelrag.corpus.sources.passages import PassageSource
from pixelrag.corpus.sources.warc import WarcSource
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import UserError

log = logging.getLogger(__name__)

KINDS = {PDF: "pdf", OFFICE: "office", IMAGE: "image", MARKDOWN: "markdown", PLAIN_TEXT: "text"}
TILE_KINDS = ("infobox", "table", "list", "paragraph", "other", "page")


class File(NamedTuple):
    name: str
    """The file's name, whose ending gives its kind."""
    version: str
    """Changes with its bytes."""
    date: str | None


class Listing:
    """Every searcher of one state shares it. `folder` is None where there are only published tiles."""

    def __init__(
        self, spec: RunSpec, folder: Corpus | None, edits: Edits | None = None, *, follows: bool = False
    ) -> None:
        self.folder = folder
        self.edit_folder = EditFolder.of(folder.store, folder.path, spec.run) if folder else None
        self.edits = edits if edits is not None else self.edit_folder.read() if self.edit_folder else Edits()
        sidecar, self.metadata = _sidecar(spec, folder.path if folder else None)
        for source, fields in self.edits.metadata.items():
            self.metadata[source_key(source)] = self.metadata.get(source_key(source), {}) | fields
        self.is_as_scored = bool(spec.run) and not (follows or self.edits)
        """Whether it stands for a run's artefacts, whatever has become of the folder."""
        self.corpus: Corpus | None = None
        """The edited corpus, if any. Training keeps to the config's, so that no edit trains an adapter again."""
        if folder and self.edit_folder and not self.is_as_scored:
            # A table of metadata that is an Excel file in the folder would otherwise be indexed as a document.
            own = {name} if sidecar and document_type(name := self.name_of(sidecar) or "") else set()
            if follows or self.edits or own:
                shown = self.edits.model_copy(update={"removed": self.edits.removed | own})
                self.corpus = EditedCorpus.of(folder, shown, self.edit_folder.copies)

    def name_of(self, path: Path) -> str | None:
        """The source that a file has, or would have, by lying in the folder."""
        if self.folder is None:
            return None
        place = path.parent.resolve() / path.name
        if self.folder.path.is_file():
            return self.folder.path.name if path.resolve() == self.folder.path.resolve() else None
        root = self.folder.path.resolve()
        return place.relative_to(root).as_posix() if place != root and place.is_relative_to(root) else None

    @cached_property
    def fields(self) -> dict[str, Field]:
        """A user's column that has the name of one of ours adds its values to that field."""
        values: dict[str, list[object]] = {}
        for row in self.metadata.values():
            for name, value in row.items():
                values.setdefault(name, []).append(value)
        kinds = ["html", *KINDS.values(), *TILE_KINDS]
        ours = dict.fromkeys(("source", "title", "url"), Field()) | {"page": Field("numbers"), "date": Field("dates")}
        ours["kind"] = Field() if "kind" in values else Field(choices=kinds)
        return ours | {name: Field.of(column) for name, column in values.items() if name not in ours}

    @cached_property
    def files(self) -> Mapping[str, File]:
        """By source, the documents that are not in an archive."""
        found = dict[str, File]()
        for source in _sources(self.corpus or self.folder):
            if isinstance(source, AddedFiles):
                found |= {name: File(item.path, item.path, item.date) for name, item in self.edits.added.items()}
            elif isinstance(source, FileSource):
                for name, checksum in source.documents.items():
                    found[name] = File(name, checksum, None)
                    with suppress(FileNotFoundError):
                        found[name] = File(name, checksum, modified(source.root / name))
        return found

    def note_dates(self) -> None:
        """Reads the files' dates now, before the folder can change again."""
        self.files  # noqa: B018

    @property
    def is_emptied(self) -> bool:
        """Whether edits or a refresh left no documents. A folder that is empty when it is opened is an error."""
        return self.corpus is not None and self.corpus.path.exists() and not self.corpus.sources

    def own_fields(self, source: str) -> Metadata:
        return self.metadata.get(source_key(source), {})

    def kind(self, source: str, number: int | None) -> str:
        """In an archive, a name's ending says nothing: Robots.txt is an article."""
        is_file = source in self.files or (self.folder and not self._archives and "://" not in source)
        if not is_file:
            are_passages = any(isinstance(archive, PassageSource) for archive in self._archives)
            return "pdf" if number else "text" if are_passages else "html"
        return KINDS.get(document_type(self.files[source].name if source in self.files else source) or "", "html")

    def date(self, source: str) -> str | None:
        """The user's own, or else when the file was last changed or the page was captured."""
        if given := self.own_fields(source).get("date"):
            return given
        if source in self.files:
            return self.files[source].date
        for archive in self._archives:
            if isinstance(archive, WarcSource) and (capture := archive.index.find(source)) is not None:
                digits = str(capture["date"])
                return f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}" if len(digits) >= len("20240331") else None
        return None

    @cached_property
    def _archives(self) -> list[Source]:
        return [source for source in _sources(self.folder) if not isinstance(source, FileSource)]

    def is_same(self, other: "Listing") -> bool:
        ours, theirs = self.corpus or self.folder, other.corpus or other.folder
        if not (ours and theirs) or self.is_as_scored or other.is_as_scored:
            return False
        states = [
            (corpus.identity(), of.files, of.metadata, of.edits) for corpus, of in ((ours, self), (theirs, other))
        ]
        return states[0] == states[1]


def _sources(corpus: Corpus | None) -> list[Source]:
    """A colleague's run names a folder that may be closed to this user."""
    return corpus.sources if corpus and os.access(corpus.path, os.R_OK) else []


def _sidecar(spec: RunSpec, corpus: Path | None) -> tuple[Path | None, dict[str, Metadata]]:
    """A file that merely has the usual name may be meant for something else, so its faults are only warned of."""
    if spec.metadata:
        return spec.metadata, read_metadata(spec.metadata, corpus)
    for path in (corpus / name for name in SIDECARS) if corpus else ():
        if os.access(path, os.R_OK) and path.is_file():
            try:
                return path, read_metadata(path, corpus)
            except UserError as error:
                log.warning("%s Until then, `where` does not know its fields.", error)
    return None, {}
