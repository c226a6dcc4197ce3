"""LiveVQA, in its three known layouts."""

import re
from collections.abc import Iterator
from pathlib import Path

from pixelrag.qa.benchmarks.origin import Origin, Row
from pixelrag.qa.benchmarks.output import Output, converted

OUTLETS = re.compile(r"(cnn|bbc|ap|apnews|associated press)(?![a-z])", re.IGNORECASE)  # then comes the desk: BBC Sport
LEVELS = ("level1_qa", "level2_qa")


def livevqa(origin: Origin, out: Output) -> Iterator[Row]:
    """The paper's outlets only. The public rows name no article, so they give no recall."""
    path = origin.path()
    root = origin.images or (path if path.is_dir() else path.parent)
    photos = {file.name: file for file in root.rglob("*")}

    def question(row: Row, name: str | None) -> Row:
        letter = row["ground_truth"] if "ground_truth" in row else row["Ground_Truth"]
        asked = {"id": name, "question": row["question"], "options": list(row["options"]), "answers": [letter]}
        return asked | {"page": row.get("corpus_url"), "image": Path(row["img_path"]).name}

    def convert(row: Row) -> list[Row] | None:
        if not OUTLETS.match(row["source"]):
            return None
        if LEVELS[0] not in row:
            return [question(row, None)]
        return [question(row | row[level], f"{row['id']}-{level}") for level in LEVELS if row.get(level)]

    for row in (row for rows in converted(origin.rows(), convert) for row in rows):
        if row["image"] in photos:
            yield row | {"image": out.picture(photos[row["image"]].read_bytes())}
        else:
            out.skipped[f"its photo is not under {root.name}"] += 1
