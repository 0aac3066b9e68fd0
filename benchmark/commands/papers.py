"""`rulbench papers`: run the studies behind the paper pages, and render those pages."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from rulbench.commands.report import render_pages
from rulbench.errors import RulbenchError
from rulbench.execution.registry import share_registries
from rulbench.execution.runner import Runner, require_device
from rulbench.papers import pages, study_configs
from rulbench.papers.dissertation import module_23
from rulbench.papers.study_runner import update_studies
from rulbench.results.store import Store


@share_registries()
def build_papers(
    *,
    out: str | Path = "results",
    jobs: int | None = None,
    force: bool = False,
    device: str = "cpu",
) -> pd.DataFrame:
    """Run the paper studies that are missing or stale, and render every page.

    Parameters
    ----------
    out : str or Path
        The results directory.
    jobs : int, optional
        The number of jobs that run at once. By default, one per core.
    force : bool
        Recompute stored studies.
    device : str
        Where the networks train: ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    DataFrame
        Each ``study`` with its ``status``: computed, kept, or no data.

    Raises
    ------
    RulbenchError
        If a study fails. The others are completed and rendered first.
    """
    store = Store(out)
    require_device(device)
    store.require_replaceable("README.md", "results.csv", *pages.PATHS)
    with Runner(jobs) as runner:
        statuses, failures = update_studies(store, runner, study_configs.STUDIES, force, device)
    _render_and_raise(store, failures)
    return pd.DataFrame(list(statuses.items()), columns=["study", "status"])


def update_module_23(
    store: Store, runner: Runner, task_names: Collection[str], force: bool
) -> None:
    """Update module 23's studies along with the leaderboard that its first table comes from."""
    if module_23.TASK in task_names:
        _, failures = update_studies(store, runner, study_configs.MODULE_23, force)
        if failures:
            _render_and_raise(store, failures)


def _render_and_raise(store: Store, failures: Sequence[str]) -> None:
    render_pages(store)
    if failures:
        raise RulbenchError("\n".join(failures))
