"""Things that stages read from outside the store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from pixelrag.engine.files import read_json, write_json
from pixelrag.engine.keys import checksum, digest


class Input(ABC):
    """A corpus, a question file or a model. Keys hold its identity, never its location."""

    downloads: ClassVar[bool] = False

    @property
    def is_model(self) -> bool:
        """Whether it runs in this process."""
        return False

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
    known = read_json(record) if record.exists() else {}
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
