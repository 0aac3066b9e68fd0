"""The content of results.csv: one row per task, method, view and metric."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, drop_last_bits
from rulbench.results.records import TaskRecord

COLUMNS = (
    *("task", "method", "view", "metric", "value", "low", "high", "seed_sd", "seeds", "status"),
    *("ties_leader", "beats_reference", "audited", "simulated", "stale", "intervals", "machine"),
    *(
        "p_leader",
        "p_reference",
        "groups_lost",
        "units",
        "published",
        "disqualified_on",
        "reference",
    ),
)


def build_results_table(leaderboards: Iterable[Leaderboard]) -> pd.DataFrame:
    """Build the table of results.csv. Call `Leaderboard.compute_statistics` first."""
    rows = []
    for leaderboard in leaderboards:
        for entry in leaderboard.entries.values():
            common = _build_common_fields(leaderboard, entry)
            rows += [common | fields for fields in _build_metric_fields(leaderboard.task, entry)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"units": float, "groups_lost": float})


def _build_common_fields(leaderboard: Leaderboard, entry: LeaderboardEntry) -> dict[str, object]:
    task, result = leaderboard.task, entry.result
    return {
        "task": task.name,
        "method": result.method,
        "seeds": len(result.seeds),
        "status": f"{result.status}: {result.reason}" if result.reason else result.status.value,
        "ties_leader": entry.ties_leader,
        "beats_reference": entry.beats_baseline,
        "audited": result.audited,
        "simulated": task.simulated,
        "stale": entry.stale,
        "intervals": result.intervals.value,
        "machine": "; ".join(result.machines),
        "published": result.published,
        "disqualified_on": "; ".join(dict.fromkeys(t.name for t, _ in entry.disqualifications)),
        "reference": leaderboard.baseline.result.method,
    }


def _build_metric_fields(task: TaskRecord, entry: LeaderboardEntry) -> Iterator[dict[str, object]]:
    """Yield the fields of each metric. A result with no metrics still gets one row."""
    keys = [(view, metric) for view, totals in entry.result.totals.items() for metric in totals]
    for view, metric in keys or [(task.view, task.metric)]:
        low, high = entry.confidence_intervals.get((view, metric), (math.nan, math.nan))
        fields: dict[str, object] = {
            "view": view,
            "metric": metric,
            "value": entry.compute_value(view, metric),
            "low": low,
            "high": high,
            "seed_sd": entry.compute_seed_sd(view, metric),
            "units": entry.result.unit_counts.get(view, {}).get(metric),
        }
        if (view, metric) == (task.view, task.metric):
            fields["p_leader"], fields["p_reference"] = entry.p_leader, entry.p_baseline
            fields["groups_lost"] = entry.groups_lost
        yield fields
    if entry.rank:
        yield {"view": task.view, "metric": "skill", "value": drop_last_bits(entry.skill)}
