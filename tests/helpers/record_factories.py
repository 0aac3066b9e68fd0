"""Valid records built from synthetic predictions, for testing pages without running a method."""

import re
import zlib
from dataclasses import replace

import numpy as np

from rulbench import Facts, Fleet, History, Task, Unit, cross_validation
from rulbench.commands.report import render_pages
from rulbench.evaluation.baseline import evaluate_on_fold
from rulbench.evaluation.fold_result import FoldResult, IntervalSource
from rulbench.evaluation.predictions import PredictionArrays
from rulbench.execution.registry import load_installed_versions
from rulbench.report.leaderboards import load_leaderboards
from rulbench.report.plotting import PlotSpec
from rulbench.results.records import MethodResult
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.task_summary import build_task_record
from rulbench.task import hold_out


def make_fleet(unit_count=16, censor_before=None, replicates=1, truncate=False, cap=None):
    """Make units with lives of 10 to 40.

    Each is censored at a random age below `censor_before`. With `truncate`, there is one fold,
    whose test histories end before failure.
    """
    rng, units = np.random.default_rng(unit_count), []
    for index, life in enumerate(rng.integers(10, 41, unit_count).tolist()):
        end = min(life, rng.integers(censor_before // 2, censor_before)) if censor_before else life
        time = np.arange(1.0, (end * 2 // 3 if truncate and index % 2 else end) + 1)
        group = f"g{index // replicates}" if replicates > 1 else None
        history = History(time, time / life)
        units.append(Unit(f"u{index}", history, life if end == life else None, group))
    folds = (hold_out(units[::2], units[1::2]),) if truncate else cross_validation(units, 2)
    return Fleet(Facts("days", 1.0, ("wear",), cap=cap), tuple(units), folds)


class LeaderboardBuilder:
    """Saves a task's record in a store, and then synthetic results on that task."""

    def __init__(self, store, name="pumps", fleet=None, task_options=None, **record_fields):
        fleet = fleet or make_fleet()
        task = Task(name, "Pumps", lambda: fleet, **task_options or {})
        self.store, self.evaluator = store, TaskEvaluator(task, fleet)
        self.task = replace(build_task_record(self.evaluator), **record_fields)
        store.save_task(self.task)

    def add_result(self, method, bias=0.0, noise=0.0, seed_count=1, views=None, **fields):
        """Add a method whose error has mean `bias` and SD `noise`, drawn per unit and seed."""
        points, fits = self.evaluator.points, {}
        rng = np.random.default_rng(zlib.crc32(f"{self.task.name} {method}".encode()))
        for seed in range(seed_count):
            offset = bias + noise * rng.normal(size=len(points.units))[points.unit]
            rul = np.maximum(np.where(points.failed, points.remaining, 40) + offset, 0)
            risk = np.where(rul <= (self.task.horizon or 0), 0.9, 0.1)
            predictions = PredictionArrays.from_arrays(rul, rul[:, None] * [0.7, 1, 1.3], risk)
            timing = {"machine": "a machine", "fit_seconds": 1 + noise, "latency_ms": 0.1}
            fits[seed] = self._split_into_folds(predictions, timing)
        result = self.evaluator.score_fits(MethodResult(method, self.task.data_hash), fits, views)
        return self.save_result(replace(result, **fields))

    def add_baseline(self, method):
        """Add the real result of a sensor-free method."""
        fleet, goal = self.evaluator.fleet, self.evaluator.goal
        fits = [evaluate_on_fold(method, fleet, fold, goal) for fold in fleet.folds]
        result = MethodResult(method.name, self.task.data_hash)
        return self.save_result(self.evaluator.score_fits(result, {0: fits}))

    def add_failure(self, method, status, **fields):
        return self.save_result(MethodResult(method, self.task.data_hash, status=status, **fields))

    def save_result(self, result):
        self.store.save_result(self.task.name, result)
        return result

    def _split_into_folds(self, predictions, timing):
        point_folds = self.evaluator.unit_folds[self.evaluator.points.unit]
        parts = (
            predictions[np.flatnonzero(point_folds == fold)] for fold in np.unique(point_folds)
        )
        return [FoldResult(predictions=p, intervals=IntervalSource.NATIVE, **timing) for p in parts]


def disable_plots(monkeypatch):
    """Replace each PNG by its hash, since drawing takes most of a report's time."""
    monkeypatch.setattr(
        PlotSpec, "render_png", lambda self: b"tEXtComment\0" + self.content_hash.encode()
    )


def get_installed_version(method):
    return load_installed_versions().methods[method]


def read_leaderboards(store):
    return load_leaderboards(store, load_installed_versions())


def render_page(store, name="pumps"):
    render_pages(store)
    return (store.directory / f"{name}.md").read_text("utf-8")


def parse_tables(text):
    """Parse each Markdown table into a list with a dict per row, without links to methods."""
    tables, text = [], re.sub(r"\[((?:\\.|[^\[\]\\])*)\]\(methods/[\w-]+\.md\)", r"\1", text)
    for table in re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE):
        lines = [re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines()]
        header, _, *body = ([cell.strip() for cell in line] for line in lines)
        tables.append([dict(zip(header, cells, strict=True)) for cells in body])
    return tables


def get_cell(text, label, column):
    """Get a cell from the first row that has `column`, and `label` in its first two cells."""
    rows = (row for table in parse_tables(text) for row in table)
    return next(row[column] for row in rows if column in row and label in list(row.values())[:2])


def get_row_cells(text, label):
    """Get the other cells of the first row that starts with `label`."""
    rows = (list(row.values()) for table in parse_tables(text) for row in table)
    return next(cells[1:] for cells in rows if cells[0] == label)
