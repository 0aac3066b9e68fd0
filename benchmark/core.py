"""The method contract: the inputs of a remaining-useful-life (RUL) method, and its output.

A `Method` is fitted on `Training` data, which consist of `Unit` objects and the task's `Facts`.
It then returns a `Prediction` for some rows of one unit's `History`. A unit is one machine, and
a row is one time step. Ages, lifetimes and RULs are all in the task's time unit.

Stored results depend on a version number of this contract. Raise `FIT_VERSION` in
`evaluation/versions.py` if a change to this module can change a method's predictions.
"""

import inspect
import time
from annotationlib import Format
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from rulbench.errors import ConfigurationError
from rulbench.load_tracking import is_reader_call, track_load

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

QUANTILE_LEVELS = (0.05, 0.5, 0.95)
"""The levels of `Prediction.quantiles`: the median and the bounds of a 90% interval."""


@dataclass(frozen=True)
class Facts:
    """Task metadata: the time grid, the column names and the failure criterion.

    Parameters
    ----------
    time_unit : str
        Name of the unit of all ages and RULs, such as ``"cycle"``.
    step : float
        Time between consecutive rows of a `History`.
    sensors : tuple of str
        Column names of `History.sensors`.
    conditions : tuple of str, default=()
        Column names of `History.conditions`.
    covariates : tuple of str, default=()
        Names of the entries of `History.covariates`.
    indicator : str, optional
        The health indicator: the sensor, rising or falling, that defines failure by reaching
        `threshold`.
    threshold : float, optional
        Value of `indicator` at failure.
    cap : float, optional
        Upper limit of the RUL, in time units. Scoring applies it to true and predicted RUL alike.
    window : int, optional
        The task's default length of a sliding window, in rows.
    censoring : {"unrelated", "worn"}, default="unrelated"
        ``"unrelated"`` is non-informative censoring: observation ended for a reason independent
        of degradation, such as the end of a study. ``"worn"`` is informative censoring: units
        were removed because they had degraded. Such units would bias a lifetime estimate, so
        they are never scored, and `Training.survivors` omits them.

    Raises
    ------
    ConfigurationError
        If `indicator` is not in `sensors`, if `step`, `cap` or `window` is not positive and
        finite, or if `censoring` has another value.
    """

    time_unit: str
    step: float
    sensors: tuple[str, ...]
    conditions: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    indicator: str | None = None
    threshold: float | None = None
    cap: float | None = None
    window: int | None = None
    censoring: Literal["unrelated", "worn"] = "unrelated"

    def __post_init__(self) -> None:
        if self.indicator is not None and self.indicator not in self.sensors:
            raise ConfigurationError(
                f"indicator {self.indicator!r} is not a sensor; "
                f"expected one of: {', '.join(self.sensors)}"
            )
        for name, value in (("step", self.step), ("cap", self.cap), ("window", self.window)):
            if value is not None and not 0 < value < np.inf:
                raise ConfigurationError(f"{name} must be a positive number, got {value}")
        if self.censoring not in ("unrelated", "worn"):
            message = f"censoring must be 'unrelated' or 'worn', got {self.censoring!r}"
            raise ConfigurationError(message)

    def capped(self, rul: Floats) -> Floats:
        """Limit RUL values to `cap`.

        Parameters
        ----------
        rul : ndarray of any shape
            True or predicted RUL.

        Returns
        -------
        ndarray of the same shape
            ``min(rul, cap)``, or `rul` itself if `cap` is None.
        """
        return rul if self.cap is None else np.minimum(rul, self.cap)


