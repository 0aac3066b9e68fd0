"""Conversion of a user's table to a fleet: sources, resampling, column roles and errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulbench.errors import ConfigurationError, DataError
from rulbench.userdata.layout import Layout
from rulbench.userdata.loader import read_fleet

LIVES = (40, 52, 47, 61, 35)


def simulate_frame(lives=LIVES):
    """Simulate units 1, 2, ... with two noisy sensors. Also return each row's lifetime."""
    rng = np.random.default_rng(0)
    life = np.repeat(lives, lives)
    t = np.concatenate([np.arange(1, n + 1) for n in lives])
    unit = np.repeat(np.arange(1, len(lives) + 1), lives)
    a, b = (t / life + rng.normal(0, 0.3, (2, len(t)))).round(4)
    return pd.DataFrame({"id": unit, "t": t, "a": a, "b": b}), pd.Series(life)


@pytest.fixture
def frame():
    return simulate_frame()[0]


def read_source(source, **options):
    return read_fleet(source, Layout(**{"unit": "id", "time": "t"} | options))


def load_fleet(source, **options):
    return read_source(source, **options).task.load()


def get_lifetimes(fleet):
    return [unit.life for unit in fleet.units]


def get_contents(fleet):
    arrays = [[array.tolist() for array in vars(u.history).values()] for u in fleet.units]
    return list(fleet.by_id), get_lifetimes(fleet), arrays, fleet.folds


def test_clean_table_gives_expected_task_and_summary(frame):
    user_fleet = read_source(frame, cap=30)
    fleet = user_fleet.task.load()
    assert (user_fleet.task.name, get_lifetimes(fleet)) == ("data", list(LIVES))
    assert (fleet.facts.step, fleet.facts.cap, fleet.facts.sensors) == (1, 30, ("a", "b"))
    np.testing.assert_array_equal(
        fleet.by_id["2"].history.sensors, frame[frame.id == 2][["a", "b"]]
    )
    assert sorted(name for fold in fleet.folds for name in fold.test) == list("12345")
    assert "5 failed, 0 censored" in user_fleet.summary
    assert "35 to 61" in user_fleet.summary


def test_all_source_formats_give_same_fleet(frame, tmp_path):
    rul = simulate_frame()[1] - frame.t
    expected = get_contents(load_fleet(frame))
    frame.assign(RUL=rul, event=1 * (rul == 0)).to_csv(tmp_path / "r.csv", sep=";", decimal=",")
    frame.set_index(["id", "t"]).to_parquet(tmp_path / "p.parquet")
    np.savetxt(tmp_path / "n.txt", frame)
    (tmp_path / "units").mkdir()
    for name, rows in frame.groupby("id"):
        rows.drop(columns="id").to_csv(tmp_path / "units" / f"{name}.csv", index=False)
    for fleet in (
        load_fleet(tmp_path / "r.csv"),
        load_fleet(tmp_path / "r.csv", rul="rul", event="EVENT"),
        load_fleet(tmp_path / "p.parquet"),
        load_fleet(tmp_path / "n.txt", unit="1", time="2"),
        load_fleet(tmp_path / "units", unit=None),
        load_fleet(frame.sample(frac=1, random_state=0)),
        load_fleet(frame.assign(t=rul), time=None, rul="t"),
        load_fleet(frame.assign(t=frame.t + 5000 + 100 * frame.id), time_is="date"),
        load_fleet(frame.assign(t=-rul)),
        load_fleet(frame.assign(t=pd.Timestamp("2024") + pd.to_timedelta(frame.t + frame.id, "h"))),
    ):
        assert get_contents(fleet) == expected


@pytest.mark.parametrize(("stem", "name"), [("README", "README-data"), ("a (b)|c", "a-b-c")])
def test_task_name_is_portable_file_name(frame, tmp_path, stem, name):
    frame.to_csv(tmp_path / f"{stem}.csv")
    assert read_source(tmp_path / f"{stem}.csv").task.name == name


def make_table_with_unit_z(t, x, failed):
    """Build three simulated units, and a unit "z" with readings `x` at times `t`."""
    z = pd.DataFrame({"id": "z", "t": t, "a": x, "b": 1.0, "e": failed})
    return pd.concat([simulate_frame((20, 24, 27))[0].assign(e=1), z])


