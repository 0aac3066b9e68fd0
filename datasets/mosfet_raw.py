"""NASA's original MOSFET files (7.8 GB), reduced to the seven features of Saadon 2021.

This reader follows the files' documented layout, and has not been tested on the real archive.
The archive is downloaded only by running this module.
"""

import io
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.io import loadmat

from rulbench.core import Facts, Floats, History
from rulbench.datasets.parts.data_source import DataSource
from rulbench.datasets.parts.mosfet_common import (
    CITATION,
    CREDIT,
    build_fleet,
    build_minute_grid,
    build_unit,
    compute_minute_medians,
    read_labels,
)
from rulbench.errors import MissingDataError
from rulbench.log import logger
from rulbench.task import Fleet, Task

SOURCE = DataSource(
    "raw MOSFET (7.8 GB)",
    "mosfet-raw",
    archives={
        "https://phm-datasets.s3.amazonaws.com/NASA/13.+MOSFET+Thermal+Overstress+Aging.zip": (
            "3b9b5e90cf72e867ccab94c9ea3b8a7a54290e6517a7134d685da462ed4fc2f8"
        )
    },
    download_command="python -m rulbench.datasets.mosfet_raw",
)
STEADY_STATE_CHANNELS = {
    "supplyVoltage": "supply_voltage",
    "drainSourceVoltage": "drain_source_voltage",
    "drainCurrent": "drain_current",
    "packageTemperature": "package_temperature",
    "flangeTemperature": "flange_temperature",
}
SENSORS = (*STEADY_STATE_CHANNELS.values(), "on_resistance_q25", "on_resistance_q75")
FACTS = Facts("min", 1.0, SENSORS, censoring="worn")
GATE_ON_VOLTS = 10.0
MIN_CELSIUS, MAX_CELSIUS = 0.0, 500.0
MIN_DATENUM = 730486.0
"""The year 2000 as a MATLAB datenum. Earlier records, some of them dated 1903, are invalid."""


@dataclass(frozen=True)
class RunFeatures:
    """One file's features. Column 0 is minutes from its first steady-state record; NaN is a gap."""

    steady_state: Floats
    waveforms: Floats


def read_field(struct: Any, name: str) -> Floats:
    """Read a field of a MATLAB struct as a 1-D array, which is empty for an empty record."""
    return np.ravel(getattr(struct, name, ())).astype(np.float64)


def extract_steady_state_features(channels: Any) -> list[float]:
    """Extract each channel's first plausible value, or NaN."""
    features = []
    for name in STEADY_STATE_CHANNELS:
        values = read_field(channels, name)
        if name.endswith("Temperature"):
            values = values[(values > MIN_CELSIUS) & (values < MAX_CELSIUS)]
        features.append(values[0] if len(values) else np.nan)
    return features


def extract_waveform_features(channels: Any) -> list[float]:
    """Extract the quartiles of Vds / Id while the gate is on. The steady-state ratio differs."""
    names = "gateSignalVoltage", "drainSourceVoltage", "drainCurrent"
    waveforms = [read_field(channels, name) for name in names]
    gate, voltage, current = (waveform[: min(map(len, waveforms))] for waveform in waveforms)
    is_on = (gate > GATE_ON_VOLTS) & (current != 0)
    if not is_on.any():
        return [np.nan, np.nan]
    return list(np.quantile(voltage[is_on] / current[is_on], (0.25, 0.75)))


def sort_valid_records(records: Any) -> list[tuple[float, Any]]:
    """Return the datenum and the channels of each record with a valid date, in order of time."""
    dated = ((read_field(record, "timeEpoch"), record) for record in np.ravel(records))
    valid = [(day[0], record.timeDomain) for day, record in dated if (day > MIN_DATENUM).any()]
    return sorted(valid, key=lambda pair: pair[0])


def parse_run(content: bytes) -> RunFeatures:
    """Parse one MAT file, and drop the waveforms outside the span of its steady-state records."""
    file: Any = io.BytesIO(content)  # loadmat accepts a file object, but its type stubs do not.
    measurement = loadmat(file, squeeze_me=True, struct_as_record=False)["measurement"]
    records = sort_valid_records(measurement.steadyState)
    steady = np.reshape([[day, *extract_steady_state_features(x)] for day, x in records], (-1, 6))
    records = sort_valid_records(measurement.transient)
    waveforms = np.reshape([[day, *extract_waveform_features(x)] for day, x in records], (-1, 3))
    start_day = steady[0, 0] if len(steady) else np.inf
    for rows in (steady, waveforms):
        rows[:, 0] = ((rows[:, 0] - start_day) * 24 * 60).round(5)
    duration = steady[:, 0].max(initial=0)
    return RunFeatures(steady, waveforms[(waveforms[:, 0] >= 0) & (waveforms[:, 0] <= duration)])


def resample_runs(runs: list[RunFeatures]) -> History:
    """Concatenate the runs without their pauses, and take each feature's median per minute."""
    starts = np.cumsum([0, *(run.steady_state[:, 0].max(initial=0) for run in runs)])
    minutes = build_minute_grid(starts[-1])
    features = []
    for tables in ([run.steady_state for run in runs], [run.waveforms for run in runs]):
        time, *columns = np.concatenate(tables).T
        time = time + np.repeat(starts[:-1], [len(table) for table in tables])
        features += [compute_minute_medians(time, column, minutes) for column in columns]
    return History(minutes, np.column_stack(features))


def load() -> Fleet:
    """Load the devices with the lifetimes of task `mosfet`, with one file in memory at a time."""
    runs: dict[str, dict[int, RunFeatures]] = defaultdict(dict)
    for name, content in SOURCE.iter_files(SOURCE.checksums):
        test_id, run_number = re.findall(r"\d+", name)
        runs[test_id][int(run_number)] = parse_run(content)
        del content
    units = []
    for test_id in read_labels():
        history = resample_runs([runs[test_id][number] for number in sorted(runs[test_id])])
        units.append(build_unit(test_id, history, "failure_minute"))
    return build_fleet(FACTS, units)


TASK = Task(
    name="mosfet-raw",
    title="MOSFETs under thermal overstress, from NASA's original files (7.8 GB)",
    load=load,
    present=SOURCE.is_present,
    protocol="The devices, lifetimes and folds of `mosfet`, with the dissertation's seven "
    "features: five steady-state channels and two quartiles of the on-resistance, each as its "
    "median over a minute. The lifetimes were labeled on the extract's reconstructed time axis, so "
    "here they can be wrong by a few minutes. The reader has been tested on generated files "
    "only." + CREDIT,
    metric="mae",
    family="MOSFETs",
    citation=CITATION,
    suite="extra",
    version=2,
)

if __name__ == "__main__":
    try:
        if not SOURCE.is_present():
            SOURCE.download_files(SOURCE.checksums)
    except MissingDataError as error:
        raise SystemExit(str(error)) from None
    logger.info("The raw MOSFET data is in %s", SOURCE.directory)
