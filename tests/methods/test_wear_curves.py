"""`similarity`, `wear-boost`, and the degradation-curve models behind them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers.fitting import fit_method, predict_rows, split_first_fold
from scipy.stats import multivariate_normal

from rulbench.core import Facts, History, Training, Unit
from rulbench.datasets import filter as filter_data
from rulbench.datasets.simulated import simulate_crack_fleet, simulate_engine_fleet
from rulbench.methods.age_only import AgeOnly
from rulbench.methods.constant import Constant
from rulbench.methods.covariates_only import CovariatesOnly
from rulbench.methods.parts.smoothing import remove_spikes
from rulbench.methods.parts.wear.change_points import RepairDetector
from rulbench.methods.parts.wear.components import WearComponents
from rulbench.methods.parts.wear.curve_likelihood import FaultMode, cluster_fault_modes
from rulbench.methods.parts.wear.curves import fit_curves, to_table_index
from rulbench.methods.parts.wear.life_grid import LifeGrid
from rulbench.methods.parts.wear.matching import POWERS
from rulbench.methods.parts.wear.stacking import Stack
from rulbench.methods.similarity import Similarity
from rulbench.methods.wear_boost import WearBoost

parametrize_methods = pytest.mark.parametrize("method", [WearBoost, Similarity])
BASELINES = Constant, AgeOnly, CovariatesOnly


def truncate_at_crossing(crossed, readings, step):
    rows = crossed.argmax() + 1
    time = step * np.arange(1.0, rows + 1)
    return History(time, readings[:rows]), time[-1]


def simulate_battery(rng):
    """Simulate capacity fade with a knee point, and a random-walk temperature."""
    fraction = np.arange(1, 4000) / rng.lognormal(np.log(600), 0.3)
    fade, knee = rng.uniform(0.04, 0.08), rng.uniform(5, 8)
    capacity = rng.normal(1.08, 0.005) - fade * fraction + rng.normal(0, 0.002, len(fraction))
    capacity -= (0.2 - fade) * np.expm1(np.minimum(knee * fraction, 20)) / np.expm1(knee)
    temperature = 30 + rng.normal(0, 0.05, len(fraction)).cumsum()
    facts = Facts("cycle", 1.0, ("capacity", "temperature"), indicator="capacity", threshold=0.88)
    readings = np.column_stack([capacity, temperature])
    return facts, *truncate_at_crossing(capacity < 0.88, readings, 1.0)


def simulate_crack(rng):
    """Simulate the Paris law with a noisy rate, measured exactly every 2,500 cycles."""
    rate = rng.lognormal(0, 0.2) * rng.lognormal(0, 0.2, 400) / 420
    length = np.maximum(1 / 3 - rate.cumsum(), 0.1) ** -2
    facts = Facts("cycle", 2500.0, ("length",), indicator="length", threshold=49.0)
    return facts, *truncate_at_crossing(length > 49, length, 2500.0)


def simulate_drift(rng):
    """Simulate a falling Wiener process in steps of 0.01 h, with no declared indicator."""
    wear = rng.normal(rng.lognormal(0, 0.3) / 120, 0.01, 2000).cumsum()
    readings = np.column_stack([5 - wear, np.zeros(2000)]) + rng.normal(0, 0.02, (2000, 2))
    return Facts("h", 0.01, ("level", "noise")), *truncate_at_crossing(wear > 1, readings, 0.01)


def simulate_noise(rng):
    """Simulate sensors that are independent of the life."""
    rows = round(150 * rng.weibull(3)) + 10
    readings = rng.normal(0, 0.1, (rows, 3)).cumsum(axis=0) + rng.normal(0, 1, (rows, 3))
    return Facts("h", 1.0, ("a", "b", "c")), History(np.arange(1.0, rows + 1), readings), rows


def simulate_split(simulate_unit, size, seed=0):
    """Return training data of `size` units, and eight test units."""
    rng = np.random.default_rng(seed)
    samples = [simulate_unit(rng) for _ in range(size + 8)]
    units = tuple(Unit(str(index), *unit[1:]) for index, unit in enumerate(samples))
    return Training(samples[0][0], units[: size - 1], units[size - 1 : size]), units[size:]


def compute_mae(method, data, test_units, late=False):
    model, errors = fit_method(method(), data), []
    for unit in test_units:
        rows = np.flatnonzero((unit.rul > 0) & (unit.rul < unit.life / (2 if late else 1)))[::4]
        rul = data.facts.capped(predict_rows(model, unit.history, rows).rul)
        errors.append(np.abs(rul - data.facts.capped(unit.rul[rows])).mean())
    return np.mean(errors)


def compute_mae_ratio(method, splits, late=False):
    """Divide the method's MAE by that of the best sensor-free baseline."""
    errors = [sum(compute_mae(m, *split, late) for split in splits) for m in (method, *BASELINES)]
    return errors[0] / min(errors[1:])


