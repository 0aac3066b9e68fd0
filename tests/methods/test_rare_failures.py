"""`forest` and `gpr` on a large fleet in which few units fail, half of them with no precursor."""

import numpy as np
import pytest
from helpers.fitting import fit_method, make_training_data

from rulbench.core import EvaluationConfig, Facts, History, Unit
from rulbench.methods.forest import Forest
from rulbench.methods.gpr import GaussianProcess
from rulbench.methods.parts.ensemble import training_set

MEAN_LIFE, HORIZON = 400.0, 6.0
EXPECTED_RISK = -np.expm1(-HORIZON / MEAN_LIFE)
"""Lives are exponential, so 1.5% of the units fail within the horizon, at any age."""


def simulate_unit(rng, name):
    life, censoring_age = 1 + rng.exponential(MEAN_LIFE), rng.integers(10, 40)
    time = np.arange(1.0, min(life, censoring_age + 1))
    precursor_age = life - rng.exponential(4) if rng.random() < 0.5 else np.inf
    has_errors = time > min(precursor_age, rng.exponential(1000))  # Also on some healthy units.
    sensors = np.column_stack([has_errors * rng.uniform(1, 3), rng.normal(size=len(time))])
    return Unit(str(name), History(time, sensors), life if life < censoring_age else None)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    units = [simulate_unit(rng, index) for index in range(3000)]
    goal = EvaluationConfig("rmse", "within", HORIZON)
    return make_training_data(Facts("month", 1.0, ("errors", "noise")), units, goal)


def make_history(errors, seed):
    noise = np.random.default_rng(seed).normal(size=len(errors))
    return History(np.arange(1.0, len(errors) + 1), np.column_stack([errors, noise]))


def test_forest_estimates_risk_despite_oversampled_failures(data, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_UNITS", 150)
    forest, rows = fit_method(Forest(trees=30), data), np.arange(20)
    healthy = [forest.predict(make_history(np.zeros(20), seed), rows).rul for seed in range(20)]
    # A failure within the horizon shortens the target by half of the horizon, on average.
    assert HORIZON - np.mean(healthy) < 1.5 * EXPECTED_RISK * HORIZON / 2
    degraded = forest.predict(make_history(2.0 * (rows > 16), 0), rows).rul
    assert degraded[-1] < 0.95 * HORIZON


def test_gpr_prior_does_not_overestimate_risk(data):
    gpr, rows = fit_method(GaussianProcess(calibrate=False), data), np.arange(20)
    prediction = gpr.predict(make_history(np.zeros(20), 0), rows)
    assert not prediction.abstain.all()
    assert prediction.survival.risk(HORIZON)[~prediction.abstain].mean() < 3 * EXPECTED_RISK
