"""A task's ranking by each metric and view that a reader can choose."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from rulbench.evaluation.metrics import METRICS
from rulbench.report import index_page, ranking_table
from rulbench.report import markdown as md
from rulbench.report.columns import (
    FIT_TIME,
    LATENCY,
    Column,
    build_metric_column,
    drop_empty_columns,
    format_metric,
)
from rulbench.report.plotting import BASELINE_LABEL
from rulbench.report.site.comparisons import compare_pairs
from rulbench.report.site.markup import strip_markdown
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry
from rulbench.results.records import round_for_json

RANKING_METRICS = ("rmse", "mae", "score", "pinball", "brier")
"""The losses that can rank. M% rewards low predictions, and coverage and width are not losses."""


def rank_by_each_metric(leaderboard: Leaderboard) -> Iterator[Leaderboard]:
    """Yield a leaderboard per view and metric that has a baseline, which skill requires."""
    task = leaderboard.task
    for key in product(task.counts, RANKING_METRICS):
        if key == (task.view, task.metric):
            yield leaderboard
        elif not math.isnan(leaderboard.find_best_baseline(*key).loss):
            yield leaderboard.rerank(*key)


def get_ranking_key(leaderboard: Leaderboard) -> str:
    return f"{leaderboard.task.view}/{leaderboard.task.metric}"


def serialize_ranking(leaderboard: Leaderboard) -> dict[str, Any]:
    """Convert a ranking to JSON values, with every cell formatted as on the Markdown pages."""
    task, baseline, columns = leaderboard.task, leaderboard.baseline, _build_columns(leaderboard)
    entries = list(leaderboard.entries.values())
    summary = index_page.format_leader_row(leaderboard)
    del summary["Task"]
    return {
        "key": get_ranking_key(leaderboard),
        "title": f"{METRICS[task.metric].label}, {task.view}",
        "summary": {title: strip_markdown(cell) for title, cell in summary.items()},
        "columns": [column.title for column in columns],
        "rows": [_serialize_row(leaderboard, entry, columns) for entry in entries],
        "baseline": _serialize_loss(task.metric, baseline)
        | {"method": BASELINE_LABEL, "flags": [baseline.result.method]},
        "groupCount": len(leaderboard.groups),
        "comparisons": compare_pairs(leaderboard, [baseline, *leaderboard.ranked]),
    }


def _build_columns(leaderboard: Leaderboard) -> list[Column]:
    """Build the columns of the Markdown table, and then those of the view's other metrics."""
    columns = list(ranking_table.build_columns(leaderboard))
    columns.insert(2, Column("Skill", lambda entry: md.format_percent(entry.skill)))
    shown = {column.metric_key for column in columns}
    for name in METRICS:
        column = build_metric_column(leaderboard.task.view, name)
        if name.startswith("coverage90_"):
            column = replace(column, title=f"Coverage, {column.title.lower()}")
        if column.metric_key not in shown:
            columns.append(column)
    return drop_empty_columns(leaderboard, [*columns, FIT_TIME, LATENCY])


def _serialize_loss(metric: str, entry: LeaderboardEntry) -> dict[str, Any]:
    return {
        "method": entry.result.method,
        "flags": entry.flags,
        "loss": None if math.isnan(entry.loss) else entry.loss,
        "lossText": format_metric(metric, entry.loss),
    }


def _serialize_row(
    leaderboard: Leaderboard, entry: LeaderboardEntry, columns: list[Column]
) -> dict[str, Any]:
    task, is_scored = leaderboard.task, entry in leaderboard.scored
    skill_text = strip_markdown(index_page.format_skill(leaderboard, entry.result.method))
    cells = [_shorten_numbers(column.format_cell(entry)) for column in columns]
    return _serialize_loss(task.metric, entry) | {
        "rank": entry.rank,
        "interval": round_for_json(entry.confidence_intervals.get((task.view, task.metric), ())),
        "skill": round_for_json([entry.skill], 2)[0],
        "skillText": _shorten_numbers(skill_text),
        "tiesLeader": entry is leaderboard.leader or entry in leaderboard.tied,
        "cells": cells if is_scored else None,
    }


def _shorten_numbers(text: str) -> str:
    """Write billions with an exponent. A ranking by score can have a skill of -1e80%."""
    return re.sub(r"\d+(,\d{3}){3,}", lambda m: f"{float(m[0].replace(',', '')):.2g}", text)
