"""A Markdown or LaTeX table for a paper: a row per method, and a column per task and metric."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from rulbench.errors import ConfigurationError
from rulbench.evaluation.fold_result import Status
from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.significance import LEADER_ALPHA, PLANNED_ALPHA
from rulbench.report import markdown as md
from rulbench.report.columns import format_metric
from rulbench.report.results_table import build_results_table
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, format_method_label

SPREAD_CAPTIONS = {
    "seeds": "Mean {plus_minus} standard deviation over seeds, where there are several.",
    "interval": "Mean over seeds (95{percent} bootstrap confidence interval over test units).",
    "none": "Mean over seeds.",
}
type Rows = Sequence[Sequence[str]]
LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After the end of a row, a bare bracket would start an optional argument.
    "]": "{]}",
}


class MarkdownFormat:
    """The symbols, escaping and layout of a Markdown table."""

    bold_template = "**{}**"
    plus_minus, less_equal = "±", "≤"
    tie, dagger = "=", "†"

    def escape(self, value: str) -> str:
        return md.escape_text(value)

    def render(self, header: Rows, body: Rows, caption: str) -> str:
        """Render a table. The two rows of `header` are joined, since Markdown allows only one."""
        titles = [" ".join(filter(None, pair)) for pair in zip(*header, strict=True)]
        return f"{md.format_table(titles, body)}\n\n{caption}\n"


class LatexFormat:
    """The symbols, escaping and layout of a booktabs table."""

    bold_template = r"\textbf{{{}}}"
    plus_minus, less_equal = r"$\pm$", r"$\leq$"
    tie, dagger = "$^{=}$", r"$^{\dagger}$"

    def escape(self, value: str) -> str:
        escaped = " ".join(value.split()).translate(str.maketrans(LATEX_ESCAPES))
        return re.sub("-(?=-)", "-{}", escaped)

    def render(self, header: Rows, body: Rows, caption: str) -> str:
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{caption}}}",
            rf"  \begin{{tabular}}{{{'l'.ljust(len(header[0]), 'r')}}}",
            r"    \toprule",
            *(rf"    {' & '.join(row)} \\" for row in header),
            r"    \midrule",
            *(rf"    {' & '.join(row)} \\" for row in body),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


type TableFormat = MarkdownFormat | LatexFormat
TEXT_FORMATS: dict[str, TableFormat] = {"markdown": MarkdownFormat(), "latex": LatexFormat()}


@dataclass(frozen=True)
class PaperColumn:
    """One metric, in one view of one task."""

    leaderboard: Leaderboard
    view: str
    metric: str

    @property
    def is_ranking_metric(self) -> bool:
        """Only the metric that ranks a task is tested, so only its column has marks."""
        task = self.leaderboard.task
        return (self.view, self.metric) == (task.view, task.metric)

    def format_cell(self, method: str, style: TableFormat, spread: str) -> str:
        entry, leader = self.leaderboard.entries.get(method), self.leaderboard.leader
        if entry and entry.result.status != Status.OK:
            return entry.result.status
        if entry is None or entry not in self.leaderboard.current:
            return md.MISSING_VALUE
        value = format_metric(self.metric, entry.compute_value(self.view, self.metric))
        cell = style.escape(value)
        if self.is_ranking_metric and entry is leader:
            cell = style.bold_template.format(cell)
        if value != md.SCORE_OVERFLOW:
            cell += self._format_uncertainty(entry, style, spread)
        if self.is_ranking_metric and entry in self.leaderboard.tied and entry is not leader:
            cell += f" {style.tie}"
        if self.is_ranking_metric and entry.beats_baseline is False:
            cell += style.dagger
        return cell

    def _format_uncertainty(self, entry: LeaderboardEntry, style: TableFormat, spread: str) -> str:
        key = self.view, self.metric
        if spread == "interval" and (bounds := entry.confidence_intervals.get(key)):
            low, high = (style.escape(format_metric(self.metric, bound)) for bound in bounds)
            return f" ({low} to {high})"
        if spread == "seeds" and not math.isnan(deviation := entry.compute_seed_sd(*key)):
            return f" {style.plus_minus} {style.escape(format_metric(self.metric, deviation))}"
        return ""


def select_columns(
    leaderboards: Sequence[Leaderboard], metrics: Sequence[str], view: str | None
) -> list[PaperColumn]:
    """Select the columns that have a value. Raise if any of `metrics` has none."""
    columns = []
    for leaderboard in leaderboards:
        for metric in metrics or [leaderboard.task.metric]:
            key = view or leaderboard.task.view, metric
            if any(entry.get_seed_values(*key) for entry in leaderboard.current):
                columns.append(PaperColumn(leaderboard, *key))
    missing = sorted(set(metrics) - {column.metric for column in columns})
    if missing or not columns:
        location = f"view {view}" if view else "the view that ranks these tasks"
        raise ConfigurationError(
            f"no result has {', '.join(missing) or 'a value'} in {location}: "
            "choose another with --view or --metric"
        )
    return columns


class PaperTable:
    """The columns and the methods of a table, in display order."""

    def __init__(self, columns: Sequence[PaperColumn], methods: Sequence[str]) -> None:
        self.columns, self.methods = columns, methods
        self.leaderboards = list(dict.fromkeys(column.leaderboard for column in columns))

    def to_frame(self) -> pd.DataFrame:
        """Select the rows of results.csv that the table shows, in the table's order."""
        keys = ["task", "method", "view", "metric"]
        cells = [
            (column.leaderboard.task.name, method, column.view, column.metric)
            for method in self.methods
            for column in self.columns
        ]
        results = build_results_table(self.leaderboards)
        return pd.DataFrame(cells, columns=keys).merge(results, on=keys)

    def to_text(self, style: TableFormat, spread: str) -> str:
        tasks, metrics = [""], ["Method"]
        for column in self.columns:
            task = column.leaderboard.task
            tasks.append(style.escape(task.name) + (" (simulated)" if task.simulated else ""))
            metrics.append(style.escape(f"{METRICS[column.metric].label} ({column.view})"))
        body = [
            [format_method_label(self.leaderboards, method, style.escape)]
            + [column.format_cell(method, style, spread) for column in self.columns]
            for method in self.methods
        ]
        return style.render([tasks, metrics], body, " ".join(self._build_caption(style, spread)))

    def _build_caption(self, style: TableFormat, spread: str) -> Iterator[str]:
        yield SPREAD_CAPTIONS[spread].format(plus_minus=style.plus_minus, percent=style.escape("%"))
        tested = [column.leaderboard for column in self.columns if column.is_ranking_metric]
        if tested:
            yield (
                "Bold: the leader of the task's full leaderboard, if any method is significantly "
                f"better than the sensor-free baseline. {style.tie}: not significantly worse than "
                f"the leader, at p {style.less_equal} {LEADER_ALPHA}. {style.dagger}: not "
                f"significantly better than the baseline, at p {style.less_equal} {PLANNED_ALPHA}. "
                "Both are one-sided paired permutation tests on the metric that ranks the task."
            )
            baselines = (f"{each.baseline.result.method} on {each.task.name}" for each in tested)
            yield style.escape(f"The baseline is {', '.join(baselines)}.")
        if tasks := [style.escape(each.task.name) for each in tested if each.has_too_few_units]:
            yield f"There are too few units for the test against the leader on {', '.join(tasks)}."
