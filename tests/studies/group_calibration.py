"""The coverage of calibrated intervals on new groups, by the number of groups in training.

    python tests/studies/group_calibration.py [METHOD] [--seeds 40]

A fraction `correlation` of the variance of log life lies between groups. `given` is the percentage
of fleets that get intervals, and `covered` their coverage. `covered, unchecked` is the coverage if
every fleet got intervals, whatever its number of groups.
"""

import argparse
from unittest.mock import patch

import numpy as np
import pandas as pd

from rulbench import Facts, Fleet, History, Unit, hold_out
from rulbench.evaluation import held_out_calibration
from rulbench.execution.selection import select_methods
from rulbench.model_selection import fit_copy

DESIGNS = ((2, 15), (3, 10), (4, 8), (6, 5), (9, 3))
"""The number of groups, and of replicates in each."""


def simulate_groups(rng, group_count, replicate_count, correlation):
    """Simulate units whose wear grows as the square of the life fraction."""
    units = []
    for group, effect in enumerate(rng.normal(0, np.sqrt(correlation), group_count)):
        for deviation in rng.normal(effect, np.sqrt(1 - correlation), replicate_count):
            time = np.arange(1.0, round(50 * np.exp(0.25 * deviation)) + 1)
            history = History(time, rng.normal((time / time[-1]) ** 2, 0.05))
            units.append(Unit(f"unit {len(units)}", history, time[-1], str(group)))
    return units


def make_training_data(units):
    fold = hold_out(units, ())
    return Fleet(Facts("day", 1.0, ("wear",)), tuple(units), (fold,)).get_training_data(fold)


def measure_coverage(method, design, correlation, seed):
    """Return whether the fleet gets intervals, and their coverage on new groups if it did."""
    rng = np.random.default_rng([seed, *design])
    data = make_training_data(simulate_groups(rng, *design, correlation))
    fitted = fit_copy(method, data, 0)[0]
    calibration = held_out_calibration.calibrate_method(method, fitted, data, 0)
    if is_refused := isinstance(calibration, str):
        with patch.object(held_out_calibration, "estimate_effective_count", return_value=np.inf):
            calibration = held_out_calibration.calibrate_method(method, fitted, data, 0)
    coverage = []
    for unit in simulate_groups(rng, 30, 1, correlation):
        rows = np.arange(len(unit.history) - 1)
        low, _, high = calibration.transform(fitted.predict(unit.history, rows)).T
        coverage.append(np.mean((low <= unit.rul[rows]) & (unit.rul[rows] <= high)))
    return not is_refused, np.mean(coverage)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", nargs="?", default="ridge")
    parser.add_argument("--seeds", type=int, default=40)
    options = parser.parse_args()
    method, table = select_methods(options.method)[0].value, {}
    for correlation in (0, 0.5, 0.99):
        for design in DESIGNS:
            results = [
                measure_coverage(method, design, correlation, n) for n in range(options.seeds)
            ]
            is_given, coverage = map(pd.Series, zip(*results, strict=True))
            table[correlation, *design] = {
                "given": is_given.mean(),
                "covered": coverage[is_given].mean(),
                "covered, unchecked": coverage.mean(),
            }
    print((100 * pd.DataFrame(table).T).to_string(float_format="{:.0f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
