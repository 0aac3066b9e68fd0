import json
from functools import cache

import numpy as np
import pytest

from rulbench.datasets import mosfet
from rulbench.datasets.parts import mosfet_common, mosfet_extract

TASKS = {task.name: task for task in mosfet.TASKS}
LABELS = mosfet_common.read_labels()
FAILURE_MINUTES = {
    test_id: int(row["failure_minute"]) for test_id, row in LABELS.items() if row["failure_minute"]
}
THRESHOLD_MINUTES = {
    test_id: int(row["threshold_minute"])
    for test_id, row in LABELS.items()
    if row["threshold_minute"]
}


@cache
def load_recordings():
    return mosfet.read_recordings(LABELS)


def find_first_minute(history, mask):
    return history.time[mask][0] if mask.any() else None


def generate_recording(minutes=60):
    """Generate irregular readings with a gap, a cool-down, and 0.01 ohm/min rise from minute 40."""
    rng = np.random.default_rng(0)
    temperature_time = np.arange(0, minutes + 0.1, 0.25)
    flange = rng.normal(230, 3, len(temperature_time))
    flange[(temperature_time > 20) & (temperature_time < 33)] = 100
    time = np.sort(rng.uniform(0, minutes, 1000))
    time = time[(time < 35) | (time > 38)]
    temperature = flange[(time * 4).astype(int)]
    resistance = 0.1 + 0.002 * temperature + 0.01 * np.maximum(time - 40, 0) + (temperature == 100)
    return mosfet_extract.Recording(temperature_time, flange, flange - 30, time, resistance)


def assert_no_look_ahead(recording, cutoffs):
    """Drop the readings after each cutoff, except one wrong temperature that ends the minute."""
    full = mosfet.resample_recording(recording)
    for cutoff in cutoffs:
        temperature_mask = recording.temperature_time <= cutoff
        resistance_mask = recording.resistance_time <= cutoff
        truncated = mosfet_extract.Recording(
            np.append(recording.temperature_time[temperature_mask], cutoff + 1e-9),
            np.append(recording.flange_temperature[temperature_mask], 999),
            np.append(recording.package_temperature[temperature_mask], 999),
            recording.resistance_time[resistance_mask],
            recording.resistance[resistance_mask],
        )
        actual = mosfet.resample_recording(truncated).sensors
        np.testing.assert_array_equal(actual, full.sensors[:cutoff])


def test_indicator_ignores_temperature_and_tracks_resistance_rise():
    recording = generate_recording()
    rise, time = mosfet.resample_recording(recording).sensors[:, -1], recording.resistance_time
    np.testing.assert_allclose(rise[:40], 0, atol=1e-12)
    assert rise[59] == pytest.approx(0.01 * (np.quantile(time[time > 50], 0.75) - 40))


def test_indicator_baseline_is_upper_quartile_of_minutes_8_to_28():
    """The resistance is 0.1 ohm until minute 18, 0.12 until minute 28, and then 0.15."""
    time = np.arange(0, 60.1, 0.25)
    flange = np.full(len(time), 230.0)
    resistance = np.select([time <= 8, time <= 18, time <= 28], [0.5, 0.1, 0.12], 0.15)
    recording = mosfet_extract.Recording(time, flange, flange, time, resistance)
    rise = mosfet.compute_resistance_rise(recording, np.array([19.0, 28.0, 29.0, 50.0]))
    np.testing.assert_allclose(rise, [0, 0, 0, 0.03], atol=1e-12)


def test_rows_ignore_later_readings():
    assert_no_look_ahead(generate_recording(), range(1, 60))


def test_chart_series_are_parsed_by_field_name():
    chart = {
        "datasets": {"x": [{"time": 0, "b": 1}, {"time": 1, "b": 2}], "y": [{"a": 3, "time": 0}]}
    }
    series = mosfet_extract.parse_chart(json.dumps(json.dumps(chart)).encode())
    assert {name: values.tolist() for name, values in series.items()} == {"b": [1, 2], "a": [3]}


def test_time_axis_accounts_for_faster_logging_after_failure():
    """The device fails halfway through the second run, after 1,000 of its 3,000 waveforms."""
    runs = [mosfet_extract.RunSummary(20, 2000, 1000), mosfet_extract.RunSummary(40, 4000, 3000)]
    flange = np.r_[np.full(1333, 230.0), np.full(667, 30.0)]
    recording = mosfet_extract.reconstruct_times(runs, flange, flange, np.zeros(401))
    np.testing.assert_allclose(
        recording.resistance_time[[0, 50, 100, 150, 200, 300, 400]],
        [0, 10, 20, 30, 40, 50, 60],
        atol=0.05,
    )
    assert recording.temperature_time[1333] == pytest.approx(40, abs=0.05)


