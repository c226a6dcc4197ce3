"""Where a config departs from the paper's, so that a cell cannot be compared with the published one."""

import re
from collections.abc import Iterator

from pixelrag.corpus.specs import CutSpec, TileSpec
from pixelrag.engine.stage import keyed
from pixelrag.models.checkpoint import label_of
from pixelrag.pipeline.paper.targets import HELD_OUT, MINI, Cell, measure_of
from pixelrag.pipeline.specs import RunSpec
from pixelrag.pipeline.system import SystemSpec
from pixelrag.training.specs import ReaderRecipeSpec, RecipeSpec
from pixelrag.types import Spec

ENCODER, JUDGE, VERIFIER, INDEX = "Qwen3-VL-Embedding-2B", "gpt-4.1", "gpt-5.1", "IVF4096,Flat"
QUESTIONS = {"nq": 1000, "nq_tables": 1000, "simpleqa": 1000, "mmsearch": 300, "evqa": 749, "livevqa": 6632}
QUESTIONS |= {"monaco": 1315, MINI: 400}
WIKIPEDIA, NEWS = 7_134_778, 667_523
FREE_CHOICES = {"keep", "format", "share_negatives", "mask_duplicates", "learn_temperature", "text_steps"}
"""They change no result, or the paper and its released code differ in them."""
UNOBTAINABLE = {
    "livevqa": "the paper's subset of LiveVQA was not released",
    HELD_OUT: "the paper's 500 questions were not released, and it always showed the gold tile",
}


def is_model(name: str, paper_name: str) -> bool:
    """`Qwen/Qwen3-VL-4B-Instruct` is the paper's `Qwen3-VL-4B`, and a dated snapshot is its model."""
    ending = r"(-instruct|-hf|-\d{4}-\d\d-\d\d)?"
    return bool(re.fullmatch(re.escape(paper_name.partition(" ")[0]) + ending, name.rpartition("/")[2], re.IGNORECASE))


def expected_counts(cell: Cell) -> dict[str, int]:
    """What the paper's data had. These are known only after the run."""
    if cell.data not in QUESTIONS:
        return {}
    corpus = {"tiles": 7426} if cell.data == MINI else {"pages": NEWS if cell.data == "livevqa" else WIKIPEDIA}
    return {"questions": QUESTIONS[cell.data]} | corpus


def differences(cell: Cell, spec: RunSpec, system: SystemSpec, *, verified: bool) -> Iterator[str]:
    """`verified` says whether the paper had a model find the evidence."""
    if cell.data in UNOBTAINABLE:
        yield UNOBTAINABLE[cell.data]
    elif (spec.questions.benchmark or MINI) != cell.data:
        yield f"the questions are not {cell.data}"
    if system.units and not is_model(system.encoder.name, ENCODER):
        yield f"the encoder is {label_of(system.encoder.name)}"
    if system.units and cell.data != MINI and not system.published.index and system.index.factory != INDEX:
        yield f"the index is not {INDEX}"
    if system.units:
        yield from _changed("tiles", spec.tiles, TileSpec) if system.units == "tiles" else ()
        yield from _changed("chunks", spec.chunks, CutSpec) if system.units == "chunks" else ()
    if system.units == "tiles" and spec.tiles.format == "jpeg":
        yield "tiles are lossy"
    if system.tuned and not system.adapter:
        yield from _changed("train", spec.train, RecipeSpec)
    if verified and (spec.causes.method != "model" or not is_model(spec.causes.verifier.model, VERIFIER)):
        yield f"evidence was not verified by {VERIFIER}"
    if "@" not in measure_of(cell):
        yield from _in_reading(cell, spec, system)


def _in_reading(cell: Cell, spec: RunSpec, system: SystemSpec) -> Iterator[str]:
    if not is_model(system.reader.model, cell.reader):
        yield f"the reader is {label_of(system.reader.model)}"
    if system.reader.sample:
        yield "only a sample was read"
    if system.budget.image_tokens and system.shows_images:
        yield "images were fitted to a budget"
    if system.reader.adapter:
        yield "the reader has an adapter"
    if system.tuned_reader:
        yield from _changed("train_reader", spec.train_reader, ReaderRecipeSpec)
    judged = cell.data != "livevqa" and measure_of(cell) != "exact_match" and "tokens" not in cell.metric
    if judged and (spec.grader != "judge" or not is_model(spec.resolved(spec.judge).model, JUDGE)):
        yield f"answers were not judged by {JUDGE}"


def _changed(name: str, section: Spec, paper: type[Spec]) -> Iterator[str]:
    """The specs' defaults are the paper's settings."""
    ours, theirs = keyed(section.narrowed(paper)), keyed(paper())
    if changed := [f"{name}.{key}" for key in theirs if key not in FREE_CHOICES and ours[key] != theirs[key]]:
        yield f"the settings differ in {', '.join(changed)}"
