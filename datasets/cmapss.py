"""NASA's C-MAPSS turbofans (Saxena and Goebel 2008): four subsets, each with its own test set."""

import io
from functools import partial

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.task import Fleet, Task, hold_out

ARCHIVES = {
    "https://phm-datasets.s3.amazonaws.com/NASA/"
    "6.+Turbofan+Engine+Degradation+Simulation+Data+Set.zip": (
        "c9c5dec12a945a82e8bb4446589d7fb3cc057b5e5d81fa1a12e25ee9912ad3b2"
    ),
    "https://data.nasa.gov/docs/legacy/CMAPSSData.zip": (
        "74bef434a34db25c7bf72e668ea4cd52afe5f2cf8e44367c55a82bfd91a5a34f"
    ),
    "https://zenodo.org/records/15346912/files/CMAPSSData.zip?download=1": None,
}
MIRROR = build_github_url("edwardzjl/CMAPSSData", "ed40e40e38f95fcfb84a8f48972a3f22a46fbb1d")
SOURCE = DataSource("C-MAPSS", "cmapss", (MIRROR,), ARCHIVES)
SENSORS = tuple(f"sensor_{number}" for number in range(1, 22))
CONDITIONS = ("altitude", "mach", "throttle")
RUL_CAP = 125.0


def list_file_names(subset: str) -> list[str]:
    """List a subset's training file, test file and file of final test RULs."""
    return [f"{prefix}_{subset}.txt" for prefix in ("train", "test", "RUL")]


def build_engines(split: str, rows: Floats, final_rul: Floats | None, facts: Facts) -> list[Unit]:
    """Build units from rows of engine number, cycle, 3 operating conditions and 21 sensors.

    `final_rul` is each engine's RUL at its last row. If it is None, every engine fails there.
    """
    units = []
    for index, engine in enumerate(np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)):
        history = History(engine[:, 1], engine[:, 5:], engine[:, 2 : 2 + len(facts.conditions)])
        life = history.time[-1] + (0 if final_rul is None else final_rul[index])
        units.append(Unit(f"{split}-{engine[0, 0]:.0f}", history, float(life)))
    return units


def load_subset(subset: str, regime_count: int, window: int) -> Fleet:
    """Load one subset with NASA's split. A single operating regime has no condition columns."""
    names = list_file_names(subset)
    files = SOURCE.read_files(names)
    train_rows, test_rows, final_rul = (np.loadtxt(io.BytesIO(files[name])) for name in names)
    conditions = CONDITIONS if regime_count > 1 else ()
    facts = Facts("cycle", 1.0, SENSORS, conditions, cap=RUL_CAP, window=window)
    train = build_engines("train", train_rows, None, facts)
    test = build_engines("test", test_rows, final_rul, facts)
    return Fleet(facts, (*train, *test), (hold_out(train, test),))


def create_task(subset: str, regime_count: int, fault_mode_count: int, window: int) -> Task:
    """Create the task of one subset."""
    regimes = "six operating conditions" if regime_count > 1 else "one operating condition"
    fault_modes = "two fault modes" if fault_mode_count > 1 else "one fault mode"
    return Task(
        name=f"cmapss-{subset.lower()}",
        title=f"C-MAPSS {subset} turbofans: {regimes}, {fault_modes}",
        load=partial(load_subset, subset, regime_count, window),
        present=partial(SOURCE.is_present, list_file_names(subset)),
        protocol=(
            "Turbofan engines from NASA's C-MAPSS simulator, with one time step per flight cycle. "
            "A training engine fails at its last cycle. The test engines are NASA's own: each "
            "history stops before failure, and the lifetime is its last cycle plus the published "
            "RUL. A fixed 20% of the training engines are for validation. Data: Saxena and Goebel "
            "2008, NASA Prognostics Data Repository."
        ),
        view="last",
        suite="quick" if subset == "FD001" else "ranked",
        scale_score=False,
        family="engines",
        citation=(
            "A. Saxena, K. Goebel, D. Simon and N. Eklund, Damage propagation modeling for "
            "aircraft engine run-to-failure simulation, *International Conference on Prognostics "
            "and Health Management*, 2008, doi 10.1109/PHM.2008.4711414; A. Saxena and K. Goebel, "
            "Turbofan Engine Degradation Simulation Data Set, NASA Prognostics Data Repository, "
            "NASA Ames Research Center, 2008. Terms: NASA states no license; the Zenodo copy (doi "
            "10.5281/zenodo.15346912) is reported to be CC BY 4.0."
        ),
    )


TASKS = (
    create_task("FD001", regime_count=1, fault_mode_count=1, window=30),
    create_task("FD002", regime_count=6, fault_mode_count=1, window=21),
    create_task("FD003", regime_count=1, fault_mode_count=2, window=36),
    create_task("FD004", regime_count=6, fault_mode_count=2, window=18),
)
