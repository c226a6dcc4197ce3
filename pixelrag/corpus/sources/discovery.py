"""Sorting the files under a corpus path into archives, documents, assets and strays."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from pixelrag.corpus.pages import HTML, IMAGE, MARKDOWN, PDF, Source
from pixelrag.corpus.sources.assets import page_assets, reachable
from pixelrag.corpus.sources.broken import BrokenSource
from pixelrag.corpus.sources.files import FileSource, document_type, may_be_asset, suffix
from pixelrag.corpus.sources.warc import WarcSource
from pixelrag.corpus.sources.zim import ZimSource
from pixelrag.corpus.specs import CorpusSpec
from pixelrag.engine.inputs import file_checksums
from pixelrag.engine.keys import digest
from pixelrag.engine.store import Store
from pixelrag.types import UserError

ZIM_SUFFIXES = (".zim", ".zimaa")
WEB_ARCHIVE_SUFFIXES = (".warc", ".wacz")
UNREMARKABLE = re.compile(
    r"\.(css|js|mjs|map|svg|ico|woff2?|[ot]tf|eot|zim[a-z]{2})$|(^|/)crawl-\w+\.jsonl$", re.IGNORECASE
)
"""Files that plainly serve other files, so that skipping them needs no note."""
SAVED_PAGE_FOLDER = re.compile(r"(.*?)(?:[_-](?:files|Dateien|fichiers|archivos|bestanden|arquivos)|\.files)/")


@dataclass(frozen=True)
class Contents:
    sources: list[Source]
    skipped: dict[str, str]
    """Why each stray file is not part of the corpus."""


def discover(path: Path, spec: CorpusSpec, store: Store) -> Contents:
    skipped: dict[str, str] = {}
    if path.is_file():
        if suffix(path.name) in ZIM_SUFFIXES:
            return Contents([ZimSource(path)], {})
        root, chosen = path.parent, [path.name]
        names = sorted(reachable(root, path.name))
    else:
        root, names = path, sorted(_walk(path, store, skipped))
        chosen = _choose(names, spec)
    zims = [name for name in chosen if suffix(name) in ZIM_SUFFIXES]
    archives = [name for name in chosen if suffix(name) in WEB_ARCHIVE_SUFFIXES]
    documents = [name for name in chosen if document_type(name)]
    strays = set(chosen).difference(zims, archives, documents)
    skipped |= {name: why_skipped(name) for name in sorted(strays) if not UNREMARKABLE.search(name)}

    has_pages = any(document_type(name) in (HTML, MARKDOWN) for name in documents)
    assets = [name for name in names if has_pages and may_be_asset(name)]
    found = file_checksums(path, (root / name for name in {*archives, *documents, *assets}), store.cache)
    checksums = {file.relative_to(root).as_posix(): checksum for file, checksum in found.items()}
    if has_pages and path.is_dir() and not spec.include:
        embedded = page_assets(root, checksums, store.cache / "references" / f"{digest(str(path))}.json")
        documents = [name for name in documents if name not in embedded]

    links = (name for name in sorted(set(assets).difference(documents)) if (root / name).is_symlink())
    outside = [name for name in links if not (root / name).resolve().is_relative_to(root.resolve())]
    skipped |= dict.fromkeys(outside, "it links outside the corpus, so pages cannot load it")

    sources = [_zim(root, name) for name in zims]
    if archives:
        sources.append(WarcSource(root, tuple((name, checksums[name]) for name in archives), store.cache))
    if documents:
        sources.append(
            FileSource(
                root,
                {name: checksums[name] for name in documents},
                assets=digest([(name, checksums[name]) for name in assets]),
                reachable=frozenset(assets) if path.is_file() else None,
                password=os.environ.get(spec.password_env),
                needs_browser=any(document_type(name) not in (PDF, IMAGE) for name in documents),
                may_hold_pdfs=any(document_type(name) == PDF for name in documents),
            )
        )
    return Contents(sources, skipped)


def why_skipped(name: str) -> str:
    if suffix(name) in (".wet", ".wat"):
        return "it holds only what was extracted from a WARC file, which has the pages"
    return f"{suffix(name) or 'a file with no ending'} is not a kind of document that can be read"


def _zim(root: Path, name: str) -> Source:
    source = ZimSource(root / name, f"{name}/")
    try:
        source.identity()
    except UserError as error:
        return BrokenSource(name, str(error).replace(str(root / name), "it"))
    return source


def _walk(root: Path, store: Store, skipped: dict[str, str]) -> Iterator[str]:
    """Every visible file, leaving out a store that lies inside the corpus."""

    def refuse(error: OSError) -> None:
        raise error

    store_root = store.root.resolve()
    for folder, subfolders, files in os.walk(root, onerror=refuse):
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and Path(folder, name).resolve() != store_root
        )
        skipped |= {
            prefix + name: "links to folders are not followed" for name in subfolders if Path(folder, name).is_symlink()
        }
        for name in sorted(name for name in files if not name.startswith(".")):
            printable = (prefix + name).encode(errors="replace").decode()
            if printable != prefix + name:
                skipped[printable] = "its name is not UTF-8"
            elif not Path(folder, name).is_file():
                skipped[printable] = "it is a broken link, or not an ordinary file"
            else:
                yield printable


def _choose(names: list[str], spec: CorpusSpec) -> list[str]:
    """Without `include`, all but what a browser saved beside a page, as `page_files/` beside `page.html`."""
    names = [name for name in names if not any(fnmatch(name, pattern) for pattern in spec.exclude)]
    if spec.include:
        return [name for name in names if any(fnmatch(name, pattern) for pattern in spec.include)]
    pages = {name.rpartition(".")[0] for name in names if document_type(name) == HTML}
    return [name for name in names if not ((saved := SAVED_PAGE_FOLDER.match(name)) and saved[1] in pages)]
