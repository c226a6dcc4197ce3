"""The pairs stage: for each training question, the unit that stands for its gold page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pixelrag.corpus.shards import UNITS, UnitRow
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome, Stage
from pixelrag.engine.tables import read_rows, select_rows, write_rows
from pixelrag.qa.questions import GoldQuestion, Questions
from pixelrag.retrieval.embed import Embed
from pixelrag.retrieval.index import IDS
from pixelrag.types import Content, UserError, batched

PAIRS = "pairs.parquet"


@dataclass(frozen=True)
class Pair:
    question_id: str
    question: str
    unit_id: str
    page_id: str


@dataclass(frozen=True, eq=False)
class Pairs(Stage):
    """Takes a page's first unit or, given `base` vectors, the one closest to the question."""

    name = "pairs"

    questions: Questions
    units: UnitStage
    base: Embed | None = None
    query_instruction: str = ""

    def check(self, context: Context) -> None:
        if len({page for question in self.questions.file.questions for page in question.pages}) < 2:
            raise self._too_few_pages()

    def build(self, job: Job) -> Outcome:
        context = job.context
        everything = self.questions.load(context)
        pages = {page for question in everything for page in question.page_ids}
        by_page: dict[str, list[UnitRow]] = {}
        for row in select_rows(context.folder(self.units) / UNITS, UnitRow, "page_id", pages):
            by_page.setdefault(row.page_id, []).append(row)
        questions = [question for question in everything if by_page.keys() & question.page_ids]
        candidates = [[row for page in question.page_ids for row in by_page.get(page, [])] for question in questions]
        chosen = self._closest(context, questions, candidates) if self.base else (rows[0] for rows in candidates)
        pairs = [
            Pair(question.id, question.question, row.unit_id, row.page_id)
            for question, row in zip(questions, chosen, strict=True)
        ]
        used = len({pair.page_id for pair in pairs})
        if used < 2:
            raise self._too_few_pages()
        write_rows(job.output / PAIRS, Pair, pairs)
        return Outcome(Counter(pairs=len(pairs), pages=used, questions_without_a_page=len(everything) - len(pairs)))

    def _closest(
        self, context: Context, questions: list[GoldQuestion], candidates: list[list[UnitRow]]
    ) -> Iterator[UnitRow]:
        assert self.base is not None
        wanted = {row.unit_id for rows in candidates for row in rows}
        stored = (vector for _, block in self.base.stored(context).blocks() for vector in block)
        named = zip(read_rows(context.folder(self.base) / IDS, UnitRow), stored, strict=True)
        vectors = {row.unit_id: vector.copy() for row, vector in named if row.unit_id in wanted}
        encoder = self.base.source.load(context, self.query_instruction)
        for batch in batched(zip(questions, candidates, strict=True), context.batch_size):
            asked = [Content(question.question, self.questions.image(context, question)) for question, _ in batch]
            for query, (_, rows) in zip(encoder.encode(asked, "query"), batch, strict=True):
                scores = [float(query @ vectors[row.unit_id]) for row in rows]
                yield rows[scores.index(max(scores))]

    def _too_few_pages(self) -> UserError:
        return UserError(
            f"Training needs questions about at least two pages of {self.questions.corpus}, and {self.questions.file} "
            "has fewer. Give each question its `page`."
        )

    def load(self, context: Context) -> list[Pair]:
        return list(read_rows(context.folder(self) / PAIRS, Pair))
