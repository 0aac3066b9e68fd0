"""A task's ranking table, summary and legend, for its page and for a terminal."""

from collections.abc import Iterator
from itertools import pairwise

from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.significance import LEADER_ALPHA, MIN_GROUPS, PLANNED_ALPHA
from rulbench.report import markdown as md
from rulbench.report.columns import FIT_TIME, Column, build_metric_column, drop_empty_columns
from rulbench.report.task_details import format_horizon
from rulbench.report.task_ranking import Escape, Leaderboard, LeaderboardEntry

SECONDARY_METRICS = {"last": "score", "within": "brier"}
"""By view: the metric that papers usually report beside the error."""
GAP_TITLE, LEADER_TITLE, BASELINE_TITLE = "Gap to first", "Worse than first?", "Beats baseline?"
UNCLEAR = "unclear"


def format_ranking_text(leaderboard: Leaderboard) -> str:
    """Format a task's ranking for a terminal."""
    task = leaderboard.task
    name = f"{task.name} (simulated)" if task.simulated else task.name
    title = f"{name}: ranked by {METRICS[task.metric].label}, view {task.view}"
    if task.view == "within":
        title += f", up to {format_horizon(task)} ahead"
    paragraphs = [
        title,
        format_ranking_table(leaderboard, str, FIT_TIME),
        ", ".join(f"{e.format_label(str)}: {e.result.status}" for e in leaderboard.unscored),
        summarize_ranking(leaderboard, str),
    ]
    return "\n\n".join(filter(None, paragraphs))


def summarize_ranking(leaderboard: Leaderboard, escape: Escape = md.escape_text) -> str:
    """State which method leads, and whether its lead is statistically significant."""
    if not leaderboard.ranked:
        return "No method has a result on this task's current data."
    metric, leader = METRICS[leaderboard.task.metric].label, leaderboard.leader
    losses = f"{md.format_number(leaderboard.ranked[0].loss)}, against "
    losses += f"{md.format_number(leaderboard.baseline.loss)} for the sensor-free baseline, "
    losses += f"{escape(leaderboard.baseline.result.method)}."
    if leader:
        text = f"{leader.format_label(escape)} leads, with {metric} {losses}"
    else:
        text = "No leader: no method is significantly better than the baseline."
        text += f" The lowest {metric} is {losses}"
    if leaderboard.has_too_few_units:
        return (
            f"{text} There are too few units to test the methods against each other: that needs "
            f"{MIN_GROUPS} independent units, and this task has {len(leaderboard.groups)}."
        )
    if leader is None or len(leaderboard.ranked) == 1:
        return text
    if tied_count := len(leaderboard.tied) - 1:
        return (
            f"{text} Its lead over {md.format_count(tied_count, 'other method')} could be chance."
        )
    return f"{text} Every other method is significantly worse."


def format_ranking_table(leaderboard: Leaderboard, escape: Escape, *extra_columns: Column) -> str:
    """Format a row per scored entry. An entry that failed has no values, and so no row."""
    if not leaderboard.scored:
        return ""
    columns = drop_empty_columns(leaderboard, [*build_columns(leaderboard), *extra_columns])
    rows = (
        [
            str(entry.rank or ""),
            entry.format_label(escape),
            *(c.format_cell(entry) for c in columns),
        ]
        for entry in leaderboard.scored
    )
    return md.format_table(["#", "Method", *(column.title for column in columns)], rows, left=2)


def build_columns(leaderboard: Leaderboard) -> Iterator[Column]:
    view, metric = leaderboard.task.view, leaderboard.task.metric

    def format_interval(entry: LeaderboardEntry) -> str:
        bounds = entry.confidence_intervals.get((view, metric), ())
        return " to ".join(map(md.format_number, bounds)) or md.MISSING_VALUE

    yield build_metric_column(view, metric)
    yield Column("95% CI", format_interval)
    leader_verdict, baseline_verdict = build_verdicts(leaderboard)
    if any(entry.gap_interval for entry in leaderboard.ranked):
        yield Column(GAP_TITLE, _format_gap)
        yield leader_verdict
    yield baseline_verdict
    if view in SECONDARY_METRICS and SECONDARY_METRICS[view] != metric:
        yield build_metric_column(view, SECONDARY_METRICS[view])
    yield build_metric_column(view, "coverage90")


