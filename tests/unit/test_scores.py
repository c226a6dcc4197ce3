from statistics import fmean

import numpy as np
import pytest
import pytrec_eval

from pixelrag.engine.catalogue import named
from pixelrag.evaluation.metrics.ragas_scores import RagasRow
from pixelrag.evaluation.metrics.scores import summarise
from pixelrag.evaluation.metrics.selection import metric_choices
from pixelrag.evaluation.question_scores import LABELS
from pixelrag.evaluation.question_tables import write_trec
from pixelrag.evaluation.stats.seeds import Repeat, across_seeds
from pixelrag.models.specs import Price
from pixelrag.retrieval.embedding.vectors import StoredVectors
from pixelrag.retrieval.indexes.exact import scan
from pixelrag.types import UserError
from tests.evaluation.builders import SCORING, record, system_scores


def test_a_run_whose_scores_were_worked_out_on_paper():
    records = [
        record("1", "a", "a0 x0 x1", "Ada Voss", ["a0"]),
        record("2", "b", "x0 x1 b0 b1", "It was Ada Voss.", ["b1"], tokens=400),
        record("3", "c", "x0 y0 z0 c0", error="timed out", holding=["c0"]),
        record("4", "d", "", "Ada", []),
        record("5", "", "x0", "Nobody"),
        record("6", "f", "f0", "Ada Voss", gold_failed=True),
        record("7", "g", None, search_error="down"),
        record("8", "h", "h0", "Eve", ["h0"], absent=1),
        record("9", "i", "i0 x0 y0 i1", "Eve", ["i1"]),
        record("10", "j", "j0", "Ada Voss", judge_error="junk"),
    ]
    summary = summarise(records, SCORING, Price(model="m", input=2, output=10)).model_dump()
    assert summary.pop("failures") == {"page": 1, "search": 1, "reader": 1, "judge": 1, "evidence": 0, "ragas": 0}
    assert summary.pop("causes") == {"lost": 1, "ranked_low": 1, "misread": 1, "untraced": 1}
    intervals, counts = summary.pop("intervals"), summary.pop("n_by_rate")
    assert (counts["ndcg@10"], counts["evidence_recall@3"], counts["f1"]) == (7, 6, 6)
    ndcg = (1 + 0.63093 + 0.43068 + 0 + 1 / 1.63093 + 1 + 1) / 7
    rates = (
        {"recall@1": 4 / 7, "recall@3": 5 / 7, "recall@10": 6 / 7, "set_recall@10": 5.5 / 7}
        | {"all_recall@1": 3 / 7, "all_recall@3": 4 / 7, "all_recall@8": 5 / 7, "all_recall@10": 5 / 7}
        | {"mrr@10": (4 + 1 / 2 + 1 / 4) / 7, "ndcg@5": ndcg, "ndcg@10": ndcg}
        | {"evidence_recall@1": 2 / 6, "evidence_recall@3": 2 / 6, "evidence_recall@10": 5 / 6}
        | {"accuracy": 2 / 6, "containment": 2 / 6, "exact_match": 1 / 6, "f1": (1 + 2 / 3 + 2 / 3) / 6}
    )
    means = {"input_tokens": 150, "text_tokens": 90, "image_tokens": 60, "output_tokens": 5, "usd": 0.00035}
    assert {name: value for name, value in summary.items() if value is not None} == pytest.approx(
        {"n": 10, "failed": 4, "n_recall": 7, "n_evidence": 6, "n_read": 6, "truncated": 0}
        | rates
        | means
        | {f"{name}_per_correct": 3 * mean for name, mean in means.items()},
        rel=1e-4,
    )
    assert intervals.keys() == rates.keys()


def test_trec_eval_gives_the_same_from_the_exported_files(tmp_path):
    generator, letters = np.random.default_rng(0), list("abcdefghijklmnopqrst")
    records = [
        record(
            f"question {number}",
            "".join(generator.choice(letters, generator.integers(1, 8), replace=False)),
            " ".join(
                f"{page}{unit}" for unit, page in enumerate(generator.choice(letters[: generator.integers(1, 20)], 10))
            ),
            absent=number % 2,
        )
        for number in range(200)
    ]
    write_trec(tmp_path / "trec", {"my system": records})
    with (tmp_path / "trec/qrels.txt").open() as qrels, (tmp_path / "trec/my%20system.run").open() as run:
        judge = pytrec_eval.RelevanceEvaluator(
            pytrec_eval.parse_qrel(qrels), {"recip_rank", "ndcg_cut", "recall", "success"}
        )
        theirs = judge.evaluate(pytrec_eval.parse_run(run))
    ours = summarise(records, SCORING).rates
    names = {"mrr@10": "recip_rank", "ndcg@5": "ndcg_cut_5", "ndcg@10": "ndcg_cut_10", "set_recall@10": "recall_10"}
    for name, measure in (names | {"recall@1": "success_1", "recall@10": "success_10"}).items():
        assert ours[name] == pytest.approx(fmean(scores[measure] for scores in theirs.values())), name


def test_random_vectors_score_at_chance(tmp_path):
    generator, pages = np.random.default_rng(0), [chr(0x100 + number) for number in range(50)]
    np.save(tmp_path / "v.npy", generator.standard_normal((50, 32)).astype(np.float16))
    found = scan(
        StoredVectors(tmp_path, {"v.npy": 50}, 32), generator.standard_normal((3000, 32), np.float32), 10, "cpu"
    )
    records = [record(str(n), pages[n % 50], " ".join(pages[row] for row in rows)) for n, rows in enumerate(found.rows)]
    summary = summarise(records, SCORING)
    for k in (1, 3, 10):
        low, high = summary.intervals[f"recall@{k}"]
        assert low < k / 50 < high < 1.5 * k / 50


def test_a_spread_is_only_over_seeds_whose_artefacts_differ():
    repeats = [
        Repeat(system_scores({"recall@1": 0.1, "accuracy": accuracy}), {"recall@1": "hits", "accuracy": answers})
        for accuracy, answers in ((0.2, "first"), (0.2, "first"), (0.8, "third"))
    ]
    spreads = across_seeds(repeats)
    assert dict(spreads["recall@1"]) == {"mean": 0.1, "sd": None, "seeds": 1}
    assert dict(spreads["accuracy"]) == pytest.approx({"mean": 0.4, "sd": 0.12**0.5, "seeds": 3})


def test_a_question_with_a_failed_gold_page_does_not_count_towards_all_recall():
    records = [record("1", "ab", "a0 b0"), record("2", "cd", "c0 x0", some_gold_failed=True)]
    assert summarise(records, SCORING).rates.items() >= {"recall@1": 1, "all_recall@1": 0, "all_recall@3": 1}.items()


def test_a_failed_gold_page_is_no_score_of_ragas():
    records = [
        record("1", "a", "a0", "Ada Voss", ragas=[RagasRow("1", "context_recall", 1)]),
        record("2", "b", "x0", "Eve", ragas=[RagasRow("2", "context_recall", 0)], gold_failed=True),
    ]
    assert summarise(records, SCORING).rates["context_recall"] == 1


@pytest.mark.parametrize("name", LABELS)
def test_a_metric_cannot_overwrite_a_column_that_identifies_a_question(name):
    with pytest.raises(UserError, match="another meaning"):
        metric_choices({name: named("f1")}, "f1", ["f1"])
