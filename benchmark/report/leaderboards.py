"""Loading of a results directory's leaderboards, and writing of their pages."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rulbench.core import Method
from rulbench.evaluation.fold_result import Status
from rulbench.report import index_page, method_page, task_page
from rulbench.report.csv_export import to_csv
from rulbench.report.method_profile import MethodProfile
from rulbench.report.plotting import Files, PlotSpec
from rulbench.report.results_table import build_results_table
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.records import TaskRecord
from rulbench.results.staleness import InstalledVersions
from rulbench.results.store import Store

COMMITTED_DIRECTORY = "leaderboards"
"""The directory that `tox -e bench` writes. Its pages give that as the command to rebuild them."""


@dataclass(frozen=True)
class PaperPages:
    """The pages that belong to no task. The index links to them."""

    files: Files = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    """The title of each page, by path."""
    stale_studies: set[str] = field(default_factory=set)


def load_leaderboards(
    store: Store, versions: InstalledVersions, installed_methods: Iterable[Method] = ()
) -> list[Leaderboard]:
    """Load every leaderboard, without statistics, and flag the results of disqualified methods.

    The results of `installed_methods` are described by those objects, and not by their records.
    """
    leaderboards = [
        Leaderboard(task, store.load_results(task.name), store.directory, versions)
        for task in store.load_tasks()
    ]
    profiles = {method.name: MethodProfile.from_installed(method) for method in installed_methods}
    disqualifications = defaultdict(list)
    for leaderboard in leaderboards:
        for entry in leaderboard.entries.values():
            if entry.result.installed:
                entry.installed_profile = profiles.get(entry.result.base_name)
        for result in (entry.result for entry in leaderboard.unscored):
            if result.status == Status.DISQUALIFIED:
                identity = result.base_name, result.source_path
                disqualifications[identity].append((leaderboard.task, result))
    for leaderboard in leaderboards:
        for entry in leaderboard.scored:
            identity = entry.result.base_name, entry.result.source_path
            entry.disqualifications = disqualifications[identity]
    return leaderboards


def build_pages(store: Store, leaderboards: Sequence[Leaderboard], papers: PaperPages) -> Files:
    """Compute the leaderboards' statistics, and build every page, plot and table."""
    files = dict(papers.files)
    for leaderboard in leaderboards:
        leaderboard.compute_statistics()
        files |= task_page.build_files(leaderboard, _format_command(store, leaderboard.task))
    files |= index_page.build_files(leaderboards, papers.titles, _format_command(store))
    files |= method_page.build_files(leaderboards)
    files["results.csv"] = to_csv(build_results_table(leaderboards), 6)
    return files


def list_record_problems(
    store: Store, leaderboards: Sequence[Leaderboard], papers: PaperPages
) -> list[str]:
    """Describe each stale record, and each result that is not where `run` would look for it."""
    problems = [f"{name} is stale" for name in sorted(papers.stale_studies)]
    unexpected_paths = set(store.list_result_paths())
    for leaderboard in leaderboards:
        task = leaderboard.task.name
        problems += [f"{e.result.method} on {task} is stale" for e in leaderboard.scored if e.stale]
        unexpected_paths -= {store.get_result_path(task, method) for method in leaderboard.entries}
    return problems + [
        f"{path} is not named for its method, or has no _task.json beside it: restore or delete it"
        for path in sorted(unexpected_paths)
    ]


def list_outdated_pages(store: Store, files: Files) -> list[str]:
    """List the files that must be written, and those that must be removed."""
    outdated = [name for name in files if not _is_current(store.directory / name, files[name])]
    return outdated + method_page.list_orphaned_pages(store.directory, files)


def write_pages(store: Store, files: Files) -> None:
    """Update the outdated files, or none if that would replace somebody else's file."""
    outdated = list_outdated_pages(store, files)
    store.require_replaceable(*outdated)
    for name in outdated:
        if (file := files.get(name)) is None:
            (store.directory / name).unlink()
        else:
            store.write_output(name, file.encode() if isinstance(file, str) else file.render_png())


def _is_current(path: Path, content: str | PlotSpec) -> bool:
    if not path.is_file():
        return False
    if isinstance(content, str):
        return path.read_bytes() == content.encode()
    return content.content_hash.encode() in path.read_bytes()


def _format_command(store: Store, task: TaskRecord | None = None) -> str:
    """Format the command that rebuilds the page of `task`, or by default the index."""
    if task and task.user_table:
        return "rulbench run --data FILE ...  # with the options of the original run"
    if task and task.source_path:
        return "rulbench run --task FILE ...  # with the file and options of the original run"
    options = ["--task", task.name] if task else []
    if store.directory.name != COMMITTED_DIRECTORY:
        command = shlex.join(["rulbench", "run", *options])
        return f"{command}  # with the same methods, seeds and results directory"
    return shlex.join(["tox", "-e", "bench", "--", *options]) if task else "tox -e bench,papers"
