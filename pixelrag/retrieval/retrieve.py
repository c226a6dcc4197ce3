"""The retrieve stage. It goes deep once, so that changing k never searches again."""

from collections import Counter
from dataclasses import dataclass

from tqdm import tqdm

from pixelrag.corpus.ranking import HITS, Hit, Queries, Ranking
from pixelrag.corpus.render import Render
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.tables import write_rows
from pixelrag.retrieval.filters import check_filter
from pixelrag.retrieval.index import Index
from pixelrag.retrieval.specs import Search


@dataclass(frozen=True, eq=False)
class Retrieve(Ranking):
    name = "retrieve"

    index: Index
    questions: Queries
    search: Search

    @property
    def units(self) -> UnitStage:
        return self.index.indexed

    def check(self, context: Context) -> None:
        check_filter(self.search.where, tiles=isinstance(self.units, Render))
        self.index.check_search(context, self.search)

    def build(self, job: Job) -> Outcome:
        context = job.context
        ids = [identifier for identifier, _ in self.questions.queries(context, images=False)]
        # As in the paper, a search over text is not given the question's picture.
        queries = (query for _, query in self.questions.queries(context, images=self.units.noun == "tiles"))
        with (
            self.index.open(context, self.search) as search,
            tqdm(queries, total=len(ids), desc=self.name, unit="question", leave=False, mininterval=1) as progress,
        ):
            found = search(progress)
        rows = sorted({row for matches in found for row, _ in matches})
        units = dict(zip(rows, self.index.locate(context, rows), strict=True))
        hits = [
            Hit(identifier, rank, units[row].unit_id, units[row].page_id, score)
            for identifier, matches in zip(ids, found, strict=True)
            for rank, (row, score) in enumerate(matches, 1)
        ]
        write_rows(job.output / HITS, Hit, hits)
        return Outcome(Counter(questions=len(ids)))
