"""Regression on a trailing window's last value, mean and slope."""

import copy
import inspect
import math
from annotationlib import Format
from typing import Any, Self

import numpy as np

from rulbench.censoring import Targets
from rulbench.core import Floats, History, Ints, Method, Training
from rulbench.errors import ConfigurationError
from rulbench.scaling import ColumnScaler, RegimeScaler
from rulbench.survival.lifetime import get_window_length, sample_units

MAX_TRAINING_ROWS = 100_000
MAX_CENSORED_UNITS = 4000
"""More right-censored units are subsampled, with sampling weights. Every failed unit is kept."""
MIN_WINDOW_FEATURE_RANGE = 1e-9
"""In standard deviations of the sensor. A feature with a smaller range is constant."""


def compute_window_features(values: Floats, rows: Ints, window: int) -> Floats:
    """Compute each column's last value, mean and least-squares slope over trailing windows.

    A window ends at each of `rows`, and is shorter than `window` at the start of a history.
    """
    start = np.maximum(rows + 1 - window, 0)
    count = (rows + 1 - start)[:, None]

    def sum_windows(terms: Floats) -> Floats:
        sums = np.concatenate([np.zeros((1, terms.shape[1])), np.cumsum(terms, axis=0)])
        return np.asarray(sums[rows + 1] - sums[start])

    total, moment = sum_windows(values), sum_windows(values * np.arange(len(values))[:, None])
    moment = moment - total * (rows + start)[:, None] / 2
    slope = moment / np.maximum(count * (count**2 - 1.0) / 12, 0.5)
    return np.hstack([values[rows], total / count, slope])


class WindowRegression(Method):
    """A regression of capped RUL on standardized window features, age and covariates.

    Under right-censoring, it uses the rows whose capped RUL is known, weighted by `Targets`.
    """

    uses_censored = True

    window: int | None = None

    def create_estimator(self, seed: int) -> Any:
        """Create an unfitted estimator with scikit-learn's `fit` and `predict`."""
        raise NotImplementedError

    def fit(self, data: Training, seed: int) -> None:
        censored_units, sampling_weight = sample_units(data.survivors, MAX_CENSORED_UNITS)
        units = (*data.units, *censored_units)
        self.scaler = RegimeScaler(units)
        self.window_length = self.window or get_window_length(data)
        targets = Targets(data)
        stride = math.ceil(sum(len(unit.history) for unit in units) / MAX_TRAINING_ROWS)
        samples = []
        for index, unit in enumerate(units):
            target, weight = targets(unit)
            # Starting at every unit's last row would overrepresent the rows close to a failure.
            offset = index % stride if censored_units else 0
            rows = np.arange(len(target) - 1 - offset, -1, -stride)
            rows = rows[weight[rows] > 0]
            if len(rows):
                weight = weight[rows] * (sampling_weight if unit.life is None else 1.0)
                samples.append((self._compute_features(unit.history, rows), target[rows], weight))
        x, y, weight = map(np.concatenate, zip(*samples, strict=True))
        self.feature_scaler = ColumnScaler(x)
        # The slope of a sensor that is constant within each unit is rounding noise around 0.
        window_count = 3 * len(self.scaler.varying)
        is_noise = np.ptp(x[:, :window_count], axis=0) < MIN_WINDOW_FEATURE_RANGE
        self.feature_scaler.scale[np.flatnonzero(is_noise)] = np.inf
        x = self.feature_scaler.transform(x)
        self.model = _fit_weighted(self.create_estimator(seed), x, y, weight)

    def predict(self, history: History, rows: Ints) -> Floats:
        x = self.feature_scaler.transform(self._compute_features(history, rows))
        return np.maximum(np.ravel(self.predict_features(x)), 0, dtype=np.float64)

    def predict_features(self, x: Floats) -> Any:
        """Apply the fitted estimator to standardized features."""
        return self.model.predict(x)

    def _compute_features(self, history: History, rows: Ints) -> Floats:
        sensors = self.scaler.transform(history)[:, self.scaler.varying]
        covariates = np.tile(history.covariates, (len(rows), 1))
        windows = compute_window_features(sensors, rows, self.window_length)
        return np.column_stack([windows, history.time[rows], covariates])


def _fit_weighted(estimator: Any, x: Floats, y: Floats, weight: Floats) -> Any:
    """Fit with `sample_weight` if the estimator takes it, or else resample the rows by weight."""
    if np.ptp(weight) == 0:
        return estimator.fit(x, y)
    weight = weight / weight.mean()
    signature = inspect.signature(estimator.fit, annotation_format=Format.FORWARDREF)
    if "sample_weight" in signature.parameters:
        return estimator.fit(x, y, sample_weight=weight)
    rows = np.searchsorted(weight.cumsum(), np.arange(0.5, len(y)))
    return estimator.fit(x[rows], y[rows])


class Regressor(WindowRegression):
    """A scikit-learn regressor on a window's last value, mean and slope.

    The features are each sensor's last value, mean and slope over a trailing window, the age and
    the covariates, all standardized. The target is the capped RUL. Right-censored units are used
    through inverse probability of censoring weights.

    Parameters
    ----------
    name : str
        The method's name on the command line and on leaderboards.
    estimator : object
        An unfitted scikit-learn regressor or pipeline. Each fit uses a copy, with every
        ``random_state`` parameter set to the seed. If its ``fit`` has no ``sample_weight``
        parameter, rows are resampled in proportion to their weights.
    window : int, optional
        Window length in rows. Defaults to the task's window, or else to 15% of the median life.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> knn = Regressor("knn", KNeighborsRegressor())
    >>> knn.with_params(n_neighbors=50, window=10).estimator
    KNeighborsRegressor(n_neighbors=50)
    """

    def __init__(self, name: str, estimator: Any, window: int | None = None) -> None:
        self.name, self.estimator, self.window = name, estimator, window

    def create_estimator(self, seed: int) -> Any:
        seeds = {key: seed for key in self.estimator.get_params() if key.endswith("random_state")}
        return copy.deepcopy(self.estimator).set_params(**seeds)

    def with_params(self, **changes: Any) -> Self:
        """Return an unfitted copy with some parameters changed.

        Parameters
        ----------
        **changes
            ``window``, and any parameters of the estimator.

        Returns
        -------
        Regressor

        Raises
        ------
        ConfigurationError
            If the estimator has no such parameter.
        """
        window = changes.pop("window", self.window)
        try:
            estimator = copy.deepcopy(self.estimator).set_params(**changes)
        except ValueError as error:
            raise ConfigurationError(f"{self.name}: {error}") from error
        return type(self)(self.name, estimator, window)
