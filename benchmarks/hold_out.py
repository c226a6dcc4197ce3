"""Splits training questions by page, so that settings can be chosen without looking at a test set.

usage: hold_out.py QUESTIONS.jsonl OUT_FOLDER

Writes OUT_FOLDER/fit.jsonl, OUT_FOLDER/held_out.jsonl, and OUT_FOLDER/experiment/held_out.yaml, which limits the
searched corpus to the held-out pages.
"""

import glob
import json
import sys
import zlib
from pathlib import Path

ONE_IN = 4


def main(questions: Path, out: Path) -> None:
    rows = [json.loads(line) for line in questions.read_text(encoding="utf-8").splitlines()]
    held = {row["page"] for row in rows if zlib.crc32(row["page"].encode()) % ONE_IN == 0}
    (out / "experiment").mkdir(parents=True, exist_ok=True)
    for name, is_held in (("fit", False), ("held_out", True)):
        lines = [json.dumps(row) + "\n" for row in rows if (row["page"] in held) == is_held]
        (out / f"{name}.jsonl").write_text("".join(lines))
    experiment = {
        "corpus": {"include": sorted(map(glob.escape, held))},
        "questions": {"path": str(out / "held_out.jsonl")},
        "train": {"corpus": {"path": "${corpus.path}"}, "questions": {"path": str(out / "fit.jsonl")}},
    }
    text = json.dumps(experiment, indent=1, ensure_ascii=False)
    (out / "experiment" / "held_out.yaml").write_text(f"# @package _global_\n{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
