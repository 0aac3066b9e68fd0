"""`rulbench report`: render the pages of a results directory from its records."""

from pathlib import Path

import pandas as pd

from rulbench.commands._result_lookup import open_store
from rulbench.errors import ConfigurationError, DataError
from rulbench.execution.registry import (
    load_installed_versions,
    load_method_registry,
    share_registries,
)
from rulbench.papers.pages import build_paper_pages
from rulbench.report.leaderboards import (
    build_pages,
    list_outdated_pages,
    list_record_problems,
    load_leaderboards,
    write_pages,
)
from rulbench.report.results_table import build_results_table
from rulbench.report.task_ranking import Leaderboard
from rulbench.results.store import Store
lazy from rulbench.report.site import write_site


@share_registries()
def rebuild(
    out: str | Path = "results",
    *,
    check: bool = False,
    records_only: bool = False,
    html: str | Path | None = None,
) -> pd.DataFrame:
    """Render the pages of a results directory from its records, without running any method.

    Parameters
    ----------
    out : str or Path
        The results directory.
    check : bool
        Write nothing in `out`, and raise if a page differs from its records or a result is stale.
    records_only : bool
        With `check`, ignore the pages: for a pull request, which commits only records.
    html : str or Path, optional
        A directory in which to also write the leaderboards as a static, interactive site. `out`
        may then be read-only, provided that its pages are up to date.

    Returns
    -------
    DataFrame
        The whole of results.csv: one row per task, method, view and metric.

    Raises
    ------
    RulbenchError
        If `out` holds no records, a record is damaged, or the check fails.
    """
    if records_only and not check:
        raise ConfigurationError("--records-only limits what --check examines: add --check")
    store = open_store(out)
    if not check and html is None:
        return build_results_table(render_pages(store))

    # The directory may be read-only, so there is no lock until a page has to be written.
    leaderboards = _load_described_leaderboards(store)
    papers = build_paper_pages(store, leaderboards)
    files = build_pages(store, leaderboards, papers)  # Valid records must also render.
    outdated = [] if records_only else list_outdated_pages(store, files)
    if check:
        store.validate_studies()
        problems = [f"{name} does not match the records" for name in outdated]
        problems += list_record_problems(store, leaderboards, papers)
        if problems:
            raise DataError("\n".join(problems))
    elif outdated:
        leaderboards = render_pages(store)
    if html is not None:
        write_site(leaderboards, Path(html))
    return build_results_table(leaderboards)


def render_pages(store: Store) -> list[Leaderboard]:
    """Render the leaderboards and the paper pages, and return the leaderboards."""
    with store.create_lock():  # The last of several concurrent runs then renders every result.
        leaderboards = _load_described_leaderboards(store)
        write_pages(store, build_pages(store, leaderboards, build_paper_pages(store, leaderboards)))
    return leaderboards


def _load_described_leaderboards(store: Store) -> list[Leaderboard]:
    methods = [plugin.value for plugin in load_method_registry().plugins.values()]
    return load_leaderboards(store, load_installed_versions(), methods)
