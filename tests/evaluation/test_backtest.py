import numpy as np
import pytest

from rulbench.core import Facts
from rulbench.evaluation.backtest import Outcomes

FACTS = Facts("day", 1.0, ("wear",))
# One unit is censored at 3, when 7 are at risk, so each later outcome has the weight 7 / 6.
OUTCOMES = Outcomes(
    np.array([2.0, 3, 4, 9, 20, 20, 20, 20]), np.array([1, 0, 1, 1, 0, 0, 0, 0], bool)
)


def test_score_matches_hand_worked_values():
    risk = np.array([1, 0.5, 0.5, 0.5, 0, 0, 0, 0])
    low = np.array([1.0, 1, 5, 5, 5, 25, 25, 25])
    high = np.array([3, 2, 8, 10, 15, 30, np.inf, np.inf])
    rank = np.array([0.0, 1, 1, 1, 2, 3, 4, 5])
    score = OUTCOMES.score_forecast("m", 5, risk, low, high, rank)
    assert (score.expected_failures, score.observed_failures, score.censored_units) == (2.5, 2, 1)
    assert score.adjusted_failures == pytest.approx(8 * (1 - 7 / 8 * 5 / 6))
    assert score.brier == pytest.approx(2 * 0.25 * 7 / 6 / 8)
    assert (score.urgent_units, score.urgent_failures) == (2, pytest.approx(1 + 1 / 3))
    assert (score.failed_before_interval, score.outlived_interval) == (1, 2)
    assert (score.follow_up, score.coverage) == (20, pytest.approx(1 - 2 * 7 / 6 / 8))


@pytest.mark.parametrize(("within", "expected"), [(5, 5), (100, 20), (None, 10)])
def test_horizon_is_limited_to_follow_up(within, expected):
    assert OUTCOMES.select_horizon(FACTS, within) == expected


def test_forecast_without_intervals_has_no_coverage():
    missing = np.full(8, np.nan)
    score = OUTCOMES.score_forecast("m", 5, missing, missing, missing, np.arange(8.0))
    assert np.isnan([score.coverage, score.expected_failures]).all() and score.urgent_failures == 1


def test_true_distribution_is_calibrated_under_staggered_censoring():
    rng = np.random.default_rng(0)
    scale = rng.uniform(5, 15, 20_000)
    life, censoring_time = rng.exponential(scale), rng.uniform(0, 80, len(scale))
    outcomes = Outcomes(np.minimum(life, censoring_time), life <= censoring_time)
    low, high = -scale * np.log(0.95), -scale * np.log(0.05)
    score = outcomes.score_forecast("m", 15, 1 - np.exp(-15 / scale), low, high, scale)
    assert score.adjusted_failures == pytest.approx(score.expected_failures, rel=0.015)
    assert score.observed_failures < 0.95 * score.expected_failures
    assert score.coverage == pytest.approx(0.9, abs=0.006)
