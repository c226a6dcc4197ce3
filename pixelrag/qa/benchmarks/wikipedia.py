"""Benchmarks whose questions are answered by Wikipedia or the web."""

import ast
import csv
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.error import HTTPError

from pixelrag.qa.benchmarks.origin import Origin, Row
from pixelrag.qa.benchmarks.output import Output, converted
from pixelrag.types import UserError

LANDMARK_URLS = "https://s3.amazonaws.com/google-landmark/metadata/train.csv"
GONE = (400, 404, 410)
EVQA_BAD_IMAGE = "160a34689b4542f2"
EVQA_BAD_IDS = ("e87957e51e4606ab56d5f475e80fc353", "62e1cbe1009909d6ff448063c6308719")


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def nq(origin: Origin, out: Output) -> Iterator[Row]:
    """The hub's rows, the original release's, or NQ-open's, which name no page."""

    def spanned(row: Row, span: Row) -> str:
        """By tokens, since byte offsets drift in copies whose HTML has been encoded again."""
        tokens = row["document_tokens"][span["start_token"] : span["end_token"]]
        return " ".join(token["token"] for token in tokens if not token["html_token"])

    def convert(row: Row) -> Row | None:
        if "answer" in row:
            return {"question": row["question"], "answers": row["answer"]}
        if "question_text" in row:
            name, question, url = row["example_id"], row["question_text"], row["document_url"]
            given = [[spanned(row, span) for span in own["short_answers"]] for own in row["annotations"]]
        else:
            name, question, url = row["id"], row["question"]["text"], row["document"]["url"]
            given = [answers["text"] for answers in row["annotations"]["short_answers"]]
        if sum(map(bool, given)) < 2:
            return None
        answers = sorted({text.strip() for own in given for text in own})
        return {"id": str(name), "question": question, "answers": answers, "page": url}

    return converted(origin.rows("default"), convert)


def nq_tables(origin: Origin, out: Output) -> Iterator[Row]:
    def convert(row: Row) -> Row | None:
        question, page = row["questions"][0], row["table"]["documentUrl"]
        answers = question.get("answer", {}).get("answerTexts")
        return (
            {"id": row["id"], "question": question["originalText"], "answers": answers, "page": page}
            if answers
            else None
        )

    return converted(origin.rows(), convert)


def simpleqa(origin: Origin, out: Output) -> Iterator[Row]:
    def convert(row: Row) -> Row | None:
        glued = ast.literal_eval(row["metadata"])["urls"]
        urls = (
            url.strip().rstrip(",'\"").partition("#")[0] for text in glued for url in re.split(r"(?=https?://)", text)
        )
        page = next((url for url in urls if "en.wikipedia.org/wiki/" in url and "/Category:" not in url), None)
        return (
            {"id": _md5(row["problem"]), "question": row["problem"], "answers": [row["answer"]], "page": page}
            if page
            else None
        )

    return converted(origin.rows(), convert)


def mmsearch(origin: Origin, out: Output) -> Iterator[Row]:
    def convert(row: Row) -> Row:
        question = {"id": row["sample_id"], "question": row["query"], "answers": [row["gt_answer"]]}
        return question | {"image": row["query_image"] and out.picture(row["query_image"]["bytes"])}

    return converted(origin.rows("end2end"), convert)


def monaco(origin: Origin, out: Output) -> Iterator[Row]:
    def flatten(value: object) -> str:
        return ", ".join(map(flatten, value)) if isinstance(value, list) else str(value)

    def convert(row: Row) -> Row:
        return {"id": row["ex_num"], "question": row["question"], "answers": [flatten(row["validated_answer"])]}

    return converted(origin.rows(), convert)


def evqa(origin: Origin, out: Output) -> Iterator[Row]:
    """Encyclopedic VQA's automatic questions about landmarks, each with the first of its photos that can be had."""

    def convert(row: Row) -> Row | None:
        name = _md5(f"{row['question']}|{row['wikipedia_url']}|{row['row']}")
        photos = row["dataset_image_ids"].split("|")
        wanted = (row["dataset_name"], row["question_type"]) == ("landmarks", "automatic")
        if not wanted or name in EVQA_BAD_IDS or photos == [EVQA_BAD_IMAGE]:
            return None
        question = {"id": name, "question": row["question"], "answers": row["answer"].split("|")}
        return question | {"page": row["wikipedia_url"], "image": photos}

    rows = list(converted((row | {"row": number} for number, row in enumerate(origin.rows())), convert))
    if origin.local and not origin.images:
        raise UserError("A local copy of evqa needs questions.images: Google Landmarks v2, as train/a/b/c/abc….jpg.")
    urls = {} if origin.images else _landmark_urls(origin, {photo for row in rows for photo in row["image"]})
    for row in rows:
        if picture := next(filter(None, (_landmark(origin, out, photo, urls) for photo in row["image"])), None):
            yield row | {"image": picture}
        else:
            out.skipped["no photo could be had"] += 1


def _landmark_urls(origin: Origin, wanted: set[str]) -> dict[str, str]:
    with origin.download(LANDMARK_URLS).open(newline="", encoding="utf-8") as file:
        return {row["id"]: row["url"] for row in csv.DictReader(file) if row["id"] in wanted}


def _landmark(origin: Origin, out: Output, photo: str, urls: dict[str, str]) -> str | None:
    from PIL import UnidentifiedImageError
    from PIL.Image import DecompressionBombError

    try:
        if origin.images:
            paths = (Path(origin.images, part, *photo[:3], f"{photo}.jpg") for part in ("train", "index", "test"))
            path = next(filter(Path.is_file, paths), None)
        else:
            path = origin.download(urls[photo]) if urls.get(photo, "").startswith("http") else None
        return out.picture(path.read_bytes()) if path else None
    except HTTPError as error:
        if error.code not in GONE:  # a passing failure must not shrink the benchmark for good
            raise
    except (UnidentifiedImageError, DecompressionBombError):
        pass
    return None
