"""Fatigue cracks in aluminum panels (Virkler, Hillberry and Goel 1979): 68 replicates."""

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.r_data import read_data_frame
from rulbench.datasets.parts.resampling import build_age_grid, sample_latest_reading
from rulbench.task import Fleet, Task, hold_out

MIRROR = build_github_url(
    "SimoneHermann/BaPreStoPro", "95d95293caf3cb63a4c8f2bfa313a53d8c0b04c5", "data/"
)
SOURCE = DataSource("Virkler crack", "crack", mirrors=(MIRROR,))
FACTS = Facts("kilocycle", 1.0, ("crack_length",), indicator="crack_length", threshold=49.8)


def build_specimen(unit_id: str, lengths: Floats, cycles: Floats) -> Unit:
    """Build a unit from the cycle at which each crack length was reached."""
    time = np.asarray(cycles) / 1000
    life = float(time[-1])
    ages = build_age_grid(life, FACTS.step)
    return Unit(unit_id, History(ages, sample_latest_reading(time, lengths, ages)), life)


def load() -> Fleet:
    """Load the specimens, with the even-numbered ones as the test set."""
    columns = read_data_frame(SOURCE.read_files()["Virkler.RData"], "Virkler")
    lengths = columns.pop("CrackLength")
    units = tuple(
        build_specimen(name.removeprefix("CycleCount"), lengths, cycles)
        for name, cycles in columns.items()
    )
    return Fleet(FACTS, units, (hold_out(units[::2], units[1::2]),))


TASK = Task(
    name="crack",
    title="Fatigue cracks in aluminum, from 9 to 49.8 mm",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "68 aluminum panels under one cyclic load. A panel fails when its crack, which starts at 9 "
        "mm, reaches 49.8 mm. Times and errors are in thousands of cycles. The source gives the "
        "cycle at which each of 164 lengths was reached, and each time step has the latest length. "
        "The even-numbered specimens are the test units. Data: Virkler, Hillberry and Goel 1979, "
        "from the R package `BaPreStoPro`."
    ),
    family="cracks",
    citation=(
        "D. A. Virkler, B. M. Hillberry and P. K. Goel, The statistical nature of fatigue crack "
        "propagation, *Journal of Engineering Materials and Technology* 101(2):148-153, 1979, doi "
        "10.1115/1.3443666. Terms: the R package is GPL-2 or later, which may not cover the data."
    ),
)