def replace_history(unit, **arrays):
    return replace(unit, history=replace(unit.history, **arrays))


def fit_component_curves(data):
    grid, components = LifeGrid(data, 12), WearComponents(data)
    bins = [grid.bin_training_unit(unit, components.transform(unit.history)) for unit in data.units]
    return grid, *fit_curves(bins, [grid.get_life(unit) for unit in data.units])


@parametrize_methods
@pytest.mark.parametrize("simulate_unit", [simulate_battery, simulate_crack, simulate_drift])
def test_four_training_units_beat_baselines(method, simulate_unit):
    splits = [simulate_split(simulate_unit, 4, seed) for seed in range(3)]
    assert compute_mae_ratio(method, splits) < 0.8


@parametrize_methods
@pytest.mark.parametrize("size", [4, 16])
def test_uninformative_sensors_add_little_error(method, size):
    splits = [simulate_split(simulate_noise, size, seed) for seed in range(3)]
    assert compute_mae_ratio(method, splits) < 1.15


@parametrize_methods
@pytest.mark.parametrize("simulate", [simulate_crack_fleet, simulate_engine_fleet])
def test_late_error_beats_baselines_on_simulated_tasks(method, simulate):
    assert compute_mae_ratio(method, [split_first_fold(simulate())], late=True) < 0.7


@parametrize_methods
@pytest.mark.real_data
def test_late_error_is_half_of_baseline_on_filter(method):
    fleet = filter_data.TASKS[0].load()
    splits = [(fleet.get_training_data(fold), fleet.get_units(fold.test)) for fold in fleet.folds]
    assert compute_mae_ratio(method, splits, late=True) < 0.5


@parametrize_methods
def test_prediction_is_invariant_to_time_unit_and_direction(method):
    data, test_units = simulate_split(simulate_crack, 8)

    def transform_unit(unit):
        time, sensors = unit.history.time / 1000 + 7, 3 - unit.history.sensors / 10
        return replace(replace_history(unit, time=time, sensors=sensors), life=unit.life / 1000 + 7)

    facts = replace(data.facts, step=2.5, threshold=3 - 4.9)
    other = Training(facts, tuple(map(transform_unit, data.units)), ())
    expected = predict_rows(fit_method(method(), data), test_units[0].history).rul / 1000
    rul = predict_rows(fit_method(method(), other), transform_unit(test_units[0]).history).rul
    np.testing.assert_allclose(rul, expected, atol=0.02)


@parametrize_methods
def test_prediction_ignores_later_and_other_rows(method):
    data, test_units = split_first_fold(simulate_engine_fleet())
    model = pickle.loads(pickle.dumps(fit_method(method(), data)))
    history = test_units[0].history
    all_rows = predict_rows(model, history).rul
    for row in range(0, len(history), 7):
        single = predict_rows(model, history.head(row + 1), [row]).rul
        np.testing.assert_allclose(single, all_rows[row], atol=1e-8)


DEGENERATE_FLEETS = {
    "constant sensors": lambda unit: replace_history(unit, sensors=0 * unit.history.sensors),
    "one row each": lambda unit: replace(unit, history=unit.history.head(1)),
    "stops short of failure": lambda unit: replace(unit, history=unit.history.head(30)),
    "starts late": lambda unit: replace(
        unit, history=History(unit.history.time[-20:], unit.history.sensors[-20:])
    ),
    "identical units": lambda unit: Unit(unit.id, *simulate_drift(np.random.default_rng(0))[1:]),
}


