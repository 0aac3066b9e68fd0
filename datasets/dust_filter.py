"""Air filters clogged by dust (Mauthe, Braig and Zeiler 2022): 100 runs to failure at 10 Hz."""

import io

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.resampling import build_age_grid
from rulbench.task import Fleet, Task, hold_out

MIRROR = build_github_url(
    "Ennosigaeon/auto-sktime",
    "2aae2b6541cfd388bc0f102fb771428a7e4570d4",
    "autosktime/data/benchmark/data/filtration/",
)
SOURCE = DataSource("dust filter", "dust-filter", mirrors=(MIRROR,))
FACTS = Facts(
    "s",
    1.0,
    ("pressure_drop", "flow_rate"),
    covariates=("dust_feed",),
    indicator="pressure_drop",
    threshold=600.0,
)
COLUMNS = ("Zeit", "Differenzdruck", "Durchfluss", "Vorschub")
"""Time, pressure drop, flow rate and dust feed. The `RUL` column is the target, and is not read."""


def parse_samples(content: bytes) -> Floats:
    """Parse the `COLUMNS` of one CSV file."""
    file = io.StringIO(content.decode("utf-8-sig"))
    header = file.readline().strip().split(",")
    return np.loadtxt(file, delimiter=",", usecols=[header.index(name) for name in COLUMNS])


def build_run(unit_id: str, samples: Floats) -> Unit:
    """Build a unit that fails at its last sample. The row at age t is the mean over (t - 1, t]."""
    life = float(samples[-1, 0])
    ages = build_age_grid(life, FACTS.step)
    sample_seconds = np.ceil(samples[:, 0].round(3))
    means = np.array([samples[sample_seconds == age, 1:3].mean(axis=0) for age in ages])
    return Unit(unit_id, History(ages, means, covariates=samples[0, 3:]), life)


def load() -> Fleet:
    """Load runs 1 to 100, with the even-numbered ones as the test set."""
    files = {int(name.split("_")[2]): content for name, content in SOURCE.read_files().items()}
    units = tuple(build_run(str(number), parse_samples(files[number])) for number in sorted(files))
    return Fleet(FACTS, units, (hold_out(units[::2], units[1::2]),))


TASK = Task(
    name="dust-filter",
    title="Air filters under dust, until the pressure drop is above 600 Pa",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "100 runs of an air filter that is loaded with dust. A filter fails at the first 10 Hz "
        "sample whose pressure drop is above 600 Pa. Each time step has the mean of the second "
        "that ends there. The dust feed, one of four levels, is a covariate, and explains most of "
        "the variation in lifetime. The even-numbered runs are the test units. Data: Mauthe, Braig "
        "and Zeiler 2022, from the copy in the `Ennosigaeon/auto-sktime` project."
    ),
    family="filters",
    citation=(
        "F. Mauthe, M. Braig and P. Zeiler, *Proceedings of the 32nd European Safety and "
        "Reliability Conference (ESREL)*, 2022. Terms: the copy's repository is MIT; we have not "
        "found the data's own terms."
    ),
)
