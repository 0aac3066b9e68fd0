"""`auto`, its cross-validation and its blending."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.fitting import fit_method, make_training_data, predict_rows
from pytest import approx

from rulbench.core import EvaluationConfig, Facts, History, Method, Survival, Unit
from rulbench.evaluation.forecast import Forecaster
from rulbench.methods import auto
from rulbench.methods.auto import Auto
from rulbench.methods.parts.calibrator import CalibrationSet
from rulbench.methods.parts.ensemble import out_of_fold
from rulbench.methods.parts.ensemble.blending import Blend, fit_curve_weights, fit_shrunk_blend
from rulbench.methods.parts.ensemble.held_out_risks import HeldOutCurves, HeldOutRisks
from rulbench.methods.parts.ensemble.out_of_fold import OutOfFoldPredictions, cross_validate_members
from rulbench.methods.parts.ensemble.residual_distribution import (
    LogLogisticCalibrator,
    compute_censored_likelihood,
)

FACTS = Facts("h", 1.0, ("wear",))
STUDY = runpy.run_path(str(Path(__file__).parents[1] / "studies" / "ranking.py"))


def simulate_unit(name, life, rng, stop=np.inf, noise=0.02):
    time = np.arange(1.0, min(life, stop) + 1)
    history = History(time, rng.normal((time / life) ** 2, noise))
    return Unit(str(name), history, float(life) if life <= stop else None)


def simulate_units(count, seed=0, censored_count=0):
    rng = np.random.default_rng(seed)
    lives = rng.integers(20, 60, count + censored_count)
    stops = [np.inf] * count + [rng.integers(3, life) for life in lives[count:]]
    return [simulate_unit(n, life, rng, stops[n]) for n, life in enumerate(lives)]


def fit_auto(units, goal=None, facts=FACTS):
    return fit_method(Auto(), make_training_data(facts, units, goal))


def make_out_of_fold(rul, points, rows=5):
    """Build out-of-fold predictions in which each unit has `rows` consecutive rows."""
    ones = np.ones(len(rul))
    group = np.arange(len(rul)) // rows
    return OutOfFoldPredictions({}, points, group, ones > 0, rul, rul, ones, ones)


@pytest.fixture(scope="module")
def censored_model():
    return fit_auto(simulate_units(12, censored_count=3))


def test_auto_beats_baseline_and_reports_both_errors(censored_model):
    units = simulate_units(8, seed=1)
    errors = [predict_rows(censored_model, unit.history).rul - unit.rul for unit in units]
    late = np.concatenate([error[len(error) // 2 :] for error in errors])
    assert np.sqrt(np.mean(late**2)) < 2  # The standard deviation of life is 11.5.
    held_out = censored_model.held_out
    baseline = min(held_out.compute_error(held_out.points[name], "rmse") for name in auto.BASELINES)
    error = held_out.compute_error(censored_model.blend.combine_members(held_out.points), "rmse")
    assert error < 0.8 * baseline
    assert f"RMSE is {error:.4g}, against {baseline:.4g} for the" in censored_model.fit_summary()


def test_auto_batch_curves_match_single_predictions(censored_model):
    histories = [u.history.head(n) for u, n in zip(simulate_units(3, 2), (1, 18, 9), strict=True)]
    batch = censored_model.predict_latest(histories)
    for row, history in enumerate(histories):
        single = censored_model.predict(history, np.array([len(history) - 1]))
        assert batch.rul[row] == approx(single.rul[0])
        assert batch.survival.probability[row] == approx(single.survival.probability[0])
    curves = batch.survival.probability
    assert (np.diff(curves, axis=1, prepend=1) <= 1e-12).all() and curves[:, -1].max() < 0.05


def test_held_out_rul_aligns_with_units(censored_model):
    held_out = censored_model.held_out_rul()
    for unit in simulate_units(12, censored_count=3)[:12]:
        rows, rul = held_out[unit.id]
        assert np.abs(rul - unit.rul[rows])[len(rows) * 3 // 4 :].max() < 4


def transform_histories(units, **arrays):
    return [
        replace(
            unit, history=replace(unit.history, **{k: f(unit.history) for k, f in arrays.items()})
        )
        for unit in units
    ]


DEGENERATE_FLEETS = {
    "two units": lambda: simulate_units(2),
    "three failed and four censored units": lambda: simulate_units(3, censored_count=4),
    "one group": lambda: [replace(unit, group="a") for unit in simulate_units(4)],
    "equal lives": lambda: [simulate_unit(n, 20, np.random.default_rng(n)) for n in range(3)],
    "a constant sensor": lambda: transform_histories(
        simulate_units(3), sensors=lambda history: 0 * history.sensors
    ),
    "lives of two rows": lambda: [
        simulate_unit(n, 2 + n % 2, np.random.default_rng(n)) for n in range(4)
    ],
    "negative ages": lambda: [
        replace(unit, life=unit.life - 10)
        for unit in transform_histories(simulate_units(3), time=lambda h: h.time - 10)
    ],
    "a history of one row": lambda: [
        *simulate_units(3),
        Unit("short", History(np.ones(1), np.zeros(1)), 30.0),
    ],
}


@pytest.mark.parametrize("name", DEGENERATE_FLEETS)
def test_auto_handles_degenerate_fleets(name):
    units = DEGENERATE_FLEETS[name]()
    method = fit_auto(units)
    rul = predict_rows(method, units[0].history).rul
    assert rul.min() >= 0 and np.abs(rul - units[0].rul).max() < 40
    assert "baseline" in method.fit_summary()


def test_fleet_without_sensors_uses_sensor_free_curves():
    units = transform_histories(
        simulate_units(12, censored_count=6), sensors=lambda history: np.empty((len(history), 0))
    )
    method = fit_auto(units, facts=replace(FACTS, sensors=()))
    median = predict_rows(method, units[0].history, [0]).survival.quantiles([0.5])
    assert median == approx(np.median([unit.life for unit in units[:12]]), abs=6)


def test_large_censored_fleet_uses_one_split_and_few_members(monkeypatch):
    monkeypatch.setattr(out_of_fold, "LARGE_FLEET_SIZE", 30)
    units = simulate_units(16, censored_count=24)
    method = fit_auto(units, goal=EvaluationConfig("rmse", "within", 15.0))
    assert len(method.held_out.rows) == 20
    assert set(method.ensemble.members) == set(method.curve_weights) <= {"wear-boost", "hazard"}
    rul = predict_rows(method, units[0].history).rul
    assert np.abs(rul - np.minimum(units[0].rul, 15)).mean() < 2


def test_out_of_distribution_unit_uses_sensor_forest():
    rng = np.random.default_rng(0)
    units = transform_histories(
        simulate_units(6), sensors=lambda h: h.sensors + rng.normal(0, 0.02, (len(h), 2))
    )
    method = fit_auto(units, facts=replace(FACTS, sensors=("a", "b")))
    typical, rows = units[0].history, np.arange(3, 8)
    outlier = replace(typical, sensors=typical.sensors + np.array([0.3, -0.3]))
    points, _ = method.ensemble.predict(typical, rows)
    assert method.predict(typical, rows) == approx(method.blend.combine_members(points))
    points, _ = method.ensemble.predict(outlier, rows)
    assert method.predict(outlier, rows) == approx(points["sensor forest"])
    assert method.blend.combine_members(points) != approx(points["sensor forest"])


class LeakageProbe(Method):
    """Predicts 1 for a unit whose first reading occurred in training, and otherwise 0."""

    def fit(self, data, seed):
        self.seen = {unit.history.sensors[0, 0] for unit in data.units}

    def predict(self, history, rows):
        return np.full(len(rows), float(history.sensors[0, 0] in self.seen))


def cross_validate_probe(units):
    return cross_validate_members({"spy": LeakageProbe()}, [], make_training_data(FACTS, units), 0)


def test_cross_validation_keeps_groups_and_weights_units_equally():
    units = [replace(u, id=u.id + copy, group=u.id) for u in simulate_units(6) for copy in "ab"]
    held_out = cross_validate_probe(units)
    assert not held_out.points["spy"].any()
    assert np.bincount(held_out.group, held_out.weight) == approx([2] * 6)


def test_subsampled_held_out_units_keep_total_weight(monkeypatch):
    monkeypatch.setattr(out_of_fold, "MAX_SCORED_UNITS", 2)
    rng = np.random.default_rng(0)
    units = [simulate_unit(n, 21 if n < 8 else 99, rng, stop=31) for n in range(48)]
    held_out = cross_validate_probe(units)
    assert len(held_out.rows) == 16
    assert np.bincount(held_out.failed, held_out.sampling_weight) == approx([40 * 30, 8 * 20])


def test_censored_likelihood_matches_manual_values():
    curve = Survival(np.array([1.0, 2, 4]), np.tile([0.9, 0.6, 0.2], (6, 1)))
    remaining, failed = np.array([1.0, 3, 9, 0.5, 2, 9]), np.arange(6) < 3
    expected = [0.1, 0.4, 0.2, 1, 0.6, 0.2]
    assert compute_censored_likelihood(curve, remaining, failed) == approx(expected)


def test_blend_interpolates_from_consensus_median():
    points = {"a": np.array([1.0]), "b": np.array([2.0]), "c": np.array([9.0])}
    blend = Blend("abc", {"c": 0.25})
    assert blend.combine_members(points) == approx([0.75 * 2 + 0.25 * 9])
    assert str(blend) == "25% c + 75% the median of a, b, c"


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_non_consensus_member_needs_gain_across_many_units(metric):
    rng = np.random.default_rng(0)
    rul = rng.uniform(0, 100, 200)
    points = {name: rul + rng.normal(0, 10, 200) for name in "abc"}
    consistent = points | {"d": rul + rng.normal(0, 1, 200)}
    assert fit_shrunk_blend(make_out_of_fold(rul, consistent), "abc", metric).weights["d"] > 0.85
    assert not fit_shrunk_blend(make_out_of_fold(rul, consistent, rows=25), "abc", metric).weights

    # The same total gain, but from a single unit.
    one_unit = {name: rul + np.where(np.arange(200) < 5, 300, 0) for name in "abc"} | {"d": rul}
    assert not fit_shrunk_blend(make_out_of_fold(rul, one_unit), "abc", metric).weights


def score_curves(ages, lives, in_service_age, **risks):
    """Score constant risks at one age of each failed unit. The longest horizon is 10."""
    units = [
        Unit(str(n), History(np.array([age]), np.zeros(1)), life)
        for n, (age, life) in enumerate(zip(ages, lives, strict=True))
    ]
    held_out = [
        HeldOutCurves(
            unit,
            unit.history.time,
            {name: Survival(np.array([1.0]), 1 - risk[[n]]) for name, risk in risks.items()},
        )
        for n, unit in enumerate(units)
    ]
    in_service = Unit(
        "s", History(np.array([in_service_age - 99, in_service_age]), np.zeros(2)), None
    )
    data = make_training_data(FACTS, [*units, in_service], EvaluationConfig(horizon=10.0))
    return HeldOutRisks(data, held_out, list(risks), np.ones(len(units)))


def test_curve_weights_reproduce_observed_failure_rate():
    lives, ones = np.where(np.arange(200) % 4, 1.0, 50.0), np.ones(200)
    risks = score_curves(0 * ones, lives, 99.0, certain=ones, impossible=0 * ones)
    assert risks.weight[risks.is_failure].sum() == approx(1)
    weights = fit_curve_weights(risks, {"certain": 1, "impossible": 1}, group_count=200)
    assert weights == approx({"certain": 0.75, "impossible": 0.25}, abs=0.01)


@pytest.mark.parametrize(("in_service_age", "expected"), [(100.0, "young"), (900.0, "old")])
def test_curve_weights_favor_ages_in_service(in_service_age, expected):
    """Each member is exact at one age, and uninformative at the other."""
    ages, fails = np.repeat([100.0, 200.0], 100), np.arange(200) % 2
    young, old = np.where(ages == 100, fails, 0.5), np.where(ages == 200, fails, 0.5)
    risks = score_curves(ages, ages + np.where(fails, 1, 50), in_service_age, young=young, old=old)
    assert fit_curve_weights(risks, {"young": 1, "old": 1}, group_count=200)[expected] > 0.9


def test_clustered_failure_days_do_not_displace_sensors():
    fleet = STUDY["simulate_rare_failures"](seed=0, size=130)
    assert STUDY["score_forecast"](Auto(), *fleet)["auc"] > 0.75


def test_fast_cells_are_forecast_from_sparse_checkups():
    """Their health index rises by over 0.2 between readings, which is not a spike."""
    data, true_rul, within = STUDY["simulate_checkups"](seed=2)
    forecast = Forecaster(Auto(), data).predict({u.id: u.history for u in data.survivors}, within)
    assert min(true_rul.values()) < 120
    assert forecast.median == approx([true_rul[unit.id] for unit in data.survivors], abs=25)


def test_log_logistic_calibrator_recovers_quantiles_under_censoring():
    rng = np.random.default_rng(0)
    points = rng.uniform(40, 100, 1500)
    rul, follow_up = 1.2 * points * np.exp(rng.logistic(0, 0.1, 1500)), rng.uniform(0, 250, 1500)
    held_out = CalibrationSet(points, np.minimum(rul, follow_up), np.ones(1500), rul > follow_up)
    calibrator = LogLogisticCalibrator(held_out, np.geomspace(5, 500, 80))
    expected = 1.2 * 70 * np.exp(0.1 * np.log(19) * np.array([-1, 0, 1]))
    assert calibrator.transform(np.array([70.0])).quantiles()[0] == approx(expected, rel=0.05)
