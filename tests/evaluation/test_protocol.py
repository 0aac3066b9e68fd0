"""The evaluation protocol, and its calibration on held-out units."""

import time
from dataclasses import replace

import numpy as np
import pytest
from helpers.task_factories import make_fleet, make_unit

from rulbench import Method, Prediction, RulbenchError, Survival, Training
from rulbench.censoring import truncate_before_failure
from rulbench.datasets.simulated import simulate_crack_fleet, simulate_engine_fleet
from rulbench.evaluation import protocol
from rulbench.evaluation.calibration import Calibration, OutOfFoldUnit
from rulbench.evaluation.held_out_calibration import calibrate_method
from rulbench.evaluation.predictions import predict_validated
from rulbench.methods.ridge import Ridge


def evaluate_first_fold(method, fleet, test_units=None):
    fold = fleet.folds[0]
    histories = {
        u.id: truncate_before_failure(u)[0] for u in test_units or fleet.get_units(fold.test)
    }
    return protocol.evaluate_methods(
        [method],
        fleet.get_training_data(fold),
        histories,
        0,
        (),
        protocol.ProtocolOptions(audit=False),
    )[0]


class Spy(Method):
    """Exact on a unit that it trained on, and 7 late on any other."""

    name = "spy"

    def fit(self, data, seed):
        self.seen = {round(life) for life in data.lives}
        assert bool(data.censored) == self.uses_censored

    def predict(self, history, rows):
        life = round(history.time[0] / history.sensors[0, 0])
        return life - history.time[rows] + 7 * (life not in self.seen)


@pytest.mark.parametrize("units", [12, 25, 70])
@pytest.mark.parametrize("quick", [True, False])
def test_calibration_uses_held_out_units(quick, units):
    method = type("Spy", (Spy,), {"quick": quick})()
    result = evaluate_first_fold(method, make_fleet(range(20, 20 + units)))
    assert result.intervals == "calibrated"
    assert result.predictions.quantiles == pytest.approx(
        np.tile(result.predictions.point[:, None] - 7, 3)
    )


def test_slow_method_is_calibrated_on_every_replicate_group():
    class Biased(Method):
        """5 late on the odd groups, and 5 early on the even ones."""

        name, quick = "biased", False

        def fit(self, data, seed):
            pass

        def predict(self, history, rows):
            life = round(history.time[0] / history.sensors[0, 0])
            return life - history.time[rows] + (5 if life % 2 else -5)

    units = [
        replace(make_unit(f"{g}-{n}", 40 + g), group=str(g)) for g in range(6) for n in range(4)
    ]
    data = Training(make_fleet([20] * 5).facts, tuple(units[:20]), tuple(units[20:]))
    calibration = calibrate_method(Biased(), Biased(), data, 0)
    low, _, high = calibration.transform(np.array([20.0]))[0]
    assert (low, high) == pytest.approx((15, 25))


def test_calibration_needs_nine_failed_units():
    result = evaluate_first_fold(Spy(), make_fleet(range(20, 30)))
    assert result.no_intervals_reason == "calibration needs 9 failed units, but has 8"
    assert np.isnan(result.predictions.quantiles).all()


@pytest.mark.parametrize("generate", [simulate_crack_fleet, simulate_engine_fleet])
def test_calibrated_intervals_cover_new_units(generate):
    new_units = [u for u in generate(150, seed=9, life=60).units if u.life]
    covered = []
    for seed in range(1, 11):
        fleet = generate(60, seed, life=60)
        low, _, high = evaluate_first_fold(Ridge(), fleet, new_units).predictions.quantiles.T
        true_rul = fleet.facts.capped(
            np.concatenate([truncate_before_failure(u)[1] for u in new_units])
        )
        covered.append(np.mean((low <= true_rul) & (true_rul <= high)))
    assert 0.85 < np.mean(covered) < 0.95


@pytest.mark.parametrize("uses_censored", [True, False])
def test_censored_units_require_uses_censored(uses_censored):
    fleet = make_fleet(range(20, 26))
    fleet = replace(fleet, units=(*fleet.units, replace(make_unit("open", 30), life=None)))
    method = type("Spy", (Spy,), {"uses_censored": uses_censored})()
    assert evaluate_first_fold(method, fleet).status == "ok"


def test_family_shares_one_build_and_each_is_charged():
    builds = []

    class Variant(Spy):
        quick, trains_on_validation = False, False

        def fit(self, data, seed):
            self.seen = data.shared("key", lambda: builds.append(time.sleep(0.05)) or set())

    fleet = make_fleet(range(20, 26))
    histories = {"0": make_unit(0, 9).history}
    results = protocol.evaluate_methods(
        [Variant(), Variant()], fleet.get_training_data(fleet.folds[0]), histories, 0
    )
    assert len(builds) == 1 and all(result.fit_seconds >= 0.05 for result in results)


def test_held_out_rul_avoids_refits():
    fits = []

    class CrossValidated(Spy):
        def fit(self, data, seed):
            fits.append(1)
            self.seen, self.units = set(), data.units

        def held_out_rul(self):
            return {u.id: (np.array([0, 2]), u.rul[[0, 2]] + 3) for u in self.units}

    predictions = evaluate_first_fold(CrossValidated(), make_fleet(range(20, 40))).predictions
    assert len(fits) == 1 and predictions.median == pytest.approx(predictions.point - 3)


def test_fitted_method_is_not_copied_without_audit():
    class Uncopyable(Spy):
        def __deepcopy__(self, memo):
            copied_states.append(dict(vars(self)))
            return type(self)()

    copied_states = []
    assert evaluate_first_fold(Uncopyable(), make_fleet(range(20, 26))).status == "ok"
    assert copied_states == [{}]


def test_survival_curve_determines_quantiles_and_risk():
    class Curve(Method):
        def predict(self, history, rows):
            return Prediction(rows + 1.0, survival=Survival(self.times, self.probability))

    method = Curve()
    method.times, method.probability = np.array([10.0, 20]), np.array([0.9, 0.4])
    predictions = predict_validated(method, make_unit(0, 3).history, horizon=15)
    assert predictions.quantiles[2] == pytest.approx([5, 18, np.inf])
    assert predictions.risk == pytest.approx([0.35] * 3)
    method.probability = method.probability[::-1]
    with pytest.raises(RulbenchError, match="fall from 1"):
        predict_validated(method, make_unit(0, 3).history)


def test_calibration_is_unbounded_beyond_follow_up():
    lives = np.random.default_rng(0).exponential(100, 4000)
    held_out = [
        OutOfFoldUnit(np.array([70.0]), np.array([min(life, 90)]), life <= 90, str(life))
        for life in lives
    ]
    calibration, rul = Calibration.from_units(held_out, None, pool_rows=False), np.array([70.0])
    assert calibration.transform(rul)[0] == pytest.approx([5.1, 69.3, np.inf], abs=3)
    assert calibration.predict_risk(rul, 50) == pytest.approx([1 - np.exp(-0.5)], abs=0.02)