@dataclass(frozen=True, eq=False)
class History:
    """The time series of one unit, with one row per `Facts.step`.

    The constructor stores read-only float64 copies of its arguments. In a `Fleet`, all values
    are finite. ``len(history)`` is the number of rows.

    Parameters
    ----------
    time : ndarray of shape (n_rows,)
        Age at each row, ascending.
    sensors : ndarray of shape (n_rows, n_sensors)
        Sensor readings. A 1-D array becomes one column.
    conditions : ndarray of shape (n_rows, n_conditions), optional
        Operating conditions: settings that vary over time. A 1-D array becomes one column.
    covariates : ndarray of shape (n_covariates,), optional
        Static features, known before the unit starts to operate.
    """

    time: Floats
    sensors: Floats
    conditions: Floats = field(default_factory=lambda: np.empty(0))
    covariates: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        for name in ("time", "sensors", "conditions", "covariates"):
            values = np.array(getattr(self, name), dtype=np.float64, order="C")
            if name in ("sensors", "conditions") and values.ndim == 1:
                values = values.reshape(len(self.time), -1)
            values.flags.writeable = False
            object.__setattr__(self, name, values)

    def __len__(self) -> int:
        return len(self.time)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle through the constructor, because pickle does not keep arrays read-only."""
        return History, (self.time, self.sensors, self.conditions, self.covariates)

    def head(self, rows: int) -> History:
        """Copy the start of the history.

        Parameters
        ----------
        rows : int
            Number of rows to keep.

        Returns
        -------
        History
            The first `rows` rows, which share no memory with the later ones.
        """
        return History(
            self.time[:rows], self.sensors[:rows], self.conditions[:rows], self.covariates
        )


@dataclass(frozen=True, eq=False)
class Unit:
    """One machine: its history, and its lifetime or censoring time.

    Parameters
    ----------
    id : str
        Identifier, unique within a `Fleet`.
    history : History
        The unit's readings. Observation starts at the first row, which may be at any age (left
        truncation). The last row may be before `life`, and is never after it.
    life : float or None
        Age at failure, or None for a right-censored unit.
    group : str, optional
        Label shared by the replicates of one experiment. Splits keep a group together, and the
        significance tests count it as one observation. By default a unit is its own group.
    survived : float, optional
        Censoring time of a right-censored unit that was known to work after its last row.
    """

    id: str
    history: History
    life: float | None
    group: str | None = None
    survived: float | None = None

    def __post_init__(self) -> None:
        if is_reader_call():
            track_load([self], Method)

    @property
    def entry(self) -> float:
        """The entry age: the age at the first row."""
        return float(self.history.time[0])

    @property
    def end(self) -> float:
        """The exit age: `life` if the unit failed, and otherwise its censoring time."""
        if self.life is not None:
            return self.life
        return float(self.history.time[-1]) if self.survived is None else self.survived

    @property
    def rul(self) -> Floats:
        """The true RUL at each row, of shape (n_rows,), with no cap.

        Raises
        ------
        ValueError
            If the unit is right-censored.
        """
        if self.life is None:
            raise ValueError(f"unit {self.id} is right-censored (life=None) and has no RUL")
        return self.life - self.history.time


@dataclass(frozen=True)
class EvaluationConfig:
    """The criterion by which a task ranks methods, which a method receives as `Training.goal`.

    Attributes
    ----------
    metric : {"rmse", "mae"}, default="rmse"
        The ranking metric.
    view : {"life", "last", "within"}, default="life"
        The rows that are scored: all rows of the failed units, the last row of each, or all rows
        of any unit at which ``min(RUL, horizon)`` is known.
    horizon : float, optional
        The follow-up limit: how far ahead the data can verify a prediction. None unless
        right-censored units are scored.
    """

    metric: Literal["rmse", "mae"] = "rmse"
    view: Literal["life", "last", "within"] = "life"
    horizon: float | None = None


@dataclass(frozen=True, eq=False)
class Training:
    """The training data of one fold: everything that `Method.fit` may learn from.

    Attributes
    ----------
    facts : Facts
        Task metadata.
    train : tuple of Unit
        Failed units for training.
    validation : tuple of Unit
        Failed units for validation. A method may train on them too: see
        `Method.trains_on_validation`.
    censored : tuple of Unit
        Right-censored units for training. Empty unless `Method.uses_censored` is True.
    device : str
        The torch device to train on, such as ``"cpu"`` or ``"cuda"``.
    censored_validation : tuple of Unit
        Right-censored units for validation. Empty unless `Method.uses_censored` is True.
    goal : EvaluationConfig
        The metric, view and horizon by which the method will be ranked.
    built : dict
        The cache of `shared`: each key's value, and the seconds taken to build it.
    reused_seconds : list of float
        The build time of each cache hit in `shared`, which is added to the method's fit time.
    """

    facts: Facts
    train: tuple[Unit, ...]
    validation: tuple[Unit, ...]
    censored: tuple[Unit, ...] = ()
    device: str = "cpu"
    censored_validation: tuple[Unit, ...] = ()
    goal: EvaluationConfig = EvaluationConfig()
    built: dict[Hashable, tuple[object, float]] = field(default_factory=dict, repr=False)
    reused_seconds: list[float] = field(default_factory=list, repr=False)

    @property
    def units(self) -> tuple[Unit, ...]:
        """All failed units: `train` followed by `validation`."""
        return self.train + self.validation

    @property
    def lives(self) -> Floats:
        """The lifetime of each of `units`, of shape (n_units,)."""
        return np.array([unit.life for unit in self.units], dtype=np.float64)

    @property
    def survivors(self) -> tuple[Unit, ...]:
        """All right-censored units: `censored` followed by `censored_validation`.

        Empty if censoring is informative (``facts.censoring == "worn"``).
        """
        return () if self.facts.censoring == "worn" else self.censored + self.censored_validation

    def subset(self, train: Sequence[Unit], validation: Sequence[Unit]) -> Training:
        """Create training data for the same task from other units.

        Parameters
        ----------
        train, validation : sequence of Unit
            Failed and right-censored units, in any mixture.

        Returns
        -------
        Training
            A copy with these units, separated by censoring status, and an empty `shared` cache.
        """
        return replace(
            self,
            train=tuple(unit for unit in train if unit.life is not None),
            validation=tuple(unit for unit in validation if unit.life is not None),
            censored=tuple(unit for unit in train if unit.life is None),
            censored_validation=tuple(unit for unit in validation if unit.life is None),
            built={},
            reused_seconds=[],
        )

    def shared[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Compute a value once for all the methods of one `Method.family`.

        The build time counts toward the fit time of every method that uses the value.

        Parameters
        ----------
        key : hashable
            Cache key. It must include the seed and every parameter that the value depends on.
        build : callable
            Computes the value, with no arguments. Called only if `key` is not in the cache.

        Returns
        -------
        object
            The value that `build` returned for `key`. It is not copied.
        """
        if key in self.built:
            self.reused_seconds.append(self.built[key][1])
        else:
            start = time.perf_counter()
            self.built[key] = build(), time.perf_counter() - start
        return cast(T, self.built[key][0])


