"""Filter clogging, from the PHM Europe 2020 Data Challenge: 32 runs to failure at 10 Hz."""

import io
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
lazy import pandas as pd
lazy from python_calamine import CalamineError

from rulbench.core import Facts, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.package_data import read_table
from rulbench.errors import DataError, MissingDataError
from rulbench.task import Fleet, Task, build_test_folds, hold_out

MIRRORS = (
    build_github_url(
        "Ennosigaeon/auto-sktime",
        "2aae2b6541cfd388bc0f102fb771428a7e4570d4",
        "autosktime/data/benchmark/data/PHME20DataChallenge/",
    ),
    build_github_url("eduardoafd/DataChallengeUFES", "5aee4be697b3f08d9e17c4ba52a30eb521a2cc05"),
)
SOURCE = DataSource("PHM Europe 2020 filter", "filter", MIRRORS)
SAMPLE_RATE_HZ = 10
THRESHOLD_PSI = 20.0


@dataclass(frozen=True)
class OperationProfile:
    """The settings of one run. Particle sizes are in microns, and their mean is a covariate."""

    run_number: int
    """The challenge calls this the sample number."""
    min_size: float
    max_size: float
    solid_ratio: float


def parse_profile(run_number: str, size_range: str, solid_ratio: str) -> OperationProfile:
    """Parse the cells of a table row, in which `size_range` has the form 45-53."""
    min_size, max_size = map(float, str(size_range).split("-"))
    return OperationProfile(int(run_number), min_size, max_size, float(solid_ratio))


def parse_run_number(path: str) -> int:
    """Parse the last number in `path`: 7 for Training/Small/Sample07.csv."""
    return int(re.findall(r"\d+", path)[-1])


def create_facts(stride: int) -> Facts:
    """Create the task metadata for one row per `stride` samples."""
    return Facts(
        "s",
        stride / SAMPLE_RATE_HZ,
        ("flow_rate", "upstream_pressure", "downstream_pressure", "pressure_drop"),
        covariates=("particle_size", "solid_ratio"),
        indicator="pressure_drop",
        threshold=THRESHOLD_PSI,
    )


def parse_run(content: bytes, profile: OperationProfile, stride: int) -> Unit:
    """Parse a run up to its failure. Each row is the mean of the last `stride` samples."""
    time, flow, upstream, downstream = np.loadtxt(
        io.BytesIO(content), delimiter=",", skiprows=1, ndmin=2, unpack=True
    )
    samples = np.column_stack([flow, upstream, downstream, upstream - downstream])
    if not np.allclose(time, np.arange(len(time)) / SAMPLE_RATE_HZ, rtol=0, atol=0.01):
        raise ValueError(f"the times must start at 0 and be {1 / SAMPLE_RATE_HZ} s apart")
    crossings = np.flatnonzero(samples[:, -1] > THRESHOLD_PSI)
    if not len(crossings):
        raise ValueError(f"the pressure drop never exceeds {THRESHOLD_PSI:g} psi")
    ends = np.arange(stride, crossings[0] + 1, stride)
    sensors = sum(samples[ends - lag] for lag in range(stride)) / stride
    covariates = np.array([(profile.min_size + profile.max_size) / 2, profile.solid_ratio])
    history = History(ends / SAMPLE_RATE_HZ, np.asarray(sensors), covariates=covariates)
    group = f"{profile.min_size:g}-{profile.max_size:g} um, ratio {profile.solid_ratio:g}"
    return Unit(str(profile.run_number), history, int(crossings[0]) / SAMPLE_RATE_HZ, group)


def read_published_runs(stride: int) -> tuple[Unit, ...]:
    """Read the 32 public runs, in the order of `filter-runs.csv`."""
    files = {parse_run_number(name): content for name, content in SOURCE.read_files().items()}
    runs = []
    for row in read_table("filter-runs"):
        profile = parse_profile(row["sample"], row["particle_um"], row["solid_ratio"])
        runs.append(parse_run(files[profile.run_number], profile, stride))
    return tuple(runs)


def group_published_runs(runs: tuple[Unit, ...], column: str) -> dict[str, list[Unit]]:
    """Group the result of `read_published_runs` by a column of `filter-runs.csv`."""
    groups: dict[str, list[Unit]] = {}
    for run, row in zip(runs, read_table("filter-runs"), strict=True):
        groups.setdefault(row[column], []).append(run)
    return groups


def load_by_ratio() -> Fleet:
    """Load the runs at 1 Hz, with one fold per solid ratio."""
    runs = read_published_runs(stride=SAMPLE_RATE_HZ)
    runs_by_ratio = group_published_runs(runs, "solid_ratio")
    folds = build_test_folds([runs_by_ratio[ratio] for ratio in sorted(runs_by_ratio)])
    return Fleet(create_facts(stride=SAMPLE_RATE_HZ), runs, folds)


