"""Benchmarks over a set of documents of their own."""

import ast
from collections.abc import Iterator

from pixelrag.qa.benchmarks.origin import Origin, Row
from pixelrag.qa.benchmarks.output import Output, converted


def beir(origin: Origin, out: Output) -> Iterator[Row]:
    """VisRAG's and ViDoRe's layout: page images, queries, and which pages answer each."""

    def page(row: Row) -> tuple[str, str]:
        return str(row["corpus-id"]), out.page(row["corpus-id"], row["image"]["bytes"])

    def judgement(row: Row) -> tuple[str, str] | None:
        name = str(row["corpus-id"])
        return (str(row["query-id"]), pages.get(name, name)) if row["score"] > 0 else None

    def question(row: Row) -> Row:
        name = str(row["query-id"])
        labels = {"answers": row.get("answer"), "options": row.get("options"), "page": gold.get(name)}
        return {"id": name, "question": row["query"], **labels}

    pages = dict(converted(origin.rows("corpus", required=True), page))
    gold: dict[str, list[str]] = {}
    for name, relevant in converted(origin.rows("qrels", required=True), judgement):
        gold.setdefault(name, []).append(relevant)
    return converted(origin.rows("queries", required=True), question)


def chartqa(origin: Origin, out: Output) -> Iterator[Row]:
    """ChartQA's own file. The corpus is its `png` folder."""
    return converted(
        origin.rows(), lambda row: {"question": row["query"], "answers": [row["label"]], "page": row["imgname"]}
    )


def mmlongbench(origin: Origin, out: Output) -> Iterator[Row]:
    """MMLongBench-Doc's questions that have evidence pages. The corpus is its `documents` folder."""

    def convert(row: Row) -> Row | None:
        pages = [f"{row['doc_id']}#page={number}" for number in ast.literal_eval(row["evidence_pages"])]
        kinds = ast.literal_eval(row["evidence_sources"])
        answer = (
            ", ".join(map(str, ast.literal_eval(row["answer"]))) if row["answer_format"] == "List" else row["answer"]
        )
        if not pages or answer == "Not answerable":
            return None
        evidence = kinds[0] if len(kinds) == 1 else "Several" if kinds else None
        return {"question": row["question"], "answers": [answer], "page": pages, "evidence": evidence}

    return converted(origin.rows(), convert)