@dataclass(frozen=True, eq=False)
class Survival:
    """The conditional survival function of each predicted row: P(RUL > t).

    A curve starts at probability 1 at time 0, is linear between its points, and is undefined
    after the last one. The two arrays are broadcast together, so all rows may share either.

    Parameters
    ----------
    times : ndarray of shape (n_times,) or (n_rows, n_times)
        Times after the row's age: finite, nonnegative and ascending.
    probability : ndarray of shape (n_times,) or (n_rows, n_times)
        Probability that the unit still works at each time: from 1 to 0, nonincreasing.

    Examples
    --------
    >>> survival = Survival(times=np.array([10.0, 20.0]), probability=np.array([0.75, 0.25]))
    >>> survival.quantiles()
    array([[ 2., 15., inf]])
    >>> survival.risk(within=15)
    array([0.5])
    """

    times: Floats
    probability: Floats

    def _build_curves(self) -> tuple[Floats, Floats]:
        """Broadcast the times and probabilities, and start each curve at (0, 1)."""
        times, probability = np.broadcast_arrays(*np.atleast_2d(self.times, self.probability))
        ones = np.ones((len(times), 1))
        return np.hstack([0 * ones, times]), np.hstack([ones, probability])

    def quantiles(self, levels: Sequence[float] = QUANTILE_LEVELS) -> Floats:
        """Compute quantiles of the RUL.

        Parameters
        ----------
        levels : sequence of float, default=(0.05, 0.5, 0.95)
            Cumulative failure probabilities, each above 0.

        Returns
        -------
        ndarray of shape (n_rows, n_levels)
            The time at which each curve reaches ``1 - level``, or infinity if it does not.
        """
        times, probability = self._build_curves()
        columns = [_interpolate_rows(1 - probability, times, level, np.inf) for level in levels]
        return np.column_stack(columns)

    def risk(self, within: float) -> Floats:
        """Compute the probability of failure within a given time.

        Parameters
        ----------
        within : float
            Time after the row's age.

        Returns
        -------
        ndarray of shape (n_rows,)
            P(RUL <= `within`). A lower bound if `within` is after a curve's last point.
        """
        times, probability = self._build_curves()
        just_after = np.nextafter(within, np.inf)
        return 1 - _interpolate_rows(times, probability, just_after, probability[:, -1])


