"""Every metric for every question of a run, so that runs can be compared without their stages."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pixelrag.engine.keys import digest
from pixelrag.engine.store import read_manifest
from pixelrag.evaluation.metrics.costs import costs
from pixelrag.evaluation.metrics.scores import CUTOFFS, cluster_of, rates
from pixelrag.evaluation.metrics.selection import Scoring
from pixelrag.evaluation.question_tables import ANSWERS
from pixelrag.evaluation.records import Records, System
from pixelrag.evaluation.results import RunResults
from pixelrag.retrieval.ranking import HITS

if TYPE_CHECKING:
    from pandas import DataFrame

QUESTION_SCORES = "question_scores.parquet"
QUESTION = ["question_id", "question"]
"""Two question files may use the same ids, so a question is known by its text too."""
LABELS = ["system", *QUESTION, "cluster"]
COSTS = tuple(costs(None))
"""The other metrics are rates, from 0 to 1."""


def write_question_scores(
    folder: Path, systems: Mapping[str, System], records: Records, scoring: Scoring, more_cutoffs: Iterable[int] = ()
) -> None:
    """A column for each metric that was measured. Its mean over a system's rows is the value in `results.json`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [(name, record) for name in systems for record in records[name]]
    labels = [(name, one.question.id, one.question.question, digest(cluster_of(one))) for name, one in rows]
    columns: dict[str, list[Any]] = {
        name: [rate(one) for _, one in rows] for name, rate in rates(scoring, more_cutoffs).items()
    }
    spent = {name: costs(system.price) for name, system in systems.items()}
    answers = [one.answer if one.score(scoring.grader) is not None else None for _, one in rows]
    for cost in COSTS:
        columns[cost] = [answer and spent[name][cost](answer) for (name, _), answer in zip(rows, answers, strict=True)]
    table = {name: pa.array([row[place] for row in labels], pa.string()) for place, name in enumerate(LABELS)}
    for name, column in columns.items():
        if any(value is not None for value in column):
            table[name] = pa.array([None if value is None else float(value) for value in column], pa.float64())
    pq.write_table(pa.table(table), folder / QUESTION_SCORES)


def read_question_scores(run: Path, system: str | None = None) -> "DataFrame":
    """Where a question does not count, NaN."""
    import pandas as pd

    if (run / QUESTION_SCORES).exists():
        return pd.read_parquet(run / QUESTION_SCORES, filters=[("system", "==", system)] if system else None)
    scores = _of_format_1(run)
    return scores[scores.system == system] if system else scores


def _of_format_1(run: Path) -> "DataFrame":
    """What its other files determine: page recall, accuracy and costs."""
    import pandas as pd

    results, keys = RunResults.read(run), ["system", "question_id"]
    answers, hits = pd.read_parquet(run / ANSWERS), pd.read_parquet(run / HITS)
    judged = [line.split() for line in (run / "trec" / "qrels.txt").read_text().splitlines()]
    gold = pd.DataFrame([(unquote(row[0]), row[2]) for row in judged if int(row[3])], columns=[keys[1], "page_id"])
    best = hits.merge(gold).groupby(keys, as_index=False)["rank"].min()
    # A search that found nothing has no hits, and counts as a miss. One that failed does not count.
    rankers = pd.DataFrame({"system": [name for name, scores in results.systems.items() if scores.n_recall]}, dtype=str)
    failed = answers[answers.error.fillna("").str.startswith(("page:", "search:"))].set_index(keys).index
    searched = rankers.merge(gold[["question_id"]].drop_duplicates(), how="cross").merge(best, how="left")
    searched = searched[~searched.set_index(keys).index.isin(failed)]
    recalls = {f"recall@{k}": (searched["rank"] <= k).astype(float) for k in sorted({*CUTOFFS, results.k})}
    measured = {name for scores in results.systems.values() for name in scores.measured()}
    graded = answers[answers.score.notna()].rename(columns={"score": "accuracy"})
    graded = graded[[*keys, *(name for name in graded if name in measured or name in COSTS)]]
    scores = searched[keys].assign(**recalls).merge(graded, how="outer", on=keys).dropna(axis=1, how="all")
    asked = next((run.parents[1] / "questions").glob(f"{_questions_key(run)}/questions.parquet"), None)
    texts = pd.read_parquet(asked).rename(columns={"id": "question_id"}) if asked else answers
    pages = gold.groupby("question_id").page_id.agg(lambda ids: digest(list(ids)))
    ids = scores.question_id
    text = texts.drop_duplicates("question_id").set_index("question_id").question
    scores = scores.assign(question=ids.map(text).fillna(""), cluster=ids.map(pages).fillna(ids))
    return scores[[*LABELS, *(name for name in scores if name not in LABELS)]]


def _questions_key(run: Path) -> str:
    manifest = read_manifest(run)
    return manifest.settings["questions"].rpartition("/")[2] if manifest else "unknown"


def metrics_of(scores: "DataFrame") -> list[str]:
    return [str(name) for name in scores if name not in LABELS and scores[name].notna().any()]
