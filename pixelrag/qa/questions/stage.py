"""The questions stage: a question file with its gold pages found in a corpus."""

import json
import logging
import shutil
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import regex

from pixelrag.corpus.corpus import Corpus, PageSet
from pixelrag.corpus.pages import PASSAGE, PageName
from pixelrag.corpus.segmentation import fold
from pixelrag.engine.estimates import UnknownSizeError
from pixelrag.engine.inputs import Input, file_checksums
from pixelrag.engine.keys import digest
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.tables import write_rows
from pixelrag.qa.questions.files import Question, read_questions
from pixelrag.retrieval.ranking import Queries
from pixelrag.types import Content, UserError, open_picture

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

QUESTIONS = "questions.parquet"
EDITABLE = "questions.jsonl"
"""Beside it, where a model wrote them."""
MOST_UNMATCHED = 0.2
LONGEST_QUESTION = 100_000
"""In characters, with its options and answers. A far longer one would abort the process in a tokenizer."""
LABELS = ("page_grades", "columns")
"""The fields of a question that only its scores and their breakdown depend on."""
SEPARATING = regex.compile(r"[\p{P}\s]+")


def fingerprint(question: str, image_checksum: str | None = None) -> str:
    """The same for questions that differ only in letter case, punctuation, spacing or Unicode form."""
    return digest([SEPARATING.sub(" ", fold(question)).strip(), image_checksum])


def why_too_long(*texts: str) -> str | None:
    length = sum(map(len, texts))
    return f"it has {length:,} characters, and the limit is {LONGEST_QUESTION:,}" if length > LONGEST_QUESTION else None


class QuestionInput(Input):
    @property
    @abstractmethod
    def fingerprints(self) -> frozenset[str]: ...


