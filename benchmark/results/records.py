"""The record format: the small JSON files from which every leaderboard is rendered.

A field that is None was not stored by the release that wrote the record. See docs/results.md.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from pydantic import FiniteFloat

from rulbench.core import Floats
from rulbench.evaluation.fold_result import IntervalSource, Status
from rulbench.evaluation.versions import FIT_VERSION, SCORE_VERSION

type Numbers = list[int | FiniteFloat | None]
"""None stands for a missing or infinite value."""
type MetricTable[T] = dict[str, dict[str, T]]
"""Values by view and metric."""
type FileHashes = dict[str, str | None]
"""Hashes by path, relative to the results directory."""


def round_for_json(values: Iterable[float], digits: int = 6) -> Numbers:
    """Round to significant digits, with whole numbers as integers to keep the JSON short."""
    numbers: Numbers = []
    for value in values:
        number = float(f"{value:.{digits}g}")
        if not np.isfinite(number):
            numbers.append(None)
        elif number.is_integer() and abs(number) < 1e6:
            numbers.append(int(number))
        else:
            numbers.append(number)
    return numbers


def get_file_stem(task_name: str) -> str:
    """Return the stem of a task's files. Windows forbids the colon in a variant's name."""
    return task_name.replace(":", "+")


def get_base_name(name: str) -> str:
    """Return the name of a method or task without a variant's parameters."""
    return name.partition(":")[0]


@dataclass(frozen=True)
class Trajectory:
    """The predictions for one unit, averaged over seeds."""

    age: Numbers
    rul: Numbers
    low: Numbers
    high: Numbers
    answered: Numbers
    """The fraction of seeds on which the method did not abstain."""


@dataclass(frozen=True)
class Attribution:
    """The attributes of the same names on `Method`."""

    authors: str
    citation: str
    url: str


@dataclass(frozen=True)
class MethodDescription:
    """What the page of a method needs when the method is not installed."""

    docstring: str
    parameter_values: dict[str, str]
    """The `repr` of each parameter whose value is a literal."""


@dataclass(frozen=True)
class MethodResult:
    """The result of one method on one task."""

    method: str
    data_hash: str

    # Identity: a result is reused only while these match.
    method_version: int | None = 1
    parameters: dict[str, str] | None = field(default_factory=dict)
    """On this task, as in a variant's name: those that were set, or all of a Python object's."""
    file_hashes: FileHashes = field(default_factory=dict)
    """Of a user's plugin file and its local imports. Built-in code is never hashed here."""
    device: str = "cpu"
    fit_version: int = FIT_VERSION
    score_version: int = SCORE_VERSION
    baseline_versions: dict[str, int] = field(default_factory=dict)
    """Of the sensor-free baselines, if any of the scored predictions are theirs."""

    # Provenance.
    installed: bool = False
    """Whether the method is built in or comes from an entry point."""
    source_path: str = ""
    """The user's file that defines the method or holds the predictions."""
    attribution: Attribution | None = None
    description: MethodDescription | None = None
    """None for a built-in method, so that an edit to its docstring changes no record."""
    note: str = ""
    audited: bool = True
    published: bool = False
    """Whether the result was copied from those that ship with rulbench."""
    machines: list[str] = field(default_factory=list)
    library_versions: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """The `total` cost, which includes `audit` and `scoring`."""
    cache_key: str = ""
    """Identifies the cached predictions behind this result."""

    # Outcome.
    status: Status = Status.OK
    reason: str = ""
    traceback: str = ""
    failed_fit: tuple[int, int] | None = None
    """The fold index and seed that failed or were disqualified."""
    intervals: IntervalSource = IntervalSource.NONE
    no_intervals_reason: str = ""

    # Metrics.
    seeds: list[int] = field(default_factory=list)
    totals: MetricTable[Numbers] = field(default_factory=dict)
    """One value per seed."""
    unit_losses: MetricTable[Numbers] = field(default_factory=dict)
    """One loss per entry of `TaskRecord.groups`, averaged over seeds."""
    unit_counts: MetricTable[int] = field(default_factory=dict)
    """The number of test units that each metric covers."""
    fold_losses: list[Numbers] | None = None
    """The task's ranking metric, by seed and fold."""
    first_fold_totals: MetricTable[Numbers] | None = None
    """Like `totals`, for the first fold and seed of a task with several folds. Replays use it."""
    checksum: str = ""
    """Of the metrics, to detect an edit."""
    trajectories: dict[str, Trajectory] = field(default_factory=dict)
    last_predictions: Numbers = field(default_factory=list)
    """The capped prediction for each of `TaskRecord.last_true_rul`, averaged over seeds."""

    @property
    def base_name(self) -> str:
        return get_base_name(self.method)