def _interpolate_rows(x: Floats, y: Floats, target: float, default: Floats | float) -> Floats:
    """Interpolate `y` where the ascending `x` first reaches `target`, in each row.

    `target` must exceed the first `x`. A row that never reaches it gives `default`.
    """
    rows, reached = np.arange(len(x)), x >= target
    upper = np.maximum(reached.argmax(axis=1), 1)
    x0, x1, y0, y1 = x[rows, upper - 1], x[rows, upper], y[rows, upper - 1], y[rows, upper]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(reached.any(axis=1), y0 + (y1 - y0) * (target - x0) / (x1 - x0), default)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The output of `Method.predict`, with one entry per requested row.

    If a method gives neither `quantiles` nor `survival`, the harness derives both from the
    method's errors on held-out training units.

    Parameters
    ----------
    rul : ndarray of shape (n_rows,)
        Point estimate of the RUL. Must be finite, except where the method abstains.
    quantiles : ndarray of shape (n_rows, 3), optional
        The 5%, 50% and 95% quantiles of the RUL, in that order. An upper quantile is infinite
        where the data do not bound it. They take precedence over those of `survival`.
    abstain : ndarray of bool of shape (n_rows,), optional
        True where the method makes no prediction. The other values at those rows are ignored,
        and the sensor-free baseline is scored there instead.
    survival : Survival, optional
        The full distribution of the RUL.

    Examples
    --------
    A 90% interval from half to twice the point estimate, and an abstention at the first row:

    >>> rul = np.array([np.nan, 40.0, 30.0])
    >>> prediction = Prediction(rul, quantiles=np.outer(rul, [0.5, 1, 2]), abstain=np.isnan(rul))
    >>> prediction.quantiles[-1]
    array([15., 30., 60.])
    """

    rul: Floats
    quantiles: Floats | None = None
    abstain: Bools | None = None
    survival: Survival | None = None


class Method:
    """Base class of RUL methods.

    A subclass sets `name` and implements `fit` and `predict`. The arguments of its constructor
    are the method's parameters: each must have a default, and be stored in an attribute of the
    same name. The first line of its docstring is its description in ``rulbench list``.

    A subclass may also define ``predict_latest(histories)``, which returns what `predict` gives
    at the last row of each history. ``rulbench predict`` then makes one call for all units.

    Attributes
    ----------
    name : str
        Identifier on the command line and on leaderboards: letters, digits, ``-`` and ``_``.
    version : int, default=1
        Raise it when a change to the code or to a default parameter changes the predictions.
        A stored result of a built-in method is reused while its name, its parameters, this
        version, the data hash and the protocol versions all match.
    authors : str, default=""
        The authors of this implementation. Stored with its results.
    citation : str, default=""
        The paper that describes the method, as plain text. Stored with its results.
    url : str, default=""
        URL of the paper or of the method's home page. Stored with its results.
    stochastic : bool, default=True
        False if the predictions do not depend on the seed. The method then runs on one seed.
    quick : bool, default=True
        True if a fit is fast enough for the quick suite, and to be repeated for calibration.
    uses_censored : bool, default=False
        True to receive right-censored units in `Training.censored` and
        `Training.censored_validation`.
    trains_on_validation : bool, default=True
        False if `fit` uses the validation units for early stopping only, or not at all. They
        then calibrate the prediction intervals, with no refit.
    family : str, optional
        Methods of one family run in one job, and can share work through `Training.shared`.
    note : str, default=""
        A caveat that every leaderboard prints under the method's results.
    on_boards : bool, default=True
        False to exclude the method from ``rulbench run --all``. It then runs only by name.

    Examples
    --------
    >>> class QuantileLife(Method):
    ...     '''Predicts a quantile of the training lifetimes, minus the age.'''
    ...
    ...     name = "quantile-life"
    ...     stochastic = False
    ...
    ...     def __init__(self, level=0.5):
    ...         self.level = level
    ...
    ...     def fit(self, data, seed):
    ...         self.life = np.quantile(data.lives, self.level)
    ...
    ...     def predict(self, history, rows):
    ...         return np.maximum(self.life - history.time[rows], 0)
    >>> import rulbench
    >>> fleet = rulbench.load_task("sim-fleet")
    >>> fold = fleet.folds[0]
    >>> method = QuantileLife()
    >>> method.fit(fleet.get_training_data(fold), seed=0)
    >>> method.predict(fleet.get_test_units(fold)[0].history, rows=np.array([0, 10]))
    array([144., 134.])
    """

    name: str
    version: ClassVar[int] = 1
    authors: ClassVar[str] = ""
    citation: ClassVar[str] = ""
    url: ClassVar[str] = ""
    stochastic: ClassVar[bool] = True
    quick: ClassVar[bool] = True
    uses_censored: ClassVar[bool] = False
    trains_on_validation: ClassVar[bool] = True
    family: ClassVar[str | None] = None
    note: ClassVar[str] = ""
    on_boards: ClassVar[bool] = True

    def unavailable(self) -> str | None:
        """Report a missing requirement, such as an optional library or pretrained weights.

        Returns
        -------
        str or None
            What this computer lacks, or None if the method can run. An unavailable method is
            skipped, and its stored results are kept.
        """
        return None

    def declines(self, facts: Facts) -> str | None:
        """Report why the method does not apply to a task.

        Parameters
        ----------
        facts : Facts
            Task metadata.

        Returns
        -------
        str or None
            The reason, which the leaderboard prints, or None if the method applies.
        """
        return None

    def fit(self, data: Training, seed: int) -> None:
        """Fit the method. Every subclass must implement this.

        Parameters
        ----------
        data : Training
            The training data of one fold.
        seed : int
            The only permitted source of randomness.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement fit(data, seed)")

    def predict(self, history: History, rows: Ints) -> Prediction | Floats:
        """Predict the RUL of one unit at some of its rows. Every subclass must implement this.

        The prediction at a row must not depend on later rows, on their number, or on earlier
        calls. The look-ahead audit disqualifies a method that violates this.

        Parameters
        ----------
        history : History
            The unit's readings, which may extend past the requested rows.
        rows : ndarray of int of shape (n_rows,)
            Indices into `history`, ascending.

        Returns
        -------
        Prediction or ndarray of shape (n_rows,)
            An array is equivalent to ``Prediction(array)``.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement predict(history, rows)")

    def held_out_rul(self) -> Mapping[str, tuple[Ints, Floats]]:
        """Return the out-of-fold predictions of a `fit` that cross-validates.

        The harness calibrates prediction intervals on them, and then needs no refit.

        Returns
        -------
        mapping of str to (ndarray of int, ndarray of float), both of shape (n_rows,)
            For each unit id, row indices and the RUL that a model fitted without that unit
            predicts there. Empty by default.
        """
        return {}

    def fit_summary(self) -> str:
        """Describe what `fit` selected.

        Returns
        -------
        str
            One line, which ``rulbench predict`` prints. Empty by default.
        """
        return ""

    def with_params(self, **changes: Any) -> Self:
        """Create an unfitted copy of the method with other parameter values.

        Parameters
        ----------
        **changes
            New values, by parameter name. The other parameters keep their values.

        Returns
        -------
        Method
            A new instance of the same class.

        Raises
        ------
        ConfigurationError
            If a name is not a parameter of the constructor.
        """
        signature = inspect.signature(type(self), annotation_format=Format.FORWARDREF)
        params = {name: getattr(self, name) for name in signature.parameters}
        if unknown := sorted(changes.keys() - params.keys()):
            hint = f"expected one of: {', '.join(params)}" if params else "the method takes none"
            raise ConfigurationError(f"{self.name} has no parameter {unknown[0]!r}; {hint}")
        return type(self)(**params | changes)
