"""The text about each task and method, as the Markdown that their pages are built from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rulbench.report import footnotes, method_page, ranking_table, task_page
from rulbench.report import markdown as md
from rulbench.report.method_profile import ORIGIN_DESCRIPTIONS
from rulbench.report.site.markup import Links
from rulbench.report.site.rankings import get_ranking_key
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.records import TaskRecord

LEADING_COMMENTS = re.compile(r"\A(<!--.*-->\s*)+")


@dataclass(frozen=True)
class TaskText:
    """The Markdown of a task's page, apart from its tables."""

    task: TaskRecord
    introduction: str
    summaries: dict[str, str]
    """By ranking key, as are `legends`."""
    legends: dict[str, str]
    unscored: str
    tracebacks: str
    protocol: str


def describe_task(leaderboard: Leaderboard, rankings: Sequence[Leaderboard]) -> TaskText:
    by_key = {get_ranking_key(ranking): ranking for ranking in rankings}
    return TaskText(
        task=leaderboard.task,
        introduction=" ".join(task_page.describe_task(leaderboard.task)),
        summaries={key: ranking_table.summarize_ranking(each) for key, each in by_key.items()},
        legends={
            key: md.format_list(
                [*task_page.describe_ranking(each), *footnotes.build_footnotes(each)]
            )
            for key, each in by_key.items()
        },
        unscored=md.format_list(footnotes.describe_unscored(leaderboard, md.format_method_link)),
        tracebacks="\n\n".join(footnotes.format_tracebacks(leaderboard)),
        protocol=md.format_list(task_page.describe_protocol(leaderboard.task)),
    )


def describe_methods(leaderboards: Sequence[Leaderboard]) -> dict[str, str]:
    """Get each method's whole Markdown page, by the name that it shares with its variants."""
    pages = method_page.build_files(leaderboards)
    return {
        name: LEADING_COMMENTS.sub("", str(pages[md.get_method_path(name)]))
        for name in _list_base_names(leaderboards)
    }


def describe_origins(leaderboards: Sequence[Leaderboard]) -> str:
    """List the meaning of each origin that occurs, and the methods' notes."""
    entries = {name: e for each in leaderboards for name, e in each.entries.items()}.values()
    origins = {entry.profile.origin for entry in entries}
    items = [f"**{key}**: {text}." for key, text in ORIGIN_DESCRIPTIONS.items() if key in origins]
    notes = md.format_list(footnotes.describe_notes(entries))
    return md.format_list(items) + (f"\n\nNotes on the methods:\n\n{notes}" if notes else "")


def map_links(leaderboards: Sequence[Leaderboard]) -> Links:
    links = {"README.md": {"page": "overall"}}
    for task in (leaderboard.task for leaderboard in leaderboards):
        links[f"{task.stem}.md"] = {"page": "task", "task": task.name}
    for name in _list_base_names(leaderboards):
        links[md.get_method_path(name)] = {"page": "method", "method": name}
    return links


def _list_base_names(leaderboards: Sequence[Leaderboard]) -> list[str]:
    return sorted({e.result.base_name for each in leaderboards for e in each.entries.values()})
