"""Other tools' predictions."""

import numpy as np
import pandas as pd
import pytest
from helpers import table_factories
from helpers.task_factories import get_metric_values, make_fleet, make_unit

import rulbench
from rulbench import Fleet, Layout, RulbenchError, Task
from rulbench.task import hold_out

LIVES = range(20, 32)
TASK = Task("linear", "Linear wear", lambda: make_fleet(LIVES))


def make_truncated_fleet():
    fleet = make_fleet(LIVES)
    tests = (make_unit("test-1", 30, rows=10), make_unit("test-2", 25, rows=20))
    return Fleet(fleet.facts, fleet.units + tests, (hold_out(fleet.by_id, ["test-1", "test-2"]),))


@pytest.fixture
def late(tmp_path):
    """Predictions that are all 3 late."""
    points = rulbench.export(TASK, out=tmp_path / "export")
    return points.assign(rul=points["unit"].astype(int) + 20 - points["time"] + 3)


def test_export_omits_test_rul_and_overwrites_nothing(tmp_path, late):
    train, test = (pd.read_csv(tmp_path / f"export/fold1-{part}.csv") for part in ("train", "test"))
    assert list(test) == ["unit", "time", "wear"] and not set(train["unit"]) & set(test["unit"])
    assert (train["rul"] == train["unit"] + 20 - train["time"]).all()
    with pytest.raises(RulbenchError, match="already exists"):
        rulbench.export(TASK, out=tmp_path / "export")


def test_predictions_are_ranked_and_marked(tmp_path, late):
    late = late.assign(low=late["rul"] - 4, high=late["rul"] + 1).sample(frac=1, random_state=0)
    late.rename(columns=str.upper).to_csv(
        tmp_path / "matlab.csv", sep=";", decimal=",", index=False
    )
    results = rulbench.score(tmp_path / "matlab.csv", TASK, ["constant"], out=tmp_path / "out")
    values = get_metric_values(results)["linear", "matlab", "life"]
    assert list(values[["rmse", "coverage90", "width90"]]) == [3, 1, 5]
    assert "(methods/matlab.md) (not audited)" in (tmp_path / "out/linear.md").read_text()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t[t["unit"] != "7"], "no prediction for unit 7 "),
        (lambda t: t.drop(index=5), "at time 6"),
        (lambda t: pd.concat([t, t[:1]]), "a second prediction"),
        (lambda t: t.assign(rul=t["rul"].mask(t.index == 2)), "row 3: column 'rul' is empty"),
        (lambda t: t.assign(time=t["time"] + 0.5), "off the grid"),
        (lambda t: t.replace({"unit": {"7": "70"}}), "not a test unit"),
        (lambda t: t.assign(low=9, high=1), "low is above high"),
    ],
)
def test_invalid_predictions_are_refused_and_not_stored(tmp_path, late, corrupt, message):
    with pytest.raises(RulbenchError, match=message):
        rulbench.score(corrupt(late), TASK, ["constant"], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_view_last_accepts_one_row_per_unit(tmp_path):
    task = Task("cut", "Truncated", make_truncated_fleet, view="last")
    table = pd.DataFrame({"unit": [1, 2], "rul": [23, 9]})
    values = get_metric_values(rulbench.score(table, task, ["constant"], out=tmp_path))[
        "cut", "external"
    ]
    assert values["last", "mae"] == 3.5 and "life" not in values


TRUNCATED_TASK = Task("cut", "Truncated", make_truncated_fleet, view="last")


def score_table(table, directory, task=TRUNCATED_TASK, **options):
    results = rulbench.score(
        table, task, ["constant"], name="mine", out=directory, jobs=1, **options
    )
    return get_metric_values(results)[task.name, "mine"]


def test_columns_and_sheets_can_be_named(tmp_path):
    table = pd.DataFrame({"Engine": [1, 2], "Forecast": [23, 9], "a": [0, 0], "b": [9, np.inf]})
    with pd.ExcelWriter(path := tmp_path / "two.xlsx") as book:
        table.assign(Forecast=0).to_excel(book, sheet_name="zero")
        table.to_excel(book, sheet_name="lstm")
    with pytest.raises(RulbenchError, match="--sheet"):
        score_table(path, tmp_path)
    layout = Layout(unit="engine", rul="forecast", sheet="lstm")
    values = score_table(path, tmp_path, layout=layout, low="a", high="b")
    assert (values["last", "mae"], values["last", "coverage90"]) == (3.5, 0.5)


def test_predictions_for_a_table_may_share_its_column_names(tmp_path):
    table, options = (
        table_factories.simulate_table(lives=(100, 150, 120)),
        {"layout": table_factories.make_layout(), "jobs": 1},
    )
    estimate = table.assign(estimate=table.groupby("unit").day.transform("max") - table.day + 2)
    results = rulbench.score(
        estimate, None, ["constant"], data=table, prediction="estimate", out=tmp_path, **options
    )
    assert get_metric_values(results)["data", "external", "life", "mae"] == 2


@pytest.mark.parametrize("cap", [np.inf, 15])
def test_true_rul_is_refused_as_prediction(tmp_path, late, cap):
    table = late.assign(predicted=late["rul"], rul=(late["rul"] - 3).clip(upper=cap))
    table.loc[7, "rul"] = 1
    with pytest.raises(RulbenchError, match=r"equals the true RUL.*--rul"):
        score_table(table, tmp_path / "out", TASK)


def test_windowed_predictions_are_scored_in_covered_views(tmp_path, late):
    table = pd.DataFrame({"unit": [1, 1, 2, 2], "time": [9, 10, 19, 20], "rul": [24, 23, 10, 9]})
    values = score_table(table, tmp_path)
    assert values["last", "mae"] == 3.5 and "life" not in values
    values = score_table(
        late.assign(rul=late["rul"].where(late["time"] > 5)), tmp_path / "out", TASK
    )
    assert values["late", "mae"] == 3 and "life" not in values
    for incomplete in late.query("time > 5 and time != 7"), late.query("time > 15"), late[1:]:
        with pytest.raises(RulbenchError, match="no prediction for unit"):
            score_table(incomplete, tmp_path / "out", TASK)
