"""The task contract: a data set's units, their splits, and how methods are ranked on them.

A `Task` describes a benchmark problem. Its `load` function returns a `Fleet`, which holds the
units and one or more `Fold` objects. `hold_out` and `cross_validation` create folds.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rulbench.core import EvaluationConfig, Facts, History, Method, Training, Unit
from rulbench.errors import DataError
from rulbench.load_tracking import task_modules, track_load
from rulbench.survival.ipcw import CensoringDistribution

VALIDATION_FRACTION = 0.2
MAX_CENSORED_FRACTION = 0.25
"""A task with a larger fraction of right-censored units is ranked in view `within`, not `life`."""


@dataclass(frozen=True)
class Fold:
    """One split of a fleet's units, by id.

    A right-censored unit that no fold lists is added to the training data of every fold.

    Parameters
    ----------
    train : tuple of str
        Ids of the training units, at least one of which failed.
    validation : tuple of str
        Ids of the validation units, at least one of which failed.
    test : tuple of str
        Ids of the test units.
    """

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


def shuffle_ids(ids: Iterable[str], salt: str) -> list[str]:
    """Sort `ids` by a salted hash, so that the order depends on no random number generator."""
    return sorted(ids, key=lambda name: hashlib.sha256(f"{salt}/{name}".encode()).digest())


def _collect_ids(groups: Iterable[Sequence[Unit]]) -> tuple[str, ...]:
    return tuple(unit.id for group in groups for unit in group)


def _stratify_groups(units: Iterable[Unit], salt: str) -> tuple[list[list[Unit]], list[list[Unit]]]:
    """Return the groups that contain a failure and those that contain none, each shuffled."""
    groups: dict[str, list[Unit]] = {}
    for unit in units:
        groups.setdefault(unit.group or unit.id, []).append(unit)
    failed: list[list[Unit]] = []
    censored: list[list[Unit]] = []
    for name in shuffle_ids(groups, salt):
        has_failure = any(unit.life is not None for unit in groups[name])
        (failed if has_failure else censored).append(groups[name])
    return failed, censored


def hold_out(training: Iterable[Unit | str], test: Iterable[Unit | str]) -> Fold:
    """Create a fold with a given test set, and a validation set taken from the training units.

    The validation set has 20% of the groups that contain a failure, at least one, and 20% of the
    other groups. If only one group contains a failure, its units are split individually. The
    split depends only on the ids, the groups, and which units failed.

    Parameters
    ----------
    training : iterable of Unit or str
        Units for training and validation. An id counts as a failed unit with no group.
    test : iterable of Unit or str
        Test units, or their ids.

    Returns
    -------
    Fold
        The ids of the three sets.

    Examples
    --------
    >>> fold = hold_out(["a", "b", "c", "d", "e"], test=["f"])
    >>> len(fold.train), len(fold.validation), fold.test
    (4, 1, ('f',))
    """
    placeholder = History(np.zeros(1), np.zeros(1))
    units = [unit if isinstance(unit, Unit) else Unit(unit, placeholder, 1.0) for unit in training]
    failed, censored = _stratify_groups(units, "validation")
    if len(failed) == 1:
        ungrouped = [replace(unit, group=None) for unit in failed[0]]
        failed, ungrouped_censored = _stratify_groups(ungrouped, "validation")
        censored += ungrouped_censored
    failed_count = max(1, round(VALIDATION_FRACTION * len(failed)))
    censored_count = round(VALIDATION_FRACTION * len(censored))
    return Fold(
        train=_collect_ids(failed[failed_count:] + censored[censored_count:]),
        validation=_collect_ids(failed[:failed_count] + censored[:censored_count]),
        test=tuple(unit.id if isinstance(unit, Unit) else unit for unit in test),
    )


def split_for_validation(units: Iterable[Unit]) -> tuple[list[Unit], list[Unit]]:
    """Split `units` into training and validation units, as `hold_out` does."""
    by_id = {unit.id: unit for unit in units}
    fold = hold_out(by_id.values(), ())
    return [by_id[name] for name in fold.train], [by_id[name] for name in fold.validation]


def build_test_folds(test_sets: Sequence[Sequence[Unit]]) -> tuple[Fold, ...]:
    """Build one fold per test set, which trains on the units of all the other sets."""
    return tuple(
        hold_out((unit for other in test_sets if other is not test for unit in other), test)
        for test in test_sets
    )


def cross_validation(units: Iterable[Unit], folds: int = 5) -> tuple[Fold, ...]:
    """Create group-wise cross-validation folds that test every unit once.

    The folds are stratified by whether a group contains a failure. They depend only on the ids,
    the groups, and which units failed. `hold_out` selects each fold's validation set.

    Parameters
    ----------
    units : iterable of Unit
        Failed and right-censored units. Units with the same `group` share a test set.
    folds : int, default=5
        Maximum number of folds. With fewer groups that contain a failure, there is one fold per
        such group (leave-one-group-out).

    Returns
    -------
    tuple of Fold
        Folds with disjoint test sets.

    Raises
    ------
    DataError
        If `folds` is below 2, or fewer than two groups contain a failure.
    """
    failed, censored = _stratify_groups(units, "test")
    count, groups = min(folds, len(failed)), failed + censored
    if count < 2:
        raise DataError(
            "cross-validation requires at least 2 folds and 2 groups with a failed unit, "
            f"got folds={folds} and {len(failed)} such groups"
        )
    return build_test_folds(
        [[unit for group in groups[start::count] for unit in group] for start in range(count)]
    )


def _find_duplicates(ids: Iterable[str]) -> list[str]:
    """Return the first five ids that occur more than once."""
    return [name for name, count in Counter(ids).items() if count > 1][:5]


@dataclass(frozen=True, eq=False)
class Fleet:
    """A loaded data set: its metadata, units and folds, validated on construction.

    Parameters
    ----------
    facts : Facts
        Task metadata.
    units : tuple of Unit
        All failed and right-censored units.
    folds : tuple of Fold
        The splits on which methods are evaluated.
    notes : tuple of str, default=()
        Plain-text notes for the leaderboard, on data that the loader excluded or found suspect.
    alter : callable, optional
        Maps a `Unit` to one with other readings, such as noisier ones. It is applied to test
        units only, and never to training data.
    split_shares_groups : bool, default=False
        True to allow a group in both the training and the test units of a fold. Set it only to
        reproduce a publisher's split that does so, and say so in `Task.protocol`.

    Raises
    ------
    DataError
        If unit ids repeat. If a history is empty, does not match the columns or the step in
        `facts`, contains a non-finite value, starts at or after its failure, or ends after the
        unit's `end`. If a fold has an unknown or repeated id, has no failed unit for training or
        for validation, or splits a group between the two. If a fold has a group in both training
        and test, unless `split_shares_groups`. If two folds test the same unit.

    Examples
    --------
    >>> def create_unit(life):
    ...     age = np.arange(1.0, life + 1)
    ...     return Unit(f"pad-{life}", History(age, sensors=10 - 8 * age / life), life)
    >>> units = tuple(create_unit(life) for life in range(40, 60, 2))
    >>> facts = Facts("week", 1.0, sensors=("thickness",), indicator="thickness", threshold=2.0)
    >>> fleet = Fleet(facts, units, cross_validation(units))
    >>> data = fleet.get_training_data(fleet.folds[0])
    >>> len(data.train), len(data.validation), len(fleet.get_test_units(fleet.folds[0]))
    (6, 2, 2)
    """

    facts: Facts
    units: tuple[Unit, ...]
    folds: tuple[Fold, ...]
    notes: tuple[str, ...] = ()
    alter: Callable[[Unit], Unit] | None = None
    split_shares_groups: bool = False

    def __post_init__(self) -> None:
        track_load(self.units, Method)
        if duplicates := _find_duplicates(unit.id for unit in self.units):
            raise DataError(f"Fleet.units contains duplicate unit ids: {duplicates}")
        for unit in self.units:
            self._validate_unit(unit)
        for fold in self.folds:
            self._validate_fold(fold)
        if duplicates := _find_duplicates(name for fold in self.folds for name in fold.test):
            raise DataError(f"each unit may be tested in one fold only; repeated ids: {duplicates}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        track_load(self.units, Method)

    def _validate_unit(self, unit: Unit) -> None:
        history, facts, row_count = unit.history, self.facts, len(unit.history)
        arrays = history.sensors, history.conditions, history.covariates
        shapes = [array.shape for array in arrays]
        expected_shapes = [
            (row_count, len(facts.sensors)),
            (row_count, len(facts.conditions)),
            (len(facts.covariates),),
        ]
        if not row_count:
            raise DataError(f"unit {unit.id}: history must have at least one row")
        if shapes != expected_shapes:
            raise DataError(
                f"unit {unit.id}: sensors, conditions and covariates have shapes {shapes}, "
                f"but the column names in Fleet.facts require {expected_shapes}"
            )
        if not all(np.isfinite(array).all() for array in (history.time, unit.end, *arrays)):
            raise DataError(f"unit {unit.id}: history and life must not be NaN or infinite")
        if np.any(np.abs(np.diff(history.time) - facts.step) > 1e-3 * facts.step):
            raise DataError(f"unit {unit.id}: history.time must increase by step={facts.step:g}")
        failed_before_entry = unit.life is not None and unit.life <= unit.entry
        if failed_before_entry or unit.end - history.time[-1] < -1e-6 * facts.step:
            raise DataError(
                f"unit {unit.id}: history must start before the end of life ({unit.end:g}) and "
                f"not go past it, got ages {unit.entry:g} to {history.time[-1]:g}"
            )

    def _validate_fold(self, fold: Fold) -> None:
        ids = fold.train + fold.validation + fold.test
        if invalid := _find_duplicates(ids) or [name for name in ids if name not in self.by_id]:
            raise DataError(
                f"a fold must list ids from Fleet.units, each at most once; invalid: {invalid[:5]}"
            )
        train, validation = (
            {unit.group or unit.id for unit in self.get_units(part) if unit.life is not None}
            for part in (fold.train, fold.validation)
        )
        if not (train and validation):
            raise DataError("a fold requires a failed unit for training and another for validation")
        if train & validation and len(train | validation) > 1:
            raise DataError(
                f"a fold has units of group {min(train & validation)!r} in both training and "
                "validation: pass hold_out the units, not their ids"
            )
        seen_units = self.get_units(fold.train + fold.validation) + self.unassigned
        seen_groups = {unit.group or unit.id for unit in seen_units}
        shared = seen_groups.intersection(u.group or u.id for u in self.get_units(fold.test))
        if shared and not self.split_shares_groups:
            raise DataError(
                f"a fold has units of group {min(shared)!r} in both training and test: keep each "
                "group together, as cross_validation does. If this is the publisher's own split, "
                "pass Fleet split_shares_groups=True"
            )

    @cached_property
    def by_id(self) -> dict[str, Unit]:
        """The units, by id."""
        return {unit.id: unit for unit in self.units}

    @cached_property
    def in_folds(self) -> set[str]:
        """The ids that at least one fold lists."""
        return {name for fold in self.folds for name in fold.train + fold.validation + fold.test}

    @cached_property
    def unassigned(self) -> tuple[Unit, ...]:
        """The right-censored units that no fold lists. Every fold trains on them."""
        return tuple(u for u in self.units if u.life is None and u.id not in self.in_folds)

    def get_units(self, ids: Iterable[str]) -> tuple[Unit, ...]:
        """Look up units by id.

        Parameters
        ----------
        ids : iterable of str
            Unit ids, such as `Fold.train`.

        Returns
        -------
        tuple of Unit
            The units in the order of `ids`, without `alter` applied.

        Raises
        ------
        KeyError
            If an id is unknown.
        """
        return tuple(self.by_id[name] for name in ids)

    def get_test_units(self, fold: Fold) -> tuple[Unit, ...]:
        """Return the units that a fold scores.

        Parameters
        ----------
        fold : Fold
            One of `folds`.

        Returns
        -------
        tuple of Unit
            The test units, with `alter` applied. Right-censored units are omitted if censoring
            is informative (``facts.censoring == "worn"``).
        """
        scores_censored = self.facts.censoring == "unrelated"
        units = (u for u in self.get_units(fold.test) if u.life is not None or scores_censored)
        return tuple(map(self.alter, units) if self.alter else units)

    def get_evaluation_config(
        self, metric: Literal["rmse", "mae"] = "rmse", view: Literal["life", "last"] = "life"
    ) -> EvaluationConfig:
        """Determine the metric, view and horizon that rank methods on this fleet.

        Parameters
        ----------
        metric : {"rmse", "mae"}, default="rmse"
            The task's `Task.metric`.
        view : {"life", "last"}, default="life"
            The task's `Task.view`.

        Returns
        -------
        EvaluationConfig
            It has a horizon if the folds list right-censored units and censoring is
            non-informative. If those are over 25% of the listed units, view ``"within"``
            replaces ``"life"``.
        """
        units = [unit for unit in self.units if unit.id in self.in_folds]
        censored_count = sum(unit.life is None for unit in units)
        if not censored_count or self.facts.censoring == "worn":
            return EvaluationConfig(metric, view)
        horizon = CensoringDistribution(units).select_horizon(self.facts)
        if view == "life" and censored_count > MAX_CENSORED_FRACTION * len(units):
            return EvaluationConfig(metric, "within", horizon)
        return EvaluationConfig(metric, view, horizon)

    def get_training_data(
        self, fold: Fold, device: str = "cpu", goal: EvaluationConfig | None = None
    ) -> Training:
        """Collect the argument of `Method.fit` for a fold.

        Parameters
        ----------
        fold : Fold
            One of `folds`.
        device : str, default="cpu"
            The torch device to train on.
        goal : EvaluationConfig, optional
            The ranking criterion. By default, ``get_evaluation_config()``.

        Returns
        -------
        Training
            The fold's training and validation units, right-censored ones included, and the
            `unassigned` units.
        """
        goal = goal or self.get_evaluation_config()
        empty = Training(self.facts, (), (), device=device, goal=goal)
        train = self.get_units(fold.train) + self.unassigned
        return empty.subset(train, self.get_units(fold.validation))


@dataclass(frozen=True)
class Task:
    """A benchmark task: its description, and a function that loads its data.

    Creating or listing a task reads no data file.

    Parameters
    ----------
    name : str
        Identifier on the command line and in file names: letters, digits, ``-`` and ``_``.
    title : str
        One-line description.
    load : callable
        Returns the `Fleet`, with no arguments. It downloads missing files, and raises
        `rulbench.errors.MissingDataError` if it cannot.
    protocol : str, default=""
        Markdown for the leaderboard: the failure criterion, the split, caveats and credit.
    present : callable, optional
        Returns whether the data files exist locally. It must be fast and download nothing.
        By default, always True.
    metric : {"rmse", "mae"}, default="rmse"
        The ranking metric.
    view : {"life", "last"}, default="life"
        The rows that the ranking scores: every row before failure, or each test unit's last row.
        ``"last"`` requires test histories that stop before failure.
    suite : {"quick", "ranked", "extra"}, default="ranked"
        ``"ranked"`` tasks run with ``--all``, and enter the aggregate ranking. ``"quick"`` tasks
        do too, and also form the quick suite. ``"extra"`` tasks run by name or for a paper page.
    simulated : bool, default=False
        True if rulbench or the plugin generates the data. False for a published data set.
    scale_score : bool, default=True
        Whether errors are rescaled to a lifetime of 200 before the PHM08 score is computed.
    kept : tuple of str, default=()
        Ids of the test units whose full prediction trajectories are stored in the records.
    family : str, default=""
        The type of hardware. Each family has equal weight in the aggregate ranking. By default
        the task is a family of its own.
    citation : str, default=""
        Markdown: the reference that a paper should cite for the data.
    version : int, default=1
        Raise it when `load` returns other data: other units, folds or task metadata.

    Examples
    --------
    A module-level `Task` makes its file a plugin, for ``rulbench run --task brakes.py``:

    >>> def load_brake_pads():
    ...     units = []
    ...     for life in range(40, 64, 2):
    ...         age = np.arange(1.0, life + 1)
    ...         units.append(Unit(f"pad-{life}", History(age, 10 - 8 * age / life), life))
    ...     return Fleet(Facts("week", 1.0, ("thickness",)), tuple(units), cross_validation(units))
    >>> task = Task("brakes", "Brake pads", load_brake_pads, simulated=True)
    >>> len(task.load().units)
    12
    """

    name: str
    title: str
    load: Callable[[], Fleet]
    protocol: str = ""
    present: Callable[[], bool] = lambda: True
    metric: Literal["rmse", "mae"] = "rmse"
    view: Literal["life", "last"] = "life"
    suite: Literal["quick", "ranked", "extra"] = "ranked"
    simulated: bool = False
    scale_score: bool = True
    kept: tuple[str, ...] = ()
    family: str = ""
    citation: str = ""
    version: int = 1

    def __post_init__(self) -> None:
        task_modules.add(getattr(self.load, "__module__", ""))
