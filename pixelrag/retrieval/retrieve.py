"""The retrieve stage. It goes deep once, so that changing k never searches again."""

from collections import Counter
from dataclasses import dataclass

from tqdm import tqdm

from pixelrag.corpus.ranking import HITS, Hit, Queries, Ranking
from pixelrag.corpus.shards import page_of
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.stage import Job, Outcome
from pixelrag.engine.tables import take, write_rows
from pixelrag.retrieval.embed import IDS
from pixelrag.retrieval.index import Index, Search


@dataclass(frozen=True, eq=False)
class Retrieve(Ranking):
    name = "retrieve"

    index: Index
    questions: Queries
    search: Search

    @property
    def units(self) -> UnitStage:
        return self.index.indexed

    def build(self, job: Job) -> Outcome:
        context = job.context
        ids = [identifier for identifier, _ in self.questions.queries(context, images=False)]
        # As in the paper, a search over text is not given the question's picture.
        queries = (query for _, query in self.questions.queries(context, images=self.units.noun == "tiles"))
        with tqdm(queries, total=len(ids), desc=self.name, unit="question", leave=False, mininterval=1) as progress:
            found = list(self.index.search(context, progress, self.search))
        rows = sorted({row for matches in found for row, _ in matches})
        names = dict(zip(rows, take(context.folder(self.index) / IDS, "unit_id", rows), strict=True))
        hits = [
            Hit(identifier, rank, names[row], page_of(names[row]), score)
            for identifier, matches in zip(ids, found, strict=True)
            for rank, (row, score) in enumerate(matches, 1)
        ]
        write_rows(job.output / HITS, Hit, hits)
        return Outcome(Counter(questions=len(ids)))
