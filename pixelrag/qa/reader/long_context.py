"""The long-context baseline, whose reader is given the whole corpus with every question."""

import re
from dataclasses import dataclass

from pixelrag.corpus.storage.shards import UNITS, UnitRow
from pixelrag.engine.estimates import Cost, Estimator
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.tables import read_rows
from pixelrag.models.chat.base import ChatError
from pixelrag.models.chat.costs import QUESTION_TOKENS, cost_of_calls
from pixelrag.models.chat.session import ReaderGrid, Session
from pixelrag.qa.questions.stage import GoldQuestion
from pixelrag.qa.reader.answer import AnswerRow, Answers, answered
from pixelrag.qa.reader.evidence import Presentation
from pixelrag.qa.reader.reading import Reading

LONGEST_CONTEXT = 2_000_000
"""What is tried on an endpoint whose limit is not given."""
REFUSED_AS_TOO_LONG = re.compile(r"context[ _](length|window|size)|too long|too large|the model takes", re.IGNORECASE)


class TooLongError(Exception):
    """The corpus does not fit the reader."""


class RefusedError(TooLongError):
    """By a server, whose limit is in no key. On another GPU, or started otherwise, it may take the corpus."""


@dataclass(frozen=True, eq=False)
class LongContext(Answers):
    """Where the corpus does not fit, no question is asked: an answer from a part of it would be another baseline."""

    presentation: Presentation
    reading: Reading
    context_tokens: int | None

    def _limit(self) -> int:
        return self.context_tokens or self.reader.reader.context_tokens() or LONGEST_CONTEXT

    def estimate(self, estimator: Estimator) -> Cost:
        units = self.presentation.units
        tokens = units.expected_units(estimator) * units.unit_tokens(estimator)
        fits = tokens <= (self.context_tokens or LONGEST_CONTEXT)
        return cost_of_calls(estimator, self.reader, self.expected_questions() * fits, tokens)

    def build(self, job: Job) -> Outcome:
        session = Session(self.reader, job.context)
        try:
            return self.write(job.output, session, self._answers(job.context, session))
        except TooLongError as error:
            outcome = self.write(job.output, session, [])
            outcome.details["too_long"] = str(error)
            if isinstance(error, RefusedError):
                outcome.fail("reading the whole corpus", str(error), transient=True)
            return outcome

    def accept(self, outcome: Outcome) -> None:
        if "too_long" not in outcome.details:
            super().accept(outcome)

    def notes(self, context: Context) -> list[str]:
        reason = context.manifest(self).details.get("too_long")
        return [f"the corpus does not fit the reader's context, so it has no score. {reason}"] if reason else []

    def _answers(self, context: Context, session: Session) -> list[tuple[AnswerRow, float | None]]:
        rows, tokens = self._fitting_units(context)
        everything = dict.fromkeys((row.unit_id for row in rows), 0.0)
        with self.presentation.open(context, rows) as present:

            def answer(question: GoldQuestion) -> tuple[AnswerRow, float | None]:
                try:
                    shown = present(self.questions.asked(context, question), everything)
                    return answered(question.id, session, self.reading, shown)
                except ChatError as error:
                    return AnswerRow(question.id, [], error=str(error)), None

            first, *rest = self.sampled(context)
            row, seconds = answer(first)  # alone, so that a server that cannot take it is asked only once
            if row.error and REFUSED_AS_TOO_LONG.search(row.error):
                raise RefusedError(f"It has about {tokens:,} tokens, and the reader said: {row.error}")
            if row.input_tokens and row.input_tokens < tokens / 3 and not self.presentation.transforms:
                raise TooLongError(
                    f"It has about {tokens:,} tokens, and the server read only {row.input_tokens:,}. If you raise the "
                    "server's limit, add rebuild=[answer]."
                )
            return [(row, seconds), *session.map(answer, rest, self.name)]

    def _fitting_units(self, context: Context) -> tuple[list[UnitRow], int]:
        """With the tokens of their text. It reads no further than the limit."""
        units, limit = self.presentation.units, self._limit()
        measure = ReaderGrid(self.reader.reader, self.reader.counter).text_tokens()
        room = limit - self.reader.spec.max_tokens - QUESTION_TOKENS.value
        rows, tokens = list[UnitRow](), 0
        with units.store(context) as store:
            for row in read_rows(context.folder(units) / UNITS, UnitRow):
                rows.append(row)
                tokens += measure.count(store.read(row).content().text)
                if tokens + len(rows) > room:
                    total = context.manifest(units).counts[units.noun]
                    raise TooLongError(
                        f"The reader takes {limit:,} tokens, which the first {len(rows):,} of its {total:,} "
                        f"{units.noun} already pass."
                    )
        return rows, tokens
