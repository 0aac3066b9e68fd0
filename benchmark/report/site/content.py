"""The values that the template and its scripts show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rulbench
from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.significance import LEADER_ALPHA, MIN_GROUPS, PLANNED_ALPHA
from rulbench.evaluation.views import VIEWS
from rulbench.report import index_page
from rulbench.report.aggregate_ranking import (
    MAX_LOSS_RATIO,
    MIN_LOSS_RATIO,
    group_by_family,
    rank_methods,
)
from rulbench.report.plotting import BASELINE_LABEL
from rulbench.report.site.comparisons import VERDICTS
from rulbench.report.site.prose import describe_methods, describe_origins, describe_task
from rulbench.report.site.rankings import (
    RANKING_METRICS,
    get_ranking_key,
    rank_by_each_metric,
    serialize_ranking,
)
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, format_method_label
from rulbench.results.records import get_base_name, round_for_json

SUITES = {
    index_page.REAL: ("real", "Real tasks"),
    index_page.USER: ("own", index_page.USER),
    index_page.SIMULATED: ("simulated", index_page.SIMULATED),
    index_page.UNRANKED: ("unranked", index_page.UNRANKED),
}
"""The name in a link and the label of each section of the index. Each is ranked separately."""
TIMING_METRICS = ("fit_seconds", "latency_ms")
TRAJECTORY_FIELDS = ("age", "rul", "low", "high")


@dataclass(frozen=True)
class Suite:
    """The tasks of one section of the index."""

    name: str
    label: str
    is_ranked: bool
    leaderboards: list[Leaderboard]


def build_content(leaderboards: Sequence[Leaderboard]) -> dict[str, Any]:
    """Build the template's variables. `data` is the JSON for the scripts."""
    suites = [
        Suite(*SUITES[section], section != index_page.UNRANKED, members)
        for section, members in index_page.group_by_section(leaderboards).items()
    ]
    rankings = {each: list(rank_by_each_metric(each)) for each in leaderboards}
    tasks = [ranking.task for by_metric in rankings.values() for ranking in by_metric]
    views, metrics = {task.view for task in tasks}, {task.metric for task in tasks}
    methods = sorted({method for each in leaderboards for method in each.entries})
    best = [entry.method for entry in rank_methods(suites[0].leaderboards)]
    data = {
        "ratioRange": [MIN_LOSS_RATIO, MAX_LOSS_RATIO],
        "verdicts": VERDICTS,
        "suites": list(map(_serialize_suite, suites)),
        "tasks": [
            _serialize_task(each, suite, rankings[each])
            for suite in suites
            for each in suite.leaderboards
        ],
    }
    return {
        "data": data,
        "version": rulbench.__version__,
        "suites": suites,
        "families": {suite.name: group_by_family(suite.leaderboards) for suite in suites},
        "task_texts": [describe_task(each, rankings[each]) for each in leaderboards],
        "methods": methods,
        "method_pages": describe_methods(leaderboards),
        "default_method": get_base_name(best[0]) if best else "",
        "origins": describe_origins(leaderboards),
        "baseline_label": BASELINE_LABEL,
        "default_pair": [*best, BASELINE_LABEL, BASELINE_LABEL][:2],
        "views": [view for name, view in VIEWS.items() if name in views],
        "metrics": [METRICS[name] for name in RANKING_METRICS if name in metrics],
        "ranking_legend": index_page.RANKING_LEGEND,
        "leader_alpha": LEADER_ALPHA,
        "planned_alpha": PLANNED_ALPHA,
        "min_groups": MIN_GROUPS,
    }


def _serialize_suite(suite: Suite) -> dict[str, Any]:
    entries = {name: e for each in reversed(suite.leaderboards) for name, e in each.entries.items()}
    methods = []
    for name, entry in sorted(entries.items()):
        # With an empty name, the label is only the flags in parentheses.
        label = format_method_label(suite.leaderboards, name, lambda _: "").strip(" ()")
        flags = label.split(", ") if label else []
        methods.append({"method": name, "origin": entry.profile.origin, "flags": flags})
    return {"name": suite.name, "isRanked": suite.is_ranked, "methods": methods}


def _serialize_task(
    leaderboard: Leaderboard, suite: Suite, rankings: Sequence[Leaderboard]
) -> dict[str, Any]:
    task = leaderboard.task
    results = [_serialize_result(leaderboard, entry) for entry in leaderboard.entries.values()]
    baseline = _serialize_result(leaderboard, leaderboard.baseline) | {"method": BASELINE_LABEL}
    return {
        "name": task.name,
        "flags": ["simulated"] if task.simulated else [],
        "family": task.family or task.name,
        "suite": suite.name,
        "view": task.view,
        "metric": task.metric,
        "timeUnit": task.time_unit,
        "rulLimit": task.horizon if task.view == "within" else task.cap,
        "plottedUnits": [{"id": unit, "life": life} for unit, life in task.plotted_lives.items()],
        "lastTrueRul": task.last_true_rul,
        "results": [*results, baseline],
        "rankings": {get_ranking_key(each): serialize_ranking(each) for each in rankings},
    }


def _serialize_result(leaderboard: Leaderboard, entry: LeaderboardEntry) -> dict[str, Any]:
    """Convert the parts of a result that depend on no metric or view."""
    task, result = leaderboard.task, entry.result
    is_current = result.data_hash == task.data_hash
    units = task.plotted_lives if is_current and result.trajectories else ()
    return {
        "method": result.method,
        "flags": entry.flags,
        "timings": {
            name: round_for_json(entry.get_seed_values("all", name)) for name in TIMING_METRICS
        },
        "trajectories": [
            {name: getattr(result.trajectories[unit], name) for name in TRAJECTORY_FIELDS}
            for unit in units
        ],
        "lastPredictions": result.last_predictions if is_current else [],
    }
