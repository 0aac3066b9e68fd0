"""Each seed's predictions for module 23, from a study, a leaderboard or the dissertation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulbench.core import Bools, Floats
from rulbench.papers.dissertation import reported_values as reported
from rulbench.papers.dissertation.reported_values import MODULE_23
from rulbench.papers.dissertation.results import ForecastResult
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry

TRUE_RUL = np.array(reported.MODULE_23_RUL, dtype=float)
LATE_COUNT = 6
"""The second MAE covers this many of the last predictions."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """One method's predictions at the ten times."""

    rul: Floats
    """Of shape (seeds, times)."""
    is_answered: Bools
    """False where the method abstained."""

    def compute_maes(self, last_count: int = len(TRUE_RUL)) -> Floats:
        """Compute each seed's MAE over the last `last_count` times."""
        return np.asarray(np.abs(self.rul - TRUE_RUL)[:, -last_count:].mean(axis=1))


REPORTED = {
    name: Forecast(np.array([rul], dtype=float), np.array([[x is not None for x in rul]]))
    for name, rul in reported.MODULE_23_PREDICTIONS.items()
}


def collect_forecasts(seeds: Sequence[ForecastResult]) -> dict[str, Forecast]:
    """Collect a study's forecasts by method, with the fallback's prediction at each abstention."""
    forecasts = {}
    for name in seeds[0].timed.answers if seeds else []:
        by_seed = [seed.timed.fill_abstentions(name, seed.reference) for seed in seeds]
        rul, answered = np.swapaxes(by_seed, 0, 1)
        forecasts[name] = Forecast(rul, answered == 1)
    return forecasts


def extract_forecast(leaderboard: Leaderboard, entry: LeaderboardEntry) -> Forecast | None:
    """Extract the forecast of a ranked result that has exactly one seed.

    With several seeds, a record has only their mean prediction, in which errors cancel.
    """
    trajectory, task = entry.result.trajectories.get(MODULE_23), leaderboard.task
    if trajectory is None or not entry.rank or len(entry.result.seeds) != 1:
        return None
    age, rul, answered = np.array([trajectory.age, trajectory.rul, trajectory.answered], float)
    life = task.lives[task.test_ids.index(MODULE_23)] or 0.0
    rows = np.abs(life - age[:, None] - TRUE_RUL).argmin(axis=0)
    return Forecast(rul[None, rows], answered[None, rows] == 1)


def get_life_maes(leaderboard: Leaderboard, entry: LeaderboardEntry) -> Floats:
    """Return each seed's MAE over module 23's whole life, which is its fold's loss; else NaN."""
    test_sets = [fold["test"] for fold in leaderboard.task.folds]
    if not (entry.rank and entry.result.fold_losses and [MODULE_23] in test_sets):
        return np.array([np.nan])
    return np.array(entry.result.fold_losses, dtype=float)[:, test_sets.index([MODULE_23])]
