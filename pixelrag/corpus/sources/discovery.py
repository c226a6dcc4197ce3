"""Sorting the files under a corpus path into archives, documents, assets and strays."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import HTML, PageError, Resource, Source
from pixelrag.corpus.sources.files import DOCUMENT_TYPES, FileSource, may_be_asset, read_file, suffix
from pixelrag.corpus.sources.references import references
from pixelrag.corpus.sources.zim import ZimSource
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.engine.inputs import file_checksums
from pixelrag.engine.keys import digest
from pixelrag.engine.store import Store

log = logging.getLogger(__name__)

ZIM_SUFFIXES = (".zim", ".zimaa")
SAVED_PAGE_FOLDER = re.compile(r"[_-](files|Dateien|fichiers|archivos|bestanden|arquivos)/|\.files/")


def discover(path: Path, spec: CorpusSpec, store: Store) -> list[Source]:
    if path.is_file():
        return _single_file(path, store)
    names = sorted(_walk(path, store))
    chosen = [name for name in names if _is_chosen(name, spec)]
    sources: list[Source] = [ZimSource(path / name, f"{name}/") for name in chosen if suffix(name) in ZIM_SUFFIXES]
    documents = [name for name in chosen if suffix(name) in DOCUMENT_TYPES]
    if documents:
        sources.append(_file_source(path, path, documents, [name for name in names if may_be_asset(name)], store))
    return sources


def _single_file(path: Path, store: Store) -> list[Source]:
    if suffix(path.name) in ZIM_SUFFIXES:
        return [ZimSource(path)]
    if suffix(path.name) not in DOCUMENT_TYPES:
        return []
    assets = _reachable(path.parent, path.name)
    return [_file_source(path, path.parent, [path.name], sorted(assets), store, frozenset(assets))]


def _file_source(
    path: Path, root: Path, documents: list[str], assets: list[str], store: Store, only: frozenset[str] | None = None
) -> FileSource:
    checksums = file_checksums(path, (root / name for name in {*documents, *assets}), store.cache)
    assets_digest = digest([(name, checksums[root / name]) for name in assets])
    return FileSource(root, {name: checksums[root / name] for name in documents}, assets_digest, only)


def _walk(root: Path, store: Store) -> Iterator[str]:
    """Every visible file, leaving out a store that lies inside the corpus."""
    store_root = store.root.resolve()
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and Path(folder, name).resolve() != store_root
        ]
        for name in subfolders:
            if Path(folder, name).is_symlink():
                log.warning("%s links to a folder, and is not followed", Path(folder, name))
        prefix = Path(folder).relative_to(root).as_posix().removeprefix(".")
        for name in files:
            if not name.startswith(".") and Path(folder, name).is_file():
                yield f"{prefix}/{name}" if prefix else name


def _is_chosen(name: str, spec: CorpusSpec) -> bool:
    if any(fnmatch(name, pattern) for pattern in spec.exclude):
        return False
    if spec.include:
        return any(fnmatch(name, pattern) for pattern in spec.include)
    return not SAVED_PAGE_FOLDER.search(name)


def _reachable(root: Path, start: str) -> set[str]:
    """A page and the files that it embeds, directly or through its style sheets and frames."""
    found, queue = {start}, [start]
    while queue:
        name = queue.pop()
        if suffix(name) in (*DOCUMENT_TYPES, ".css"):
            with suppress(PageError):
                text, _ = decode(Resource(read_file(root / name), HTML))
                embedded = references(text, name) - found
                new = [other for other in embedded if may_be_asset(other) and os.path.isfile(root / other)]  # noqa: PTH113
                found.update(new)
                queue += new
    return found
