"""Forecasts on fleets with a shifted sensor, an extreme life, or few groups."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from rulbench import Facts, Fleet, History, Unit, hold_out
from rulbench.evaluation.forecast import Forecaster
from rulbench.evaluation.forecast_data import censor_extreme_lives, split_known_groups
from rulbench.evaluation.sensor_offsets import OffsetDetector
from rulbench.methods.ridge import Ridge
from rulbench.methods.wear_boost import WearBoost


def simulate_unit(name, life, exit_age=np.inf, offset=0.0, group=None):
    time = np.arange(1.0, min(life, exit_age) + 1)
    wear = np.random.default_rng(list(name.encode())).normal((time / life) ** 2 + offset, 0.03)
    return Unit(name, History(time, wear), float(life) if life <= exit_age else None, group)


FAILED = [simulate_unit(f"f{life}", life) for life in range(60, 120, 3)]
TRUE_RUL = np.array([5, 12, 20, 30, 40, 50, 8, 25])
IN_SERVICE = [
    simulate_unit(f"s{n}", 70 + 5 * n, 70 + 5 * n - rul) for n, rul in enumerate(TRUE_RUL)
]
HISTORIES = {unit.id: unit.history for unit in IN_SERVICE}


def make_data(units):
    fold = hold_out(units, ())
    return Fleet(Facts("h", 1.0, ("wear",)), tuple(units), (fold,)).get_training_data(fold)


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster(WearBoost(), make_data(FAILED + IN_SERVICE))


@pytest.mark.parametrize("offset", [-0.6, -0.25, -0.12, 0.12, 0.25])
def test_interval_covers_unit_with_shifted_zero(forecaster, offset):
    shifted = {name: replace(h, sensors=h.sensors + offset) for name, h in HISTORIES.items()}
    forecast = forecaster.predict(shifted | {"ordinary": HISTORIES["s0"]}, 30)
    assert np.mean((forecast.low[:-1] <= TRUE_RUL) & (forecast.high[:-1] >= TRUE_RUL)) >= 7 / 8
    assert forecast.high[-1] - forecast.low[-1] < 8
    assert " of 9 intervals allow for a shifted sensor zero" in forecast.lines[0]


def test_offsets_ignore_ordinary_short_and_truncated_histories():
    ordinary = [simulate_unit(f"n{n}", 60 + n % 60, 1 + n % 50).history for n in range(200)]
    late = simulate_unit("late", 90).history
    truncated = History(late.time[60:], late.sensors[60:])
    shifted = simulate_unit("shifted", 90, 40, offset=-0.3).history
    offsets = OffsetDetector(FAILED, 1.0).estimate_offsets([*ordinary, truncated, shifted])[:, 0]
    assert not offsets[:-1].any() and offsets[-1] == approx(-0.3, abs=0.04)


@pytest.mark.parametrize("exit_age", [np.inf, 3000])
def test_extreme_life_leaves_other_forecasts_unchanged(forecaster, exit_age):
    extreme = simulate_unit("extreme", 4000, exit_age)
    expected = forecaster.predict(HISTORIES, 30)
    actual = Forecaster(WearBoost(), make_data([*FAILED, *IN_SERVICE, extreme])).predict(
        HISTORIES, 30
    )
    assert actual.median == approx(expected.median, abs=2)
    assert actual.p_fail == approx(expected.p_fail, abs=0.1)


def test_units_that_resemble_extreme_life_are_not_bounded_by_ordinary_lives():
    data = make_data([*FAILED, *IN_SERVICE, simulate_unit("extreme", 2000)])
    histories = {str(age): simulate_unit("twin", 2000, age).history for age in (100, 1000)}
    forecast = Forecaster(WearBoost(), data).predict(histories)
    assert (forecast.low <= [1900, 1000]).all() and (forecast.high >= [1900, 1000]).all()
    assert forecast.median[1] == approx(1000, rel=0.3)


def test_only_rare_extreme_lives_are_censored():
    data = censor_extreme_lives(make_data([*FAILED, simulate_unit("extreme", 400)]))
    assert [(unit.id, unit.end, len(unit.history)) for unit in data.survivors] == [
        ("extreme", 117, 117)
    ]
    young = [simulate_unit(f"y{n}", 90, 3) for n in range(500)]
    for others in (young, [simulate_unit(f"l{n}", 400 + n) for n in range(5)]):
        data = make_data(FAILED + others)
        assert censor_extreme_lives(data) is data


@pytest.mark.parametrize(("in_service_group", "has_interval"), [("0", True), ("new", False)])
def test_two_unlike_machines_calibrate_only_their_own_lifetimes(in_service_group, has_interval):
    units = [
        simulate_unit(f"m{n}", 60 + 40 * (n % 2) + n // 4, group=str(n % 2)) for n in range(30)
    ]
    data = make_data([*units, simulate_unit("next", 64, 30, group=in_service_group)])
    assert (split_known_groups(data) is not data) == has_interval
    forecast = Forecaster(Ridge(), data).predict({"next": data.survivors[0].history})
    assert (forecast.low <= 34 <= forecast.high) == has_interval
    assert ("30 failed units form 2" in "".join(forecast.lines)) != has_interval


def test_native_intervals_from_few_groups_are_flagged():
    units = [replace(unit, group=str(index % 3)) for index, unit in enumerate(FAILED)]
    forecast = Forecaster(WearBoost(), make_data(units + IN_SERVICE)).predict(HISTORIES)
    assert any("form only 3 machines or groups" in line for line in forecast.lines)
