import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from passlab.measure.scores import Result, ratio, score


def result(unoptimized, oz, cost, suite="a", checked="verified"):
    return Result("p", "file:///p", suite, (), cost, unoptimized, oz, checked)


def test_known_values():
    scores = score([result(200, 100, 90), result(200, 100, 110), result(60, 50, 40, suite="b")])
    assert scores["R"] == pytest.approx((1.1 * 0.9 * 2) ** (1 / 3))
    assert scores["M"] == pytest.approx((0 + 0.2) / 2)
    assert scores["oz_ratio"] == pytest.approx((100 / 90 * 100 / 110 * 50 / 40) ** (1 / 3))


def test_matching_an_oz_that_gains_nothing_scores_as_oz():
    assert score([result(26, 26, 26)])["R"] == 1
    assert ratio(26, 26, 23) == 3
    assert ratio(26, 26, 27) < 1


counts = st.integers(0, 30)


@given(st.lists(st.tuples(counts, counts, counts), min_size=1, max_size=5))
def test_scores_are_always_finite_and_r_is_positive(triples):
    scores = score([result(*triple) for triple in triples])
    assert all(map(math.isfinite, scores.values()))
    assert scores["R"] > 0


@given(counts, counts, counts)
def test_a_lower_cost_never_scores_less(unoptimized, oz, cost):
    assert ratio(unoptimized, oz, cost) >= ratio(unoptimized, oz, cost + 1)


def test_a_failed_program_is_counted():
    scores = score([result(200, 100, 100), result(0, 0, 0, checked="failed")])
    assert scores["failed"] == 1
    assert scores["R"] < 1


def test_a_failed_proposal_counts_as_equal_to_oz():
    failed = Result(cost=212, unoptimized=212, oz=100, checked="failed")
    scores = score([failed])
    assert (scores["M"], scores["oz_ratio"], scores["cost"]) == (0, 1, 100)


def test_a_run_time_is_not_divided_by_noise():
    result = Result(cost=1100, unoptimized=1000, oz=1001, checked="ran", noise=0.05)
    assert result.reward == pytest.approx(-0.4)
    assert Result(cost=1001, unoptimized=1000, oz=1001, checked="ran", noise=0.05).ratio == 1
