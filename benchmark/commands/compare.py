"""`rulbench compare`: test whether two methods differ significantly."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands import _result_lookup as lookup
from rulbench.commands._result_lookup import MethodName, TaskName
from rulbench.errors import ConfigurationError, DataError
from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.significance import PLANNED_ALPHA, compute_percentile_interval
from rulbench.evaluation.views import VIEWS
from rulbench.report.columns import require_choice
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, drop_last_bits
from rulbench.results.store import Store

BASELINE_NAME = "reference"
"""The name by which users select the sensor-free baseline."""


def compare(
    a: MethodName,
    b: MethodName,
    task: TaskName | Iterable[TaskName] = (),
    *,
    metric: str | None = None,
    view: str | None = None,
    out: str | Path = "results",
) -> pd.DataFrame:
    """Compare the stored results of two methods with a paired permutation test.

    No method is run. The test is the one that the leaderboards use: see docs/statistics.md.

    Parameters
    ----------
    a, b : str, Path or Method
        The methods, as they were given to `run` or as a leaderboard names them. Either may be
        ``"reference"``, the stored sensor-free method that has the lowest value of `metric`.
    task : str, Path, Task or an iterable of them, optional
        By default, every task on which both methods are ranked.
    metric, view : str, optional
        What to compare, such as ``"mae"`` in ``"late"``. The metric must be stored per unit. By
        default, the metric and the view that rank each task.
    out : str or Path
        The results directory.

    Returns
    -------
    DataFrame
        One row per task, with these columns:

        - ``task``, ``a``, ``b``, ``view``, ``metric``: what was compared.
        - ``value_a``, ``value_b``: the metric of each method, averaged over seeds.
        - ``difference``: ``value_a - value_b``.
        - ``low``, ``high``: the paired 95% bootstrap confidence interval of the difference.
        - ``p``: the one-sided p-value, in the direction of the observed difference.
        - ``p_two_sided``: twice ``p``, at most 1. Report this one, unless you chose the direction
          in advance.
        - ``groups``: the number of independent observations (units, or groups of them).
        - ``a_lower``, ``b_lower``: the number of those on which each method has the lower value.
        - ``verdict``: whether the difference is statistically significant, in words.
        - ``notes``: which method ``"reference"`` is, and whether either result is precomputed
          (see ``published`` in `run`), stale, not audited, or from a method that was
          disqualified elsewhere.

    Raises
    ------
    ConfigurationError
        If a task, method, metric or view is unknown, or a method has no per-unit values for it.
    DataError
        If a task has only one independent test unit, or a record is damaged.

    Examples
    --------
    >>> import rulbench
    >>> results = rulbench.run(["sim-crack"], ["ridge", "boosting"])
    >>> comparison = rulbench.compare("boosting", "ridge", "sim-crack")
    >>> print(comparison[["difference", "low", "high", "p_two_sided"]])
    """
    require_choice("view", view, VIEWS)
    require_choice("metric", metric, METRICS)
    store = lookup.open_store(out)
    leaderboards = lookup.find_leaderboards(store, task)
    if not task:
        methods = [method for method in (a, b) if method != BASELINE_NAME]
        names = [lookup.find_method_name(store, leaderboards, method) for method in methods]
        leaderboards = [each for each in leaderboards if all(map(each.get_ranked_entry, names))]
    if not leaderboards:
        raise ConfigurationError(f"no task in {out} has a result for both methods: run them on one")
    rows = []
    for leaderboard in leaderboards:
        key = view or leaderboard.task.view, metric or leaderboard.task.metric
        baseline = leaderboard.find_best_baseline(*key).result
        reference = LeaderboardEntry(replace(baseline, method=BASELINE_NAME))
        pair = [_find_entry(store, leaderboard, method, reference) for method in (a, b)]
        notes = [entry.format_label(str) for entry in pair if entry.flags]
        if reference in pair:
            notes.append(f"{BASELINE_NAME} is {baseline.method}")
        row = _compare_entries(leaderboard, pair[0], pair[1], *key)
        rows.append(row | {"notes": "; ".join(notes)})
    return pd.DataFrame(rows)


def _find_entry(
    store: Store, leaderboard: Leaderboard, method: MethodName, reference: LeaderboardEntry
) -> LeaderboardEntry:
    if method == BASELINE_NAME and method not in leaderboard.entries:
        return reference
    return lookup.find_entry(store, leaderboard, method)


def _compare_entries(
    leaderboard: Leaderboard, a: LeaderboardEntry, b: LeaderboardEntry, view: str, metric: str
) -> dict[str, object]:
    task_name = leaderboard.task.name
    for entry in (a, b):
        if not entry.has_unit_losses(view, metric):
            raise ConfigurationError(
                f"{entry.result.method} on {task_name} has no per-unit values of metric {metric!r} "
                f"in view {view!r}, which the test needs: choose another metric or view"
            )
    groups = leaderboard.build_groups(view)
    if len(groups) < 2:
        raise DataError(f"{task_name} has one independent test unit, and a comparison needs two")
    value_a, value_b = a.compute_value(view, metric), b.compute_value(view, metric)
    samples = leaderboard.bootstrap_values(view, [(a, metric), (b, metric)])
    low, high = compute_percentile_interval(samples[:, 0] - samples[:, 1])
    unit_differences = a.get_unit_losses(view, metric) - b.get_unit_losses(view, metric)
    both_directions = np.column_stack([-unit_differences, unit_differences])
    p_a_lower, p_b_lower = groups.compute_p_values(both_directions)
    a_lower, b_lower = groups.count_positive_groups(both_directions)
    lower, p = (a, p_a_lower) if value_a < value_b else (b, p_b_lower)
    if p <= PLANNED_ALPHA:
        verdict = f"{lower.result.method} is significantly lower (p <= {PLANNED_ALPHA})"
    elif 0.5 ** len(groups) > PLANNED_ALPHA:
        verdict = "too few units for any difference to be statistically significant"
    else:
        verdict = f"the difference is not statistically significant (p > {PLANNED_ALPHA})"
    return {
        "task": task_name,
        "a": a.result.method,
        "b": b.result.method,
        "view": view,
        "metric": metric,
        "value_a": value_a,
        "value_b": value_b,
        "difference": drop_last_bits(value_a - value_b),
        "low": drop_last_bits(low),
        "high": drop_last_bits(high),
        "p": p,
        "p_two_sided": min(1.0, 2 * p),
        "groups": len(groups),
        "a_lower": a_lower,
        "b_lower": b_lower,
        "verdict": verdict,
    }
