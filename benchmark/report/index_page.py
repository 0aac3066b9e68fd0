"""The index page, which ranks the methods across tasks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rulbench.evaluation.fold_result import Status
from rulbench.evaluation.metrics import METRICS
from rulbench.report import index_plots
from rulbench.report import markdown as md
from rulbench.report.aggregate_ranking import AggregateEntry, group_by_family, rank_methods
from rulbench.report.footnotes import describe_notes
from rulbench.report.method_profile import ORIGIN_DESCRIPTIONS, Origin
from rulbench.report.plotting import Files, PlotSpec
from rulbench.report.task_ranking import (
    PRECOMPUTED,
    Leaderboard,
    LeaderboardEntry,
    append_flags,
    format_method_label,
)
from rulbench.results.records import TaskRecord

type Leaderboards = Sequence[Leaderboard]
type Ranking = Sequence[AggregateEntry]

SKILL_PLOT, RANKS_PLOT = "figures/_skill.png", "figures/_ranks.png"
PLOT_TITLES = {
    SKILL_PLOT: "Skill and computing time of each method",
    RANKS_PLOT: "Each method's rank on each task",
}
REAL, USER, SIMULATED = "Which method should I use?", "Your own fleets", "Simulated tasks"
UNRANKED = "Outside the ranked suite"
TASK_NOUNS = {REAL: "real task", USER: "fleet", SIMULATED: "simulated task"}
RANKING_LEGEND = (
    "**Skill** is the fraction of the sensor-free baseline's error that a method removes: at 0%, "
    "reading the sensors gained nothing. A task's baseline is whichever of three methods that read "
    "no sensor is best on its test units. Across tasks, skill is a geometric mean in which each "
    "family of tasks has the same weight, and a **missing** result counts as the baseline's. "
    "**Ranks** is the range of a method's rank when any one family is left out. **Win rate** is "
    "how often the method has a lower error than another method."
)


def build_files(leaderboards: Leaderboards, paper_titles: Mapping[str, str], command: str) -> Files:
    """Build the index and its plots. `paper_titles` has the title of each paper page, by path."""
    paragraphs = [
        "# Leaderboards",
        "Every result comes from the same evaluation protocol, and passed the look-ahead audit "
        "unless it is marked otherwise. [results.csv](results.csv) has all the values.",
    ]
    plots: dict[str, PlotSpec] = {}
    for title, members in group_by_section(leaderboards).items():
        paragraphs.append(f"## {title}")
        ranking = [] if title == UNRANKED else rank_methods(members)
        if ranking and not plots:  # Only the first section with a ranking is shown in full.
            plots = _build_plots(members, ranking)
            paragraphs += [_format_ranking(members, ranking), RANKING_LEGEND]
            paragraphs += _describe_methods([_find_entry(members, e.method) for e in ranking])
            paragraphs.append(_format_plot(plots, SKILL_PLOT))
            paragraphs += ["### The tasks", _format_leaders(members)]
            if RANKS_PLOT in plots:
                paragraphs.append(_format_plot(plots, RANKS_PLOT))
            paragraphs += _format_family_skills(members, ranking)
        else:
            paragraphs.append(_format_leaders(members))
            if ranking:
                table = _format_ranking(members, ranking)
                paragraphs.append(md.format_details("Ranking on these tasks alone", table))
        if title != UNRANKED:
            paragraphs.append(_format_task_skills(members, ranking))
    if paper_titles:
        links = md.format_list(f"[{title}]({path})" for path, title in paper_titles.items())
        paragraphs += ["## Comparisons with the papers", links]
    paragraphs.append(f"Rebuild these pages with:\n\n{md.format_code(command, 'sh')}")
    return {"README.md": md.format_page(*paragraphs), **plots}


def group_by_section(leaderboards: Leaderboards) -> dict[str, list[Leaderboard]]:
    """Group the leaderboards by the title of their section, in the order of the page."""
    titles = REAL, USER, SIMULATED, UNRANKED
    sections = {t: [each for each in leaderboards if get_section(each.task) == t] for t in titles}
    return {title: members for title, members in sections.items() if members}


def get_section(task: TaskRecord) -> str:
    if task.suite == "extra":
        return UNRANKED
    if task.simulated:
        return SIMULATED
    return USER if task.user_table else REAL


def _format_title(leaderboard: Leaderboard) -> str:
    link = md.format_link(leaderboard.task)
    return f"{link} (simulated)" if leaderboard.task.simulated else link


def _format_ranking(leaderboards: Leaderboards, ranking: Ranking) -> str:
    rows = (
        [
            str(entry.rank),
            format_method_label(leaderboards, entry.method, md.format_method_link),
            _find_entry(leaderboards, entry.method).profile.origin,
            md.format_percent(entry.skill),
            md.format_range(entry.rank_range),
            md.format_percent(entry.win_rate),
            f"{entry.missing_count} of {len(leaderboards)}" if entry.missing_count else "0",
        ]
        for entry in ranking
    )
    header = ["#", "Method", "Origin", "Skill", "Ranks", "Win rate", "Missing"]
    return md.format_table(header, rows, left=3)


def _find_entry(leaderboards: Leaderboards, method: str) -> LeaderboardEntry:
    return next(each.entries[method] for each in leaderboards if method in each.entries)


def _describe_methods(entries: Sequence[LeaderboardEntry]) -> Iterator[str]:
    """Explain each origin that the ranking shows, and give the methods' notes."""
    origins = {entry.profile.origin for entry in entries}
    yield "Each name links to the method's page. Its **origin** is one of these:"
    yield md.format_list(
        f"**{origin}**: {ORIGIN_DESCRIPTIONS[origin]}." for origin in Origin if origin in origins
    )
    if notes := list(describe_notes(entries)):
        yield "Notes on the methods:"
        yield md.format_list(notes)


