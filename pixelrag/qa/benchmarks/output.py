"""What a benchmark's loader writes, and how it checks what it reads."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pixelrag.engine.keys import digest_bytes
from pixelrag.qa.benchmarks.origin import Origin, Row
from pixelrag.types import T

PAGES, PICTURES = "pages", "pictures"


class SchemaError(Exception):
    pass


@dataclass
class Output:
    folder: Path
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows that were left out for want of something, by reason. The benchmark's own filters are not counted."""

    def picture(self, data: bytes) -> str:
        """Stores a question's picture, and returns its path for the `image` column."""
        return self._store(PICTURES, digest_bytes(data), data)

    def page(self, name: object, data: bytes) -> str:
        """Stores a page of the benchmark's corpus, and returns its name for the `page` column."""
        stem = quote(str(name), safe="").replace("%", "~").replace(".", "~2E")
        return self._store(PAGES, stem, data).removeprefix(f"{PAGES}/")

    def _store(self, kind: str, stem: str, data: bytes) -> str:
        from PIL import Image

        name = f"{kind}/{stem}.{(Image.open(io.BytesIO(data)).format or '').lower().replace('mpo', 'jpeg')}"
        (self.folder / kind).mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
        return name


Loader = Callable[[Origin, Output], Iterator[Row]]
"""Yields rows of a question file."""


def converted(rows: Iterable[Row], convert: Callable[[Any], T | None]) -> Iterator[T]:
    """Leaves out rows for which `convert` gives None. If a row is not as it expects, says which and how."""
    for number, row in enumerate(rows, 1):
        try:
            result = convert(row)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, SyntaxError) as error:
            flaw = f"has no {error}" if isinstance(error, KeyError) else f"has a value of another shape ({error})"
            fields = ", ".join(map(str, row)) if isinstance(row, dict) else "none"
            raise SchemaError(f"row {number} {flaw}. Its fields are: {fields}") from None
        if result is not None:
            yield result