@dataclass(frozen=True)
class TaskSizes:
    """The numbers of folds and units in a task."""

    fold_count: int
    test_count: int
    censored_test_count: int
    unscored_count: int
    """Censored units that are never scored."""


@dataclass(frozen=True)
class TaskRecord:
    """A task, as its leaderboard describes it. Running a method on the task does not change it.

    With thousands of test units, the lists of ids and lives are empty, and the losses are pooled
    into about 200 `groups` by a hash of each unit's group.
    """

    name: str
    title: str
    protocol: str
    metric: str
    view: str
    """With `metric`, what the task is ranked by."""
    suite: str
    simulated: bool
    scale_score: bool
    time_unit: str
    step: float
    cap: float | None
    data_hash: str
    sizes: TaskSizes
    folds: list[dict[str, list[str]]]
    censored_ids: list[str]
    test_ids: list[str]
    lives: Numbers
    """Of `test_ids`; None for a censored unit."""
    groups: list[str]
    """The group of replicates of each unit loss. A group is one independent observation."""
    counts: dict[str, list[int]]
    """By view: the numbers of scored units and points."""
    fallback_methods: list[str]
    """The sensor-free method that fills abstentions in each fold, selected on training units."""
    baseline: MethodResult
    """The sensor-free method with the lowest error on the scored units. Earlier releases stored
    the fallback here, as `reference`, so reports use `Leaderboard.baseline`."""
    plotted_lives: dict[str, float]
    """The life of each unit whose trajectory is plotted."""
    task_version: int | None = 1
    installed: bool = False
    """Whether the task is built in or comes from an entry point."""
    source_path: str = ""
    """The user's file that defines the task or holds the table."""
    file_hashes: FileHashes = field(default_factory=dict)
    """Of a user's table, or of a user's plugin file and its local imports."""
    user_table: bool = False
    family: str = ""
    citation: str = ""
    notes: list[str] = field(default_factory=list)
    """Plain text: what the reader excluded or flagged."""
    weights: dict[str, list[float]] = field(default_factory=dict)
    """By view: the weight of each unit loss, unless all are 1."""
    horizon: float | None = None
    age_range: list[float] = field(default_factory=list)
    """The minimum and maximum age that view `within` scores."""
    last_true_rul: Numbers = field(default_factory=list)
    """In view `last`: the capped true RUL of each failed unit in `test_ids`."""
    evaluated_methods: list[str] = field(default_factory=list)
    """Every method and variant that has run on the task, even if its result was deleted. The store
    keeps these in a file per method."""

    @property
    def stem(self) -> str:
        return get_file_stem(self.name)

    def get_weights(self, view: str) -> Floats:
        return np.array(self.weights.get(view, np.ones(len(self.groups))))


@dataclass(frozen=True)
class StudyRecord:
    """One experiment behind a paper page."""

    versions: dict[str, int]
    """Of the `study`, its `task` and each of its methods. A missing one is 1."""
    input_hash: str | None
    """Of the data, the experiment's arguments and the device."""
    machine: str
    results: list[Any]
    fit_version: int = FIT_VERSION
