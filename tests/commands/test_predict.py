"""`rulbench predict`: forecast accuracy, ranking, withheld units and output files."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import make_layout, simulate_life, simulate_table, to_date, with_dates
from helpers.task_factories import run_cli, write_plugin

import rulbench
from rulbench import ConfigurationError, PluginError, RulbenchError
from rulbench.cli.forecast_output import format_backtest
from rulbench.commands import predict as command
from rulbench.execution.runner import Runner


@pytest.fixture(autouse=True)
def run_jobs_in_process(monkeypatch):
    monkeypatch.setattr(command, "Runner", partial(Runner, debug=True))


def predict_by_unit(table, *, options=None, **arguments):
    return rulbench.predict(table, make_layout(**options or {}), **arguments).set_index("unit")


def test_cli_ranks_repaired_machine_first_and_withholds_unit_without_readings(tmp_path):
    missing_sensor = simulate_life("B", 300, 290).assign(
        wear=lambda rows: rows.wear.where(rows.day <= 100)
    )
    repaired = [simulate_life("=R", 250, shift=-250), simulate_life("=R", 300, 290)]
    with_dates(
        simulate_table(*repaired, missing_sensor, simulate_life("young", 300, 150, shift=140))
    ).to_csv(tmp_path / "f.csv")
    options = "--data f.csv --unit unit --time day --event failed --within 720"
    process = run_cli(tmp_path, "predict", *options.split())
    assert process.returncode == 0, process.stderr
    table = pd.read_csv(tmp_path / "results/forecast.csv", parse_dates=["last_seen", "due"])
    assert list(table.unit) == ["'=R", "young", "B"]
    assert list(table.rul[:2] / 24) == [pytest.approx(10, abs=6), pytest.approx(150, abs=35)]
    assert table.p_fail[0] > 0.9 > 0.05 > table.p_fail[1]
    assert (table.driver[0], table.last_seen[0]) == ("wear", to_date(290))
    assert abs(table.due[0] - to_date(290 + table.rul[0] / 24)) < pd.Timedelta("1min")
    assert table.loc[2, ["rul", "low", "high", "p_fail", "due"]].isna().all()
    ranked, withheld = process.stdout.split("No forecast")
    assert "Expect 1.0 failures" in ranked and "no reading of wear" in withheld
    assert (tmp_path / "results/forecast.png").read_bytes().startswith(b"\x89PNG")


def test_degraded_drives_rank_first_and_healthy_intervals_are_unbounded():
    rng = np.random.default_rng(0)
    drives = [(f"failed{n}", rng.integers(4, 21), rng.integers(50, 500)) for n in range(12)]
    drives += [(f"degraded{n}", 5, rng.integers(50, 500)) for n in range(5)]
    drives += [(f"ok{n}", 20, 0) for n in range(150)]
    table = pd.DataFrame(
        {
            "unit": name,
            "day": day,
            "sectors": bad_sectors and bad_sectors + day,
            "temp": rng.normal(30),
            "failed": name.startswith("failed") and day == days,
        }
        for name, days, bad_sectors in drives
        for day in range(1, days + 1)
    )
    forecast = predict_by_unit(table, within=7)
    assert forecast.index[:5].str.startswith("degraded").all() and (forecast.status == "ok").all()
    assert set(forecast.driver[:5]) == {"sectors"}
    assert np.isinf(forecast.high[5:]).all() and forecast.p_fail[5:].mean() < 0.05


@pytest.mark.parametrize("staggered", [False, True])
def test_right_censoring_does_not_bias_forecast(staggered):
    rng = np.random.default_rng(1)
    lives = 5 * np.ceil(rng.weibull(3.5, 200) * 80).astype(int) + 10
    censoring_ages = 5 * rng.integers(4, 80, 200) if staggered else np.full(200, 250)
    runs = (
        simulate_life(f"U{n}", lives[n], min(lives[n], censoring_ages[n]), noise=0.1)
        for n in range(200)
    )
    forecast = predict_by_unit(pd.concat(runs), method="wear-boost").query("status == 'ok'")
    truth = lives[forecast.index.str[1:].astype(int)] - forecast.age
    assert len(forecast) >= 0.98 * np.sum(lives > censoring_ages)
    assert truth.between(forecast.low, forecast.high).mean() >= 0.85
    assert abs(np.median(forecast.rul - truth)) < 20


def test_rul_counts_from_off_schedule_reading():
    inspected = simulate_life("S", 300, 185, first=60, step=60).query("day != 180")
    forecast = predict_by_unit(simulate_table(inspected, first=60, step=60)).loc["S"]
    assert forecast.age == 185 and forecast.rul == pytest.approx(115, abs=20)


def test_unit_younger_than_training_data_uses_baseline():
    failed = [simulate_life(f"F{n}", 930 + 5 * n, first=850, noise=3) for n in range(38)]
    running = [simulate_life(f"aged{age}", 1100, age, age - 50, noise=3) for age in (400, 1050)]
    forecast = predict_by_unit(
        pd.concat(failed + running), options={"time_is": "age"}, method="wear-boost"
    )
    assert forecast.rul["aged400"] == pytest.approx(620, abs=80) and forecast.rul["aged1050"] < 80
    assert forecast.method["aged400"].endswith("-only") and forecast.index[0] == "aged1050"


def test_recent_readings_with_installation_date_give_accurate_forecast():
    recent = with_dates(simulate_life("A", 300, 270, first=245)).assign(since=to_date(0))
    forecast = predict_by_unit(
        with_dates(simulate_table()),
        options={"installed": "since"},
        in_service=recent,
        method="wear-boost",
    )
    assert forecast.rul["A"] == pytest.approx(720, abs=250)


def test_driver_is_computed_per_unit():
    table = simulate_table(
        simulate_life("worn", 300, 280), simulate_life("hot", 300, 280), lives=range(200, 400, 5)
    )
    by_heat = table.unit.str.contains("hot|F.*[02468]$")
    table["temp"] += 40 * table.wear * by_heat
    table["wear"] = np.where(by_heat, table.temp % 0.05, table.wear)
    assert dict(predict_by_unit(table, method="boosting").driver) == {"worn": "wear", "hot": "temp"}
    assert predict_by_unit(table, method="age-only").driver.isna().all()


def test_output_is_written_when_all_units_are_withheld(tmp_path):
    forecast = predict_by_unit(
        with_dates(simulate_table(simulate_life("old", 3000, 900))), within=24, out=tmp_path
    )
    assert "older" in forecast.status["old"] and forecast.rul.isna().all()
    assert (tmp_path / "forecast.png").exists()


def test_forecast_names_fallback_method_and_rejects_look_ahead(tmp_path):
    table = simulate_table(simulate_life("young", 300, 100), simulate_life("worn", 300, 280))
    abstaining = write_plugin(
        tmp_path, "abstaining", "return Prediction(rows * 0.0, abstain=rows < 30)"
    )
    methods = predict_by_unit(table, method=abstaining).method
    assert methods["worn"] == "abstaining" and methods["young"].endswith("-only")
    with pytest.raises(PluginError, match="look-ahead"):
        predict_by_unit(table, method=write_plugin(tmp_path, "leaky", "return len(history) - rows"))


def test_output_never_overwrites_inputs_or_foreign_files(tmp_path):
    table, path = simulate_table(simulate_life("young", 300, 100)), tmp_path / "forecast.csv"
    for _ in range(2):
        predict_by_unit(table, method="age-only", out=tmp_path)
    with pytest.raises(ConfigurationError, match="is an input"):
        predict_by_unit(table, in_service=path, out=tmp_path)
    for name in ("forecast.csv", "forecast.png"):
        (directory := tmp_path / name[-3:]).mkdir()
        (directory / name).write_text("mine")
        with pytest.raises(RulbenchError, match="did not write"):
            predict_by_unit(table, out=directory)
        assert [file.read_text() for file in directory.iterdir()] == ["mine"]


def test_slow_method_stops_at_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "Runner", Runner)
    slow = write_plugin(tmp_path, "slow", fit="__import__('time').sleep(600)")
    with pytest.raises(PluginError, match=r"slow gave no usable result: .*0\.5"):
        predict_by_unit(simulate_table(simulate_life("A", 300, 100)), method=slow, timeout=0.5)


def simulate_history_with_future():
    """On day 500, N0 to N3 have 10 to 40 days left, Y0 to Y7 at least 150, and the rest failed."""
    worn = [simulate_life(f"N{n}", 300, shift=210 + 10 * n) for n in range(4)]
    young = [simulate_life(f"Y{n}", 280, 200 + 5 * n, shift=400 - 5 * n) for n in range(8)]
    return with_dates(simulate_table(*young, *worn))


def test_backtest_counts_later_failures_beside_baseline(tmp_path):
    options = {"method": "boosting", "within": 24 * 60, "as_of": to_date(500), "out": tmp_path}
    forecast = rulbench.predict(simulate_history_with_future(), make_layout(), **options)
    score, baseline = forecast.attrs["backtest"]
    assert (score["method"], score["units"], score["horizon"]) == ("boosting", 12, 24 * 60)
    assert score["observed_failures"] == baseline["observed_failures"] == 4
    assert score["expected_failures"] == pytest.approx(forecast.p_fail.sum())
    assert (score["urgent_units"], score["urgent_failures"]) == (3, 3)
    assert score["brier"] < baseline["brier"]
    outcomes = pd.read_csv(tmp_path / "backtest.csv", index_col="unit")
    assert list(outcomes.duration[["N0", "N3", "Y0"]] / 24) == [10, 40, 100]
    assert sorted(outcomes.index[outcomes.failed]) == ["N0", "N1", "N2", "N3"]
    text = format_backtest(forecast)
    assert re.search(r"Observed failures +4 +4\n", text) and baseline["method"] in text


@pytest.mark.parametrize("within", [None, 24 * 30, 24 * 900])
def test_backtest_forecast_equals_forecast_from_truncated_table(within):
    table, options = simulate_history_with_future(), {"method": "ridge", "within": within}
    known = table[table.day <= to_date(500)]
    expected = predict_by_unit(known, **options)
    altered = table.assign(wear=table.wear.where(table.day <= to_date(500), -1e6))
    for source in (known, table, altered):
        forecast = predict_by_unit(source, as_of=to_date(500), **options)
        pd.testing.assert_frame_equal(forecast, expected)
        assert len(forecast.attrs["backtest"]) == (0 if source is known else 2)


def test_backtest_refuses_second_table():
    with pytest.raises(ConfigurationError, match="remove --in-service"):
        predict_by_unit(simulate_table(), as_of=100, in_service=simulate_table())
