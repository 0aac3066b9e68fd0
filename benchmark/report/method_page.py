"""The page of one method and its variants: what it does, who wrote it, its results and its cost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rulbench.evaluation.metrics import METRICS
from rulbench.report import docstrings, index_page, ranking_table
from rulbench.report import markdown as md
from rulbench.report.aggregate_ranking import rank_methods
from rulbench.report.columns import FIT_TIME, LATENCY
from rulbench.report.footnotes import format_parameters
from rulbench.report.method_profile import ORIGIN_DESCRIPTIONS, MethodProfile
from rulbench.report.plotting import Files
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, append_flags
from rulbench.results.overwrite_protection import is_generated

type TaskEntries = Sequence[tuple[Leaderboard, LeaderboardEntry]]
"""The entries under one name, each with its leaderboard."""

PATH_COMMENT = "<!-- {} -->"
"""Each page holds its own path, so that a user's copy of it is never taken for an orphan."""
RESULTS_LEGEND = (
    "Skill is the fraction of the sensor-free baseline's error that the method removes. The last "
    "two columns are paired tests, which each task's page explains: `unclear` means that the "
    "difference could be chance."
)


def build_files(leaderboards: Sequence[Leaderboard]) -> Files:
    """Build a page for each method that has a record on any of the leaderboards."""
    methods: dict[str, dict[str, list[tuple[Leaderboard, LeaderboardEntry]]]] = defaultdict(dict)
    for leaderboard in leaderboards:
        for name, entry in leaderboard.entries.items():
            methods[entry.result.base_name].setdefault(name, []).append((leaderboard, entry))
    overall_ranks = _describe_overall_ranks(leaderboards)
    return {
        md.get_method_path(name): _format_page(name, dict(sorted(variants.items())), overall_ranks)
        for name, variants in methods.items()
    }


def list_orphaned_pages(directory: Path, files: Files) -> list[str]:
    """List the generated pages of methods that no longer have a record."""
    paths = {
        path.relative_to(directory).as_posix(): path for path in directory.glob("methods/*.md")
    }
    return [
        name
        for name, path in sorted(paths.items())
        if name not in files
        and is_generated(path)
        and PATH_COMMENT.format(name).encode() in path.read_bytes()
    ]


def _format_page(
    name: str, variants: Mapping[str, TaskEntries], overall_ranks: Mapping[str, list[str]]
) -> str:
    entries = [entry for task_entries in variants.values() for _, entry in task_entries]
    profile = min(entries, key=lambda entry: bool(entry.stale)).profile
    sections = docstrings.format_sections(profile.docstring)
    paragraphs = [
        PATH_COMMENT.format(md.get_method_path(name)),
        f"# {md.escape_text(name)}",
        sections.pop("") or "The records hold no description of this method.",
        "## Attribution",
        md.format_list(_describe_attribution(profile, entries)),
        "## Results",
        f"**Note:** {md.escape_prose(profile.note)}" if profile.note else "",
    ]
    for variant, task_entries in variants.items():
        if list(variants) != [name]:
            paragraphs.append(f"### {md.escape_text(variant)}")
        paragraphs.append(md.format_list(overall_ranks.get(variant, [])))
        paragraphs += _format_results(task_entries)
    if any(entry.rank for entry in entries):
        paragraphs.append(RESULTS_LEGEND)
    parameters = [sections.pop("Parameters", ""), *_format_parameters(profile, variants)]
    sections = {
        "Parameters": "\n\n".join(filter(None, parameters)),
        "Cost": _format_cost(variants),
    } | sections
    paragraphs += [
        f"## {md.escape_text(title)}\n\n{body}" for title, body in sections.items() if body
    ]
    return md.format_page(*paragraphs, "[All methods and tasks](../README.md)")


def _describe_attribution(
    profile: MethodProfile, entries: Sequence[LeaderboardEntry]
) -> Iterator[str]:
    attribution = profile.attribution
    yield f"**Origin:** {profile.origin} ({ORIGIN_DESCRIPTIONS[profile.origin]})"
    yield f"**Implemented by:** {md.escape_text(attribution.authors) or 'not stated'}"
    if attribution.citation:
        yield f"**Paper:** {md.escape_text(attribution.citation)}"
    if attribution.url:
        link = md.format_url(profile.link_url) if profile.link_url else ""
        yield f"**Link:** {link or md.escape_text(attribution.url)}"
    if paths := sorted({entry.result.source_path for entry in entries} - {""}):
        yield f"**File:** {md.escape_text(', '.join(path.rpartition('/')[2] for path in paths))}"


