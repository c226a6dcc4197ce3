"""The chunk stage: pages to windows of parsed text."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

from pixelrag.corpus.pages import PageError, PageRow
from pixelrag.corpus.parsers import parse, trafilatura_text
from pixelrag.corpus.shards import PAGES, TEXT, UNITS, ShardWriter, UnitRow, assemble
from pixelrag.corpus.specs import ChunkSpec
from pixelrag.corpus.units import CorpusStage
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
class Chunk(CorpusStage):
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
                windows: list[str] = []
                try:
                    windows = token_windows(parse(page, trafilatura_text), tokenizer, self.chunks.tokens)
                    row = page.record(outcome, "ok" if windows else "empty", "")
                except PageError as error:
                    row = page.record(outcome, "failed", str(error), transient=error.transient)
                for index, text in enumerate(windows):
                    shard.add(page.id, index, TEXT, text.encode())
                outcome.counts["chunks"] += len(windows)
                rows.append(ChunkedPage(**row, chunks=len(windows)))
                job.advance(page.starts_document)
        write_rows(job.output / PAGES, ChunkedPage, rows)
        write_rows(job.output / UNITS, UnitRow, shard.rows)
        return outcome

    def build(self, job: Job) -> Outcome:
        assemble(job, {PAGES: ChunkedPage, UNITS: UnitRow})
        return self.skipped_files()

    def accept(self, outcome: Outcome) -> None:
        self.require_units(outcome, self.chunks.max_failed, "chunks.max_failed")


def token_windows(text: str, tokenizer: "Tokenizer", tokens: int) -> list[str]:
    """Consecutive slices of `tokens` tokens. They are cut from the text, since decoding tokens can alter it."""
    offsets = tokenizer.encode(text, add_special_tokens=False).offsets
    cuts = [0, *(start for start, _ in offsets[tokens::tokens]), len(text)]
    return [window for start, end in pairwise(cuts) if (window := text[start:end].strip())]
