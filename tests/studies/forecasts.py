"""How well `predict` forecasts the right-censored units of simulated fleets with known lives.

    python tests/studies/forecasts.py METHOD [--seeds 4] [--units 200] [--censoring stop ...]

Each fleet is censored, the method is fitted on what is observed, and every censored unit is
forecast at its last row. Under `apart`, a quarter of the units run to failure, and those of the
rest that still work come from a second table. `none` leaves that table out of training.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from rulbench import Facts, Fleet, History, Unit, hold_out
from rulbench.evaluation.forecast import Forecaster
from rulbench.execution.selection import select_methods

STEP, WITHIN = 5.0, 60.0
LIFETIMES = {
    "weibull": lambda rng, n: 400 * rng.weibull(2.5, n),
    "log-normal": lambda rng, n: rng.lognormal(np.log(350), 0.45, n),
    "mixed": lambda rng, n: np.where(rng.random(n) < 0.2, 170, 480) * rng.weibull(4, n),
}
SIGNALS = {"clean": (0.02, 0.03), "noisy": (0.15, 0.25)}
"""The standard deviations of a reading, and of the log level at which a unit fails."""
CENSORING = {
    "stop": lambda rng, n: np.ones(n),
    "stagger": lambda rng, n: rng.uniform(0.05, 1, n),
    "random": lambda rng, n: rng.exponential(1, n),
}
"""How long each unit is followed, up to a factor that sets the censored fraction."""


def simulate_unit(rng, name, life, exit_age, signal):
    """Simulate wear as a power of the life fraction, observed up to `exit_age`."""
    noise, log_sd = SIGNALS[signal]
    time = STEP * np.arange(1, round(min(life, exit_age) / STEP) + 1)
    wear = rng.lognormal(0, log_sd) * (time / life) ** (2 * rng.lognormal(0, log_sd))
    return Unit(name, History(time, rng.normal(wear, noise)), life if life <= exit_age else None)


def round_to_steps(ages):
    return STEP * np.maximum(np.ceil(ages / STEP), 2)


def simulate_fleet(lifetime, signal, censoring, seed, size=200):
    """Return the training data, the units in service, and their true RULs."""
    rng = np.random.default_rng([seed, *f"{lifetime} {signal} {censoring}".encode()])
    lives = round_to_steps(LIFETIMES[lifetime](rng, size))
    if censoring not in CENSORING:
        is_complete = np.arange(size) < size // 4
        exit_age = np.where(is_complete, np.inf, round_to_steps(rng.uniform(0, 600, size)))
    else:
        follow_up = CENSORING[censoring](rng, size)
        scale = np.quantile(lives / follow_up, 1 - rng.uniform(0.62, 0.85))
        exit_age = round_to_steps(follow_up * scale)
    units = [simulate_unit(rng, str(n), lives[n], exit_age[n], signal) for n in range(size)]
    in_service = [unit for unit in units if unit.life is None]
    complete = units[: size // 4]
    training = {"none": complete, "apart": complete + in_service}.get(censoring, units)
    fold = hold_out(training, ())
    data = Fleet(Facts("day", STEP, ("wear",)), tuple(training), (fold,)).get_training_data(fold)
    return data, in_service, np.array([lives[int(unit.id)] - unit.end for unit in in_service])


def evaluate_forecasts(method, lifetime, signal, censoring, seed, size=200):
    """Return a table with one row per unit in service."""
    data, in_service, true_rul = simulate_fleet(lifetime, signal, censoring, seed, size)
    forecast = Forecaster(method, data).predict({u.id: u.history for u in in_service}, WITHIN)
    outlived = true_rul > forecast.median
    return pd.DataFrame(
        {
            "covered": (forecast.low <= true_rul) & (true_rul <= forecast.high),
            "outlived": np.where(forecast.extrapolated, np.nan, outlived),
            "outlived, all": outlived,
            "expected": forecast.p_fail,
            "failed": true_rul <= WITHIN,
            "open": np.isinf(forecast.high),
            "width": np.where(np.isinf(forecast.high), np.nan, forecast.high - forecast.low),
            "error": np.abs(forecast.median - true_rul),
        }
    )


def summarize_results(rows):
    """Compute percentages. `outlived` is over the medians that are not extrapolated."""
    metrics = 100 * rows[["covered", "outlived", "outlived, all", "open"]].mean()
    metrics["identified"] = 100 * rows["outlived"].notna().mean()
    metrics["expected/failed"] = 100 * rows["expected"].sum() / rows["failed"].sum()
    metrics["median width"] = rows["width"].dropna().median()
    metrics["median error"] = rows["error"].median()
    return metrics


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--units", type=int, default=200)
    parser.add_argument("--censoring", nargs="+", default=[*CENSORING, "apart", "none"])
    options = parser.parse_args()
    method = select_methods(options.method)[0].value
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    results = {}
    for censoring, lifetime, signal in product(options.censoring, LIFETIMES, SIGNALS):
        case = lifetime, signal, censoring
        tables = [evaluate_forecasts(method, *case, seed, options.units) for seed in seeds]
        results[censoring, signal, lifetime] = pd.concat(tables)
    for levels in ([0, 1, 2], [0, 1]):  # By case, and then pooled over the lifetime distributions.
        table = pd.concat(results).groupby(level=levels, sort=False).apply(summarize_results)
        print(table.to_string(float_format="{:.0f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