def build_verdicts(leaderboard: Leaderboard) -> list[Column]:
    """Build the columns that give the outcome of each significance test in a word."""

    def format_leader_verdict(entry: LeaderboardEntry) -> str:
        if entry.rank == 1:
            return "first"
        if not entry.gap_interval:
            return md.MISSING_VALUE
        return UNCLEAR if entry.ties_leader else "yes"

    def format_baseline_verdict(entry: LeaderboardEntry) -> str:
        if entry.beats_baseline is None:
            return md.MISSING_VALUE
        if entry.result.method == leaderboard.baseline.result.method:
            return "baseline"
        if entry.beats_baseline:
            return "yes"
        return UNCLEAR if entry.skill > 0 else "no"

    return [
        Column(LEADER_TITLE, format_leader_verdict),
        Column(BASELINE_TITLE, format_baseline_verdict),
    ]


def _format_gap(entry: LeaderboardEntry) -> str:
    return " to ".join(f"{'+' if x > 0 else ''}{md.format_number(x)}" for x in entry.gap_interval)


def build_legend(leaderboard: Leaderboard) -> Iterator[str]:
    """Explain the columns of the ranking table."""
    metric = METRICS[leaderboard.task.metric].label
    if any(entry.gap_interval for entry in leaderboard.ranked):
        yield (
            f"**{GAP_TITLE}** is how much higher a method's {metric} may really be than the first "
            f"method's: a {1 - 2 * LEADER_ALPHA:.0%} interval, from comparing the two on each test "
            "unit. It is narrow if the difference is steady, and wide if it varies between units."
        )
        yield (
            f"**{LEADER_TITLE}** is `yes` if that whole interval is above 0. `{UNCLEAR}` means "
            "that the gap could be chance, and not that the two are equal."
            f"{_describe_inversion(leaderboard)}"
        )
    yield (
        f"**{BASELINE_TITLE}** is `yes` if the error is significantly lower than the baseline's, "
        f"`{UNCLEAR}` if it is lower by what could be chance, and `no` if it is not lower."
    )
    yield describe_baseline(leaderboard)
    yield f"The 95% confidence interval (CI) is that of a method's own {metric}, by bootstrap."
    if drop_empty_columns(leaderboard, [build_metric_column(leaderboard.task.view, "coverage90")]):
        yield "Coverage is how often a method's 90% prediction interval contains the true RUL."


def _describe_inversion(leaderboard: Leaderboard) -> str:
    """Explain the first case of a significantly worse entry above one that is not."""
    for above, below in pairwise(leaderboard.ranked[1:]):
        if above.ties_leader is False and below.ties_leader:
            steady, erratic = (md.escape_text(entry.result.method) for entry in (above, below))
            return (
                f" So the answers need not follow the ranks: {steady} is behind steadily enough to "
                f"rule out chance ({_format_gap(above)}), while {erratic}, though further behind "
                f"on average, varies too much between units ({_format_gap(below)})."
            )
    return ""


def format_test_details(leaderboard: Leaderboard) -> str:
    """Format the p-values behind the ranking table, as a collapsed section."""
    tested = [entry for entry in leaderboard.ranked if entry.groups_lost is not None]
    if not tested:
        return ""
    task, group_count = leaderboard.task, len(leaderboard.groups)
    rows = [
        {
            "Method": entry.format_label(),
            "Groups lost": f"{entry.groups_lost} of {group_count}" if index else "",
            "p vs. first": md.format_p_value(entry.p_leader) if index else "",
            "p vs. baseline": md.format_p_value(entry.p_baseline),
        }
        for index, entry in enumerate(tested)
    ]
    observations = "units" if task.groups == task.test_ids else "groups of replicates"
    explanation = (
        "Each p-value is from a one-sided paired permutation test that a method is worse than the "
        f"first (significant at p ≤ {LEADER_ALPHA}), or better than the baseline (at p ≤ "
        f"{PLANNED_ALPHA}), on {group_count} independent "
        f"{observations if task.test_ids else 'pools of units'}. There is no correction for "
        "multiple comparisons. Groups lost counts those on which the first method has the lower "
        "error. The test also weighs how large each difference is."
    )
    return md.format_details("Significance tests", explanation, md.format_dict_table(rows, left=1))


def describe_baseline(leaderboard: Leaderboard) -> str:
    text = f"The sensor-free baseline is **{md.escape_text(leaderboard.baseline.result.method)}**"
    if leaderboard.has_all_baselines:
        return (
            f"{text}: of the three methods that read no sensor, it has the lowest error on these "
            "test units. Selecting it on them favors the baseline."
        )
    return (
        f"{text}, the best of those stored. An earlier release wrote these records without all "
        "three methods that read no sensor, so **skill may be overstated**: run any method on "
        "this task to score them."
    )
