"""Forecast attribution: the channel whose replacement by healthy values most lengthens RUL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.spatial import KDTree

from rulbench.core import Floats, History, Ints
from rulbench.userdata.infer.column_roles import Role
from rulbench.userdata.loader import UserFleet

MAX_EXPLAINED_UNITS = 30
"""The most units that get a driver. Each costs one forecast per channel."""
MAX_FORECASTS = 400
"""The budget of forecasts, which is exceeded only to explain five units."""
HEALTHY_FRACTION = 0.1
"""The initial fraction of each history that is considered healthy."""
HEALTHY_SAMPLE_SIZE = 2000
NEIGHBOR_COUNT = 9
MIN_EFFECT = 0.08
"""The change in expected log RUL above which a channel can be a driver."""


@dataclass(frozen=True, eq=False)
class HealthyBaseline:
    """A sample of the fleet's early-life readings."""

    sensors: Floats
    conditions: Floats
    covariates: Floats
    """The median of each covariate."""
    columns: dict[str, tuple[Role, Ints]]
    """By table column: the `History` attribute that holds it, and its indices there."""

    @classmethod
    def from_fleet(cls, fleet: UserFleet) -> HealthyBaseline:
        stacked = fleet.histories
        step = np.arange(len(stacked.unit)) - stacked.first_row[stacked.unit]
        early = np.flatnonzero(step <= HEALTHY_FRACTION * (stacked.row_counts - 1)[stacked.unit])
        early = early[:: max(1, len(early) // HEALTHY_SAMPLE_SIZE)]
        columns: dict[str, tuple[Role, Ints]] = {}
        for channel in fleet.selection.channels:
            if channel.role != "conditions":
                indices = np.flatnonzero(np.isin(getattr(fleet.facts, channel.role), channel.names))
                columns[channel.column] = channel.role, indices
        covariates = np.quantile(stacked.covariates, 0.5, axis=0, method="lower")
        return cls(stacked.sensors[early], stacked.conditions[early], covariates, columns)

    def predict_sensors(self, history: History) -> Floats:
        """Predict a healthy unit's readings under each row's conditions, by nearest neighbors."""
        if not self.conditions.size:
            return np.broadcast_to(np.median(self.sensors, axis=0), history.sensors.shape)
        scale = np.where(np.ptp(self.conditions, axis=0) > 0, self.conditions.std(axis=0), 1)
        ranks = list(range(1, min(NEIGHBOR_COUNT, len(self.sensors)) + 1))
        neighbors = KDTree(self.conditions / scale).query(history.conditions / scale, ranks)[1]
        return np.asarray(np.median(self.sensors[neighbors], axis=1))

    def find_drivers(
        self, histories: Sequence[History], compute_urgency: Callable[[Sequence[History]], Floats]
    ) -> list[str | None]:
        """Find, for the first few histories, the column whose healthy values most lower urgency."""
        if not self.columns:
            return []
        histories = histories[: np.clip(MAX_FORECASTS // len(self.columns), 5, MAX_EXPLAINED_UNITS)]
        variants = []
        for history in histories:
            healthy = {"sensors": self.predict_sensors(history), "covariates": self.covariates}
            variants.append(history)
            for role, indices in self.columns.values():
                values = getattr(history, role).copy()
                values[..., indices] = healthy[role][..., indices]
                variants.append(replace(history, **{role: values}))
        urgency, names = compute_urgency(variants).reshape(len(histories), -1), list(self.columns)
        effects = urgency[:, :1] - urgency[:, 1:]
        return [names[row.argmax()] if row.max() > MIN_EFFECT else None for row in effects]
