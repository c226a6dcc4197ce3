"""The chunk stage: pages to windows of parsed text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

from pixelrag.corpus.markup import decode
from pixelrag.corpus.pages import Page, PageRow, Status
from pixelrag.corpus.shards import PAGES, TEXT, UNITS, ShardWriter, UnitRow, assemble
from pixelrag.corpus.specs import ChunkSpec
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome, PartBuilder, PartJob
from pixelrag.engine.tables import write_rows

if TYPE_CHECKING:
    from tokenizers import Tokenizer


class TokenizerInput(Protocol):
    """An input that has a tokenizer. Models live in a sibling layer, so the pipeline passes one in."""

    def tokenizer(self) -> "Tokenizer": ...


@dataclass(frozen=True)
class ChunkedPage(PageRow):
    chunks: int


@dataclass(frozen=True, eq=False)
class Chunk(UnitStage):
    name = "chunk"
    noun = "chunks"

    chunks: ChunkSpec
    model: TokenizerInput

    def part_settings(self, context: Context) -> object:
        return [self.chunks, self.model]

    @contextmanager
    def builder(self, context: Context) -> Iterator[PartBuilder]:
        yield partial(self._build_part, self.model.tokenizer())

    def _build_part(self, tokenizer: "Tokenizer", job: PartJob) -> Outcome:
        source, members = job.part.payload
        outcome, rows = Outcome(), []
        with ShardWriter(job.output / f"{job.part.name}.tar") as shard:
            for page in source.pages(members):
                windows = [] if page.error else token_windows(parse(page), tokenizer, self.chunks.tokens)
                for index, text in enumerate(windows):
                    shard.add(page.id, index, TEXT, text.encode())
                status: Status = "failed" if page.error else "ok" if windows else "empty"
                if page.error:
                    outcome.fail(page.source, page.error, transient=False)
                outcome.counts.update({"pages": 1, status: 1, "chunks": len(windows)})
                rows.append(ChunkedPage(page.id, page.source, page.title, page.url, status, page.error, len(windows)))
                job.advance(1)
        write_rows(job.output / PAGES, ChunkedPage, rows)
        write_rows(job.output / UNITS, UnitRow, shard.rows)
        return outcome

    def build(self, job: Job) -> Outcome:
        assemble(job, {PAGES: ChunkedPage, UNITS: UnitRow})
        return Outcome()

    def accept(self, outcome: Outcome) -> None:
        self.require_units(outcome, self.chunks.max_failed, "chunks.max_failed")


def parse(page: Page) -> str:
    """The main text as Markdown, with tables and without links or images, as in the paper's baseline."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SOCKS support")  # about downloads, which it never makes here
        import trafilatura

    text, _ = decode(page.content)
    return trafilatura.extract(text, output_format="markdown", include_tables=True, include_comments=False) or ""


def token_windows(text: str, tokenizer: "Tokenizer", tokens: int) -> list[str]:
    """Consecutive slices of `tokens` tokens. They are cut from the text, since decoding tokens can alter it."""
    offsets = tokenizer.encode(text, add_special_tokens=False).offsets
    cuts = [0, *(start for start, _ in offsets[tokens::tokens]), len(text)]
    return [window for start, end in pairwise(cuts) if (window := text[start:end].strip())]
