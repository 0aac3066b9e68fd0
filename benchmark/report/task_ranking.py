"""The ranking of one task's results, with significance tests and confidence intervals."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rulbench.core import Floats
from rulbench.evaluation import significance
from rulbench.evaluation.baseline import BASELINE_NAMES
from rulbench.evaluation.fold_result import Status
from rulbench.evaluation.metrics import METRICS, compute_mean
from rulbench.evaluation.significance import UnitGroups, compute_percentile_interval
from rulbench.evaluation.views import VIEWS
from rulbench.report import markdown as md
from rulbench.report.method_profile import MethodProfile
from rulbench.results.records import MethodResult, TaskRecord
from rulbench.results.staleness import InstalledVersions, get_stale_reason

type Escape = Callable[[str], str]
"""Escapes text for an output format. `str` serves for a terminal."""
PRECOMPUTED = "precomputed"
"""The flag of a result that `--published` copied from those that ship with rulbench."""


@dataclass(eq=False)
class LeaderboardEntry:
    """A result, and its position and statistics on a leaderboard."""

    result: MethodResult
    stale: str = ""
    """Why the result is stale, or an empty string if it is up to date."""
    loss: float = math.nan
    """The value of the task's ranking metric."""
    rank: int | None = None
    """None if the result is not ranked. Equal losses have the same rank."""
    skill: float = math.nan
    """The fraction of the baseline's loss that the method removes."""
    p_leader: float = math.nan
    """The p-value for being worse than the first result. NaN if there was no test."""
    p_baseline: float = math.nan
    """The p-value for being better than the baseline."""
    groups_lost: int | None = None
    """The number of groups on which the first result has the lower loss."""
    gap_interval: list[float] = field(default_factory=list)
    """How much higher the loss may be than the first result's. It excludes 0 unless they tie."""
    confidence_intervals: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    """The lower and upper bound at 95%, by view and metric."""
    disqualifications: list[tuple[TaskRecord, MethodResult]] = field(default_factory=list)
    """The disqualified results of the same method, on other tasks or with other parameters."""
    installed_profile: MethodProfile | None = None

    @property
    def profile(self) -> MethodProfile:
        return self.installed_profile or MethodProfile.from_record(self.result)

    @property
    def ties_leader(self) -> bool | None:
        return None if math.isnan(self.p_leader) else self.p_leader > significance.LEADER_ALPHA

    @property
    def beats_baseline(self) -> bool | None:
        if math.isnan(self.p_baseline):
            return None
        # The test sees rounded unit losses, which can order two nearly equal results wrongly.
        return self.p_baseline <= significance.PLANNED_ALPHA and self.skill > 0

    @property
    def flags(self) -> list[str]:
        """The caveats that must be shown wherever the result's values are."""
        conditions = {
            PRECOMPUTED: self.result.published,
            "stale": self.stale,
            "not audited": not self.result.audited,
            "disqualified elsewhere": self.disqualifications,
        }
        return [flag for flag, applies in conditions.items() if applies]

    def get_seed_values(self, view: str, metric: str) -> list[float]:
        return [x for x in self.result.totals.get(view, {}).get(metric, []) if x is not None]

    def compute_value(self, view: str, metric: str) -> float:
        """Compute the mean of a metric over seeds. NaN if the result lacks the metric."""
        values = self.get_seed_values(view, metric)
        return math.fsum(values) / len(values) if values else math.nan

    def compute_seed_sd(self, view: str, metric: str) -> float:
        """Compute the sample standard deviation of a metric over seeds."""
        values = self.get_seed_values(view, metric)
        if len(values) < 2:
            return math.nan
        mean = self.compute_value(view, metric)
        return math.sqrt(math.fsum((x - mean) * (x - mean) for x in values) / (len(values) - 1))

    def has_unit_losses(self, view: str, metric: str) -> bool:
        return metric in self.result.unit_losses.get(view, {})

    def get_unit_losses(self, view: str, metric: str) -> Floats:
        return np.array(self.result.unit_losses[view][metric], dtype=float)

    def format_label(self, escape: Escape = md.escape_text) -> str:
        return append_flags(escape(self.result.method), self.flags)


