"""Factories of simulated tables of readings, and helpers that read them."""

import numpy as np
import pandas as pd

from rulbench import Layout
from rulbench.userdata.loader import read_fleet

LIVES = range(200, 400, 10)
START = pd.Timestamp("2024-01-01")


def simulate_life(unit, life, censored_at=None, first=5, step=5, shift=0, noise=0.02):
    """Simulate readings every `step` days from age `first` until failure or `censored_at`."""
    rng = np.random.default_rng([life, *unit.encode()])
    age = np.append(np.arange(first, censored_at or life, step), censored_at or life)
    return pd.DataFrame(
        {
            "unit": unit,
            "day": age + shift,
            "wear": (age / life) ** 2 + rng.normal(0, noise, len(age)),
            "temp": rng.normal(60, 1, len(age)),
            "failed": (age == life).astype(int),
        }
    )


def simulate_table(*others, lives=LIVES, **options):
    """Simulate the failed units F0, F1, ..., and append the tables in `others`."""
    failed = [simulate_life(f"F{index}", life, **options) for index, life in enumerate(lives)]
    return pd.concat([*failed, *others], ignore_index=True)


def to_date(day):
    return START + pd.to_timedelta(day, "D")


def with_dates(table):
    return table.assign(day=to_date(table.day))


def make_layout(**options):
    return Layout(**{"unit": "unit", "time": "day", "event": "failed"} | options)


def read_user_fleet(table, **options):
    return read_fleet(table, make_layout(**options))


def read_lifetimes(table, **options):
    return {unit.id: unit.life for unit in read_user_fleet(table, **options).task.load().units}


def read_contents(table, **options):
    return get_fleet_contents(read_user_fleet(table, **options))


def get_fleet_contents(fleet):
    """Get each unit's id, outcome and arrays as comparable lists."""
    return [
        (unit.id, unit.life, unit.end, *(array.tolist() for array in vars(unit.history).values()))
        for unit in fleet.units
    ]


def get_exits(fleet):
    """Get each unit's exit age, and whether it failed."""
    return {unit.id: (unit.end, unit.life is not None) for unit in fleet.units}
