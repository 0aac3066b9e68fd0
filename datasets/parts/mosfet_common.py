"""Shared by both readers of NASA's MOSFET tests: labels, folds and the one-minute grid."""

from collections.abc import Sequence

import numpy as np

from rulbench.core import Facts, Floats, History, Unit
from rulbench.datasets.parts.package_data import read_table
from rulbench.datasets.parts.resampling import compute_trailing_quantile, fill_forward
from rulbench.task import Fleet, cross_validation

CREDIT = (
    " Data: Celaya, Saxena, Saha and Goebel, NASA Prognostics Data Repository. NASA asks that "
    "publications acknowledge the repository and the donors of the data."
)
CITATION = (
    "J. R. Celaya, A. Saxena, S. Saha and K. Goebel, MOSFET Thermal Overstress Aging Data Set, "
    "NASA Prognostics Data Repository, NASA Ames Research Center."
)


def read_labels() -> dict[str, dict[str, str]]:
    """Read the rows of `mosfet-modules.csv` that have a usable outcome, by NASA test number."""
    rows = read_table("mosfet-modules")
    return {row["nasa_test"]: row for row in rows if row["outcome"] != "unusable"}


def build_minute_grid(end: float) -> Floats:
    """Build the whole minutes from 1 to `end`, inclusive."""
    return np.arange(1.0, np.floor(end) + 1)


def compute_minute_medians(time: Floats, values: Floats, minutes: Floats) -> Floats:
    """Compute the median over (m - 1, m] for each minute m, and forward-fill empty minutes."""
    return fill_forward(compute_trailing_quantile(time, values, minutes))


def build_unit(test_id: str, history: History, life_column: str) -> Unit:
    """Build a unit whose lifetime is in `life_column` of the labels, or censored if that is empty.

    The history stops before any abrupt failure, whose minute reads up to 100 times too high.
    """
    labels = read_labels()[test_id]
    if failure_minute := labels["failure_minute"]:
        history = history.head(int(failure_minute) - 1)
    if life := labels[life_column]:
        return Unit(test_id, history.head(int(life)), float(life))
    return Unit(test_id, history, None)


def build_fleet(facts: Facts, units: Sequence[Unit], fold_count: int = 5) -> Fleet:
    """Cross-validate the failed units. Censored ones are not scored, so all folds train on them."""
    failed = [unit for unit in units if unit.life is not None]
    return Fleet(facts, tuple(units), cross_validation(failed, fold_count))
