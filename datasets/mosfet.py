"""NASA's MOSFET thermal overstress tests (Celaya et al.), read from a public extract.

A recording does not end at the failure, so there are three tasks with three failure criteria.
The rules of the first two are sensitive to small choices. The lifetimes therefore come from
`parts/mosfet-modules.csv`, and the test suite checks the rules against that table.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.mosfet_common import (
    CITATION,
    CREDIT,
    build_fleet,
    build_minute_grid,
    build_unit,
    compute_minute_medians,
    read_labels,
)
from rulbench.datasets.parts.mosfet_extract import (
    Recording,
    RunSummary,
    parse_chart,
    reconstruct_times,
)
from rulbench.datasets.parts.package_data import read_table
from rulbench.datasets.parts.resampling import compute_trailing_quantile, fill_forward
from rulbench.task import Fleet, Fold, Task

MIRROR = build_github_url(
    "changer666666/capstone", "eeeb3949b76b708f5b024da4bfbd17074cdc918b", "static/resultJSON/"
)
SOURCE = DataSource("MOSFET extract", "mosfet", mirrors=(MIRROR,))
SENSORS = ("on_resistance", "flange_temperature", "package_temperature", "resistance_rise")
FACTS = Facts("min", 1.0, SENSORS, censoring="worn")
BASELINE_START_MINUTE, BASELINE_END_MINUTE = 8.0, 28.0
"""The window of the indicator's zero level. It was chosen after inspecting test 36."""
MIN_FLANGE_CELSIUS = 190.0
OHM_PER_KELVIN = 0.002
THRESHOLD_OHM = 0.05


def read_recordings(test_ids: Collection[str]) -> dict[str, Recording]:
    """Read the charts of the given NASA tests, and reconstruct their time axes."""
    names = [f"{prefix}{test_id}.json" for test_id in test_ids for prefix in ("rRes", "temp")]
    files, recordings = SOURCE.read_files(names), {}
    for test_id in test_ids:
        runs = [
            RunSummary(float(row["minutes"]), int(row["steady_records"]), int(row["waveforms"]))
            for row in read_table("mosfet-runs")
            if row["test"] == test_id
        ]
        resistance = parse_chart(files[f"rRes{test_id}.json"])["Resistance"]
        series = parse_chart(files[f"temp{test_id}.json"])
        flange, package = series["raw_Case_Temperature"], series["raw_Package_Temperature"]
        recordings[test_id] = reconstruct_times(runs, flange, package, resistance)
    return recordings


def compute_resistance_rise(recording: Recording, minutes: Floats) -> Floats:
    """Compute the health indicator, after Celaya: the temperature-corrected on-resistance rise.

    It is the upper quartile of the last 10 minutes' readings with a hot flange, minus that of
    minutes 8 to 28, and 0 until minute 28. It uses a quartile because the readings form two
    bands, 0.06 ohm apart.
    """
    time = recording.resistance_time
    indices = np.searchsorted(recording.temperature_time, time, side="right") - 1
    flange = recording.flange_temperature[indices]
    corrected = recording.resistance - OHM_PER_KELVIN * flange
    corrected = np.where(flange > MIN_FLANGE_CELSIUS, corrected, np.nan)
    compute_quartiles = partial(compute_trailing_quantile, time, corrected, level=0.75)
    baseline_width = BASELINE_END_MINUTE - BASELINE_START_MINUTE
    baseline = compute_quartiles(np.array([BASELINE_END_MINUTE]), width=baseline_width)
    rise = compute_quartiles(minutes, width=10.0) - baseline
    return fill_forward(np.where(minutes > BASELINE_END_MINUTE, rise, 0.0))


def resample_recording(recording: Recording) -> History:
    """Resample to one row a minute, because the extract's sampling rate leaks a test's duration."""
    minutes = build_minute_grid(recording.temperature_time[-1])
    channels = (
        compute_minute_medians(recording.resistance_time, recording.resistance, minutes),
        compute_minute_medians(recording.temperature_time, recording.flange_temperature, minutes),
        compute_minute_medians(recording.temperature_time, recording.package_temperature, minutes),
        compute_resistance_rise(recording, minutes),
    )
    return History(minutes, np.column_stack(channels))


