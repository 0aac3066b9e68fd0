"""Features of a whole history at several time scales, relative to the unit's expected life."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulbench.core import Floats, History, Ints, Training, Unit
from rulbench.methods.parts import smoothing
from rulbench.methods.parts.health_index import HealthIndex
from rulbench.methods.parts.ridge_cv import fit_ridge_path
from rulbench.methods.parts.wear.components import MAX_COMPONENTS, WearComponents
from rulbench.methods.parts.wear.unit_selection import select_complete_units, subsample_by_life
from rulbench.model_selection import compute_group_indices
from rulbench.scaling import ColumnScaler, RegimeScaler
from rulbench.survival.lifetime import estimate_median_life

AVERAGE_SPANS, INITIAL_SPAN = np.array([0.01, 0.04, 0.12, 0.35]), 0.08
"""In expected lives: the moving averages' time constants, and the span of the initial level."""
SLOPE_WINDOWS = np.array([0.1, 0.25, 0.5, 1.0])
"""Fractions of the history so far."""
MIN_SLOPES = np.array([0.03, 0.15])
"""Soft floors on the slopes of the health index and of the life fraction, per expected life."""
RISES = np.array([1e-6, 0.02, 0.06, 0.2, 0.5])
"""One feature each: the time that the health index took to rise by this amount."""
TARGET_NOISE_SD = 0.004
"""The health index is smoothed to about this noise level, if a short window suffices."""
MAX_CURVES = 300
"""The number of failed units on which the health index and the life-fraction mapping are fitted."""
LIFE_FRACTIONS = np.linspace(0, 1, 21)
PENALTIES = np.array([0.01, 0.1, 0.3, 1, 3, 1e3])
"""Ridge penalties per unit on the covariates' effect on life. The last disables the covariates."""


@dataclass(frozen=True, eq=False)
class Features:
    """Lists of feature sets. A set holds related features: (rows, columns)."""

    expected_life: Floats
    """The life predicted from the covariates, which is the unit of time: (rows,)."""
    sensor_free: list[Floats]
    """Age, then the covariates."""
    sensors: list[Floats]
    """For every sensor: recent levels, the initial level, the change since, and recent changes."""
    health: list[Floats]
    """The same for the health index, its degradation rates and the times to the threshold that
    they imply, and the same for the wear components if there are many sensors."""

    @staticmethod
    def concatenate_rows(parts: Sequence[Features]) -> Features:
        fields = zip(*((p.sensor_free, p.sensors, p.health) for p in parts), strict=True)
        stacked = ([np.vstack(sets) for sets in zip(*field, strict=True)] for field in fields)
        return Features(np.concatenate([part.expected_life for part in parts]), *stacked)


class ExpectedLife:
    """The median life, scaled by as much of the covariates' effect as held-out groups support."""

    def __init__(self, data: Training, origin: float) -> None:
        self.median_life = max(estimate_median_life(data) - origin, data.facts.step)
        covariates = np.array([unit.history.covariates for unit in data.units])
        self.scaler, groups = ColumnScaler(covariates), compute_group_indices(data.units)
        x, y = self.scaler.transform(covariates), np.log(data.lives - origin)
        coefficients, held_out = fit_ridge_path(x, y, np.ones(len(y)), groups, len(y) * PENALTIES)
        losses = ((held_out - y) ** 2).sum(axis=1) + 1e-12
        weights = (losses / losses.min()) ** (-(groups.max() + 1) / 2)
        self.slopes = (weights @ coefficients / weights.sum())[1:]

    def predict(self, covariates: Floats) -> float:
        log_factor = np.clip(self.scaler.transform(covariates) @ self.slopes, -3, 3)
        return self.median_life * float(np.exp(log_factor))


