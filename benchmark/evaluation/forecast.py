"""Forecasts for units in service: the median RUL, its interval, and the risk of failure.

A leaderboard rewards the point estimate with the lowest error, which is biased toward short lives
and stops at the horizon. A forecast uses the whole predictive distribution instead.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from rulbench.core import Bools, Floats, History, Ints, Method, Training
from rulbench.errors import ConfigurationError
from rulbench.evaluation import forecast_data
from rulbench.evaluation.forecast_model import MAX_BOUNDED_AGE_FACTOR, Distributions, ForecastModel
from rulbench.evaluation.held_out_calibration import MIN_FAILED_GROUPS
from rulbench.evaluation.sensor_offsets import OffsetDetector
from rulbench.model_selection import collect_groups

RISK_DECIMALS = 4
"""Units whose risks agree to this many decimals are ordered by their medians."""
MAX_NAMED_UNITS = 5


@dataclass(frozen=True, eq=False)
class Forecast:
    """One entry per history, in input order. A value that cannot be estimated is NaN."""

    median: Floats
    """Infinite where the survival curve stays above 0.5 over the range that the data support."""
    low: Floats
    high: Floats
    """With `low`, a 90% interval. Infinite where the data cannot bound the life."""
    p_fail: Floats | None
    """The probability of failure within the requested time, if there is one."""
    extrapolated: Bools
    """Whether the median failure age exceeds the oldest age observed in training."""
    order: Ints
    """Indices, most urgent first: by `p_fail`, then by the median, then by the expected log RUL."""
    method: tuple[str, ...]
    """The method behind each entry: the sensor-free baseline where the chosen method abstains."""
    lines: tuple[str, ...]
    """The fit summary and the caveats, as sentences for the user."""


class Forecaster:
    """A picklable fitted method that forecasts each history at its last row."""

    def __init__(self, method: Method, data: Training, seed: int = 0) -> None:
        self.method, self.data, self.seed = method, forecast_data.split_known_groups(data), seed
        self.model = ForecastModel(method, forecast_data.censor_extreme_lives(self.data), seed)
        self.fitted = self.model.fitted
        self.offset_detector = OffsetDetector(data.units + data.survivors, data.facts.step)
        self.max_age = max(unit.end for unit in data.units + data.survivors)
        step_counts = np.array([unit.rul[0] for unit in data.units]) / data.facts.step
        self.has_discrete_lives = np.allclose(step_counts, step_counts.round(), rtol=0, atol=1e-3)

    def predict(self, histories: Mapping[str, History], within: float | None = None) -> Forecast:
        """Forecast each unit and, given `within`, its probability of failing within that time."""
        if within is not None and not 0 < within < np.inf:
            raise ConfigurationError(f"within must be a positive, finite time, got {within}")
        result = self._predict_distributions(histories, within)
        self._widen_for_offsets(result, histories, within)
        age = np.array([history.time[-1] for history in histories.values()])
        low, median, high = result.quantiles.T
        if self.has_discrete_lives:  # Failures occur only at rows, so extend to the nearest row.
            step = self.data.facts.step
            high = np.maximum(high, step * np.maximum(np.round(high / step), 1))
        low, median, high = self.data.facts.capped(np.array([low, median, high]))
        extrapolated = age + median > self.max_age

        limits = self._describe_limits(extrapolated, high, result.is_risk_extrapolated)
        lines = tuple(filter(None, [self.fitted.fit_summary(), *result.warnings, *limits]))
        sort_keys, p_fail = [-result.urgency, median], None
        if within is not None:
            p_fail = result.risk
            sort_keys.append(-p_fail.round(RISK_DECIMALS))
        order, names = np.lexsort(sort_keys), tuple(result.method)
        return Forecast(median, low, high, p_fail, extrapolated, order, names, lines)

    def compute_urgency(self, histories: Sequence[History]) -> Floats:
        """Compute minus the expected log RUL, which varies even where the median is infinite."""
        by_id = {str(index): history for index, history in enumerate(histories)}
        return self._predict_distributions(by_id, None).urgency

    @cached_property
    def _model_with_extreme_lives(self) -> ForecastModel:
        return ForecastModel(self.method, self.data, self.seed)

    def _predict_distributions(
        self, histories: Mapping[str, History], within: float | None
    ) -> Distributions:
        """Predict with `model`, except at the ages that only the extreme lives have reached."""
        result, max_age = self.model.predict(histories, within), self.model.max_age
        if max_age == self.max_age:
            return result
        age = np.array([history.time[-1] for history in histories.values()])
        high = result.quantiles[:, -1]
        high[age + high > forecast_data.EXTREME_AGE_FACTOR * max_age] = np.inf
        if (is_old := age > MAX_BOUNDED_AGE_FACTOR * max_age).any():
            old_histories = dict(compress(histories.items(), is_old))
            old_result = self._model_with_extreme_lives.predict(old_histories, within)
            result.replace_units(is_old, old_result)
        result.warnings.append(
            f"The oldest training unit reached age {self.max_age:,.6g}, far beyond most others. "
            f"To forecast younger units, training stops at age {max_age:,.6g}."
        )
        return result

    def _widen_for_offsets(
        self, result: Distributions, histories: Mapping[str, History], within: float | None
    ) -> None:
        """Mix in a forecast without the offset, for each unit whose initial readings are unusual.

        The readings cannot show whether the sensor's zero or the unit's condition differs, so both
        get equal weight, and the interval spans both intervals.
        """
        offsets = self.offset_detector.estimate_offsets(list(histories.values()))
        mask = offsets.any(axis=1)
        if not mask.any():
            return
        offsets += np.sign(offsets) * self.offset_detector.level_sd  # The estimate's own error.
        corrected = {
            name: replace(history, sensors=history.sensors - offset)
            for (name, history), offset in compress(
                zip(histories.items(), offsets, strict=True), mask
            )
        }
        other = self._predict_distributions(corrected, within)
        lows, medians, highs = np.array([result.quantiles[mask], other.quantiles]).T
        with np.errstate(divide="ignore"):  # The harmonic mean is finite if either median is.
            median = 1 / (1 / medians).mean(axis=1)
        result.quantiles[mask] = np.column_stack([lows.min(axis=1), median, highs.max(axis=1)])
        result.risk[mask] = (result.risk[mask] + other.risk) / 2
        result.urgency[mask] = (result.urgency[mask] + other.urgency) / 2
        names = ", ".join(list(corrected)[:MAX_NAMED_UNITS])
        result.warnings.append(
            f"{len(corrected):,} of {len(mask):,} intervals allow for a shifted sensor zero, as "
            f"the first readings differ from the failed units'. They include: {names}."
        )

    def _describe_limits(
        self, extrapolated: Bools, high: Floats, is_risk_extrapolated: Bools
    ) -> Iterator[str]:
        cap, unit_count = self.data.facts.cap, len(high)
        if extrapolated.any():
            yield (
                f"{extrapolated.sum():,} of {unit_count:,} medians are extrapolated: they "
                f"fall past age {self.max_age:,.6g}, the oldest seen in training."
            )
        if np.isinf(high).any():
            yield f"{np.isinf(high).sum():,} of {unit_count:,} intervals have no upper bound."
        group_count = len(collect_groups(self.data.units))
        if group_count < min(MIN_FAILED_GROUPS, len(self.data.units)) and np.isfinite(high).any():
            yield (
                f"The failed units form only {group_count} machines or groups, so intervals may "
                "be too narrow for a unit of another."
            )
        if cap is not None and (high >= cap).any():
            yield f"A value of {cap:,.6g}, the cap, means at least that."
        if is_risk_extrapolated.any():
            yield (
                f"For {is_risk_extrapolated.sum():,} of {unit_count:,} units, p_fail is "
                "extrapolated beyond the follow-up of the training units."
            )
