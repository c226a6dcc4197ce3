"""Things that stages read from outside the store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from pixelrag.engine.files import read_note, write_json
from pixelrag.engine.keys import checksum, digest
from pixelrag.types import UserError

MOST_FILES = 100_000


class Input(ABC):
    """A corpus, a question file or a model. Keys hold its identity, never its location."""

    downloads: ClassVar[bool] = False
    needs_gpu: ClassVar[bool] = False
    """Whether it is a model that runs in this process."""

    @abstractmethod
    def __str__(self) -> str:
        """The path or name that the user gave."""

    @abstractmethod
    def identity(self) -> str | None:
        """A cheap name for the content, or None while it is not on this machine. Never uses the network."""

    @abstractmethod
    def obtain(self) -> None:
        """Gets an input that is not here yet, or raises a UserError that says how to."""


def file_checksums(root: Path, files: Iterable[Path], cache: Path) -> dict[Path, str]:
    """Checksums of files that belong to `root`. Each is read again only when its size or times change."""
    record = cache / "checksums" / f"{digest(str(root))}.json"
    known = read_note(record, dict[str, list[Any]]())
    current, checksums = {}, {}
    for file in files:
        stat = file.stat()
        # ctime as well, because copying tools preserve mtime.
        stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        entry = known.get(str(file))
        current[str(file)] = entry = entry if entry and entry[1:] == stamp else [checksum(file), *stamp]
        checksums[file] = entry[0]
    if current != known:
        write_json(record, current)
    return checksums


@dataclass(frozen=True, eq=False)
class LocalInput(Input):
    """A file or folder that is known by its content, which is read once."""

    path: Path
    cache: Path

    def __str__(self) -> str:
        return str(self.path)

    @abstractmethod
    def content_digest(self) -> str: ...

    @cached_property
    def _identity(self) -> str | None:
        return self.content_digest() if self.path.exists() else None

    def identity(self) -> str | None:
        return self._identity


class LocalPath(LocalInput):
    """A file or folder that a user's component reads. Its name counts too."""

    def content_digest(self) -> str:
        root = self.path.absolute()
        found = (file for file in root.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        files = sorted(islice(found, MOST_FILES + 1)) if root.is_dir() else [root] if root.is_file() else []
        if len(files) > MOST_FILES or self.cache.absolute().is_relative_to(root):
            raise UserError(
                f"A component names the folder {root}, which holds the store or over {MOST_FILES:,} files. If its "
                "content cannot change a result, annotate that setting as pixelrag.Unkeyed[str]."
            )
        checksums = file_checksums(root, files, self.cache)
        return digest([[file.relative_to(root.parent).as_posix(), checksums[file]] for file in files])

    def obtain(self) -> None:
        raise UserError(f"A component reads {self.path}, which does not exist.")
