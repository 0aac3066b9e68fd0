"""RF power amplifiers in an accelerated test (Meeker and Escobar's Device-B), read every 125 h."""

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.r_data import read_data_frame
from rulbench.datasets.parts.resampling import interpolate_crossing
from rulbench.task import Fleet, Task, cross_validation

MIRROR = build_github_url(
    "Auburngrads/SMRD.data", "e1bd42d8ac9ef6b329e1941b87ae91430d73e431", "data/"
)
SOURCE = DataSource("Device-B amplifier", "amplifier", mirrors=(MIRROR,))
THRESHOLD_DB = -0.5
FACTS = Facts(
    "hour",
    125.0,
    ("power_change",),
    covariates=("temperature",),
    indicator="power_change",
    threshold=THRESHOLD_DB,
)


def build_amplifier(
    unit_id: str, hours: Floats, power_change: Floats, celsius: float
) -> Unit | None:
    """Build a unit from its readings after 0 h and before its failure, if it has any."""
    life = interpolate_crossing(hours, power_change, THRESHOLD_DB)
    is_kept = (hours > 0) & (hours < (life or np.inf))
    if not is_kept.any():
        return None
    history = History(hours[is_kept], power_change[is_kept], covariates=np.array([celsius]))
    return Unit(unit_id, history, life)


def load() -> Fleet:
    """Load the amplifiers that have a reading before their failure, in five folds."""
    columns = read_data_frame(SOURCE.read_files()["deviceb.rda"], "deviceb")
    table = np.column_stack([columns[name] for name in ("hours", "powerdrop", "celsius")])
    amplifiers = []
    for device in np.unique(columns["device"]):
        hours, power_change, celsius = table[columns["device"] == device].T
        amplifiers.append(build_amplifier(str(device), hours, power_change, celsius[0]))
    units = tuple(unit for unit in amplifiers if unit)
    note = (
        f"Excluded for failing before the first reading, at {FACTS.step:g} hours: "
        f"{len(amplifiers) - len(units)} of the {len(amplifiers)} amplifiers."
    )
    return Fleet(FACTS, units, cross_validation(units), (note,))


TASK = Task(
    name="amplifier",
    title="RF power amplifiers at three temperatures, until the output falls by 0.5 dB",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "34 RF power amplifiers, aged at 150, 195 or 237 C and read every 125 hours. An amplifier "
        "fails when its output power has fallen by 0.5 dB, at a time interpolated between two "
        "readings. The 7 at 150 C are right-censored at 4,000 hours. The temperature is a "
        "covariate. Each of 5 folds tests a fifth of the amplifiers. No built-in method was "
        "developed on this task. Data: Meeker and Escobar's Device-B, from the R package "
        "`SMRD.data`."
    ),
    family="amplifiers",
    citation=(
        "W. Q. Meeker, L. A. Escobar and C. J. Lu, Accelerated degradation tests: modeling and "
        "analysis, *Technometrics*, 1998, doi 10.1080/00401706.1998.10485191. Terms: the R "
        "package is GPL-2, which may not cover the data."
    ),
)