def test_resampling_holds_latest_past_reading():
    t, x = [1, 2.5, 2.9, 6.2], [10, 20, 30, 40]
    failed = load_fleet(make_table_with_unit_z(t, x, 1), event="e").by_id["z"]
    assert (failed.life, list(failed.history.time)) == (6.2, [1, 2, 3, 4, 5, 6])
    assert list(failed.history.sensors[:, 0]) == [10, 10, 30, 30, 30, 30]
    running = load_fleet(make_table_with_unit_z(t, x, 0), event="e", step=2).by_id["z"]
    assert (list(running.history.time), running.survived) == ([1, 3, 5], 6.2)
    assert list(running.history.sensors[:, 0]) == [10, 30, 30]


def test_missing_readings_are_forward_filled_and_delay_history_start():
    table = make_table_with_unit_z([1, 2, 3, 4, 5], [np.nan, 7, np.nan, 9, np.nan], 1)
    history = load_fleet(table, event="e").by_id["z"].history
    assert (list(history.time), list(history.sensors[:, 0])) == ([2, 3, 4, 5], [7, 7, 9, 9])


def test_late_channel_is_imputed_or_dropped(frame):
    fill_value = frame[(frame.t == 1) & (frame.id != 2)].b.median()
    frame.loc[(frame.id == 2) & (frame.t <= 30), "b"] = np.nan
    history = load_fleet(frame).by_id["2"].history
    assert len(history) == 52
    assert history.sensors[:30, 1] == pytest.approx(fill_value)
    frame.loc[frame.t <= 30, "b"] = np.nan
    assert "b: first read late" in read_source(frame).summary
    assert load_fleet(frame, keep=("b",)).facts.sensors == ("a", "b")


@given(
    st.lists(st.tuples(st.floats(0.1, 3), st.none() | st.floats(-9, 9)), min_size=2, max_size=20),
    st.data(),
)
def test_resampling_is_causal(readings, data):
    t = np.cumsum([1, *(gap for gap, _ in readings)])
    x = np.array([1, *(value for _, value in readings)], dtype=float)
    cut = data.draw(st.integers(1, len(t) - 1))
    full, truncated = (
        load_fleet(make_table_with_unit_z(t[:rows], x[:rows], 0), event="e", step=1)
        .by_id["z"]
        .history
        for rows in (len(t), cut)
    )
    rows = np.sum(truncated.time < t[cut] - 1e-3)
    np.testing.assert_array_equal(full.time[:rows], truncated.time[:rows])
    np.testing.assert_array_equal(full.sensors[:rows], truncated.sensors[:rows])