@parametrize_methods
@pytest.mark.parametrize("size", [1, 2, 24])
@pytest.mark.parametrize("case", DEGENERATE_FLEETS)
@pytest.mark.filterwarnings("error")
def test_degenerate_fleets_give_finite_predictions(method, size, case):
    data, test_units = simulate_split(simulate_drift, size)
    units = tuple(map(DEGENERATE_FLEETS[case], data.units))
    model = fit_method(method(), Training(data.facts, units, ()))
    history = test_units[0].history
    for query in (history, history.head(1), replace(history, time=history.time + 1e3)):
        rul = predict_rows(model, query).rul
        assert np.isfinite(rul).all()
        assert (rul >= 0).all()


@parametrize_methods
def test_repair_restores_rul(method):
    data, test_units = split_first_fold(simulate_crack_fleet())
    worn = test_units[0].history
    repaired = History(np.arange(1.0, len(worn) + 31), np.r_[worn.sensors, worn.sensors[:30]])
    model = fit_method(method(), data)
    rul = predict_rows(model, repaired).rul
    assert rul[len(worn) - 1] < 5
    assert rul[-1] > 50
    np.testing.assert_allclose(rul[: len(worn)], predict_rows(model, worn).rul, atol=1e-8)


def test_repaired_units_are_excluded_from_training():
    data, _ = split_first_fold(simulate_crack_fleet())
    first, *others = data.units
    sensors = np.roll(first.history.sensors, 40, axis=0)
    data = Training(data.facts, (replace_history(first, sensors=sensors), *others), ())
    unrepaired = RepairDetector(data).select_unrepaired(data).units
    assert {unit.id for unit in unrepaired} == {unit.id for unit in others}


@pytest.mark.parametrize("is_grouped", [True, False])
def test_similarity_holds_out_replicates_together(is_grouped):
    """An identical replicate reveals a unit's life, although the sensors are uninformative."""
    data, _ = simulate_split(simulate_noise, 12)
    replicates = [
        replace(unit, id=f"{unit.id}-{index}", group=unit.id if is_grouped else None)
        for unit in data.units
        for index in range(2)
    ]
    power = fit_method(Similarity(), data.subset(replicates, ())).matcher.power
    assert (power == min(POWERS)) == is_grouped  # The lowest power nearly ignores the sensors.