def _describe_overall_ranks(leaderboards: Sequence[Leaderboard]) -> dict[str, list[str]]:
    """Describe each method's position in every ranking of the index, by the method's name."""
    descriptions = defaultdict(list)
    for section, members in index_page.group_by_section(leaderboards).items():
        if section == index_page.UNRANKED:
            continue
        ranking = rank_methods(members)
        tasks = md.format_count(len(members), index_page.TASK_NOUNS[section])
        for entry in ranking:
            text = f"**Rank {entry.rank} of {len(ranking)}** on {tasks}, with a skill of "
            text += f"{md.format_percent(entry.skill)}."
            if entry.missing_count:
                text += (
                    f" It has no result on {entry.missing_count}, which counts as a skill of 0%."
                )
            descriptions[entry.method].append(text)
    return descriptions


def _format_task(leaderboard: Leaderboard, entry: LeaderboardEntry) -> str:
    return append_flags(md.format_link(leaderboard.task, "../"), entry.flags)


def _format_results(task_entries: TaskEntries) -> Iterator[str]:
    rows, unranked = [], []
    for leaderboard, entry in task_entries:
        task = _format_task(leaderboard, entry)
        if not entry.rank:
            status = entry.result.status if entry in leaderboard.unscored else "not ranked"
            reason = entry.result.reason or entry.stale or "its predictions cover too few rows"
            unranked.append(f"{task}: **{status}.** {md.escape_text(reason)}")
            continue
        rows.append(
            {
                "Task": task,
                "Metric": METRICS[leaderboard.task.metric].label,
                "Error": md.format_number(entry.loss),
                "Rank": f"{entry.rank} of {len(leaderboard.ranked)}",
                "Skill": md.format_percent(entry.skill),
            }
            | {c.title: c.format_cell(entry) for c in ranking_table.build_verdicts(leaderboard)}
        )
    if rows:
        yield md.format_dict_table(rows, left=2)
    yield md.format_list(unranked)


def _format_parameters(
    profile: MethodProfile, variants: Mapping[str, TaskEntries]
) -> Iterator[str]:
    if profile.defaults:
        yield f"Defaults: {format_parameters(profile.defaults)}."
    tasks = defaultdict(list)
    for variant, task_entries in variants.items():
        for leaderboard, entry in task_entries:
            if entry.result.parameters is not None:
                key = variant, format_parameters(entry.result.parameters)
                tasks[key].append(md.format_link(leaderboard.task, "../"))
    if any(values for _, values in tasks):
        rows = (
            [md.escape_text(variant), values or "the defaults", ", ".join(links)]
            for (variant, values), links in tasks.items()
        )
        yield md.format_table(["Entry", "Values set", "Tasks"], rows, left=3)


def _format_cost(variants: Mapping[str, TaskEntries]) -> str:
    paragraphs, machines = [], set()
    for variant, task_entries in variants.items():
        timed = [(board, entry) for board, entry in task_entries if entry.result.machines]
        rows = [
            {
                "Task": _format_task(leaderboard, entry),
                FIT_TIME.title: FIT_TIME.format_cell(entry),
                LATENCY.title: LATENCY.format_cell(entry),
                "Folds": str(leaderboard.task.sizes.fold_count),
                "Seeds": str(len(entry.result.seeds)),
                "Total (s)": md.format_duration(entry.result.seconds.get("total", float("nan"))),
            }
            for leaderboard, entry in timed
        ]
        machines |= {machine for _, entry in timed for machine in entry.result.machines}
        if rows and len(variants) > 1:
            paragraphs.append(f"### {md.escape_text(variant)}")
        if rows:
            paragraphs.append(md.format_dict_table(rows, left=1))
    if machines:
        paragraphs.append(
            "Fit time is per fold, and latency is the time for one prediction from a whole "
            "history. The total covers every fold and seed, with the audit and the calibration. "
            f"All use one thread of: {md.escape_text('; '.join(sorted(machines)))}."
        )
    return "\n\n".join(paragraphs)
