"""Cells that were formed under 63 protocols and then cycled alike (Cui et al. 2024)."""

import csv
import io
from collections import defaultdict

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.resampling import build_age_grid, fill_forward, sample_latest_reading
from rulbench.task import Fleet, Task, hold_out, shuffle_ids

MIRROR = build_github_url(
    "cx26/formation-analysis", "2bc23139f1da21a8472328cbbddb6ea195ec771f", "data/"
)
SOURCE = DataSource("battery formation", "battery-formation", mirrors=(MIRROR,))
CAPACITY_COLUMNS = ("regu_cap", "rpt_low_cap", "rpt_med_cap")
SETTING_COLUMNS = (
    "formation_temperature",
    "formation_charge_current_1",
    "formation_charge_current_2",
    "formation_cutoff_voltage_1",
    "formation_verification_repeat",
    "ocv_time",
)
SENSORS = ("capacity", "low_rate_capacity", "medium_rate_capacity", "resistance_change")
FACTS = Facts("cycle", 25.0, SENSORS, covariates=SETTING_COLUMNS)

type Rows = list[dict[str, str]]


def parse_checkups(capacity_rows: Rows, resistance_rows: Rows) -> dict[str, Floats]:
    """Parse each cell's check-ups into rows of the cycle and the sensors, NaN where missing."""
    # The resistance is absolute at check-up 0, and a difference from that value afterwards.
    resistance_changes = {
        (row["seq_num"], row["diag_pos"]): row["r_d_3_10s"]
        for row in resistance_rows
        if row["diag_pos"] != "0"
    }
    checkups = defaultdict(list)
    for row in capacity_rows:
        if row["diag_pos"] != "hppc_1":  # A pulse test with no capacity test, listed out of order.
            change = resistance_changes.get((row["seq_num"], row["diag_pos"]))
            capacities = [row[column] for column in CAPACITY_COLUMNS]
            checkups[row["seq_num"]].append([row["cycle_index"], *capacities, change or "nan"])
    return {cell: np.array(rows, float) for cell, rows in checkups.items()}


def build_cell(unit_id: str, checkups: Floats, life: float, settings: Floats) -> Unit:
    """Build a unit that holds each check-up until the next. Equal settings form one group."""
    ages = build_age_grid(life, FACTS.step)
    readings = np.apply_along_axis(fill_forward, 0, checkups[:, 1:])
    sensors = sample_latest_reading(checkups[:, 0], readings, ages)
    protocol = "/".join(f"{value:g}" for value in settings)
    return Unit(unit_id, History(ages, sensors, covariates=settings), life, protocol)


def load() -> Fleet:
    """Load the cells that have settings and a lifetime, and test a third of the protocols."""
    tables = {
        name: list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
        for name, content in SOURCE.read_files().items()
    }
    checkups = parse_checkups(tables["rpt_summary_041524.csv"], tables["delta_features_041524.csv"])
    # The table's other columns are known only at the end of life.
    lives = {row["seq_num"]: row["regu_life"] for row in tables["one_time_features_041524.csv"]}
    units = []
    for row in tables["Formation_2022-Parameter.csv"]:
        cell = row["seq_num"]
        if lives.get(cell):
            settings = np.array([row[column] for column in SETTING_COLUMNS], float)
            units.append(build_cell(cell, checkups[cell], float(lives[cell]), settings))
    test_protocols = shuffle_ids({str(unit.group) for unit in units}, "test")[::3]
    train = [unit for unit in units if unit.group not in test_protocols]
    test = [unit for unit in units if unit.group in test_protocols]
    return Fleet(FACTS, tuple(units), (hold_out(train, test),))


TASK = Task(
    name="battery-formation",
    title="Cells formed under 63 protocols, tested on protocols not seen in training",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "182 lithium-ion cells, formed under 63 protocols and then cycled alike. The lifetimes "
        "are the published ones, and the authors left out cells that shorted or broke a tab. "
        "Check-ups are about 103 cycles apart, and each time step of 25 cycles has the latest "
        "three capacities and the change in resistance. Six formation settings are covariates. "
        "The cells of one protocol are near twins, and form one group. A third of the protocols, "
        "chosen by a hash of their settings, are the test units. No built-in method was developed "
        "on this task. Data: Cui et al. 2024."
    ),
    family="batteries",
    citation=(
        "X. Cui et al., Data-driven analysis of battery formation reveals the role of electrode "
        "utilization in extending cycle life, *Joule* 8(11):3072-3087, 2024, doi "
        "10.1016/j.joule.2024.07.024. Terms: the authors' repository has no license file."
    ),
)
