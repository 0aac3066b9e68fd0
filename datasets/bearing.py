"""The XJTU-SY bearings (Wang, Lei, Li and Li 2020): vibration features, one snapshot a minute."""

import io
from typing import Any

import numpy as np
lazy from scipy.io import loadmat

from rulbench.core import Facts, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.task import Fleet, Task, build_test_folds

MIRROR = build_github_url(
    "VNemani14/HIconstruct_optimize",
    "45f190129676c84e81ef665b9a328c28879955d5",
    "Bearing_Features_Extract/",
)
SOURCE = DataSource("XJTU-SY bearing", "bearing", mirrors=(MIRROR,))
FEATURES = ("peak", "rms", "kurtosis")
"""The first three columns of `FTh` (horizontal) and `FTv` (vertical)."""
SENSORS = tuple(f"log_{name}_{axis}" for axis in ("horizontal", "vertical") for name in FEATURES)
FACTS = Facts("min", 1.0, SENSORS, covariates=("speed",), cap=60.0)
SPEEDS_HZ = (35.0, 37.5, 40.0)
BEARINGS_PER_SPEED = 5
"""Bearings are numbered in order of speed: 1 to 5 run at the first."""


def parse_bearing(number: int, content: bytes) -> Unit:
    """Parse one MAT file into a unit that fails at its last snapshot."""
    file: Any = io.BytesIO(content)  # loadmat accepts a file object, but its type stubs do not.
    tables = loadmat(file)
    features = np.hstack([tables[name][:, : len(FEATURES)] for name in ("FTh", "FTv")])
    minutes = np.arange(1.0, len(features) + 1)
    speed = np.array([SPEEDS_HZ[(number - 1) // BEARINGS_PER_SPEED]])
    history = History(minutes, np.log(features), covariates=speed)
    return Unit(f"B_{number}", history, float(minutes[-1]))


def load() -> Fleet:
    """Load the bearings, in five folds that each test one bearing of each speed."""
    files = SOURCE.read_files()
    numbers = range(1, len(SPEEDS_HZ) * BEARINGS_PER_SPEED + 1)
    units = tuple(parse_bearing(number, files[f"FeaturesAcc_B_{number}.mat"]) for number in numbers)
    test_sets = [units[start::BEARINGS_PER_SPEED] for start in range(BEARINGS_PER_SPEED)]
    return Fleet(FACTS, units, build_test_folds(test_sets))


TASK = Task(
    name="bearing",
    title="XJTU-SY rolling bearings: vibration features under three conditions",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "15 bearings, five at each of three speeds and loads. A bearing fails at its last "
        "vibration snapshot. Each time step has the logarithms of one snapshot's peak, RMS and "
        "kurtosis, on two axes. The speed is a covariate. Bearings show no degradation for a long "
        "time and then fail quickly, so RUL is capped at 60 minutes. Each of 5 folds tests one "
        "bearing of each condition. Data: Wang, Lei, Li and Li 2020. Features: the "
        "`VNemani14/HIconstruct_optimize` project."
    ),
    family="bearings",
    citation=(
        "B. Wang, Y. Lei, N. Li and N. Li, A hybrid prognostics approach for estimating remaining "
        "useful life of rolling element bearings, *IEEE Transactions on Reliability* "
        "69(1):401-412, 2020, doi 10.1109/TR.2018.2882682. Terms: the authors ask to be cited, and "
        "name no license; the features' repository has no license file."
    ),
)