def _format_family_skills(leaderboards: Leaderboards, ranking: Ranking) -> Iterator[str]:
    families = group_by_family(leaderboards)
    if len(families) < 2:
        return
    yield "### Skill in each family of tasks"
    rows = (
        [md.format_method_link(entry.method), *map(md.format_percent, entry.family_skills.values())]
        for entry in ranking
    )
    yield from md.split_wide_table(["Method", *map(md.escape_text, families)], rows)
    yield md.format_list(
        f"{md.escape_text(family)}: {', '.join(map(_format_title, members))}"
        for family, members in families.items()
    )


def _format_leaders(leaderboards: Leaderboards) -> str:
    table = md.format_dict_table(list(map(format_leader_row, leaderboards)), left=3)
    note = "**Tied** counts the other methods whose gap to the leader could be chance."
    if not all(leaderboard.leader for leaderboard in leaderboards):
        note += " A task has no leader if no method is significantly better than the baseline."
    return f"{table}\n\n{note}"


def format_leader_row(leaderboard: Leaderboard) -> dict[str, str]:
    task, leader, ranked = leaderboard.task, leaderboard.leader, leaderboard.ranked
    baseline = leaderboard.baseline
    tied = str(len(leaderboard.tied) - 1) if leaderboard.tied else md.MISSING_VALUE
    return {
        "Task": _format_title(leaderboard),
        "Ranked by": f"{METRICS[task.metric].label}, `{task.view}`",
        "Leader": leader.format_label(md.format_method_link) if leader else "none",
        "Lowest error": md.format_number(ranked[0].loss) if ranked else md.MISSING_VALUE,
        "Baseline": f"{md.format_number(baseline.loss)} ({md.escape_text(baseline.result.method)})",
        "Tied": "too few units" if leaderboard.has_too_few_units else tied,
        "Test units": f"{task.sizes.test_count:,}",
    }


def _format_task_skills(leaderboards: Leaderboards, ranking: Ranking) -> str:
    all_methods = sorted({method for each in leaderboards for method in each.entries})
    rows = (
        [md.format_method_link(method), *(format_skill(each, method) for each in leaderboards)]
        for method in dict.fromkeys([*(entry.method for entry in ranking), *all_methods])
    )
    return md.format_details(
        "Skill on each task",
        "**Bold**: the task's leader, or not significantly worse than the leader. `†`: not "
        "significantly better than the baseline. With few test units, the tests have little power.",
        *md.split_wide_table(["Method", *map(_format_title, leaderboards)], rows),
    )


def format_skill(leaderboard: Leaderboard, method: str) -> str:
    entry = leaderboard.entries.get(method)
    if entry is None:
        return ""
    if entry.result.status != Status.OK:
        return entry.result.status
    cell = md.format_percent(entry.skill)
    if entry is leaderboard.leader or entry in leaderboard.tied:
        cell = f"**{cell}**"
    if entry.beats_baseline is False:
        cell += "†"
    return append_flags(cell, [flag for flag in entry.flags if flag != PRECOMPUTED])


def _format_plot(plots: Mapping[str, PlotSpec], path: str) -> str:
    return md.format_image(PLOT_TITLES[path], path, plots[path].labels)


def _build_plots(leaderboards: Leaderboards, ranking: Ranking) -> dict[str, PlotSpec]:
    methods, ranks = [], {}
    for overall in ranking:
        entries = [each.get_ranked_entry(overall.method) for each in leaderboards]
        timings = []
        for metric in ("fit_seconds", "latency_ms"):
            times = [t for entry in entries if entry for t in entry.get_seed_values("all", metric)]
            timings.append(float(f"{np.median(times):.3g}") if times else None)
        skills = [round(skill, 4) for skill in (overall.skill, *overall.family_skills.values())]
        methods.append((overall.method, skills, timings))
        ranks[overall.method] = [entry.rank if entry else None for entry in entries]
    plots: dict[str, PlotSpec] = {SKILL_PLOT: PlotSpec(index_plots.draw_skill_and_timings, methods)}
    if len(leaderboards) > 1:
        tasks = [leaderboard.task.name for leaderboard in leaderboards]
        plots[RANKS_PLOT] = PlotSpec(index_plots.draw_ranks, tasks, ranks)
    return plots
