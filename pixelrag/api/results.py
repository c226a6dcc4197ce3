"""A finished run, sweep or reproduction, or a whole store, as a DataFrame."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from pixelrag.api.runs import StoredRun, points_of, runs_in, stored_runs
from pixelrag.engine.files import read_json
from pixelrag.engine.store import Store
from pixelrag.evaluation.evaluate import Evaluate
from pixelrag.evaluation.question_scores import read_question_scores
from pixelrag.evaluation.results import RESULTS, RunResults
from pixelrag.types import UserError

if TYPE_CHECKING:
    from pandas import DataFrame

TableName = Literal["scores", "answers", "hits", "question_scores"]


def load_results(folder: str | os.PathLike[str], table: TableName = "scores") -> "DataFrame":
    """Loads the results in the folder of a run, a sweep, a suite, a reproduction or a whole store, as a DataFrame.

    The table `scores` has a row for each system. The other tables are a run's Parquet files of the same names.

    A sweep or a suite gives the rows of all its finished runs, with the column `run` and a column for each swept
    setting. A suite also has the column `benchmark`. A store gives the rows of all its runs, with a column for each
    setting that any of them changed. A reproduction gives a row for each cell of the paper's table.
    """
    import pandas as pd

    folder = Path(folder).expanduser()
    if table not in get_args(TableName):
        raise UserError(f"There is no table {table}. Choose from: {', '.join(get_args(TableName))}.")
    if not (folder / RESULTS).is_file():
        if (folder / Evaluate.name).is_dir():
            return _of_store(Store(folder.absolute()), table)
        raise UserError(f"{folder} has no {RESULTS}, and is no store with runs. `pixelrag run` prints its folder last.")
    results = read_json(folder / RESULTS)
    if "cells" in results:
        return pd.DataFrame(results["cells"])
    if points_of(results) is None:
        return _table(folder, RunResults.model_validate(results), table)
    frames = [_labelled(run, table, {"run": run.key}, run.point) for run in runs_in(folder)]
    return pd.concat(frames, ignore_index=True)


def score_rows(results: RunResults) -> list[dict[str, Any]]:
    return [
        {"system": name, **scores.numbers(), "resolution": scores.resolution, **scores.interval_ends()}
        for name, scores in results.systems.items()
    ]


def _table(folder: Path, results: RunResults, table: TableName) -> "DataFrame":
    import pandas as pd

    if table == "scores":
        return pd.DataFrame(score_rows(results))
    return read_question_scores(folder) if table == "question_scores" else pd.read_parquet(folder / f"{table}.parquet")


def _of_store(store: Store, table: TableName) -> "DataFrame":
    import pandas as pd

    runs, frames = stored_runs(store), []
    keys = dict.fromkeys(key for run in runs for key in run.changed)
    for run in runs:
        settings = run.settings | run.changed
        frame = _labelled(run, table, run.facts(), {key: settings.get(key) for key in keys})
        frames.append(frame.assign(adapter=[next(iter(run.adapters[name]), None) for name in frame.system]))
    # A column that is None in one run has the type of the others' values.
    return pd.concat(frames, ignore_index=True).infer_objects() if frames else pd.DataFrame(columns=["run", "system"])


def _labelled(run: StoredRun, table: TableName, facts: Mapping[str, Any], settings: Mapping[str, Any]) -> "DataFrame":
    """Lists become tuples, by which pandas can group. A setting gives way to a column of its name, as `title` may."""
    import pandas as pd

    frame = _table(run.folder, run.results, table)
    named = {f"setting.{key}" if key in frame else key: value for key, value in settings.items()}
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in {**facts, **named}.items()}
    labels = pd.DataFrame({key: [value] * len(frame) for key, value in values.items()}, index=frame.index)
    return pd.concat([frame, labels], axis=1)
