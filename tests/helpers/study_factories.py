"""Tiny fleets and helpers for testing the paper studies and their pages."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from helpers.record_factories import read_leaderboards

from rulbench.core import Facts, History, Unit
from rulbench.errors import MissingDataError
from rulbench.execution import selection
from rulbench.execution.plugins import Plugin
from rulbench.papers.pages import build_paper_pages
from rulbench.task import Fleet, Fold, Task

LIVES = {"1": 100, "2": 110, "3": 120, "4": 130, "5": 105, "6": 125, "7": 115, "36": 120}


def make_study_fleet(noise=0.02):
    """Make units whose covariate is the life, and whose sensors are the fraction of it elapsed."""
    rng = np.random.default_rng(0)
    units = []
    for name, life in LIVES.items():
        age = np.arange(1.0, life + 1)
        sensors = age[:, None] / life + noise * rng.normal(size=(life, 2))
        units.append(Unit(name, History(age, sensors, covariates=[life]), float(life)))
    facts = Facts(
        "min", 1.0, ("flange_temperature", "resistance_rise"), covariates=("size",), window=6
    )
    return Fleet(facts, tuple(units), (Fold(("1", "2", "3", "4", "5"), ("6",), ("7", "36")),))


def mock_tasks(monkeypatch, fleets):
    """Make `fleets`, by task name, the only data that the studies can load."""

    def resolve_spec(name):
        def load_fleet():
            if name not in fleets:
                raise MissingDataError("Download the data set first.")
            return fleets[name]

        return [Plugin(name, Task(name, name, load_fleet), (__name__,))]

    registry = SimpleNamespace(resolve_spec=resolve_spec)
    monkeypatch.setattr(selection, "load_task_registry", lambda: registry)


def build_pages(store):
    return build_paper_pages(store, read_leaderboards(store))


@dataclass
class Ratio:
    seed: int
    value: float


def compute_ratio(data, test_units, seed):
    """Run a trivial experiment, which raises ZeroDivisionError on seed 0."""
    return Ratio(seed, len(test_units) / seed)
