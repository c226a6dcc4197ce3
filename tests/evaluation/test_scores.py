import numpy as np
import pytest

from pixelrag.corpus.ranking import Hit
from pixelrag.evaluation.intervals import rate_interval
from pixelrag.evaluation.scores import Attempt, summarise
from pixelrag.qa.answer import AnswerRow
from pixelrag.qa.grade import GradeRow
from pixelrag.qa.questions import GoldQuestion


def attempt(gold, found, grade=None, error=None, tokens=100, **flags):
    question = GoldQuestion(found, "?", ["!"], list(gold), None, None, list(gold))
    hits = [Hit(found, rank, f"{page}-0", page, 0) for rank, page in enumerate(found, 1)]
    answer = AnswerRow(found, [], error, None if error else "!", tokens, 60, 5) if grade or error else None
    return Attempt(question, hits, answer, grade and GradeRow(found, *grade), **flags)


def test_a_run_scored_by_hand():
    attempts = [
        attempt("a", "axx", grade=(True, True, 1.0)),
        attempt("b", "xxb", grade=(False, True, 0.5), tokens=400),
        attempt("c", "xxxc", error="timed out"),
        attempt("d", ""),
        attempt("", "xyz", grade=(False, False, 0.0)),
        attempt("f", "yyy", grade=(False, False, 0.0), gold_failed=True),
    ]
    summary = summarise(attempts, [1, 3], "containment")
    del summary["intervals"]
    assert summary == pytest.approx(
        {"n": 6, "failed": 2, "n_recall": 4, "n_read": 3, "recall@1": 1 / 4, "recall@3": 2 / 4}
        | {"accuracy": 2 / 3, "exact_match": 1 / 3, "containment": 2 / 3, "f1": 0.5}
        | {"input_tokens": 200, "text_tokens": 140, "image_tokens": 60, "output_tokens": 5}
    )


def test_independent_questions_get_wilsons_interval():
    assert rate_interval([0] * 10, range(10)) == pytest.approx((0, 0.2775), abs=1e-4)
    assert rate_interval([1] * 500 + [0] * 500, range(1000)) == pytest.approx((0.4691, 0.5309), abs=1e-4)


@pytest.mark.parametrize("concentration", [1, 100])
def test_intervals_cover_the_truth_when_questions_cluster_by_page(concentration):
    generator, truth, covered = np.random.default_rng(0), 0.7, []
    for _ in range(400):
        pages = np.repeat(np.arange(40), generator.integers(1, 12, 40))
        ease = generator.beta(truth * concentration, (1 - truth) * concentration, 40)
        low, high = rate_interval((generator.random(len(pages)) < ease[pages]).tolist(), pages.tolist())
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) <= 0.99
