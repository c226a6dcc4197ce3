"""The answer stage: the reader's reply to each question, given one system's top k."""

from dataclasses import dataclass, field

from pixelrag.corpus.ranking import Ranking
from pixelrag.corpus.shards import UnitStore
from pixelrag.engine.stage import Context, Job, Outcome, Stage, limit_failures
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.models.chat import ChatError
from pixelrag.models.chat_model import ChatModel, Session
from pixelrag.qa.prompts import compress, reading_prompt
from pixelrag.qa.questions import GoldQuestion, Questions, sample
from pixelrag.qa.specs import PromptSpec
from pixelrag.types import Content

ANSWERS = "answers.parquet"


@dataclass(frozen=True)
class AnswerRow:
    question_id: str
    shown: list[str]
    """The ids of the units in the prompt."""
    error: str | None = None
    text: str | None = None
    input_tokens: int | None = None
    image_tokens: int | None = None
    output_tokens: int | None = None
    views: list[str] = field(default_factory=list)
    seconds: float | None = None


@dataclass(frozen=True, eq=False)
class Answer(Stage):
    name = "answer"

    questions: Questions
    ranking: Ranking | None
    k: int
    compression: float
    reader: ChatModel
    prompt: PromptSpec
    sample_size: int | None
    sample_seed: int

    def check(self, context: Context) -> None:
        self.reader.check(images=self.ranking is not None and self.ranking.units.noun == "tiles")

    def build(self, job: Job) -> Outcome:
        with self.ranking.units.store(job.context) if self.ranking else UnitStore(job.output) as store:
            rows = self._answer_all(job.context, store)
        write_rows(job.output / ANSWERS, AnswerRow, rows)
        outcome = Outcome()
        outcome.counts["questions"] = len(rows)
        for row in rows:
            if row.error is not None:
                outcome.fail(f"question {row.question_id}", row.error, transient=True)
        return outcome

    def _answer_all(self, context: Context, store: UnitStore) -> list[AnswerRow]:
        questions = sample(self.questions.load(context), self.sample_size, self.sample_seed)
        hits = self.ranking.top(context, self.k) if self.ranking else {}
        shown = {question.id: [hit.unit_id for hit in hits.get(question.id, [])] for question in questions}
        units = store.find({unit for ids in shown.values() for unit in ids})
        reader = Session(self.reader, context)

        def answer(question: GoldQuestion) -> AnswerRow:
            ids = shown[question.id]
            if not units.keys() >= set(ids):
                return AnswerRow(question.id, ids, error="a tile that was retrieved is not in published.tiles")
            evidence = [compress(store.read(units[unit]).content(), self.compression) for unit in ids]
            asked = Content(question.question, self.questions.image(context, question))
            try:
                reply = reader.reply(reading_prompt(asked, evidence, self.prompt))
            except ChatError as error:
                return AnswerRow(question.id, ids, error=str(error))
            return AnswerRow(question.id, ids, **vars(reply))

        return reader.map(answer, questions, self.name)

    def accept(self, outcome: Outcome) -> None:
        limit_failures(
            outcome, outcome.counts["questions"], self.reader.spec.max_failed, "reader calls", "reader.max_failed"
        )

    def load(self, context: Context) -> list[AnswerRow]:
        return list(read_rows(context.folder(self) / ANSWERS, AnswerRow))