def test_implausible_waveform_rate_falls_back_to_uniform():
    flange = np.r_[20, 230, 230, 230, 30, 30.0]
    assert mosfet_extract.estimate_waveform_rates(flange, 4).tolist() == [0.5] * 4 + [1, 1]
    assert mosfet_extract.estimate_waveform_rates(flange, 2).tolist() == [1 / 3] * 6


@pytest.mark.real_data
@pytest.mark.parametrize("test_id", LABELS)
def test_abrupt_failure_rule_matches_labels(test_id):
    recording = load_recordings()[test_id]
    history, time = mosfet.resample_recording(recording), recording.resistance_time
    healthy = np.median(recording.resistance[(time > 8) & (time <= 18)])
    resistance = history.sensors[:, 0]
    is_failed = (history.time > 18) & ((resistance < 0) | (resistance > 1.5 * healthy))
    expected = FAILURE_MINUTES.get(test_id)
    assert find_first_minute(history, is_failed) == pytest.approx(expected, abs=5)


@pytest.mark.real_data
@pytest.mark.parametrize("test_id", LABELS)
def test_threshold_rule_matches_labels(test_id):
    history = mosfet.resample_recording(load_recordings()[test_id])
    is_working = history.time < FAILURE_MINUTES.get(test_id, np.inf)
    crossed = (history.sensors[:, -1] > 0.05) & is_working
    if test_id in ("28", "34"):  # A cool-down causes a transient crossing, which is not a failure.
        assert test_id not in THRESHOLD_MINUTES
        assert crossed.sum() <= 10
    else:
        assert find_first_minute(history, crossed) == THRESHOLD_MINUTES.get(test_id)


@pytest.mark.real_data
def test_flange_stays_hot_until_labeled_failure():
    """Test 36 shows that the flange temperature after a failure would fail this check."""

    def compute_temperature_drop(history, life):
        flange = history.sensors[:, 1]
        return np.median(flange[life - 25 : life - 10]) - flange[life - 10 : life - 1].min()

    failed = [unit for unit in TASKS["mosfet"].load().units if unit.life]
    assert len(failed) == 17
    assert max(compute_temperature_drop(unit.history, int(unit.life)) for unit in failed) < 10
    full_history = mosfet.resample_recording(load_recordings()["36"])
    assert compute_temperature_drop(full_history, FAILURE_MINUTES["36"] + 2) > 10


@pytest.mark.real_data
def test_published_rows_ignore_later_readings():
    for recording in load_recordings().values():
        assert_no_look_ahead(recording, (5, 28, 29, 36, 70, int(recording.temperature_time[-1])))


@pytest.mark.real_data
def test_tasks_have_expected_lifetimes_censoring_and_folds():
    abrupt, threshold = TASKS["mosfet"].load(), TASKS["mosfet-threshold"].load()
    assert {unit.id: unit.life for unit in abrupt.units if unit.life} == FAILURE_MINUTES
    assert {unit.id for unit in abrupt.units if not unit.life} == {"8", "9", "11", "28", "31"}
    assert sorted(len(fold.test) for fold in abrupt.folds) == [3, 3, 3, 4, 4]
    assert {unit.id: unit.life for unit in threshold.units if unit.life} == THRESHOLD_MINUTES
    assert [len(fold.test) for fold in threshold.folds] == [1] * 12
    assert (abrupt.by_id["36"].life, threshold.by_id["36"].life) == (251, 230)
    censored = {unit.id: unit.history.time[-1] for unit in threshold.units if not unit.life}
    assert (len(censored), censored["20"], censored["31"]) == (10, 71, 479)


@pytest.mark.real_data
def test_dissertation_lifetimes_end_with_recording():
    fleet = TASKS["mosfet-dissertation"].load()
    (fold,) = fleet.folds
    assert (len(fold.train), fold.validation) == (16, ("8", "9", "10", "11"))
    assert fold.test == TASKS["mosfet-dissertation"].kept == ("34", "35", "36", "37", "38")
    assert all(0 <= unit.rul[-1] < 1.7 for unit in fleet.units)
    assert fleet.by_id["36"].life == 360.96
