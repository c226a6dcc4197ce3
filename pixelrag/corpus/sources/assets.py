"""Telling the pictures and notes that belong to pages from those that are documents themselves."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import HTML, IMAGE, MARKDOWN, PDF, PLAIN_TEXT, PageError, Resource
from pixelrag.corpus.sources.files import document_type, may_be_asset, read_file, suffix
from pixelrag.corpus.sources.references import references
from pixelrag.engine.files import read_json, write_json


def page_assets(root: Path, checksums: Mapping[str, str], record: Path) -> set[str]:
    """The images and text files that a page embeds, and those that share a folder of assets with an embedded file.

    A folder of assets has no page anywhere beneath it. `record` caches what each file embeds.
    """
    candidates = [name for name in checksums if document_type(name) in (IMAGE, PLAIN_TEXT)]
    if not candidates:
        return set()
    known = read_json(record) if record.exists() else {}
    current = {
        name: known[name] if known.get(name, [None])[0] == checksum else [checksum, sorted(_embedded(root, name))]
        for name, checksum in checksums.items()
        if _may_embed(name)
    }
    if current != known:
        write_json(record, current)
    embedded = {target for _, targets in current.values() for target in targets if target in checksums}
    page_folders = _folders([name for name in checksums if document_type(name) in (HTML, MARKDOWN, PDF)])
    asset_folders = _folders(embedded) - page_folders
    return {name for name in candidates if name in embedded or not asset_folders.isdisjoint(_folders([name]))}


def reachable(root: Path, start: str) -> set[str]:
    """A page and the files that it embeds, directly or through its style sheets and frames."""
    found, queue = {start}, [start]
    while queue:
        name = queue.pop()
        targets = _embedded(root, name) - found if _may_embed(name) else set()
        # Unlike Path.is_file, this is false for a name that is too long.
        new = [target for target in targets if may_be_asset(target) and os.path.isfile(root / target)]  # noqa: PTH113
        found.update(new)
        queue += new
    return found


def _may_embed(name: str) -> bool:
    return document_type(name) in (HTML, MARKDOWN) or suffix(name) == ".css"


def _embedded(root: Path, name: str) -> set[str]:
    with suppress(PageError):
        return references(decode(Resource(read_file(root / name), HTML))[0], name)
    return set()


def _folders(names: Collection[str]) -> set[PurePosixPath]:
    """Every folder above the files, except the root."""
    return {folder for name in names for folder in PurePosixPath(name).parents[:-1]}
