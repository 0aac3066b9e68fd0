"""An ensemble of fast, diverse methods, weighted by cross-validation within the training units."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rulbench.core import Floats, History, Ints, Method, Prediction, Survival, Training
from rulbench.methods.age_only import AgeOnly
from rulbench.methods.constant import Constant
from rulbench.methods.covariates_only import CovariatesOnly
from rulbench.methods.ekf import ExtendedKalman
from rulbench.methods.forest import Forest
from rulbench.methods.hazard import Hazard
from rulbench.methods.parts.batching import get_last_row
from rulbench.methods.parts.calibrator import CalibrationSet
from rulbench.methods.parts.ensemble import blending, out_of_fold
from rulbench.methods.parts.ensemble.blending import MIN_FAILED_GROUPS, Blend, Weights
from rulbench.methods.parts.ensemble.kernel_ridge import KernelRidge
from rulbench.methods.parts.ensemble.out_of_fold import MemberPredictions
from rulbench.methods.parts.ensemble.residual_distribution import LogLogisticCalibrator
from rulbench.methods.parts.wear.out_of_distribution import MAX_FALLBACK_WEIGHT
from rulbench.methods.ridge import Ridge
from rulbench.methods.wear_boost import WearBoost
from rulbench.survival.lifetime import build_time_grid

MEMBERS: dict[str, Method] = {
    "wear-boost": WearBoost(),
    "sensor forest": Forest(trees=30, inputs="sensors"),
    "index forest": Forest(trees=30, inputs="index"),
    "index kernel": KernelRidge(),
    "sensor kernel": KernelRidge(sensors=True),
    "ridge": Ridge(),
    "ekf": ExtendedKalman(calibrate=False),
    "hazard": Hazard(),
    "constant": Constant(),
    "age-only": AgeOnly(),
    "covariates-only": CovariatesOnly(),
}
CONSENSUS: Sequence[str] = ("wear-boost", "sensor forest", "index forest", "index kernel")
BASELINES = ("constant", "age-only", "covariates-only")
CURVE_PRIOR = {"wear-boost": 1.0, "hazard": 0.5}
"""The prior weights of the members whose survival curves are mixed.

