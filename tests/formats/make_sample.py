"""Writes a sample store for a new format: `python -m tests.formats.make_sample tests/formats/N`."""

import json
import os
import shutil
import sys
from pathlib import Path

import pixelrag
from pixelrag.cli.main import main
from tests.helpers import block, html, write_files, write_jsonl

SETTINGS = [
    *("models=tiny", "corpus.path=pages", "questions.path=questions.jsonl", "train.questions.path=questions.jsonl"),
    *("tiles.width=200", "tiles.height=128", "index.factory='IVF1,SQ8'", "k=1", "workers=1", "report.evidence_mb=0"),
    *("train.steps=1", "train.negatives=1", "train.validation=0", "train.lora.rank=1", "chunks.dump=dump.xml"),
    "train.allow_overlap=true",
    "systems=[bm25,text_mediawiki,pixel_tuned,hybrid,pixel_zoom,text_late,text_graph]",
]
SUITE = "benchmarks:\n  - {name: doors, corpus: pages, questions: questions.jsonl}\n"
COLOURS = ("red", "green", "blue")

if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    os.chdir(folder)
    pages = {
        f"pages/{name}.html": html(f"<p>This door is {name}.</p>{block(name)}", f"<title>{name}</title>")
        for name in COLOURS
    }
    articles = "".join(
        f"<page><title>{name}</title><ns>0</ns><revision><text>It is {name}.</text></revision></page>"
        for name in COLOURS
    )
    write_files(folder, pages | {"dump.xml": f"<mediawiki>{articles}</mediawiki>", "suite.yaml": SUITE})
    write_jsonl(
        folder / "questions.jsonl",
        [{"question": f"Which door is {name}?", "answer": "door", "page": f"{name}.html"} for name in COLOURS],
    )
    main(["run", "-m", *SETTINGS])
    main(["run", "suite.path=suite.yaml", "store=suite-store", "models=tiny", "systems=[bm25]", "reader=none"])

    write_files(folder, {"added.md": "This gate is yellow."})
    with pixelrag.build("pages", models="tiny", systems="bm25", store="collection-store") as collection:
        collection.add("added.md", metadata={"year": 2024})
        collection.remove("green.html")
    Path("added.md").unlink()

    for leftover in [*folder.glob("*store/.*")]:
        if leftover.name != ".collections":
            shutil.rmtree(leftover)
    for file in [*folder.glob("*store/*/*/config.json"), *folder.glob("*store/.collections/*/edits.json")]:
        file.write_text(json.dumps(json.loads(file.read_text().replace(f"{folder}/", ""))) + "\n")
