"""LiveVQA, in its three known layouts."""

import re
from collections.abc import Iterator
from pathlib import Path

from pixelrag.qa.benchmarks.origin import Origin, Row
from pixelrag.qa.benchmarks.output import Output, converted
from pixelrag.types import UserError

OUTLETS = re.compile(r"(cnn|bbc|ap|apnews|associated press)(?![a-z])", re.IGNORECASE)  # then comes the desk: BBC Sport
PHOTO_TYPES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
LEVELS = ("level1_qa", "level2_qa")


def _photo_folder(rows: Path, images: Path | None) -> Path:
    return images or (rows if rows.is_dir() else rows.parent)


def _photos(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.suffix.lower() in PHOTO_TYPES)
    return sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))


def photo_listing(rows: Path, images: Path | None) -> list[tuple[str, int]]:
    return [(file.name, file.stat().st_size) for file in _photos(_photo_folder(rows, images))]


def livevqa(origin: Origin, out: Output) -> Iterator[Row]:
    """The paper's outlets only. The public rows name no article, so they give no recall."""
    root = _photo_folder(origin.path(), origin.images)
    photos: dict[str, list[Path]] = {}
    for file in _photos(root):
        photos.setdefault(file.name, []).append(file)

    def question(row: Row, name: str | None) -> Row:
        letter = row["ground_truth"] if "ground_truth" in row else row["Ground_Truth"]
        asked = {"id": name, "question": row["question"], "options": list(row["options"]), "answers": [letter]}
        return asked | {"page": row.get("corpus_url"), "image": row["img_path"]}

    def convert(row: Row) -> list[Row] | None:
        if not OUTLETS.match(row["source"]):
            return None
        if LEVELS[0] not in row:
            return [question(row, None)]
        return [question(row | row[level], f"{row['id']}-{level}") for level in LEVELS if row.get(level)]

    for row in (row for rows in converted(origin.rows(), convert) for row in rows):
        named = photos.get(Path(row["image"]).name, [])
        found = (
            named if len(named) < 2 else [file for file in named if file.match("/".join(Path(row["image"]).parts[-2:]))]
        )
        if len(named) > 1 and len(found) != 1:
            raise UserError(f"{root} has several photos that could be {row['image']}. Narrow it with questions.images.")
        if found:
            yield row | {"image": out.picture(found[0].read_bytes())}
        else:
            out.skipped[f"its photo is not under {root.name}"] += 1
