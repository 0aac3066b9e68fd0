"""Fast-charged LFP/graphite cells (Severson et al. 2019, Attia et al. 2020): capacity per cycle."""

import io

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.resampling import build_age_grid, compute_trailing_quantile
from rulbench.task import Fleet, Task, hold_out

MIRROR = build_github_url(
    "VNemani14/UQ_ML_Tutorial", "85a0ae4b19700bcf96194c3f469c6532ba8fbc4a", "Case_study_1/Dataset/"
)
SOURCE = DataSource("LFP battery", "battery-lfp", mirrors=(MIRROR,))
FACTS = Facts("cycle", 5.0, ("capacity",), indicator="capacity", threshold=0.88)
TEST_SPLITS = ("test1", "test2", "test3")


def build_cell(unit_id: str, readings: Floats, life: float) -> Unit:
    """Build a unit from (cycle, discharge capacity) rows. A trailing median removes short dips."""
    ages = build_age_grid(life, FACTS.step)
    capacity = compute_trailing_quantile(readings[:, 0], readings[:, 1], ages, FACTS.step)
    return Unit(unit_id, History(ages, capacity), life)


def parse_cells(files: dict[str, bytes], split: str) -> list[Unit]:
    """Parse one split. Lifetimes have their own file, as readings end before or after failure."""
    lives = np.loadtxt(io.BytesIO(files[f"cycle_lives/{split}_cycle_lives.csv"]), ndmin=1)
    units = []
    for number, life in enumerate(lives, start=1):
        content = files[f"discharge_capacity/{split}/cell{number}.csv"]
        readings = np.loadtxt(io.BytesIO(content), delimiter=",")
        units.append(build_cell(f"{split}-{number}", readings, float(life)))
    return units


def load() -> Fleet:
    """Load the cells with the published split."""
    files = SOURCE.read_files()
    train = parse_cells(files, "train")
    test = [unit for split in TEST_SPLITS for unit in parse_cells(files, split)]
    return Fleet(FACTS, (*train, *test), (hold_out(train, test),))


TASK = Task(
    name="battery-lfp",
    title="LFP cells under fast charging, until the capacity is below 0.88 Ah",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "168 commercial LFP/graphite cells of 1.1 Ah. A cell fails at the first cycle whose "
        "discharge capacity is below 0.88 Ah. Each time step has the median capacity of the 5 "
        "cycles that end there. The split is the published one: 41 cells for training, and three "
        "test sets of 42, 40 and 45. The source has no voltage curves, so results are not "
        "comparable with Severson's 9.1% error from the first 100 cycles. Data: Severson et al. "
        "2019 and Attia et al. 2020, as extracted by the `VNemani14/UQ_ML_Tutorial` project."
    ),
    family="batteries",
    citation=(
        "K. A. Severson et al., Data-driven prediction of battery cycle life before capacity "
        "degradation, *Nature Energy* 4(5):383-391, 2019, doi 10.1038/s41560-019-0356-8; P. M. "
        "Attia et al., Closed-loop optimization of fast-charging protocols for batteries with "
        "machine learning, *Nature* 578:397-402, 2020, doi 10.1038/s41586-020-1994-5. Terms: the "
        "extract's repository is Apache-2.0; we have not established the original's terms."
    ),
)
