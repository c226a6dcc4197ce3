"""One system's stages, and its results gathered per question."""

from dataclasses import dataclass

from pixelrag.corpus.pages import PageRow
from pixelrag.corpus.ranking import Ranking
from pixelrag.corpus.shards import PAGES
from pixelrag.engine.stage import Context
from pixelrag.engine.tables import select_rows
from pixelrag.evaluation.scores import Attempt
from pixelrag.qa.grade import Grade
from pixelrag.qa.questions import GoldQuestion


@dataclass(frozen=True)
class System:
    ranking: Ranking | None
    grades: Grade | None

    def failed_pages(self, context: Context, questions: list[GoldQuestion]) -> set[str]:
        gold = self.pages(context, {page for question in questions for page in question.page_ids})
        return {page.page_id for page in gold.values() if page.status == "failed"}

    def attempts(self, context: Context, questions: list[GoldQuestion], depth: int, failed: set[str]) -> list[Attempt]:
        hits = self.ranking.top(context, depth) if self.ranking else None
        answers = {row.question_id: row for row in self.grades.answers.load(context)} if self.grades else {}
        grades = {row.question_id: row for row in self.grades.load(context)} if self.grades else {}
        return [
            Attempt(
                question,
                None if hits is None else hits.get(question.id, []),
                answers.get(question.id),
                grades.get(question.id),
                gold_failed=bool(question.page_ids) and failed.issuperset(question.page_ids),
            )
            for question in questions
        ]

    def pages(self, context: Context, ids: set[str]) -> dict[str, PageRow]:
        if self.ranking is None:
            return {}
        return {
            row.page_id: row for row in select_rows(context.folder(self.ranking.units) / PAGES, PageRow, "page_id", ids)
        }
