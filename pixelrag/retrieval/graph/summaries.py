"""The summaries stage: a model's findings about each community, from its units or from the summaries below it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from pixelrag.corpus.pages import PageError
from pixelrag.corpus.units import UnitStage
from pixelrag.engine.estimates import Cost, Estimator, Rate
from pixelrag.engine.stage import Context, Job, Outcome, Stage, limit_failures
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.models.chat.base import ChatError, Reply
from pixelrag.models.chat.costs import cost_of_calls
from pixelrag.models.chat.session import ChatModel, Session
from pixelrag.retrieval.graph.communities import COMMUNITIES, Communities, Community
from pixelrag.retrieval.graph.findings import Finding, write_findings
from pixelrag.retrieval.graph.replies import usage_counts
from pixelrag.retrieval.graph.stage import unit_names
from pixelrag.retrieval.graph.unit_pieces import piece_reader

SUMMARIES = "summaries.parquet"
SUMMARY_TOKENS = Rate(400, "tokens a community's summary", "assumed")


@dataclass(frozen=True)
class FindingRow:
    """A row of `summaries.parquet`."""

    level: int
    community: int
    text: str
    unit_ids: list[str]
    score: float


@dataclass(frozen=True, eq=False)
class Summaries(Stage):
    """A community whose call failed has no summary. It is counted, and asked for again by the next run."""

    name = "summaries"
    is_indexing = True

    communities: Communities
    model: ChatModel
    prompt: str

    @property
    def units(self) -> UnitStage:
        return self.communities.graph.units

    def check(self, context: Context) -> None:
        self.model.check(images=self.units.noun == "tiles")

    def estimate(self, estimator: Estimator) -> Cost:
        levels = self.communities.expected_levels(estimator)
        of_units = self.units.expected_units(estimator) * self.units.unit_tokens(estimator)
        tokens = of_units + sum(levels[:-1]) * estimator.use(SUMMARY_TOKENS)
        return cost_of_calls(estimator, self.model, sum(levels), tokens / sum(levels), self.prompt)

    def build(self, job: Job) -> Outcome:
        context, session = job.context, Session(self.model, job.context)
        outcome, replies, rows = Outcome(), list[Reply](), list[FindingRow]()
        below: list[Sequence[Finding]] = []
        with self.communities.graph.open(context) as graph, piece_reader(context, self.units) as read:

            def sources(community: Community) -> list[Finding]:
                if community.level:
                    return [finding for member in community.members for finding in below[member]]
                return [Finding(read(unit), [unit.unit_id]) for unit in map(graph.unit, community.members)]

            stored = read_rows(context.folder(self.communities) / COMMUNITIES, Community)
            for level, group in groupby(stored, lambda community: community.level):
                communities = list(group)
                written = session.map(partial(self._summary, session, sources, replies), communities, self.name)
                below = [[] if isinstance(findings, str) else findings for findings in written]
                for community, findings in zip(communities, written, strict=True):
                    if isinstance(findings, str):
                        first = [] if level else unit_names(context, self.units, [graph.unit(community.members[0])])
                        name = " with ".join([f"community {community.number} of level {level}", *first])
                        outcome.fail(name, findings, transient=True)
                    else:
                        rows += [FindingRow(level, community.number, str(t), list(u), s) for t, u, s in findings]
                outcome.counts["summaries"] += len(communities)
        write_rows(job.output / SUMMARIES, FindingRow, rows)
        outcome.counts += Counter(findings=len(rows)) + usage_counts(replies)
        return outcome

    def _summary(
        self,
        session: Session,
        sources: Callable[[Community], list[Finding]],
        replies: list[Reply],
        community: Community,
    ) -> list[Finding] | str:
        """The community's findings, or the reason why its call failed."""
        try:
            shown = sources(community)
            return write_findings(session, shown, self.prompt, replies) if shown else []
        except (ChatError, PageError) as error:
            return str(error)

    def accept(self, outcome: Outcome) -> None:
        limit = self.model.spec.max_failed
        limit_failures(outcome, outcome.counts["summaries"], limit, "summaries", f"{self.model.setting}.max_failed")

    def top_level(self, context: Context) -> list[list[Finding]]:
        """The summaries that between them cover the corpus."""
        top = context.manifest(self.communities).counts["levels"] - 1
        rows = (row for row in read_rows(context.folder(self) / SUMMARIES, FindingRow) if row.level == top)
        return [
            [Finding(row.text, row.unit_ids, row.score) for row in findings]
            for _, findings in groupby(rows, lambda row: row.community)
        ]