def test_resampling_limits_row_count_for_bursts(frame):
    bursts = frame.assign(t=frame.t + 1e9 * (frame.t // 10))
    assert sum(len(unit.history) for unit in load_fleet(bursts).units) < 51_000
    with pytest.raises(ConfigurationError, match="larger --step"):
        load_fleet(bursts, step=1)


def test_summary_warns_of_possible_calendar_times(frame):
    assert "interpreted as ages" in read_source(frame[frame.t > 5 * frame.id]).summary
    assert "interpreted as ages" not in read_source(frame).summary


def test_fractional_step_preserves_all_rows(frame):
    fleet = load_fleet(frame.assign(t=frame.t * 0.1))
    assert fleet.facts.step == 0.1
    sensors = np.concatenate([unit.history.sensors for unit in fleet.units])
    np.testing.assert_array_equal(sensors, frame[["a", "b"]])


@pytest.mark.parametrize("per_unit", [False, True])
@pytest.mark.parametrize(
    ("failed_value", "censored_value"),
    [(1, 0), (True, False), ("Yes", "no"), ("failed", "running"), ("F", "S"), ("x", None)],
)
def test_event_indicator_accepts_common_values(frame, failed_value, censored_value, per_unit):
    flagged = (frame.id != 2) & (per_unit | (frame.t == simulate_frame()[1]))
    user_fleet = read_source(
        frame.assign(e=[failed_value if flag else censored_value for flag in flagged]), event="e"
    )
    assert get_lifetimes(user_fleet.task.load()) == [40, None, 47, 61, 35]


def test_column_named_censored_marks_censored_units(frame):
    table = frame.assign(censored=frame.id == 2)
    assert get_lifetimes(load_fleet(table, event="censored")) == [40, None, 47, 61, 35]


def test_rows_after_failure_are_excluded(frame):
    user_fleet = read_source(frame.assign(e=frame.t >= 38), event="e")
    assert get_lifetimes(user_fleet.task.load()) == [38, 38, 38, 38, None]
    assert "48 rows come after a failure" in user_fleet.summary


def test_rul_column_gives_lifetimes_without_leaking_into_age(frame):
    frame["rul"] = (simulate_frame()[1] - frame.t).where(frame.id != 5)
    frame = frame[frame.t <= 30]
    for time in ("t", None):
        fleet = load_fleet(frame, time=time, rul="rul")
        assert get_lifetimes(fleet) == [40, 52, 47, 61, None]
        assert all(list(unit.history.time) == list(range(1, 31)) for unit in fleet.units)
    assert get_lifetimes(load_fleet(frame.assign(rul=frame.rul.clip(upper=25)), rul="rul"))[
        2:4
    ] == [47, None]
    dated = frame.assign(t=pd.Timestamp("2024") + pd.to_timedelta(frame.t, "D"))
    assert get_lifetimes(load_fleet(dated, rul="rul"))[:2] == [40 * 24, 52 * 24]


@pytest.mark.parametrize("sign", [1, -1])
def test_threshold_applies_to_rising_and_falling_indicators(frame, sign):
    fleet = load_fleet(
        frame.assign(wear=sign * frame.t * frame.id), indicator="wear", threshold=sign * 60
    )
    assert get_lifetimes(fleet) == [None, 30, 20, 15, 12]
    assert (fleet.facts.indicator, fleet.facts.threshold) == ("wear", sign * 60)


def test_covariates_are_detected_and_categories_one_hot_encoded(frame):
    frame["load"] = frame.id.map({1: 2.0, 2: 9.0, 3: 1.0, 4: 4.0, 5: 7.0})
    frame["site"] = np.where(frame.id < 3, "North", "south")
    frame.loc[0, "site"] = " north"
    frame["serial"] = "SN" + frame.id.astype(str)
    frame["valve"] = np.where(frame.t % 2, "open", "shut")
    fleet = load_fleet(frame, conditions=("valve",))
    assert fleet.facts.covariates == ("load", "site=north", "site=south")
    assert fleet.facts.conditions == ("valve=open", "valve=shut")
    assert list(fleet.by_id["1"].history.covariates) == [2, 1, 0]
    assert fleet.by_id["1"].history.conditions[:2].tolist() == [[1, 0], [0, 1]]


def test_columns_that_shift_sensors_become_conditions(frame):
    rng = np.random.default_rng(1)
    speed, load, noise = rng.integers(0, [3, 2, 2], (len(frame), 3)).T
    table = frame.assign(speed=speed + rng.normal(0, 1e-3, len(frame)), load=load, noise=noise)
    assert load_fleet(table).facts.conditions == ()
    table = table.assign(a=table.a + 9 * speed, b=table.b + 9 * load)
    assert load_fleet(table).facts.conditions == ("speed", "load")


LEAKS = {
    "rul": lambda t, life: life - t,
    "reversed": lambda t, life: t - life,
    "capped": lambda t, life: np.minimum(life - t, 20),
    "logarithm": lambda t, life: np.log1p(life - t).round(2),
    "label": lambda t, life: life - t < 10,
    "last row": lambda t, life: 1 * (t == life),
    "words": lambda t, life: np.select([life - t < 5, life - t < 15], ["soon", "watch"], "fine"),
    "mode": lambda t, life: np.where(t == life, np.where(life > 45, "seal", "shaft"), None),
    "fraction": lambda t, life: (100 * t / life).round(1),
    "fraction from 0": lambda t, life: 1 - (t - 1) / (life - 1),
    "with gaps": lambda t, life: (life - t).where(t % 7 > 0),
    "running hours": lambda t, life: ((life - t) * (1 + life % 7 / 5)).round(),
    "days before": lambda t, life: (t - life) * (1 + life % 7) // 10,
    "life": lambda t, life: life,
    "life in days": lambda t, life: (life / 24).round(4),
}


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("fleet_lives", [LIVES, (40, 52, 47), (40, 40, 52, 52)])
def test_target_leakage_is_dropped_unless_kept(leak, fleet_lives):
    frame, life = simulate_frame(fleet_lives)
    table = frame.assign(s9=LEAKS[leak](frame.t, life))
    user_fleet = read_source(table)
    assert get_contents(user_fleet.task.load()) == get_contents(load_fleet(frame))
    assert "s9: target leakage" in user_fleet.summary
    kept = read_source(table, keep=("s9",))
    facts = kept.task.load().facts
    assert any(name.startswith("s9") for name in facts.sensors + facts.covariates)
    assert "s9 is kept despite target leakage" in kept.summary


def test_leakage_check_uses_failed_units_and_row_counts(frame):
    left = (simulate_frame()[1] - frame.t).where(frame.id != 1, 999)
    table = frame.assign(left=left, t=frame.t**1.5, e=frame.id != 1)
    assert "left: target leakage" in read_source(table, event="e").summary


def test_equal_lifetimes_keep_time_indicator_and_valid_columns():
    frame, _ = simulate_frame((30, 30, 30))
    table = frame.assign(wear=frame.t**2, left=30 - frame.t, size=frame.id**2)
    fleet = load_fleet(table, indicator="wear", threshold=900)
    assert (fleet.facts.sensors, fleet.facts.covariates) == (("a", "b", "wear"), ("size",))
    assert list(fleet.units[0].history.time) == list(range(1, 31))


def test_target_proxies_are_kept_with_warning(frame):
    life = simulate_frame()[1]
    table = frame.assign(
        crack=frame.t / life + frame.a / 100,
        flag=(frame.t == life) & (frame.id > 1),
    )
    user_fleet = read_source(table)
    assert user_fleet.task.load().facts.sensors == ("a", "b", "crack", "flag")
    summary = " ".join(user_fleet.summary.split())
    for remedy in ("--drop crack", "pass it as --event"):
        assert remedy in summary
    assert "--drop a" not in summary
    assert "crack" not in load_fleet(table, drop=("crack",)).facts.sensors


def test_index_time_copy_and_constant_columns_are_dropped(frame):
    summary = read_source(frame.assign(n=frame.index, hours=2.5 * frame.t, one=1)).summary
    for reason in ("n: a row index", "hours: a linear function of time", "one: constant"):
        assert reason in summary


def set_cells(frame, row, **cells):
    frame = frame.astype(dict.fromkeys(cells, object))
    frame.loc[row, list(cells)] = list(cells.values())
    return frame


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: set_cells(f, 8, t=3), {}, "row 10: duplicate time: unit 1 .* t = 3 in row 4"),
        (lambda f: set_cells(f, 8, a="high"), {}, "row 10: column 'a' contains 'high'"),
        (lambda f: set_cells(f, 8, t="late"), {}, "row 10: column 't' contains 'late'"),
        (lambda f: set_cells(f, 8, t=None), {}, "row 10: column 't' is empty"),
        (lambda f: set_cells(f, 8, id=None), {}, "row 10: column 'id' is empty"),
        (lambda f: set_cells(f, 234, id="Total"), {}, "row 236: .* a row of totals"),
        (lambda f: f[f.id < 3], {}, "rows 2 to 93: too few units"),
        (lambda f: f.assign(e=2), {"event": "e"}, "row 2: column 'e' contains '2'"),
        (lambda f: f.assign(r=900 - 5 * f.t), {"rul": "r"}, "row 3: .* in the same unit"),
        (lambda f: f.assign(r=-f.t % 20), {"rul": "r"}, "row 22: .* exceeds the previous RUL"),
        (lambda f: f, {"covariates": ("a",)}, "row 3: .* constant within a unit"),
        (lambda f: f, {"drop": ("a", "b")}, "no sensor column remains"),
        (lambda f: f, {"unit": None, "time": None}, "without a unit column .* and a time column"),
    ],
)
def test_data_errors_name_file_row_and_cause(frame, tmp_path, change, options, message):
    change(frame).to_csv(tmp_path / "fleet.csv", index=False)
    with pytest.raises(DataError, match=rf"fleet\.csv.*{message}"):
        read_source(tmp_path / "fleet.csv", **options)


@pytest.mark.parametrize(
    "options",
    [{"step": 0}, {"step": 99}, {"cap": -1}, {"threshold": 1}, {"decimal": ";"}, {"drop": ("t",)}],
)
def test_invalid_option_error_names_option(frame, options):
    with pytest.raises(ConfigurationError, match=f"--{next(iter(options))}"):
        read_source(frame, **options)