def load_labeled(life_column: str, facts: Facts, fold_count: int) -> Fleet:
    """Load the devices with the lifetimes in `life_column`."""
    units = tuple(
        build_unit(test_id, resample_recording(recording), life_column)
        for test_id, recording in read_recordings(read_labels()).items()
    )
    return build_fleet(facts, units, fold_count)


def load_threshold() -> Fleet:
    """Load the devices with the resistance rise as failure criterion, in leave-one-out folds."""
    facts = replace(FACTS, indicator="resistance_rise", threshold=THRESHOLD_OHM)
    return load_labeled("threshold_minute", facts, fold_count=len(read_labels()))


def list_dissertation_split(split: str) -> tuple[str, ...]:
    """List the NASA test numbers in one split of the dissertation's Table 9."""
    return tuple(row["nasa_test"] for row in read_table("mosfet-modules") if row["set"] == split)


def load_dissertation() -> Fleet:
    """Load the devices as in Saadon 2021, where every lifetime ends with the recording."""
    lives = {row["nasa_test"]: float(row["recorded_min"]) for row in read_table("mosfet-modules")}
    units = tuple(
        Unit(test_id, resample_recording(recording), lives[test_id])
        for test_id, recording in read_recordings(lives).items()
    )
    fold = Fold(*map(list_dissertation_split, ("training", "validation", "test")))
    return Fleet(FACTS, units, (fold,))


SOURCE_NOTE = (
    " The source is a public extract that has on-resistance and two temperatures, but none of the "
    "current and voltage channels. Its time axis is reconstructed from the runs' record counts, so "
    "times can be wrong by a few minutes. Unit ids are NASA's test numbers; the dissertation's "
    f"module 23 is test 36.{CREDIT} Extract: the `changer666666/capstone` project, whose "
    "repository has no license file."
)
THRESHOLD_CITATION = (
    "J. R. Celaya, A. Saxena, S. Saha and K. F. Goebel, Prognostics of power MOSFETs under thermal "
    "stress accelerated aging using data-driven and model-based methodologies, *Annual Conference "
    "of the PHM Society* 3(1), 2011, doi 10.36001/phmconf.2011.v3i1.1995."
)
create_task = partial(
    Task, present=SOURCE.is_present, metric="mae", family="MOSFETs", citation=CITATION, version=2
)

TASKS = (
    create_task(
        name="mosfet",
        title="MOSFETs under thermal overstress, until the on-resistance changes abruptly",
        load=partial(load_labeled, "failure_minute", FACTS, fold_count=5),
        protocol="A device fails at the first minute whose median on-resistance is negative or "
        "above 1.5 times that of minutes 8 to 18, even if it then recovers temporarily. 17 devices "
        "fail and are tested in 5 folds; the other 5 are right-censored." + SOURCE_NOTE,
    ),
    create_task(
        name="mosfet-threshold",
        title="MOSFETs under thermal overstress, until the on-resistance has risen 0.05 ohm",
        load=load_threshold,
        protocol="Following Celaya et al. 2011, a device fails when its on-resistance, corrected "
        "for flange temperature, is 0.05 ohm above its level in minutes 8 to 28. That window "
        "was chosen after looking at test 36, which crosses at minute 230 (228 in Celaya et al.). "
        "Minutes 8 to 18 read unusually low on that device, and would give 209. 12 devices reach "
        "the threshold, and each is tested with the other 11 for training. The other 10 are "
        "right-censored where they fail abruptly or their recording ends." + SOURCE_NOTE,
        citation=f"{CITATION} For the failure criterion: {THRESHOLD_CITATION}",
        suite="quick",
        kept=("36",),
    ),
    create_task(
        name="mosfet-dissertation",
        title="MOSFETs under thermal overstress, until the recording ends, as in Saadon 2021",
        load=load_dissertation,
        protocol="The dissertation's own setting, with the split of its Table 9: a lifetime ends "
        "with the recording. That is not the failure time: test 36 loses control at 251 min and is "
        "recorded, cold, until 361, and the validation set is three devices that did not fail and "
        "one with a faulty measurement. Pauses between runs, which Table 9 partly counts, are "
        "excluded." + SOURCE_NOTE,
        suite="extra",
        kept=list_dissertation_split("test"),
    ),
)
