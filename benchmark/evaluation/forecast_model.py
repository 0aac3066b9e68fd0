"""A fitted method's predictive distribution at the last row of each history.

The distribution is the method's survival curve, or else one calibrated on the pooled rows of
held-out units, right-censored units included.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from rulbench.core import Bools, Floats, History, Method, Survival, Training
from rulbench.errors import RulbenchError
from rulbench.evaluation.baseline import select_baseline
from rulbench.evaluation.calibration import Calibration
from rulbench.evaluation.held_out_calibration import calibrate_method
from rulbench.evaluation.predictions import PredictionArrays, call_predict, validate_prediction
from rulbench.methods.parts.batching import BatchPredictor, get_last_row, predict_last_steps
from rulbench.model_selection import fit_copy
from rulbench.survival.lifetime import LifetimeDistribution

MAX_BOUNDED_AGE_FACTOR = 1.25
"""A unit older than this multiple of the oldest training age gets no upper bound."""
SATURATED_RISK = 0.99
"""Extrapolation cannot add much to a risk above this value, and is then not reported."""


@dataclass(eq=False)
class Distributions:
    """Summaries of each unit's predictive distribution."""

    quantiles: Floats
    """(units, levels)."""
    risk: Floats
    is_risk_extrapolated: Bools
    urgency: Floats
    """Minus the expected log RUL, which varies even where the median is infinite."""
    method: NDArray[np.object_]
    warnings: list[str] = field(default_factory=list)

    def replace_units(self, mask: Bools, other: Distributions) -> None:
        """Overwrite the entries of the units in `mask` with those of `other`."""
        for name in ("quantiles", "risk", "is_risk_extrapolated", "urgency", "method"):
            getattr(self, name)[mask] = getattr(other, name)
        self.warnings = self.warnings or other.warnings


class ForecastModel:
    """A fitted method, with a calibration and a sensor-free fallback that are fitted on demand."""

    def __init__(self, method: Method, data: Training, seed: int) -> None:
        self.method, self.data, self.seed = method, data, seed
        self.fitted = fit_copy(method, data, seed)[0]
        self.max_age = max(unit.end for unit in data.units + data.survivors)

    def predict(self, histories: Mapping[str, History], within: float | None) -> Distributions:
        batches = list(self._iterate_predictions(histories, within))
        predictions = PredictionArrays.concatenate([arrays for arrays, _ in batches])
        urgency, max_time = np.hstack([self._summarize_curves(*batch) for batch in batches])
        warnings = self._apply_calibration(predictions, max_time, within)
        age = np.array([history.time[-1] for history in histories.values()])
        predictions.low[:] = np.where(np.isinf(predictions.low), max_time, predictions.low)
        predictions.high[age > MAX_BOUNDED_AGE_FACTOR * self.max_age] = np.inf

        risk, is_extrapolated = predictions.risk, np.zeros(len(age), dtype=bool)
        if within is not None:
            is_extrapolated = (within > max_time) & (risk < SATURATED_RISK)
            risk = self._extrapolate_risk(risk, max_time, list(histories.values()), within)
            is_extrapolated |= (age + within > self.max_age) & (risk < SATURATED_RISK)
        names = np.full(len(age), self.method.name, dtype=object)
        result = Distributions(
            predictions.quantiles, risk, is_extrapolated, urgency, names, warnings
        )
        if (abstained := ~predictions.answered).any():
            unpredicted = dict(compress(histories.items(), abstained))
            result.replace_units(abstained, self._fallback.predict(unpredicted, within))
        return result

    @cached_property
    def _calibration(self) -> Calibration | str:
        return calibrate_method(self.method, self.fitted, self.data, self.seed, pool_rows=True)

    @cached_property
    def _fallback(self) -> ForecastModel:
        return ForecastModel(select_baseline(self.data), self.data, self.seed)

    @cached_property
    def _lifetime(self) -> LifetimeDistribution:
        return LifetimeDistribution(self.data)

    def _iterate_predictions(
        self, histories: Mapping[str, History], within: float | None
    ) -> Iterator[tuple[PredictionArrays, Survival | None]]:
        """Yield one batch of all units if the method has `predict_latest`, or else one per unit."""
        if isinstance(self.fitted, BatchPredictor):
            prediction = predict_last_steps(self.fitted, list(histories.values()))
            rows = np.arange(len(histories))
            yield validate_prediction(prediction, rows, within), prediction.survival
            return
        for unit_id, history in histories.items():
            rows = get_last_row(history)
            try:
                prediction = call_predict(self.fitted, history, rows)
                yield validate_prediction(prediction, rows, within), prediction.survival
            except RulbenchError as error:
                raise type(error)(f"unit {unit_id}: {error}") from error

    def _summarize_curves(self, predictions: PredictionArrays, curve: Survival | None) -> Floats:
        """Compute the urgency, and the curve's last time (infinite with no curve): (2, units)."""
        step, summary = self.data.facts.step, np.full((2, len(predictions)), np.inf)
        if curve is None:
            summary[0] = -np.log(np.maximum(predictions.point, 0) + step)
        else:
            times, survival = np.broadcast_arrays(*np.atleast_2d(curve.times, curve.probability))
            log_rul = np.log(np.hstack([times, 2 * times[:, -1:]]) + step)
            summary[0] = np.sum(np.diff(survival, prepend=1, append=0) * log_rul, axis=1)
            summary[1] = times[:, -1]
        return summary

    def _apply_calibration(
        self, predictions: PredictionArrays, max_time: Floats, within: float | None
    ) -> list[str]:
        """Fill in `predictions` and `max_time` for the units with no curve. Return any warning.

        A method's own quantiles are kept, except under heavy censoring, which they may ignore.
        """
        lacks_curve = predictions.answered & np.isinf(max_time)
        is_heavily_censored = self.data.goal.view == "within"
        needs_quantiles = lacks_curve & (is_heavily_censored | np.isnan(predictions.low))
        if not (needs_quantiles if within is None else lacks_curve).any():
            return []
        calibration, point = self._calibration, predictions.point
        if isinstance(calibration, str):
            np.copyto(predictions.median, point, where=np.isnan(predictions.median))
            warning = f"{self.method.name} predicts no survival curve; {calibration}."
            if is_heavily_censored:
                warning += " With so many censored units, its RULs are probably too short."
            return [warning]
        predictions.quantiles[needs_quantiles] = calibration.transform(point[needs_quantiles])
        max_time[lacks_curve] = np.maximum(calibration.compute_max_rul(point[lacks_curve]), 0)
        if within is not None:
            predictions.risk[lacks_curve] = calibration.predict_risk(point[lacks_curve], within)
        return []

    def _extrapolate_risk(
        self, risk: Floats, max_time: Floats, histories: Sequence[History], within: float
    ) -> Floats:
        """Continue each curve that ends before `within` with the lifetime distribution."""
        survival = 1 - risk
        for index in np.flatnonzero(within > max_time).tolist():
            history = histories[index]
            ages = history.time[-1] + np.array([max_time[index], within])
            log_start, log_end = self._lifetime.compute_log_survival(ages, history.covariates)
            survival[index] *= np.exp(log_end - log_start)
        return 1 - survival
