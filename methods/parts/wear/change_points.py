"""The detection of repairs, after which earlier readings say little about the RUL."""

from collections.abc import Iterator

import numpy as np

from rulbench.core import Bools, Floats, History, Ints, Training
from rulbench.methods.parts.batching import Histories, apply_row_wise
from rulbench.methods.parts.health_index import HealthIndex
from rulbench.methods.parts.smoothing import remove_spikes
from rulbench.methods.parts.wear.life_grid import compute_bin_size
from rulbench.methods.parts.wear.unit_selection import select_complete_units, subsample_by_life

MAX_UNITS = 400
MIN_REPAIR_DROP = 0.25
"""On the health index, which runs from 0 to 1."""


class RepairDetector:
    """A detector of drops in the health index, from one bin to the next, that are rare in training.

    A repair exceeds twice the median unit's largest drop, and the largest drop of 90% of units.
    """

    def __init__(self, data: Training) -> None:
        data = subsample_by_life(data, select_complete_units(data).units, MAX_UNITS)
        self.health_index, self.bin_size = HealthIndex(data), compute_bin_size(data)
        max_drops = [self._compute_drops(unit.history).max() for unit in data.units]
        common_drop = np.quantile(max_drops, 0.9, method="higher")
        self.threshold = float(max(MIN_REPAIR_DROP, 2 * np.median(max_drops), 1.01 * common_drop))

    def select_unrepaired(self, data: Training) -> Training:
        """Keep the failed units that were never repaired, from a sample of `MAX_UNITS`."""
        units = subsample_by_life(data, data.units, MAX_UNITS).units
        return data.subset([unit for unit in units if not self.has_repair(unit.history)], ())

    def has_repair(self, histories: Histories) -> Bools:
        return np.asarray((self._compute_drops(histories) > self.threshold).any(axis=-1))

    def find_repair_rows(self, history: History) -> Ints:
        """Find the row at which each repair is first detected."""
        is_dropping = self._compute_drops(history) > self.threshold
        return 1 + np.flatnonzero(is_dropping[1:] & ~is_dropping[:-1])

    def split_segments(self, history: History, rows: Ints) -> Iterator[tuple[Ints, History, Ints]]:
        """Split a history at its repairs, keeping the ages.

        Yield indices into `rows`, the segment since their last repair, and their rows in it.
        """
        starts = np.r_[0, self.find_repair_rows(history)]
        row_starts = starts[np.searchsorted(starts, rows, side="right") - 1]
        for start in np.unique(row_starts):
            indices = np.flatnonzero(row_starts == start)
            span = slice(start, rows[indices].max() + 1)
            columns = history.time[span], history.sensors[span], history.conditions[span]
            yield indices, History(*columns, history.covariates), rows[indices] - start

    def _compute_drops(self, histories: Histories) -> Floats:
        """Compute the previous bin's mean minus the last bin's, or 0 until there are two bins."""
        health = apply_row_wise(self.health_index.transform, histories)
        health = remove_spikes(health, self.health_index.spike_height).T
        sums = np.concatenate([np.zeros_like(health[:1]), health.cumsum(axis=0)])
        drops, size = np.zeros_like(health), self.bin_size
        drops[2 * size - 1 :] = 2 * sums[size:-size] - sums[: -2 * size] - sums[2 * size :]
        return drops.T / size