def load_dissertation() -> Fleet:
    """Load the runs at 10 Hz, with the validation runs of Saadon 2021 as the test set."""
    runs = read_published_runs(stride=1)
    splits = group_published_runs(runs, "dissertation_split")
    fold = hold_out(splits["Training"], splits["Validation"])
    return Fleet(create_facts(stride=1), runs, (fold,), split_shares_groups=True)


def list_user_files() -> tuple[list[Path], list[Path]]:
    """List the runs and the workbooks in the user's `Test` directory, except Excel's lock files."""
    directory = SOURCE.directory / "Test"
    return sorted(directory.rglob("Sample[0-9]*.csv")), sorted(directory.glob("[!~.]*.xlsx"))


def read_profiles(workbook: Path) -> dict[int, OperationProfile]:
    """Read the user's operation profiles, by run number."""
    try:
        rows = pd.read_excel(workbook, engine="calamine").dropna(how="all").to_numpy()
        profiles = [parse_profile(number, sizes, ratio) for number, sizes, ratio in rows]
    except (ValueError, CalamineError) as error:
        raise DataError(
            f"{workbook} must have a header row and three columns: sample number, particle sizes "
            f"such as 53-63, and solid ratio ({error})"
        ) from error
    return {profile.run_number: profile for profile in profiles}


def read_user_runs() -> tuple[Unit, ...]:
    """Read the user's copy of the medium-particle runs, for which no checksums are known."""
    paths, workbooks = list_user_files()
    if not (paths and workbooks):
        raise MissingDataError(
            "The medium-particle filter runs are missing, and have no known public copy.\n"
            f"Put your copy in {SOURCE.directory / 'Test'}: a file such as Sample17.csv for each "
            "run, and the workbook (.xlsx) of their operation profiles."
        )
    if len(workbooks) > 1:
        raise DataError(f"{workbooks[0].parent} must contain one workbook, got {len(workbooks)}")
    profiles = read_profiles(workbooks[0])
    used_numbers = {int(row["sample"]) for row in read_table("filter-runs")}
    units = []
    for path in paths:
        number = parse_run_number(path.name)
        if number in used_numbers:
            raise DataError(f"{path}: another run already has the number {number}")
        if number not in profiles:
            raise DataError(f"{path}: {workbooks[0].name} has no row for sample {number}")
        used_numbers.add(number)
        try:
            units.append(parse_run(path.read_bytes(), profiles[number], stride=1))
        except ValueError as error:
            raise DataError(f"{path} is not a complete run: {error}") from error
    return tuple(units)


def load_medium() -> Fleet:
    """Load the public runs at 10 Hz for training, with the user's runs as the test set."""
    test, train = read_user_runs(), read_published_runs(stride=1)
    return Fleet(create_facts(stride=1), train + test, (hold_out(train, test),))


FAILURE_CRITERION = (
    "A filter fails at the first 10 Hz sample whose pressure drop is above 20 psi. Logging "
    "continues after that, so results that measure RUL to the end of the file are not comparable. "
    "Particle size and solid ratio are covariates."
)
CREDIT = "Data: PHM Europe 2020 Data Challenge."
CITATION = (
    "PHM Society, Data Challenge of the Fifth European Conference (PHM Europe), 2020. Terms: the "
    "copy's repository is MIT; we have not found the data's own terms."
)
create_task = partial(Task, scale_score=False, family="filters", citation=CITATION)

TASKS = (
    create_task(
        name="filter",
        title="Filter clogging: 32 runs, tested on a solid ratio not seen in training",
        load=load_by_ratio,
        present=SOURCE.is_present,
        protocol=f"{FAILURE_CRITERION} Each time step has the mean of the second that ends there. "
        "Each of four folds tests one solid ratio; the 0.475 fold is the challenge's own split. "
        f"The runs are four replicates of each of 8 conditions. {CREDIT}",
        suite="quick",
    ),
    create_task(
        name="filter-dissertation",
        title="Filter clogging at 10 Hz, split as in Saadon 2021",
        load=load_dissertation,
        present=SOURCE.is_present,
        protocol=f"{FAILURE_CRITERION} The test units are the 8 validation runs of the "
        "dissertation's Table 16, which differ from the challenge's. Each has three replicates "
        f"among the other 24, so the covariates alone almost determine its lifetime. {CREDIT}",
        suite="extra",
    ),
    create_task(
        name="filter-medium",
        title="Filter clogging at 10 Hz, tested on your copy of the medium-particle runs",
        load=load_medium,
        present=lambda: SOURCE.is_present() and all(list_user_files()),
        protocol=f"{FAILURE_CRITERION} Methods train on the 32 public runs, of small and large "
        "particles. The test units are the runs in the user's own `Test` directory, as in the "
        f"dissertation's Table 18. No checksums are known for those files. {CREDIT}",
        suite="extra",
    ),
)
