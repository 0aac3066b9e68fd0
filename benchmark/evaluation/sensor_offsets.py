"""The detection of a sensor whose zero differs from that of the training units."""

from collections.abc import Sequence

import numpy as np

from rulbench.core import Floats, History, Unit
from rulbench.scaling import RegimeScaler

INITIAL_FRACTION = 0.05
"""Of the median life: the span of the initial level, and the tolerance on the entry age."""
MIN_OFFSET_Z_SCORE = 3.5
"""In standard deviations of the failed units' initial levels."""
MIN_RELATIVE_OFFSET = 0.03
"""As a fraction of the sensor's change over a lifetime. A smaller offset has little effect."""
MIN_REFERENCE_UNITS = 3


class OffsetDetector:
    """A comparison of each sensor's initial level with that of the failed and censored `units`.

    An offset is significant if the level differs from the failed units' median, and from the
    median of all units, by more than `tolerance`. Otherwise it may be what keeps a unit from
    failing. For the same reason, only sensors that change more than that over a lifetime count.

    Only histories that start at about the failed units' median entry age are compared. At another
    age, an offset cannot be distinguished from degradation.
    """

    def __init__(self, units: Sequence[Unit], step: float) -> None:
        failed_units = [unit for unit in units if unit.life is not None]
        self.scaler = RegimeScaler(failed_units)
        entry_ages = [unit.entry for unit in failed_units]
        self.entry_age = float(np.quantile(entry_ages, 0.5, method="lower"))
        self.span = INITIAL_FRACTION * float(np.median([u.end - u.entry for u in failed_units]))
        self.row_count = max(1, round(self.span / step))

        comparable = [unit for unit in units if self._is_comparable(unit.history)]
        levels = self._average_rows([unit.history for unit in comparable], slice(self.row_count))
        self.fleet_level = np.median(levels, axis=0)
        failed_levels = levels[[unit.life is not None for unit in comparable]]
        failed_histories = [unit.history for unit in comparable if unit.life is not None]
        final_levels = self._average_rows(failed_histories, slice(-1, None))
        self.lifetime_change = np.abs(np.median(final_levels - failed_levels, axis=0))
        low, self.failed_level, high = np.quantile(failed_levels, [0.05, 0.5, 0.95], axis=0)
        # 90% of a normal distribution spans 3.29 standard deviations. Few units underestimate it.
        self.level_sd = (high - low) / 3.29 * (1 + 6 / len(failed_levels))
        min_offset = MIN_RELATIVE_OFFSET * self.lifetime_change
        tolerance = np.maximum(MIN_OFFSET_Z_SCORE * self.level_sd, min_offset)
        is_checked = (self.lifetime_change > tolerance) & (
            len(failed_levels) >= MIN_REFERENCE_UNITS
        )
        self.tolerance = np.where(is_checked, tolerance, np.inf)

    def estimate_offsets(self, histories: Sequence[History]) -> Floats:
        """Estimate each sensor's offset, or 0 where it is not significant: (histories, sensors)."""
        levels = self._average_rows(histories, slice(self.row_count))
        offsets = levels - self.failed_level
        distance = np.minimum(np.abs(offsets), np.abs(levels - self.fleet_level))
        noise_factor = np.sqrt([max(self.row_count / len(history), 1) for history in histories])
        is_significant = distance > np.outer(noise_factor, self.tolerance)
        is_comparable = np.array(list(map(self._is_comparable, histories)))
        return np.asarray(np.where(is_significant & is_comparable[:, None], offsets, 0))

    def _is_comparable(self, history: History) -> bool:
        return bool(abs(history.time[0] - self.entry_age) <= self.span)

    def _average_rows(self, histories: Sequence[History], rows: slice) -> Floats:
        """Average `rows` of each history, net of the operating conditions: (histories, sensors)."""
        parts = [(h.time[rows], h.sensors[rows], h.conditions[rows]) for h in histories]
        counts = np.array([len(time) for time, _, _ in parts])
        joined = History(*map(np.concatenate, zip(*parts, strict=True)))
        residuals, _ = self.scaler.compute_residuals(joined)
        return np.asarray(np.add.reduceat(residuals, counts.cumsum() - counts) / counts[:, None])
