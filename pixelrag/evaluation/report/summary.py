"""A run in a few plain lines: who won, by how much, at what cost and how sure, with one worked question."""

from pathlib import Path

from pixelrag.evaluation.question_tables import ANSWERS
from pixelrag.evaluation.report.table import ABSENT, Cell, Table
from pixelrag.evaluation.report.verdict import RANGES, findings
from pixelrag.evaluation.results import RunResults

LONGEST_REPLY = 100


def plain_summary(results: RunResults, folder: Path) -> str:
    """Empty unless two systems were read."""
    read = {name: scores for name, scores in results.systems.items() if scores.accuracy is not None}
    ranked = sorted(
        (name for name in read if name not in results.oracles),
        key=lambda name: (-(read[name].accuracy or 0), read[name].input_tokens or 0),
    )
    if len(ranked) < 2:
        return ""
    found = findings(results).get("accuracy")
    standings = "\n".join([*found.sentences, RANGES] if found else [])
    parts = [_by_kind(results, list(read)), standings, _worked_question(folder, ranked)]
    return "\n\n".join(filter(None, parts))


def _by_kind(results: RunResults, names: list[str]) -> str:
    def right(name: str, kind: str) -> Cell:
        part = results.systems[name].by_evidence.get(kind)
        return Cell(
            ABSENT
            if not part or part.accuracy is None
            else f"{round(part.accuracy * part.n_read, 1):g} of {part.n_read}"
        )

    kinds = list(results.systems[names[0]].by_evidence)
    rows = [[Cell(name), *(right(name, kind) for kind in kinds)] for name in names]
    return Table("", "", ["Right answers", *kinds], rows).formatted() if kinds else ""


def _worked_question(folder: Path, ranked: list[str]) -> str:
    """The first that the leader got right."""
    import pyarrow.parquet as pq

    rows = pq.read_table(folder / ANSWERS).to_pylist()
    chosen = next((row for row in rows if row["system"] == ranked[0] and row["correct"]), None)
    if chosen is None:
        return ""
    replies = {
        row["system"]: row for row in rows if row["question_id"] == chosen["question_id"] and row["correct"] is not None
    }
    width, lines = max(map(len, ranked)), []
    for row in filter(None, map(replies.get, ranked)):
        reply = " ".join(row["answer"].split())[:LONGEST_REPLY]
        lines.append(f"  {row['system']:{width}}  {'right' if row['correct'] else 'wrong'}  {reply}")
    asked = f"One that {ranked[0]} got right: {chosen['question']} ({chosen['accepted'][0]})"
    return "\n".join([asked, *lines])
