"""Groups of replicates, declared roles, and columns that are derived from the lifetimes."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    LIVES,
    make_layout,
    read_user_fleet,
    simulate_life,
    simulate_table,
    to_date,
)

from rulbench import DataError
from rulbench.userdata.in_service import read_in_service_units


def simulate_batches(batch_count, format_label="lot {}".format):
    """Simulate batches of three units with nearly equal lifetimes."""
    lives = np.random.default_rng(0).permutation(batch_count) * 40 + 200
    table = simulate_table(lives=[life + 5 * i for life in lives for i in range(3)], step=50)
    return table.assign(lot=(table.unit.str[1:].astype(int) // 3).map(format_label))


@pytest.mark.parametrize(
    "table", [simulate_batches(6), simulate_batches(6, int), simulate_batches(32)]
)
def test_replicates_require_group_and_then_share_every_split(table):
    with pytest.raises(DataError, match=r"'lot' .*--group .*--covariate"):
        read_user_fleet(table)
    fleet = read_user_fleet(table, group="LOT").task.load()
    assert fleet.facts.covariates == ()
    lots = dict(table[["unit", "lot"]].to_numpy())
    for fold in fleet.folds:
        parts = [{lots[unit] for unit in part} for part in (fold.train, fold.validation, fold.test)]
        assert sum(map(len, parts)) == table.lot.nunique()


def test_invalid_group_is_rejected():
    table = simulate_batches(2)
    with pytest.raises(DataError, match="at least 3 groups"):
        read_user_fleet(table, group="lot")
    with pytest.raises(DataError, match="--group must be constant"):
        read_user_fleet(table, group="temp")


@pytest.mark.parametrize("labels", [["short", "long"], [2, 0, 1]])
def test_lifetime_class_is_rejected_unless_declared(labels):
    table = simulate_table()
    life = table.groupby("unit").day.transform("max")
    table["kind"] = pd.cut(life, len(labels), labels=labels).astype(type(labels[0]))
    with pytest.raises(DataError, match=r"'kind' .*--drop"):
        read_user_fleet(table)
    assert read_user_fleet(table, covariates="kind").facts.covariates


def test_dates_and_columns_named_like_target_are_dropped():
    table = simulate_table()
    end = to_date(table.groupby("unit").day.transform("max") // 50 * 50)
    table = table.assign(
        end_date=(end - pd.Timestamp("1899-12-30")).dt.days, DaysToFailure=table.temp
    )
    fleet = read_user_fleet(
        table.assign(removed=end.dt.strftime("%d %b %Y"), auto_failover=table.temp)
    )
    assert list(fleet.selection.dropped) == ["end_date", "DaysToFailure", "removed"]


@pytest.mark.parametrize("role", ["covariates", "conditions"])
def test_declared_role_is_never_overruled(role):
    table = simulate_table(*(simulate_life(f"C{n}", 900, 400) for n in range(4)))
    table["oven"] = np.where(table.unit < "F", 85, 125)
    assert "oven" in read_user_fleet(table).selection.dropped
    assert getattr(read_user_fleet(table, **{role: "oven"}).facts, role) == ("oven",)


def test_old_units_at_lowest_stress_level_are_not_withheld():
    table = simulate_table(*(simulate_life(f"C{n}", 900, 600) for n in range(8)), lives=LIVES[:16])
    table["oven"] = np.select([table.unit < "F", table.unit < "F3"], [40, 125], 150)
    service = read_in_service_units(table, make_layout(covariates="oven"))
    assert set(service.table.status) == {"ok"}
