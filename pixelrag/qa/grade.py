"""The grade stage. It is apart from answering, so that grading again never reads again."""

from dataclasses import dataclass

from pixelrag.engine.stage import Context, Job, Outcome, Stage
from pixelrag.engine.tables import read_rows, write_rows
from pixelrag.qa.answer import Answer
from pixelrag.qa.metrics import containment, exact_match, token_f1

GRADES = "grades.parquet"


@dataclass(frozen=True)
class GradeRow:
    question_id: str
    exact_match: bool
    containment: bool
    f1: float


@dataclass(frozen=True, eq=False)
class Grade(Stage):
    """A question whose reader call failed gets no grade."""

    name = "grade"

    answers: Answer

    def build(self, job: Job) -> Outcome:
        accepted = {question.id: question.answers for question in self.answers.questions.load(job.context)}
        rows = []
        for answer in self.answers.load(job.context):
            if answer.text is not None:
                pair = answer.text, accepted[answer.question_id]
                rows.append(GradeRow(answer.question_id, exact_match(*pair), containment(*pair), token_f1(*pair)))
        write_rows(job.output / GRADES, GradeRow, rows)
        outcome = Outcome()
        outcome.counts["answers"] = len(rows)
        return outcome

    def load(self, context: Context) -> list[GradeRow]:
        return list(read_rows(context.folder(self) / GRADES, GradeRow))