def test_curve_model_holds_out_whole_groups():
    rng, units = np.random.default_rng(0), []
    for index, life in enumerate(range(30, 42)):
        time = np.arange(1.0, life + 1)
        history = History(time, rng.normal((time / life) ** 2, 0.02))
        units.append(Unit(str(index), history, float(life), group=str(index // 2)))
    method = WearBoost()
    method.fit(Training(Facts("h", 1.0, ("wear",)), tuple(units), ()), seed=0)
    modes = [method.models[0].held_out_modes[unit.id] for unit in units]
    assert all(first is second for first, second in zip(modes[::2], modes[1::2], strict=True))
    assert modes[0] is not modes[2]


def test_remove_spikes_delays_step_by_one_row():
    health = np.array([0.1, 0.2, 3.0, 0.15, 0.2, 0.25, 0.9, 0.95])
    assert remove_spikes(health).tolist() == [0.1, 0.2, 0.2, 0.15, 0.2, 0.25, 0.25, 0.95]


def test_wear_boost_uses_sensors_besides_indicator():
    def simulate_sudden_leak(rng):
        time = np.arange(1.0, round(rng.lognormal(5, 0.3)))
        readings = rng.normal((time[:, None] / time[-1]) ** [10, 1], 0.04)
        facts = Facts("h", 1.0, ("leak", "wear"), indicator="leak", threshold=1.0)
        return facts, History(time, readings), time[-1]

    data, test_units = simulate_split(simulate_sudden_leak, 16)
    similarity_mae = compute_mae(Similarity, data, test_units)
    assert compute_mae(WearBoost, data, test_units) < 0.6 * similarity_mae


def make_small_grid():
    """Build a grid with bins of three rows, and ages measured from 0."""
    history = History(np.arange(1.0, 151), np.arange(150.0))
    units = Unit("a", history, 150.0), Unit("b", history, 200.0)
    return LifeGrid(Training(Facts("h", 1.0, ("x",)), units, ()), 20), history


def test_last_bin_ends_at_requested_row():
    grid, history = make_small_grid()
    bins = grid.bin_history(history, history.sensors, 7)
    assert bins.end_age.tolist() == [2, 5, 8]
    assert bins.center_age.tolist() == [1.5, 4, 7]
    assert bins.values.ravel().tolist() == [0.5, 3, 6]
    np.testing.assert_allclose(bins.weight, [2 / 3, 1, 1])


def test_estimate_is_geometric_mean_over_remaining_lives():
    grid, history = make_small_grid()
    lives = np.r_[np.full(18, 10.0), 249, 549]
    bins = replace(grid.bin_history(history, history.sensors, 149), lives=lives)
    rul, log_sd = grid.estimate_rul(bins, np.array([49]), np.zeros((1, 20)))
    assert rul + 1 == pytest.approx(np.sqrt(100 * 400))
    assert log_sd == pytest.approx(np.log(2))


def test_mode_likelihood_matches_dense_gaussian():
    grid, basis, curves = fit_component_curves(split_first_fold(simulate_engine_fleet())[0])
    mode, bins, count = FaultMode(curves[1:], basis, grid), curves[0].bins, 20
    weight = np.tile(bins.weight[:count], len(mode.noise_sd))
    noise = np.repeat(mode.noise_sd, count)
    expected = []
    for life in bins.lives:
        table_indices = to_table_index(bins.center_age[:count] / life)
        table = mode.table[:, :, table_indices].reshape(len(mode.table), -1)
        shapes, mean, slope = table[:-2] * noise, *table[-2:] * noise
        mean = mean + slope * (np.clip(np.log(life), *mode.log_life_range) - mode.center)
        density = multivariate_normal(mean, shapes.T @ shapes + np.diag(noise**2 / weight))
        expected.append(density.logpdf(bins.values[:count].T.ravel()))
    constant = 0.5 * np.log(2 * np.pi / weight).sum()
    actual = mode.compute_log_likelihood(bins, np.array([count - 1]))[0]
    np.testing.assert_allclose(actual - constant, expected)


def test_clustering_separates_two_fault_modes():
    rng, units = np.random.default_rng(0), []
    for index, rows in enumerate(rng.integers(80, 160, 30)):
        wear = np.outer(np.linspace(0, 1, rows) ** 2, [[6, 3, 0], [3, 0, -6]][index % 2])
        units.append(Unit(str(index), History(np.arange(rows) + 1, rng.normal(wear)), rows))
    data = Training(Facts("h", 1.0, ("a", "b", "c")), tuple(units), ())
    _, basis, curves = fit_component_curves(data)
    assert cluster_fault_modes(curves, basis).tolist() in ([0, 1] * 15, [1, 0] * 15)


@pytest.mark.parametrize(("units", "step_size"), [(1, 0), (4, 0.5), (40, 100 / 101)])
def test_stack_shrinks_blend_by_unit_count(units, step_size):
    rng = np.random.default_rng(0)
    rul, error = rng.uniform(0, 2, 200), rng.normal(0, 0.1, 200)
    estimates = np.column_stack([rul + error, rul - 3 * error, np.ones(200)])
    stack = Stack(estimates, estimates, rul, np.ones(200), np.arange(200) % units, trees=0, seed=0)
    np.testing.assert_allclose(stack.blend, [1 - step_size / 4, step_size / 4, 0], atol=1e-6)


def test_stack_corrects_shared_error_but_not_unit_offset():
    rng = np.random.default_rng(0)
    unit_index, features = np.arange(1500) // 25, rng.normal(size=(1500, 1))
    estimates, shared = np.ones((1500, 1)), 1 + 0.3 * np.tanh(features[:, 0])
    weight = np.ones(len(unit_index))
    stack = Stack(estimates, features, shared, weight, unit_index, trees=40, seed=0)
    assert np.std(stack.predict(estimates, features) - shared) < 0.2 * np.std(shared)

    label, unit_offset = rng.normal(size=(60, 1))[unit_index], rng.normal(1, 0.3, 60)[unit_index]
    assert (
        Stack(estimates, label, unit_offset, weight, unit_index, trees=40, seed=0).tree_weight < 0.1
    )
