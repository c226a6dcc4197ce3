"""BEIR's layout, which ViDoRe and VisRAG use too: a corpus, queries, and graded judgements."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from pixelrag.corpus.sources import beir_tables
from pixelrag.corpus.sources.beir_tables import identifier, in_one_format, lacking, place, table_files
from pixelrag.engine.inputs import Input
from pixelrag.qa.benchmarks.base import JUDGED, LEFT_OUT, Row
from pixelrag.qa.benchmarks.hosted import SPLIT, HostedBenchmark, LocalCopy
from pixelrag.qa.benchmarks.qrels import QRELS_SUFFIXES, Judgement, read_qrels
from pixelrag.qa.questions.records import json_values
from pixelrag.types import UserError

log = logging.getLogger(__name__)

ID_FIELDS = ("_id", "query_id", "id", "qid")
TEXT_FIELDS = ("text", "query", "question")
ANSWER_FIELDS = ("answers", "answer")
LAYOUT = "corpus.jsonl, queries.jsonl and qrels/test.tsv"


class Beir(HostedBenchmark):
    """The queries that one split judges. Its corpus is read in place, as `corpus.path` would be."""

    split: str = ""
    """The judgements to use, such as `dev`. By default `test`, or the only ones."""
    qrels_repository: str = ""
    """A data set on the hub that has the judgements, where `repository` lacks them."""

    def inputs(self) -> Sequence[Input]:
        return [LocalCopy(self.path, self.cache, _read_files)] if self.path else []

    def page_folder(self, *, download: bool) -> Path | None:
        return self.location if self.path or download else None

    def rows(self) -> Iterator[Row]:
        if not (self.path or self.repository):
            raise UserError(
                f"Set questions.path to a folder with {LAYOUT}, or presets.benchmark.beir.repository to a data set on "
                "the hub."
            )
        if not (files := in_one_format(table_files(self.location, "queries"))):
            raise UserError(f"{self.location} has no queries.jsonl. Give the folder that has {LAYOUT}.")
        judged, is_only_split = self._judgements()
        queries, unjudged = _queries(files, judged)
        if unknown := [name for name in judged if name not in queries]:
            first = next(iter(judged[unknown[0]].values()))
            raise UserError(f"{first.place} names the query {unknown[0][:80]!r}, which is not in {files[0]}.")
        unanswered = [name for name, row in queries.items() if not row["answers"]]
        if 0 < len(unanswered) < len(queries):
            log.warning(
                "The query %s has no answer, so no answers are used and retrieval alone is scored.", unanswered[0]
            )
        yield from [{LEFT_OUT: "the qrels do not judge it"}] * (unjudged if is_only_split else 0)
        for name, row in queries.items():
            grades = {page: judgement.grade for page, judgement in judged[name].items() if judgement.grade > 0}
            places = {JUDGED: {page: _place(judgement) for page, judgement in judged[name].items()}}
            if unanswered and not grades:
                yield places | {LEFT_OUT: "no passage is relevant to it"}
            else:
                gold = {"page": list(grades), "page_grades": list(grades.values())}
                yield row | gold | places | ({"answers": None, "options": None} if unanswered else {})

    def _judgements(self) -> tuple[dict[str, dict[str, Judgement]], bool]:
        """Those of the split, and whether there is no other."""
        if self.qrels_repository and not self.path:
            root = self.snapshot(self.qrels_repository)
            files = sorted(file for file in root.iterdir() if file.suffix in QRELS_SUFFIXES)
        else:
            root, files = self.location, _qrels_files(self.location)
        splits: dict[str, list[Path]] = {}
        for file in files:
            stem = file.name.lower().partition(".")[0]
            splits.setdefault(found[1] if (found := SPLIT.match(stem)) and "-0" in stem else stem, []).append(file)
        if not splits:
            raise UserError(f"{root} has no qrels/test.tsv. Give the folder that has {LAYOUT}.")
        wanted = self.split.lower() or (next(iter(splits)) if len(splits) == 1 else "test")
        if wanted not in splits:
            raise UserError(
                f"{root} has no qrels for the split {wanted}. Set presets.benchmark.beir.split to one of: "
                f"{', '.join(splits)}."
            )
        chosen = in_one_format(splits[wanted])
        log.info("The judgements are those of %s", chosen[0])
        return read_qrels(chosen), len(splits) == 1


def _read_files(root: Path) -> list[Path]:
    return [*table_files(root, "queries"), *_qrels_files(root)]


def _place(judgement: Judgement) -> str:
    """Without the folder, as the converted questions also serve a copy of it."""
    return place(Path(judgement.file.parent.name, judgement.file.name), judgement.row)


def _qrels_files(root: Path) -> list[Path]:
    """The hub puts the tables of a data set's default config in `data`."""
    return table_files(root, "qrels", QRELS_SUFFIXES) or table_files(root, "data", (".parquet",))


def _queries(files: list[Path], judged: dict[str, dict[str, Judgement]]) -> tuple[dict[str, Row], int]:
    """Those that are judged, as rows of a question file, and how many others there are."""
    queries, others = dict[str, Row](), 0
    for file in files:
        for number, row in _rows(file):
            if (name := identifier(row, ID_FIELDS, file, number)) not in judged:
                others += 1
                continue
            text = next((row[field] for field in TEXT_FIELDS if row.get(field) is not None), None)
            if not isinstance(text, str) or not text.strip():
                raise lacking(row, "text", file, number)
            own = {**row["metadata"], **row} if isinstance(row.get("metadata"), dict) else row
            used = (*ID_FIELDS, *TEXT_FIELDS, *ANSWER_FIELDS, "options", "metadata")
            question = {
                "id": name,
                "question": text,
                "answers": next((own[field] for field in ANSWER_FIELDS if own.get(field) not in (None, "")), None),
                "options": row.get("options"),
                "metadata": {field: value for field, value in own.items() if field not in used},
            }
            if queries.setdefault(name, question) != question:
                raise UserError(f"{place(file, number)} repeats the id {name[:80]!r}. Ids must differ.")
    return queries, others


def _rows(file: Path) -> Iterator[tuple[int, beir_tables.Row]]:
    """Queries are few, and often written by hand, so they may be saved in any way that a question file may."""
    if file.suffix.lower() != ".jsonl":
        yield from beir_tables.table_rows(file)
        return
    try:
        for line, value in json_values(file):
            yield line, beir_tables.named_fields(value, file, line)
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None