Both reduce to a sensor-free curve if no sensor helps, so no baseline is a candidate. A baseline
could only win by chance or by fitting the training ages, and would discard the order of the units.
"""
LARGE_CURVE_PRIOR, MIN_LARGE_WEIGHT = {"wear-boost": 0.5, "hazard": 1.0}, 0.3
"""The prior weights and the minimum weight on a large censored fleet, where members are slow."""
SENSOR_FREE_PRIOR = {"covariates-only": 1.0, "age-only": 0.5}
"""The consensus and the prior weights on a fleet that has no sensor."""
CALIBRATED_CURVE = "the calibrated point estimate"
SEED = 0


class Auto(Method):
    """Ours: an ensemble of diverse methods, weighted on held-out units. The default of `predict`.

    The point estimate starts as the median of ``wear-boost``, two forests and a kernel ridge
    regression. It moves toward the convex weights with the lowest out-of-fold error, as far as
    their gain is statistically significant. For out-of-distribution sensor readings, it moves
    toward the forest on the sensors. With right-censored units, the members' survival curves are
    also mixed, by the log loss of their out-of-fold risks. The method has no parameters. See
    docs/auto.md.
    """

    name = "auto"
    version = 2
    authors = "The rulbench authors"
    stochastic = False
    quick = False
    uses_censored = True
    note = (
        "proposed by the rulbench authors, and developed on rulbench's tasks, using the training "
        "units of one fold of each."
    )

    def fit(self, data: Training, seed: int) -> None:
        self.goal, self.times = data.goal, build_time_grid(data)
        is_heavily_censored = data.goal.view == "within" and bool(data.survivors)
        unit_count = len(data.units + data.survivors)
        is_large = is_heavily_censored and unit_count > out_of_fold.LARGE_FLEET_SIZE
        consensus, prior = CONSENSUS, LARGE_CURVE_PRIOR if is_large else CURVE_PRIOR
        if not data.facts.sensors:
            consensus, prior = tuple(SENSOR_FREE_PRIOR), SENSOR_FREE_PRIOR
        if not data.survivors:
            prior = {}
        candidates = _select_candidates(data, is_large)
        self.held_out = out_of_fold.cross_validate_members(candidates, list(prior), data, SEED)
        self.blend = Blend(consensus, {})
        if self.held_out and not is_large:
            self.blend = blending.fit_shrunk_blend(self.held_out, consensus, data.goal.metric)
        self.calibrator: LogLogisticCalibrator | None = None
        min_weight = MIN_LARGE_WEIGHT if is_large else blending.MIN_CURVE_WEIGHT
        self.curve_weights = self._fit_curve_mixture(prior, min_weight)
        if is_large:
            self.blend = Blend((), self.curve_weights)
        selected = {*self.curve_weights, *self.blend.weights, *self.blend.consensus}
        members = {name: member for name, member in MEMBERS.items() if name in selected}
        self.ensemble = out_of_fold.FittedEnsemble(members, data, SEED)

    def predict(self, history: History, rows: Ints) -> Prediction | Floats:
        return self._combine_members(self.ensemble.predict(history, rows), [(history, rows)])

    def predict_latest(self, histories: Sequence[History]) -> Prediction | Floats:
        queries = ((history, get_last_row(history)) for history in histories)
        return self._combine_members(self.ensemble.predict_latest(histories), queries)

    def held_out_rul(self) -> Mapping[str, tuple[Ints, Floats]]:
        if not self.held_out:
            return {}
        rows = self.held_out.rows
        ends = np.cumsum([len(unit_rows) for unit_rows in rows.values()])
        by_unit = np.split(self.blend.combine_members(self.held_out.points), ends[:-1])
        return {unit_id: (rows[unit_id], rul) for unit_id, rul in zip(rows, by_unit, strict=True)}

    def fit_summary(self) -> str:
        summary = f"auto chose {self.blend}"
        if self.curve_weights and self.blend.consensus:
            summary += f"; and for its survival curve, {Blend((), self.curve_weights)}"
        if not (held_out := self.held_out):
            return f"{summary}. Too few units have failed to compare it with the baseline."
        metric = self.goal.metric
        error = held_out.compute_error(self.blend.combine_members(held_out.points), metric)
        errors = {name: held_out.compute_error(held_out.points[name], metric) for name in BASELINES}
        baseline = min(errors, key=errors.__getitem__)
        scope = f" within {self.goal.horizon:,.6g}" if self.goal.view == "within" else ""
        return (
            f"{summary}. On held-out units its {metric.upper()}{scope} is {error:,.4g}, against "
            f"{errors[baseline]:,.4g} for the sensor-free baseline, {baseline}."
        )

    def _fit_curve_mixture(self, prior: Weights, min_weight: float) -> Weights:
        """Weight the members' curves, and one calibrated around the point estimate.

        The calibrated curve needs `MIN_FAILED_GROUPS` groups with a failure. It is omitted in view
        `within`, where most lives exceed the range in which it can be validated.
        """
        held_out = self.held_out
        if not (held_out and (risks := held_out.risks)):
            return blending.prune_weights(prior, min_weight)
        group_count = held_out.failed_group_count
        if self.goal.view != "within" and group_count >= MIN_FAILED_GROUPS:
            points = self.blend.combine_members(held_out.points)
            remaining, failed = held_out.remaining, held_out.failed
            calibration_set = CalibrationSet(points, remaining, held_out.sampling_weight, ~failed)
            self.calibrator = LogLogisticCalibrator(calibration_set, self.times)
            curve = self.calibrator.transform(points)
            risks.by_member[CALIBRATED_CURVE] = risks.evaluate_curve(curve)
            prior = {**prior, CALIBRATED_CURVE: 1.0}
        return blending.fit_curve_weights(risks, prior, group_count, min_weight)

    def _combine_members(
        self, predictions: MemberPredictions, queries: Iterable[tuple[History, Ints]]
    ) -> Prediction | Floats:
        """Combine the members' predictions for `queries`, which are histories with their rows."""
        points, curves = predictions
        rul = self.blend.combine_members(points)
        wear_boost = self.ensemble.members.get("wear-boost")
        if isinstance(wear_boost, WearBoost) and "sensor forest" in points:
            # A learned health index is unreliable out of distribution. Trees do not extrapolate.
            weights = [wear_boost.detector.compute_fallback_weight(*query) for query in queries]
            rul += np.concatenate(weights) / MAX_FALLBACK_WEIGHT * (points["sensor forest"] - rul)
        if not self.curve_weights:
            return rul
        if self.calibrator:
            curves[CALIBRATED_CURVE] = self.calibrator.transform(rul)
        mixture = sum(w * curves[name].probability for name, w in self.curve_weights.items())
        return Prediction(rul, survival=Survival(self.times, np.minimum(mixture, 1)))


def _select_candidates(data: Training, is_large: bool) -> dict[str, Method]:
    """Select the members that can contribute on this fleet."""
    if not data.facts.sensors:
        return {name: MEMBERS[name] for name in BASELINES}
    if is_large:
        return {name: MEMBERS[name] for name in (*LARGE_CURVE_PRIOR, *BASELINES)}
    members = dict(MEMBERS)
    if not data.survivors:
        del members["hazard"]
    if data.facts.indicator is None:
        del members["ekf"]
    if len(data.units) < MIN_FAILED_GROUPS:  # No other member could replace the consensus.
        required = (*CONSENSUS, *BASELINES, *CURVE_PRIOR)
        return {name: member for name, member in members.items() if name in required}
    return members
