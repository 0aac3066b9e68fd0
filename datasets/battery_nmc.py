"""NMC/graphite cells under varied use (Li et al. 2025), with a capacity test about once a week."""

import csv
import io
from collections import defaultdict
from dataclasses import replace

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.package_data import read_checksums
from rulbench.datasets.parts.resampling import (
    build_age_grid,
    interpolate_crossing,
    sample_latest_reading,
)
from rulbench.task import Fleet, Task, hold_out

CELL_MIRROR = build_github_url(
    "tingkai-li/empirical_early_prediction",
    "6709a7ca155b1e1c91aac9e36edb7b6c733d09f5",
    "Data_preprocessing/",
)
CONDITION_MIRROR = build_github_url(
    "tingkai-li/early-prediction-varying-usage-data",
    "d1f55356b4bb56b92c81b92d623d76de70345257",
    "feature_extraction/",
)
CONDITION_FILE = "cycling_conditions_wo_DoD.csv"
CELL_CHECKSUMS = read_checksums("battery-nmc")
CONDITION_CHECKSUMS = {CONDITION_FILE: CELL_CHECKSUMS.pop(CONDITION_FILE)}
CELL_SOURCE = DataSource("NMC battery", "battery-nmc", (CELL_MIRROR,), checksums=CELL_CHECKSUMS)
CONDITION_SOURCE = replace(CELL_SOURCE, checksums=CONDITION_CHECKSUMS, mirrors=(CONDITION_MIRROR,))
CAPACITY_THRESHOLD = 0.8
"""A fraction of the initial capacity, like every capacity in the source."""
FACTS = Facts(
    "day",
    2.0,
    ("capacity", "throughput"),
    covariates=("charge_rate", "discharge_rate"),
    indicator="capacity",
    threshold=CAPACITY_THRESHOLD,
)


def build_history(readings: Floats, life: float, c_rates: Floats) -> History:
    """Resample (day, capacity, throughput) rows, holding each until the next capacity test."""
    ages = build_age_grid(life, FACTS.step)
    sensors = sample_latest_reading(readings[:, 0], readings[:, 1:], ages)
    return History(ages, sensors, covariates=c_rates)


def load() -> Fleet:
    """Load the cells with the published split."""
    contents = CELL_SOURCE.read_files() | CONDITION_SOURCE.read_files()
    files = {name: content.decode("utf-8-sig") for name, content in contents.items()}
    c_rates = {
        f"G{row['Group#']}": np.array([row["Charging C-rate"], row["Discharging C-rate"]], float)
        for row in csv.DictReader(io.StringIO(files[CONDITION_FILE]))
    }
    rows_by_cell = defaultdict(list)
    for row in csv.DictReader(io.StringIO(files["NMC_data.csv"])):
        rows_by_cell[row["cellID"]].append([row["t"], row["qdis"], row["Ah_throughput"]])

    def build_cell(unit_id: str) -> Unit:
        """Build the unit for an id such as G12C3, which is cell 3 of condition 12."""
        condition, readings = unit_id.partition("C")[0], np.array(rows_by_cell[unit_id], float)
        life = interpolate_crossing(readings[:, 0], readings[:, 1], CAPACITY_THRESHOLD)
        assert life is not None  # Every cell of the published split has failed.
        return Unit(unit_id, build_history(readings, life, c_rates[condition]), life, condition)

    train_ids = files["training.csv"].split()
    test_ids = files["test_in.csv"].split() + files["test_out.csv"].split()
    train, test = list(map(build_cell, train_ids)), list(map(build_cell, test_ids))
    return Fleet(FACTS, (*train, *test), (hold_out(train, test),))


TASK = Task(
    name="battery-nmc",
    title="NMC cells under varied use, until 80% of the initial capacity",
    load=load,
    present=lambda: CELL_SOURCE.is_present() and CONDITION_SOURCE.is_present(),
    protocol=(
        "205 NMC/graphite cells, cycled under 60 conditions. A cell fails when its capacity falls "
        "to 80% of the initial value, at a time interpolated between two capacity tests. Those are "
        "about 8 days apart, and each time step of 2 days has the latest result. The charge and "
        "discharge rates are covariates. The split is the published one: 92 cells for training, 50 "
        "test cells from similar conditions, and 63 from conditions with about twice the lifetime. "
        "The cells of one condition form one group. Data: the ISU-ILCC Battery Aging Dataset, as "
        "prepared and split by Li et al. 2025."
    ),
    family="batteries",
    citation=(
        "A. Thelen, T. Li, J. Liu, C. Tischer and C. Hu, ISU-ILCC Battery Aging Dataset, Iowa "
        "State University, 2023, doi 10.25380/iastate.22582234. For the split: T. Li, J. Liu, A. "
        "Thelen, A. K. Mishra, X.-G. Yang, Z. Wang and C. Hu, Coupling a capacity fade model with "
        "machine learning for early prediction of the battery capacity trajectory, *Applied "
        "Energy*, 2025, doi 10.1016/j.apenergy.2025.125703. For the conditions: T. Li, Z. Zhou, A. "
        "Thelen, D. A. Howey and C. Hu, Predicting battery lifetime under varying usage conditions "
        "from early aging data, *Cell Reports Physical Science* 5:101891, 2024, doi "
        "10.1016/j.xcrp.2024.101891. Terms: the data is reported to be CC BY 4.0, and the two "
        "repositories are MIT and CC0."
    ),
)