@dataclass(frozen=True, eq=False)
class QuestionFile(QuestionInput):
    path: Path
    cache: Path
    setting: str = "questions.path"

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def questions(self) -> list[Question]:
        return read_questions(self.path)

    def image_path(self, name: str) -> Path:
        """Relative to the file, which may have been written on a system with other slashes or Unicode forms."""
        forms = (name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD")))
        return next(filter(Path.is_file, (self.path.parent / form for form in forms)), self.path.parent / name)

    @cached_property
    def image_checksums(self) -> dict[str, str]:
        paths = {question.image: self.image_path(question.image) for question in self.questions if question.image}
        for name, path in paths.items():
            if not path.is_file():
                raise UserError(f"{self.path} names the image {name}, but {path} does not exist.")
        checksums = file_checksums(self.path, paths.values(), self.cache)
        return {name: checksums[path] for name, path in paths.items()}

    def fingerprint(self, question: Question) -> str:
        return fingerprint(question.question, question.image and self.image_checksums[question.image])

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        return frozenset(map(self.fingerprint, self.questions))

    @cached_property
    def _identity(self) -> str | None:
        """Of the questions rather than the bytes, so that saving the file another way rebuilds nothing."""
        if not self.path.is_file():
            return None
        asked = [{name: value for name, value in vars(item).items() if name not in LABELS} for item in self.questions]
        return digest([asked, self.image_checksums])

    @cached_property
    def labels_identity(self) -> str:
        """Apart from its identity, so that a new column trains nothing again."""
        labels = [[item.page_grades, list(item.columns.items())] for item in self.questions]
        return digest([labels, sorted(self.judged)])

    @property
    def judged(self) -> dict[str, str]:
        """The pages that its judgements name by id, relevant or not, each with the file and row of the first."""
        return {}

    @property
    def expected_count(self) -> int:
        if self.identity() is None:
            raise UnknownSizeError(f"the questions of {self}, which are not here")
        return len(self.questions)

    @property
    def skipped(self) -> dict[str, int]:
        """How many rows were left out, by reason."""
        return {}

    def identity(self) -> str | None:
        return self._identity

    def obtain(self) -> None:
        if (self.path / "qrels").is_dir():
            raise UserError(f"{self.setting}: {self.path} is a folder in BEIR's layout, which benchmark=beir reads.")
        problem = "is not a file" if self.path.exists() else "does not exist"
        raise UserError(
            f"{self.setting}: {self.path} {problem}. Point it at a JSON Lines, JSON, CSV, Excel or Parquet file."
        )


@dataclass(frozen=True)
class GoldQuestion(Question):
    """A row of `questions.parquet`. Its `image` is a file in the artefact."""

    page_ids: list[str]
    """The gold pages that the corpus has."""
    absent: int = 0
    """How many it lacks."""
    grades: list[int] = field(default_factory=list, kw_only=True)
    """Of each page in `relevant`. Empty if all are 1."""
    own_page: str | None = field(default=None, kw_only=True)
    """The passage that is this question itself, as in ArguAna. It counts as no hit."""

    @property
    def relevant(self) -> list[str]:
        """With a stand-in for each absent page, which no ranking finds."""
        return [*self.page_ids, *(f"absent-{number}" for number in range(self.absent))]

    @property
    def relevance(self) -> dict[str, int]:
        """The grade of each page in `relevant`."""
        relevant = self.relevant
        return dict(zip(relevant, self.grades or [1] * len(relevant), strict=True))


@dataclass(frozen=True)
class _StoredQuestion(GoldQuestion):
    columns: str = field(kw_only=True)  # type: ignore[assignment]
    """As JSON, since few tools read Parquet's maps."""


def write_questions(folder: Path, questions: Iterable[GoldQuestion]) -> None:
    rows: Iterable[dict[str, Any]] = (vars(item) | {"columns": json.dumps(item.columns)} for item in questions)
    write_rows(folder / QUESTIONS, _StoredQuestion, (_StoredQuestion(**row) for row in rows))


class Questions(Queries):
    """Its artefact holds `questions.parquet`."""

    name = "questions"

    @property
    @abstractmethod
    def examples(self) -> Sequence[Question]:
        """As far as they are known before the stage is built, for checks."""

    def notes(self, context: Context) -> list[str]:
        """On where they came from."""
        return []

    def load(self, context: Context) -> list[GoldQuestion]:
        """Format 1 has neither grades nor columns."""
        import pyarrow.parquet as pq

        with pq.ParquetFile(context.folder(self) / QUESTIONS) as table:
            rows = table.read(use_threads=False).to_pylist()
        return [GoldQuestion(**row | {"columns": json.loads(row.get("columns", "{}"))}) for row in rows]

    def queries(self, context: Context, *, images: bool) -> Iterator[tuple[str, Content]]:
        for question in self.load(context):
            yield question.id, Content(question.question, self.image(context, question) if images else None)

    def asked(self, context: Context, question: GoldQuestion) -> Content:
        """As a reader gets it. A search gets no options."""
        return Content(question.with_options, self.image(context, question))

    def image(self, context: Context, question: GoldQuestion) -> "Image | None":
        return open_picture(context.folder(self) / question.image) if question.image else None


@dataclass(frozen=True, eq=False)
class FileQuestions(Questions):
    version = 5
    unlogged_counts = ("gold_pages",)

    file: QuestionFile
    corpus: PageSet
    allow_unmatched: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return str(self.file)

    def keyed_values(self) -> dict[str, Any]:
        return super().keyed_values() | {"labels": self.file.identity() and self.file.labels_identity}

    @property
    def examples(self) -> Sequence[Question]:
        return self.file.questions

    @property
    def most(self) -> int:
        return self.file.expected_count

    def notes(self, context: Context) -> list[str]:
        return [
            *(f"{count} rows of the benchmark were left out: {why}." for why, count in self.file.skipped.items()),
            *(
                f"{failure['what']} failed, and is left out for every system: {failure['reason']}."
                for failure in context.manifest(self).failures
            ),
        ]

    @cached_property
    def _located(self) -> dict[str, list[PageName]]:
        return self.corpus.locate({name for question in self.examples for name in question.pages} | {*self.file.judged})

    def _matching(self) -> Outcome:
        """A page counts once for each question that names it, as it does in recall."""
        names = [name for question in self.examples for name in question.pages]
        absent = [name for name in names if name not in self._located]
        counts = Counter(gold_pages=len(names), unmatched=len(absent))
        unknown = [[name, place] for name, place in self.file.judged.items() if name not in self._located]
        details = {"absent_pages": sorted(set(absent))}
        return Outcome(counts, details=details | ({"unknown_ids": [len(unknown), *unknown[0]]} if unknown else {}))

    def check(self, context: Context) -> None:
        if not self.allow_unmatched:
            self.accept(self._matching())
        if not any(question.pages for question in self.examples) and (column := self._column_of_pages()):
            log.warning(
                "%s has no column `page`, so there will be no recall. If `%s` names the gold pages, rename it.",
                self.file,
                column,
            )

    def _column_of_pages(self) -> str | None:
        """One of the user's own whose first values all name pages. It may be mere provenance, so it is not taken."""
        cells: dict[str, set[str]] = {}
        for question in self.examples[:20]:
            for column, value in question.columns.items():
                cells.setdefault(column, set()).add(value)
        found = self.corpus.locate(set().union(*cells.values())) if cells else {}
        return next((column for column, values in cells.items() if values <= found.keys()), None)

    def accept(self, outcome: Outcome) -> None:
        if "unknown_ids" in outcome.details and not self.allow_unmatched:
            count, name, place = outcome.details["unknown_ids"]
            others = f", nor are {count - 1:,} more of its ids" if count > 1 else ""
            raise UserError(
                f"{place} names the passage {name[:80]!r}, which is not in {self.corpus}{others}. If the corpus is "
                "meant to lack some, set questions.allow_unmatched=true, and the relevant ones count as missed."
            )
        total, unmatched = outcome.counts["gold_pages"], outcome.counts["unmatched"]
        if unmatched > MOST_UNMATCHED * total and not self.allow_unmatched:
            examples = ", ".join(map(repr, outcome.details["absent_pages"][:3]))
            problem = (
                f"None of the pages that {self.file} names, such as {examples}, is in {self.corpus}"
                if unmatched == total
                else f"{unmatched} of the {total} gold pages in {self.file} match nothing in {self.corpus}: {examples}"
            )
            raise UserError(
                f"{problem}. `page` must be a path under the corpus, a title or a URL. If the corpus is meant to lack "
                "them, set questions.allow_unmatched=true, and they count as missed."
            )

    def build(self, job: Job) -> Outcome:
        located, outcome = self._located, self._matching()
        rows, has_qrels = [], bool(self.file.judged)
        for question in self.examples:
            if reason := why_too_long(question.question, *question.options, *question.answers):
                outcome.fail(f"question {question.id}", reason, transient=False)
                continue
            present, absent = dict[str, int](), []
            for name, grade in question.graded_pages:
                absent += [] if name in located else [grade]
                present |= {page.id: max(grade, present.get(page.id, 0)) for page in located.get(name, [])}
            image = self._keep_image(question.image, job.output) if question.image else None
            rows.append(
                GoldQuestion(
                    **vars(replace(question, image=image)),
                    page_ids=list(present),
                    absent=len(absent),
                    grades=[*present.values(), *absent] if question.page_grades else [],
                    own_page=self._own_page(question) if has_qrels else None,
                )
            )
        if outcome.failures and not rows:
            raise UserError(f"Every question in {self.file} is too long, such as {self.examples[0].id}: {reason}.")
        write_questions(job.output, rows)
        outcome.counts.update(
            questions=len(rows), gold_absent=sum(bool(row.pages) and not row.page_ids for row in rows)
        )
        return outcome

    def _own_page(self, question: Question) -> str | None:
        """The id alone does not tell, as many sets number both their queries and their passages from 0."""
        if not isinstance(self.corpus, Corpus) or question.id in question.pages:
            return None
        for page, _ in self.corpus.pages_at(question.id).values():
            if page.content.media_type == PASSAGE:
                text = page.content.body.decode()
                if fingerprint(question.question) in map(fingerprint, (text, text.removeprefix(page.title))):
                    return page.id
        return None

    def _keep_image(self, name: str, folder: Path) -> str:
        source = self.file.image_path(name)
        try:
            open_picture(source)
        except OSError as error:
            raise UserError(f"{self.file} names the image {name}, which cannot be read: {error}") from error
        kept = f"{self.file.image_checksums[name]}{source.suffix}"
        shutil.copyfile(source, folder / kept)
        return kept


def sample(questions: Sequence[GoldQuestion], size: int | None, seed: int) -> list[GoldQuestion]:
    """Chosen by a hash of the id: the same for every system, and a larger sample contains a smaller one."""
    chosen = set(sorted((question.id for question in questions), key=lambda name: digest([seed, name]))[:size])
    return [question for question in questions if question.id in chosen]
