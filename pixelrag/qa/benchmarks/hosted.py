"""Benchmarks whose rows are tables, at their usual home or in a copy that the user has."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Any

from pixelrag.engine.files import written_aside
from pixelrag.engine.inputs import Input, LocalInput, file_checksums
from pixelrag.engine.keys import digest
from pixelrag.qa.benchmarks.base import Benchmark, Row
from pixelrag.qa.questions.records import csv_records, json_values
from pixelrag.types import T, Unkeyed, UserError

TABLES = (".parquet", ".jsonl", ".json", ".csv")
SPLIT = re.compile(r"(?<![a-z])(train|dev|val|validation|test)(?![a-z])")
LONGEST_DETAIL = 300


class SchemaError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class LocalCopy(LocalInput):
    """Known by the content of its tables."""

    tables: Callable[[Path], list[Path]] | None = None
    """Lists those that are read, if not all are."""

    def content_digest(self) -> str:
        files = self.tables(self.path) if self.tables else files_under(self.path, TABLES)
        checksums = file_checksums(self.path, files, self.cache)
        return digest([[file.relative_to(self.path).as_posix(), checksum] for file, checksum in checksums.items()])

    def obtain(self) -> None:
        raise UserError(f"questions.path: {self.path} does not exist.")


class HostedBenchmark(Benchmark):
    """Its home is a `url`, or a hub `repository` with a `split` or some `patterns`."""

    url: str = ""
    """The address of its one table."""
    repository: str = ""
    """A data set on the hub."""
    split: str = ""
    """The split of that data set, which is streamed."""
    patterns: tuple[str, ...] = ()
    """The files of that data set, which are downloaded."""
    path: Unkeyed[Path | None] = None
    """A local copy, which is read in place of its home."""
    size: Unkeyed[int | None] = None
    """About how many questions it has, for estimates."""

    def __str__(self) -> str:
        return str(self.path or self.url or self.repository or "a local copy")

    @property
    def expected_count(self) -> int | None:
        return self.size

    def inputs(self) -> Sequence[Input]:
        return [LocalCopy(self.path, self.cache)] if self.path else []

    def table(self, config: str = "", *, required: bool = False) -> Iterator[Row]:
        """In file order. In a folder, `config` picks the tables whose path has that word, if there are any."""
        try:
            yield from self._table(config, required)
        except ValueError as error:
            if isinstance(error, OSError):  # as some of the hub's errors are
                raise
            raise SchemaError(shorten(str(error), LONGEST_DETAIL).removesuffix(".")) from None

    def _table(self, config: str, required: bool) -> Iterator[Row]:
        if self.path is None and self.split:
            import datasets

            yield from datasets.load_dataset(self.repository, config, split=self.split, streaming=True).decode(False)
            return
        root = self.location
        tables = files_under(root, TABLES)
        tables = [file for file in tables if any(map(file.match, self.patterns))] or tables
        named = [file for file in tables if config in str(file.relative_to(root))] or ([] if required else tables)
        if not named:
            raise UserError(f"{root} has no {config + ' ' if required else ''}table ({', '.join(TABLES)}).")
        for file in self._of_one_split(named, root):
            yield from _read(file)

    def _of_one_split(self, files: list[Path], root: Path) -> list[Path]:
        """A folder may hold training rows too."""
        splits = {file: set(SPLIT.findall(str(file.relative_to(root)).lower())) for file in files}
        wanted = set(SPLIT.findall(self.split or Path(self.url).name))
        chosen = [file for file in files if splits[file] & wanted] or files
        if len(found := {split for file in chosen for split in splits[file]}) > 1:
            raise UserError(f"{root} holds several splits ({', '.join(sorted(found))}). Point questions.path at one.")
        return chosen

    @cached_property
    def location(self) -> Path:
        """Its file or folder on this machine, downloaded if need be."""
        if self.path or self.url:
            return self.path or self.download(self.url)
        if not self.repository:
            raise UserError("This benchmark is read from a local copy. Set questions.path to it.")
        return self.snapshot(self.repository)

    def snapshot(self, repository: str) -> Path:
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=[*self.patterns] or None))

    def download(self, url: str) -> Path:
        from huggingface_hub.file_download import http_get

        path = self.cache / "benchmarks" / "downloads" / f"{digest(url)}{Path(url).suffix[:8]}"
        if not path.exists():
            with written_aside(path) as aside, aside.open("wb") as file:
                http_get(url, file, headers={"User-Agent": "pixelrag-lab (benchmark download)"})
        return path


def files_under(root: Path, suffixes: Sequence[str]) -> list[Path]:
    """But for hidden ones. A file stands for itself, whatever its name."""
    if root.is_file():
        return [root]
    files = (file for file in root.rglob("*") if file.suffix.lower() in suffixes and file.is_file())
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(root).parts))
    return sorted(visible, key=lambda file: [_in_number_order(part) for part in file.parts])


def _in_number_order(name: str) -> str:
    """So that `part_2` comes before `part_10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _read(file: Path) -> Iterator[Row]:
    if file.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetFile(file) as table:
            for batch in table.iter_batches(batch_size=16):  # a row of NQ holds a whole page
                yield from batch.to_pylist()
    elif file.suffix.lower() == ".csv":
        yield from (row for _, row in csv_records(file, ("question", "problem")) if any(map(str.strip, row.values())))
    else:
        for _, value in json_values(file):
            yield from _json_rows(value)


def _json_rows(value: Any) -> Iterable[Any]:
    """A list of rows, one under `per_query`, rows by name, or one row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if value and all(isinstance(item, dict) for item in value.values()):
        return value.values()
    return value.get("per_query", [value])


def converted(rows: Iterable[Row], convert: Callable[[Any], T | None]) -> Iterator[T]:
    """Leaves out rows for which `convert` gives None. If a row is not as it expects, says which and how."""
    for number, row in enumerate(rows, 1):
        try:
            result = convert(row)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, SyntaxError) as error:
            flaw = f"has no {error}" if isinstance(error, KeyError) else f"has a value of another shape ({error})"
            fields = ", ".join(map(str, row)) if isinstance(row, dict) else "none"
            raise SchemaError(
                f"row {number} {shorten(flaw, LONGEST_DETAIL)}. Its fields are: {shorten(fields, LONGEST_DETAIL)}"
            ) from None
        if result is not None:
            yield result
