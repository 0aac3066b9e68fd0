"""How well `auto` and its members order the units in service, on fleets with clustered failures.

    python tests/studies/ranking.py [--seeds 20] [--first-seed 100] [--fleets drives checkups ...]

Each method forecasts every right-censored unit at its last row. The AUC is that of the forecast's
order, against failure within the fleet's horizon. `backtest` needs the task `drives`, and uses its
training units only.
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import rulbench
from rulbench import Facts, Fleet, History, Unit, hold_out
from rulbench.evaluation.forecast import Forecaster
from rulbench.methods.auto import CURVE_PRIOR, MEMBERS, Auto


def censor_fleet(facts, units, exit_ages):
    """Observe each unit up to its exit age. Return the training data, and each true RUL by id.

    The RUL is infinite for a unit that is not known to fail.
    """
    observed, true_rul = [], {}
    for unit, exit_age in zip(units, exit_ages, strict=True):
        if unit.end <= exit_age:
            observed.append(unit)
        elif row_count := int(np.sum(unit.history.time <= exit_age)):
            history = unit.history.head(row_count)
            observed.append(Unit(unit.id, history, None, unit.group))
            true_rul[unit.id] = (unit.life or np.inf) - history.time[-1]
    fold = hold_out(observed, ())
    return Fleet(facts, tuple(observed), (fold,)).get_training_data(fold), true_rul


def simulate_rare_failures(seed, size=450):
    """Drives read for 20 days. About 8% fail in that time, on a few days that they share."""
    rng, units = np.random.default_rng([1, seed]), []
    failure_days = np.concatenate([rng.choice(17, 9), 18 + rng.choice(20, 9)]) + 3.0
    for index in range(size):
        is_faulty = rng.random() < 0.16
        life = rng.choice(failure_days) if is_faulty else None
        time = np.arange(1.0, (life or 41) + 1)
        has_pending, has_reallocated = rng.random(2) < ([0.62, 0.3] if is_faulty else [0.035, 0.06])
        pending = has_pending * np.round(rng.lognormal(3, 2))
        if has_pending and is_faulty:
            pending = pending + rng.poisson(1.0, len(time)).cumsum()
        reallocated = has_reallocated * np.round(rng.lognormal(3.3, 1.3))
        temperature = np.round(rng.normal(rng.normal(27, 3.8), 1, len(time)))
        sensors = np.column_stack(np.broadcast_arrays(pending, reallocated, temperature))
        units.append(Unit(str(index), History(time, sensors), life))
    facts = Facts("day", 1.0, ("pending", "reallocated", "temperature"))
    return *censor_fleet(facts, units, [20] * size), 20.0


def simulate_checkups(seed, is_interpolated=True):
    """Cells measured every 200 cycles: 30 until their capacity fades to 0.8, and 20 until 800."""
    rng, units = np.random.default_rng([2, seed]), []
    for index, crossing in enumerate(rng.uniform(900, 1500, 50)):
        life = crossing if is_interpolated else 200 * np.ceil(crossing / 200)
        time = np.arange(0, life + 1e-6, 200)
        capacity = rng.normal(1 - 0.2 * time / crossing, 0.001)
        units.append(Unit(str(index), History(time, capacity), life))
    facts = Facts("cycle", 200.0, ("capacity",), indicator="capacity", threshold=0.8)
    return *censor_fleet(facts, units, [np.inf] * 30 + [800] * 20), 300.0


@cache
def load_training_drives():
    fleet = rulbench.load_task("drives")
    return fleet.facts, fleet.get_units(fleet.folds[0].train + fleet.folds[0].validation)


def sample_drives(seed):
    """100 real drives that fail and 500 that do not, observed to one age or, on odd seeds, any."""
    rng, (facts, drives) = np.random.default_rng([3, seed]), load_training_drives()
    failed = [unit for unit in drives if unit.life is not None and unit.life < 720]
    working = [unit for unit in drives if unit.life is None and unit.end >= 720]
    units = [*rng.choice(failed, 100, replace=False), *rng.choice(working, 500, replace=False)]
    exit_ages = rng.uniform(120, 540, len(units)) if seed % 2 else [360] * len(units)
    return *censor_fleet(facts, units, exit_ages), 180.0


FLEETS = {
    "rare-failures": simulate_rare_failures,
    "checkups": simulate_checkups,
    "checkups-rounded": lambda seed: simulate_checkups(seed, is_interpolated=False),
    "backtest": sample_drives,
}


def score_forecast(method, data, true_rul, within):
    """Compute the AUC, the failures among the 20 most urgent units, and the interval coverage."""
    histories = {unit.id: unit.history for unit in data.survivors if unit.id in true_rul}
    forecast = Forecaster(method, data).predict(histories, within)
    rul = np.array([true_rul[name] for name in histories])
    failed, rul = rul[forecast.order] <= within, data.facts.capped(rul)
    return {
        "auc": roc_auc_score(failed, -np.arange(len(failed))),
        "top 20": failed[:20].sum(),
        "coverage": np.mean((forecast.low <= rul) & (rul <= forecast.high)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--fleets", nargs="+", default=list(FLEETS), choices=FLEETS)
    options = parser.parse_args()
    methods = {"auto": Auto()} | {name: MEMBERS[name] for name in CURVE_PRIOR}
    for name in options.fleets:
        scores = {}
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            fleet = FLEETS[name](seed)
            scores |= {(key, seed): score_forecast(m, *fleet) for key, m in methods.items()}
        table = pd.DataFrame(scores).T
        auc = table["auc"].unstack(0)
        best = auc.drop(columns="auto").max(axis=1)
        print(f"{name}\n{table.groupby(level=0).mean().round(3)}")
        print(f"Mean AUC of each seed's best member: {best.mean():.3f}")
        print(f"Lowest AUC of auto where that is 0.8 or more: {auc['auto'][best >= 0.8].min():.3f}")


if __name__ == "__main__":
    main()