class FeatureExtractor:
    """A causal transform from a history to `Features`.

    Time is measured in the unit's expected life, so that units under different conditions are
    comparable. The health index is also mapped to the life fraction at which the median unit
    reached that level. In that mapping, a knee is a straight line with a slope of 1 / life.
    """

    def __init__(self, data: Training, units: Sequence[Unit]) -> None:
        complete = select_complete_units(subsample_by_life(data, data.units, MAX_CURVES))
        self.scaler, self.health_index = RegimeScaler(units), HealthIndex(complete)
        has_many_sensors = len(self.scaler.varying) > MAX_COMPONENTS
        self.components = WearComponents(complete) if has_many_sensors else None
        self.step, self.origin = data.facts.step, min(0.0, *(unit.entry for unit in units))
        self.life_model = ExpectedLife(data, self.origin)
        curves, noise_sds = [], []
        for unit in complete.units:
            health = self._compute_health(unit.history)
            fraction = (unit.history.time - self.origin) / (unit.end - self.origin)
            smoothed = _smooth_health(health, len(health) / 50)
            curves.append(np.interp(LIFE_FRACTIONS, fraction, smoothed))
            noise_sds.append(np.diff(health[: len(health) // 2 + 2], prepend=health[0]).std())
        self.smoothing_span = float(np.median(noise_sds) / TARGET_NOISE_SD) ** 2 / 2
        levels = np.maximum.accumulate(np.median(curves, axis=0)) + 0.01 * LIFE_FRACTIONS
        self.mapping = np.r_[levels[0] - 1, levels, levels[-1] + 1], np.r_[-1, LIFE_FRACTIONS, 1.3]

    def transform(self, history: History, rows: Ints) -> Features:
        life = self.life_model.predict(history.covariates)
        life_steps = life / self.step
        health = self._compute_health(history)
        sensors = self.scaler.transform(history)[:, self.scaler.varying]
        wear = self.components.transform(history) if self.components else sensors[:, :0]
        averages = _compute_averages(np.column_stack([health, sensors, wear]), rows, life_steps)

        def select_channels(start: int, stop: int | None) -> list[Floats]:
            return [np.hstack(list(values[:, :, start:stop])) for values in averages]

        wear_start = 1 + sensors.shape[1]
        health_sets = select_channels(0, 1) + self._compute_rates(health, rows, life_steps)
        health_sets += self._compute_extremes(health, rows, life_steps)
        if self.components:
            health_sets += select_channels(wear_start, None)
        age = np.maximum(history.time[rows] - self.origin, 0) / life
        covariates = np.tile(history.covariates, (len(rows), 1))
        sensor_free = [np.column_stack([age, np.log(age + 0.05)]), covariates]
        sensor_sets = select_channels(1, wear_start)
        return Features(np.full(len(rows), life), sensor_free, sensor_sets, health_sets)

    def _compute_health(self, history: History) -> Floats:
        health = self.health_index.transform(history)
        return smoothing.remove_spikes(health, self.health_index.spike_height)

    def _compute_rates(self, health: Floats, rows: Ints, life_steps: float) -> list[Floats]:
        """Compute the level, log slopes and log times to the threshold, with and without mapping.

        An index that is held constant between inspections is a step function. Lines are therefore
        fitted to its interpolated breakpoints, up to the last breakpoint at or before each row.
        """
        breakpoints = np.flatnonzero(np.abs(np.diff(health, prepend=np.inf)) > 1e-9)
        ends = breakpoints[np.searchsorted(breakpoints, rows, side="right") - 1]
        interpolated = np.interp(np.arange(len(health)), breakpoints, health[breakpoints])
        values = np.column_stack([interpolated, np.interp(interpolated, *self.mapping)])
        widths = np.maximum(SLOPE_WINDOWS[:, None] * np.maximum(ends + 1, 0.2 * life_steps), 3)
        level_width = np.full(len(rows), max(min(self.smoothing_span, 0.06 * life_steps), 1))
        widths = np.minimum(np.vstack([level_width, widths]).round(), ends + 1).astype(np.intp)
        level, slope = smoothing.fit_trailing_lines(values, ends, widths)
        # A slope through the first few rows is mostly noise.
        shrinkage = np.minimum((widths[1:, :, None] - 1) / (0.02 * life_steps + 2), 1) ** 2
        slope = slope[1:] * life_steps
        log_rate = shrinkage * np.log((slope + np.hypot(slope, 2 * MIN_SLOPES) + MIN_SLOPES) / 2)
        log_rul = np.log(np.maximum(1 - level[0], 0) + 0.03) - log_rate
        return [level[0], log_rate[:, :, 0].T, log_rate[:, :, 1].T, np.hstack(list(log_rul))]

    def _compute_extremes(self, health: Floats, rows: Ints, life_steps: float) -> list[Floats]:
        """Compute the log distances from the running extremes, and the log durations of `RISES`."""
        health = _smooth_health(health, min(self.smoothing_span, 0.02 * life_steps))
        maximum = np.maximum.accumulate(health)
        rise, drop = (health - np.minimum.accumulate(health))[rows], (maximum - health)[rows]
        durations = rows[:, None] + 1 - np.searchsorted(maximum, maximum[rows, None] - RISES)
        distances = np.column_stack([rise + 0.003, rise + 0.03, drop + 0.01])
        return [np.log(distances), np.log(durations / life_steps + 0.01)]


def _compute_averages(values: Floats, rows: Ints, life_steps: float) -> list[Floats]:
    """Compute the four sets of `Features.sensors`, each of shape (spans, rows, channels)."""
    spans = AVERAGE_SPANS * life_steps
    means = np.array([smoothing.compute_moving_average(values, span, rows) for span in spans])
    initial = smoothing.compute_initial_mean(values, max(1, round(INITIAL_SPAN * life_steps)), rows)
    return [means[:2], initial[None], means[:3] - initial, means[:-1] - means[1:]]


def _smooth_health(health: Floats, span: float) -> Floats:
    return smoothing.compute_moving_average(health[:, None], span, np.arange(len(health)))[:, 0]