class Leaderboard:
    """The results on one task. They have no tests or intervals until `compute_statistics` runs.

    Attributes
    ----------
    entries : dict
        Every entry by method name, in display order.
    scored, unscored : list
        The entries whose status is OK, and the others.
    current : list
        The scored entries that were computed on the task's current data.
    ranked : list
        The current entries that have the ranking metric, lowest loss first.
    baseline : LeaderboardEntry
        The sensor-free method with the lowest loss. It is not one of `entries`.
    """

    def __init__(
        self,
        task: TaskRecord,
        results: Iterable[MethodResult],
        directory: Path,
        versions: InstalledVersions,
    ) -> None:
        entries = [
            LeaderboardEntry(result, get_stale_reason(result, task, directory, versions))
            for result in results
        ]
        self._rank_entries(task, entries)

    def _rank_entries(self, task: TaskRecord, entries: Sequence[LeaderboardEntry]) -> None:
        self.task = task
        for entry in entries:
            entry.loss = entry.compute_value(task.view, task.metric)
        self.unscored = [entry for entry in entries if entry.result.status != Status.OK]
        scored = sorted(set(entries) - set(self.unscored), key=lambda entry: entry.result.method)
        self.current = [entry for entry in scored if entry.result.data_hash == task.data_hash]
        self.ranked = [entry for entry in self.current if not math.isnan(entry.loss)]
        self.ranked.sort(key=lambda entry: entry.loss)
        self.baseline = self.find_best_baseline(task.view, task.metric)
        for entry in self.ranked:
            entry.rank = 1 + sum(other.loss < entry.loss for other in self.ranked)
            entry.skill = 1 - entry.loss / self.baseline.loss if self.baseline.loss else math.nan
        self.scored = self.ranked + [entry for entry in scored if not entry.rank]
        self.entries = {entry.result.method: entry for entry in self.scored + self.unscored}
        self.groups = self.build_groups(task.view)

    def rerank(self, view: str, metric: str) -> Leaderboard:
        """Rank and test the same results by another metric, for which lower must be better."""
        entries = [
            LeaderboardEntry(
                entry.result,
                entry.stale,
                confidence_intervals=entry.confidence_intervals,
                disqualifications=entry.disqualifications,
                installed_profile=entry.installed_profile,
            )
            for entry in self.entries.values()
        ]
        leaderboard = copy.copy(self)
        leaderboard._rank_entries(replace(self.task, view=view, metric=metric), entries)
        leaderboard._compute_paired_tests()
        return leaderboard

    @property
    def has_all_baselines(self) -> bool:
        """False if an earlier release stored the task, and a sensor-free method has no result."""
        names = {result.method for result in self._list_baselines()}
        return self.task.baseline.method in BASELINE_NAMES or names >= set(BASELINE_NAMES)

    @property
    def leader(self) -> LeaderboardEntry | None:
        """The first entry, provided that some entry is significantly better than the baseline."""
        return self.ranked[0] if any(entry.beats_baseline for entry in self.ranked) else None

    @property
    def has_too_few_units(self) -> bool:
        """Whether no entry could be significantly worse than the leader, whatever its losses."""
        return len(self.groups) < significance.MIN_GROUPS

    @property
    def tied(self) -> list[LeaderboardEntry]:
        """The leader and the entries that are not significantly worse, given enough units."""
        if self.leader is None or self.has_too_few_units:
            return []
        return [entry for entry in self.ranked if entry.ties_leader]

    def find_best_baseline(self, view: str, metric: str) -> LeaderboardEntry:
        """Find the stored sensor-free result with the lowest value of `metric` in `view`."""
        entries = [LeaderboardEntry(result) for result in self._list_baselines()]
        for entry in entries:
            entry.loss = entry.compute_value(view, metric)
        return min(entries, key=lambda entry: (math.isnan(entry.loss), entry.loss))

    def _list_baselines(self) -> list[MethodResult]:
        """List the sensor-free results: the one in the task's record, and any of the entries."""
        task, results = self.task, (entry.result for entry in self.current)
        stored = [result for result in results if result.method in BASELINE_NAMES]
        if task.baseline.method in BASELINE_NAMES:
            return [task.baseline, *stored]
        if len(stored) == len(BASELINE_NAMES):
            return stored
        # An earlier release stored the fallback, which may be a different method in each fold.
        name = " or ".join(sorted(set(task.fallback_methods)))
        return [*stored, replace(task.baseline, method=name)]

    def get_ranked_entry(self, method: str) -> LeaderboardEntry | None:
        entry = self.entries.get(method)
        return entry if entry and entry.rank else None

    def build_groups(self, view: str) -> UnitGroups:
        """Build the groups of test units that have a scored point in `view`."""
        losses = np.array(self.task.baseline.unit_losses[view]["rmse"], dtype=float)
        return UnitGroups(self.task.groups, self.task.get_weights(view), ~np.isnan(losses))

    def compute_statistics(self) -> None:
        """Test each ranked entry against the first and the baseline, and bootstrap each metric."""
        if not self.ranked or len(self.groups) < 2:
            return
        self._compute_paired_tests()
        for view in self.task.counts:
            pairs = [(e, name) for e in self.current for name in e.result.unit_losses.get(view, {})]
            if pairs and len(self.build_groups(view)) > 1:
                bounds = compute_percentile_interval(self.bootstrap_values(view, pairs)).T
                for (entry, metric), interval in zip(pairs, bounds, strict=True):
                    entry.confidence_intervals[view, metric] = list(map(drop_last_bits, interval))

    def _compute_paired_tests(self) -> None:
        view, metric = key = self.task.view, self.task.metric
        tested = [entry for entry in self.ranked if entry.has_unit_losses(*key)]
        if not tested or tested[0] is not self.ranked[0] or len(self.groups) < 2:
            return
        losses = np.column_stack([entry.get_unit_losses(*key) for entry in tested])
        excess = losses - losses[:, :1]
        p_values = self.groups.compute_p_values(excess)
        lost_counts = self.groups.count_positive_groups(excess)
        for entry, p, lost_count in zip(tested, p_values, lost_counts, strict=True):
            entry.p_leader, entry.groups_lost = float(p), int(lost_count)
        if self.baseline.has_unit_losses(*key):
            gain = self.baseline.get_unit_losses(*key)[:, None] - losses
            for entry, p in zip(tested, self.groups.compute_p_values(gain), strict=True):
                entry.p_baseline = float(p)
        if self.has_too_few_units:
            return
        first_mean = compute_mean(losses[:, 0], self.task.get_weights(view))
        bounds = self.groups.invert_test(excess, significance.LEADER_ALPHA)
        first_value, values = (
            METRICS[metric].transform_mean(mean, self.task.counts[view][0], VIEWS[view])
            for mean in (np.array(first_mean), np.maximum(first_mean + bounds, 0))
        )
        for entry, interval in zip(tested[1:], (values - first_value).T[1:], strict=True):
            entry.gap_interval = list(map(drop_last_bits, interval))

    def bootstrap_values(self, view: str, pairs: Sequence[tuple[LeaderboardEntry, str]]) -> Floats:
        """Compute each pair of entry and metric on the same bootstrap samples: (samples, pairs)."""
        losses = np.column_stack([entry.get_unit_losses(view, name) for entry, name in pairs])
        weights, unit_count = self.task.get_weights(view), self.task.counts[view][0]
        sample_means = UnitGroups(self.task.groups, weights).bootstrap_means(losses).T
        values = []
        for (entry, name), column, means in zip(pairs, losses.T, sample_means, strict=True):
            metric, mean = METRICS[name], np.array(compute_mean(column, weights))
            # The value is a mean of each seed's RMSE, slightly below the RMSE of the mean losses.
            pooled_value = float(metric.transform_mean(mean, unit_count, VIEWS[view]))
            # A score differs only by rounding error, which one very large loss would magnify.
            shift = 0 if name == "score" else entry.compute_value(view, name) - pooled_value
            values.append(
                np.maximum(metric.transform_mean(means, unit_count, VIEWS[view]) + shift, 0)
            )
        return np.transpose(values)


def append_flags(text: str, flags: Sequence[str]) -> str:
    return f"{text} ({', '.join(flags)})" if flags else text


def format_method_label(leaderboards: Iterable[Leaderboard], method: str, escape: Escape) -> str:
    """Format a method's name with every flag that it has on any of the leaderboards."""
    entries = [entry for each in leaderboards if (entry := each.entries.get(method))]
    flags = {flag for entry in entries for flag in entry.flags}
    if any(entry.result.status == Status.DISQUALIFIED for entry in entries):
        flags = flags - {"disqualified elsewhere"} | {"disqualified"}
    return append_flags(escape(method), sorted(flags))


def drop_last_bits(value: float) -> float:
    """Round off the last bits, which differ between machines and could change a printed digit."""
    return float(f"{value:.10g}")
