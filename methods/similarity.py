"""Similarity-based prediction against time-scaled training curves."""

from dataclasses import dataclass

from rulbench.core import Training
from rulbench.methods.parts.wear.curve_method import DEFAULT_CURVE_COUNT, CurveMethod


@dataclass
class Similarity(CurveMethod):
    """Ours: matches the health index against training curves, time-scaled to each candidate life.

    Each pair of a training curve and a candidate life is a hypothesis. Its weight is the prior of
    that life given the covariates, times a negative power of its mean squared distance from the
    unit's health index. Group-wise cross-validation selects the power, the forgetting factor of
    old readings, and whether a constant offset counts as distance.

    Only the readings since the last detected repair are used, and the prediction for an
    out-of-distribution unit moves toward a sensor-free one. With right-censored units, the prior is
    a lifetime distribution that accounts for them, and the prediction is a survival curve. See
    docs/own-methods.md; the matching is implemented in parts/wear/matching.py.

    Parameters
    ----------
    curves : int, default 32
        Maximum number of training curves to match against.
    candidates : int, default 48
        Number of candidate lives.
    """

    name = "similarity"
    version = 2
    authors = "The rulbench authors"
    stochastic = False

    curves: int = DEFAULT_CURVE_COUNT
    candidates: int = 48

    def fit(self, data: Training, seed: int) -> None:
        self.fit_matcher(data, self.curves, self.candidates)
        self.fit_posterior(data)
