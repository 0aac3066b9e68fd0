"""The check of a forecast against what happened afterwards.

Follow-up ends at different times, so every estimate uses inverse probability of censoring weights.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from rulbench.core import Bools, Facts, Floats, History, Unit
from rulbench.survival.ipcw import CensoringDistribution

MAX_URGENT_UNITS, MAX_URGENT_FRACTION = 20, 0.25
"""The most urgent units are the first 20, or the first quarter of a smaller fleet."""


@dataclass(frozen=True)
class BacktestScore:
    """One method's forecast against the outcomes. `rulbench.predict` defines each field."""

    method: str
    units: int
    horizon: float
    expected_failures: float
    observed_failures: int
    censored_units: int
    adjusted_failures: float
    brier: float
    urgent_units: int
    urgent_failures: float
    follow_up: float
    coverage: float
    failed_before_interval: int
    outlived_interval: int


class Outcomes:
    """How long each unit was followed after its latest reading, and whether it then failed."""

    def __init__(self, time: Floats, failed: Bools) -> None:
        self.time, self.failed = time, failed
        origin = History(np.zeros(1), np.zeros(1))
        self.censoring = CensoringDistribution(
            [
                Unit("", origin, duration if event else None, survived=duration)
                for duration, event in zip(time.tolist(), failed, strict=True)
            ]
        )

    def select_horizon(self, facts: Facts, within: float | None) -> float:
        """Return `within`, or by default the leaderboards' horizon, limited to the follow-up."""
        return min(within or self.censoring.select_horizon(facts), self.censoring.max_follow_up)

    def score_forecast(
        self, method: str, horizon: float, risk: Floats, low: Floats, high: Floats, rank: Floats
    ) -> BacktestScore:
        """Score each unit's `risk` at `horizon`, interval and `rank`, where 0 is most urgent."""
        has_failed = self.failed & (self.time <= horizon + self.censoring.tolerance)
        weights = self._compute_weights(horizon)
        urgent_count = min(MAX_URGENT_UNITS, ceil(MAX_URGENT_FRACTION * len(rank)))

        follow_up = self.censoring.max_follow_up
        is_early, is_late = self.failed & (self.time < low), self.time > high
        is_missed = is_early & (self.time < follow_up) | is_late & (high < follow_up)
        is_covered = np.where(np.isnan(low), np.nan, ~is_missed)
        return BacktestScore(
            method=method,
            units=len(risk),
            horizon=horizon,
            expected_failures=float(risk.sum()),
            observed_failures=int(has_failed.sum()),
            censored_units=int(np.sum(weights == 0)),
            adjusted_failures=float(weights[has_failed].sum()),
            brier=float(np.average((risk - has_failed) ** 2, weights=weights)),
            urgent_units=urgent_count,
            urgent_failures=_count_top_events(rank, has_failed, urgent_count),
            follow_up=follow_up,
            coverage=float(np.average(is_covered, weights=self._compute_weights(follow_up))),
            failed_before_interval=int(is_early.sum()),
            outlived_interval=int(is_late.sum()),
        )

    def _compute_weights(self, horizon: float) -> Floats:
        is_known = self.failed | (self.time >= horizon - self.censoring.tolerance)
        return is_known * self.censoring.compute_lifetime_weights(0, np.minimum(self.time, horizon))


def _count_top_events(rank: Floats, events: Bools, count: int) -> float:
    """Count the events among the `count` lowest ranks. Ties at the cutoff share what is left."""
    cutoff = np.sort(rank)[count - 1]
    is_above, is_tied = rank < cutoff, rank == cutoff
    return float(events[is_above].sum() + (count - is_above.sum()) * events[is_tied].mean())
