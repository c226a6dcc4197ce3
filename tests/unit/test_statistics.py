import numpy as np
import pytest

from pixelrag.evaluation.stats.comparisons import compare, holm, paired_tests
from pixelrag.evaluation.stats.intervals import rate_interval


def test_independent_questions_get_wilsons_interval():
    assert rate_interval([0] * 10, range(10)) == pytest.approx((0, 0.2775), abs=1e-4)
    assert rate_interval([1] * 500 + [0] * 500, range(1000)) == pytest.approx((0.4691, 0.5309), abs=1e-4)


def clustered(generator, rates, concentration=1, pages=40):
    """Each system has its own luck with each page."""
    page = np.repeat(np.arange(pages), generator.integers(1, 12, pages))
    ease = [generator.beta(rate * concentration, (1 - rate) * concentration, pages) for rate in rates]
    return [(generator.random(len(page)) < chance[page]).tolist() for chance in ease], page.tolist()


@pytest.mark.parametrize("concentration", [1, 100])
def test_intervals_cover_the_truth_when_questions_cluster_by_page(concentration):
    generator, covered = np.random.default_rng(0), []
    for _ in range(400):
        [values], pages = clustered(generator, [0.7], concentration)
        low, high = rate_interval(values, pages)
        covered.append(low <= 0.7 <= high)
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("pages", [12, 60])
def test_differences_are_covered_and_equal_systems_are_seldom_told_apart(pages, monkeypatch):
    monkeypatch.setattr("pixelrag.evaluation.stats.comparisons.RESAMPLES", 999)
    generator, covered, fooled = np.random.default_rng(0), [], []
    for _ in range(400):
        values, clusters = clustered(generator, [0.7, 0.55, 0.55, 0.55, 0.55], pages=pages)
        [pair] = compare("m", dict(zip("ab", values, strict=False)), clusters)
        covered.append(pair.interval[0] <= (0.15 if pair.better == "a" else -0.15) <= pair.interval[1])
        fooled.append(any(pair.established for pair in compare("m", dict(enumerate(values[1:])), clusters)))
    assert 0.91 <= np.mean(covered) <= 0.98
    assert np.mean(fooled) <= 0.065


def test_a_difference_is_paired_and_needs_more_than_one_page():
    values = {"a": [0] * 10 + [None, 1], "b": [1] * 10 + [0, 1], "none": [None] * 12}
    [pair] = compare("m", values, range(12))
    assert (pair.better, pair.n, pair.difference, pair.established) == ("b", 11, pytest.approx(10 / 11), True)
    assert pair.p == pytest.approx(2 / 2**10, abs=0.0015)
    assert not compare("m", values, [0] * 12)[0].established
    assert holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])


def test_an_interval_lacks_zero_exactly_if_the_lead_is_established(monkeypatch):
    monkeypatch.setattr("pixelrag.evaluation.stats.comparisons.RESAMPLES", 999)
    generator, pairs = np.random.default_rng(0), []
    for _ in range(150):
        values, clusters = clustered(generator, [0.2, 0.5, 0.6, 0.8], 5, int(generator.integers(1, 40)))
        values = np.array(values) * generator.choice([1, 0.01]) + generator.choice([0, np.nan], (4, 1), p=[0.9, 0.1])
        pairs += compare("m", dict(enumerate(values)), clusters)
    assert all((pair.interval[0] > 0) == pair.established for pair in pairs)
    assert all(pair.interval[0] <= pair.difference <= pair.interval[1] for pair in pairs)
    assert sum(pair.established for pair in pairs) > 100 and sum(pair.p < 0.05 <= pair.p_holm for pair in pairs) > 20


@pytest.mark.parametrize(("wins", "losses"), [(0.01, 0.02), (0.03, 0), (0.05, 0.01), (0, 0)])
def test_differences_are_covered_where_systems_seldom_differ(wins, losses, monkeypatch):
    monkeypatch.setattr("pixelrag.evaluation.stats.comparisons.RESAMPLES", 999)
    generator, covered = np.random.default_rng(0), []
    for _ in range(200):
        gap = generator.choice([1, -1, 0], 100, p=[wins, losses, 1 - wins - losses])
        [pair] = compare("m", {"a": gap > 0, "b": gap < 0}, range(100))
        covered.append(pair.interval[0] < (wins - losses) * (1 if pair.better == "a" else -1) < pair.interval[1])
    assert np.mean(covered) >= 0.91


def test_strata_weigh_the_same_whatever_their_size():
    gap = np.array([-1.0] * 10 + [0.0] * 90 + [np.nan])
    [test] = paired_tests([gap], range(101), ["small"] * 10 + ["large"] * 90 + ["small"])
    assert (test.n, test.difference, test.established) == (100, -0.5, True) and test.interval[1] < 0


@pytest.mark.parametrize(("rates", "established"), [((0.69, 0.70, 0.71), True), ((0.50, 0.62, 0.98), False)])
def test_a_lead_that_rests_on_a_lucky_seed_is_not_established(rates, established):
    luck = np.random.default_rng(0).permutation(1000) / 1000
    values = {"tuned": [luck < rate for rate in rates], "base": luck < 0.5}
    [pair] = compare("m", values, range(1000))
    assert (pair.better, pair.difference) == ("tuned", pytest.approx(0.2))
    assert pair.established == (pair.p_holm < 0.05) == (pair.interval[0] > 0) == established


def test_equal_recipes_are_seldom_told_apart_when_seeds_differ_much(monkeypatch):
    monkeypatch.setattr("pixelrag.evaluation.stats.comparisons.RESAMPLES", 199)
    generator = np.random.default_rng(0)
    draws = (generator.random((2, 3, 500)) < generator.normal(0.5, 0.08, (2, 3, 1)) for _ in range(200))
    assert np.mean([compare("m", {"a": a, "b": b}, range(500))[0].established for a, b in draws]) <= 0.1
