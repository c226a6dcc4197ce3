"""Writing the encyclopedia as two corpora that share no page, each with its question file."""

import json
from pathlib import Path

from pixelrag.demo.article import Inventor, invent_article
from pixelrag.demo.specs import DemoSpec
from pixelrag.demo.topics import TOPICS
from pixelrag.engine.files import written_aside
from pixelrag.templates import render_template


def write_demo(spec: DemoSpec) -> None:
    """Writes `train/`, `test/`, `train.jsonl` and `test.jsonl`, unless they are there."""
    if spec.folder is None or (spec.folder / "train.jsonl").exists():
        return
    chance = Inventor(spec.seed)
    for split, count in (("test", spec.test_pages), ("train", spec.train_pages)):
        lines = []
        for number in range(count):
            article = invent_article(TOPICS[number % len(TOPICS)], chance)
            stem = article.title.replace(" ", "_")
            _write(
                spec.folder / split / f"{stem}.html",
                render_template(__package__, "article.html.jinja", **article.fields),
            )
            for kind, question, answer in article.questions:
                row = {"id": f"{stem}/{kind}", "question": question, "answers": [answer], "page": f"{stem}.html"}
                lines.append(json.dumps(row | {"evidence": kind}) + "\n")
        _write(spec.folder / f"{split}.jsonl", "".join(lines))


def _write(path: Path, text: str) -> None:
    with written_aside(path) as aside:
        aside.write_text(text, encoding="utf-8")
