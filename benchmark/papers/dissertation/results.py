"""The stored results of the dissertation's studies. None is a missing value.

A classifier of the ensemble fires when it detects that a unit has reached its quantile of life.
"""

from dataclasses import dataclass, field

import numpy as np

from rulbench.core import Floats
from rulbench.results.records import Numbers


@dataclass(frozen=True)
class Firings:
    """The firings of the ensemble on one unit. Each list has one value per classifier."""

    life: float
    ages: Numbers
    ruls: Numbers
    """The ensemble's prediction at each of `ages`, from which it counts down."""


@dataclass(frozen=True)
class FiringErrors:
    """The errors when each classifier fires. Each list has one value per classifier."""

    units: int
    fired: Numbers
    """The number of units on which the classifier fired."""
    mae: Numbers
    m_percent: Numbers
    baseline: Numbers
    """The MAE of `covariates-only` at the same time steps."""


@dataclass(frozen=True)
class FiringResult:
    """One fit of the ensemble, scored on all units and on the test units."""

    seed: int
    age: bool
    covariates: bool
    levels: Numbers
    all: FiringErrors
    test: FiringErrors
    firings: dict[str, Firings] = field(default_factory=dict)
    """By unit, with the test units last. Stored only for the fits that read all inputs."""


@dataclass(frozen=True)
class UnitPredictions:
    """The true and the predicted RUL at selected times in one unit's life."""

    life: float
    true: Numbers
    answers: dict[str, Numbers]
    """The predictions, by method. None is an abstention."""

    def fill_abstentions(self, method: str, fallback: str) -> tuple[Floats, Floats]:
        """Return the RUL of `method`, or else of `fallback`, and 1 where `method` predicted."""
        rul, fallback_rul = np.array([self.answers[method], self.answers[fallback]], dtype=float)
        answered = ~np.isnan(rul)
        return np.where(answered, rul, fallback_rul), answered.astype(float)


@dataclass(frozen=True)
class ClassifierMetrics:
    """One classifier's areas on each unit, and its curves averaged over the units."""

    auc: Numbers
    auprc: Numbers
    roc: Numbers
    precision: Numbers


@dataclass(frozen=True)
class ForecastResult:
    """One fit of the ensemble and of other methods, which predict module 23."""

    seed: int
    levels: Numbers
    reference: str
    """The baseline that is the fallback for abstentions."""
    timed: UnitPredictions
    """Module 23, at the reported times."""
    firings: dict[str, Firings] = field(default_factory=dict, kw_only=True)
    """By module."""


@dataclass(frozen=True)
class MosfetResult(ForecastResult):
    """One fit of the ensemble and the baselines on the dissertation's MOSFET split."""

    parts: list[int]
    """The denominator of each fraction of life remaining, in `late` and `validation_late`."""
    late: dict[str, UnitPredictions]
    """By test module."""
    validation: list[ClassifierMetrics]
    test: list[ClassifierMetrics]
    validation_late: dict[str, UnitPredictions] = field(default_factory=dict)
    """By validation module."""


@dataclass(frozen=True)
class Readings:
    """The history of one MOSFET."""

    age: Numbers
    indicator: Numbers
    temperature: Numbers
    """Of the flange."""


@dataclass(frozen=True)
class GridCell:
    """One setting of the naive LSTM, scored on the validation units."""

    seed: int
    hidden: int
    epochs: int
    every: int
    """The stride between scored time steps."""
    rmse: float
    correlation: float | None


@dataclass(frozen=True)
class ComparisonResult:
    """One fit of the ensemble, direct regression and the baselines."""

    seed: int
    trained_on: int
    """The number of training and validation units."""
    groups: list[str]
    answered: float
    """The fraction of points on which the ensemble did not abstain."""
    mae: dict[str, Numbers]
    """By method, on each test unit."""


@dataclass(frozen=True)
class PriorTrial:
    """One method with one prior, on one held-out device."""

    method: str
    prior: str
    device: str
    mae: float
    """Over the device's whole life: the mean of each seed's MAE."""


@dataclass(frozen=True)
class PriorResult:
    """The trials on one fold."""

    trials: list[PriorTrial]
