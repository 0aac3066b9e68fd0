"""`rulbench table`: stored results, as a table for a paper."""

from collections.abc import Iterable
from pathlib import Path
from typing import overload

import pandas as pd

from rulbench.commands import _result_lookup as lookup
from rulbench.evaluation.metrics import METRICS
from rulbench.evaluation.views import VIEWS
from rulbench.execution.selection import to_list
from rulbench.report.aggregate_ranking import rank_methods
from rulbench.report.columns import require_choice
from rulbench.report.csv_export import to_csv
from rulbench.report.paper_table import SPREAD_CAPTIONS, TEXT_FORMATS, PaperTable, select_columns

type Tasks = lookup.TaskName | Iterable[lookup.TaskName]
type Methods = lookup.MethodName | Iterable[lookup.MethodName]


@overload
def table(
    tasks: Tasks = (),
    methods: Methods = (),
    *,
    metrics: str | Iterable[str] = (),
    view: str | None = None,
    format: None = None,
    spread: str = "seeds",
    out: str | Path = "results",
) -> pd.DataFrame: ...
@overload
def table(
    tasks: Tasks = (),
    methods: Methods = (),
    *,
    metrics: str | Iterable[str] = (),
    view: str | None = None,
    format: str,
    spread: str = "seeds",
    out: str | Path = "results",
) -> str: ...
def table(
    tasks: Tasks = (),
    methods: Methods = (),
    *,
    metrics: str | Iterable[str] = (),
    view: str | None = None,
    format: str | None = None,
    spread: str = "seeds",
    out: str | Path = "results",
) -> pd.DataFrame | str:
    """Build a table of stored results for a paper, with uncertainties and significance marks.

    No method is run. The marks refer to each task's full leaderboard, whichever methods are shown.

    Parameters
    ----------
    tasks : str, Path, Task or an iterable of them, optional
        In the order of the columns. By default, every stored task.
    methods : str, Path, Method or an iterable of them, optional
        In the order of the rows. By default, every stored method, best first.
    metrics : str or iterable of str, optional
        Such as ``"rmse"`` or ``"score"``. By default, the metric that ranks each task.
    view : str, optional
        Such as ``"last"`` or ``"life"``. By default, the view that ranks each task.
    format : {"markdown", "latex", "csv"}, optional
        Return text in this format instead of a DataFrame. LaTeX needs the booktabs package.
    spread : {"seeds", "interval", "none"}
        The uncertainty that Markdown and LaTeX print beside each value: the standard deviation
        over seeds, the 95% bootstrap confidence interval over test units, or none.
    out : str or Path
        The results directory.

    Returns
    -------
    DataFrame or str
        Text if `format` is given. The DataFrame and the CSV have one row per method, task and
        metric, with the columns of results.csv:

        - ``task``, ``method``, ``view``, ``metric``: what the row measures.
        - ``value``, ``seed_sd``, ``seeds``: the mean and the standard deviation over seeds, and
          the number of seeds.
        - ``low``, ``high``, ``units``: the 95% confidence interval, and the number of test units.
        - ``p_leader``, ``ties_leader``, ``groups_lost``: the test against the method with the
          lowest error. ``p_reference``, ``beats_reference``: the test against the sensor-free
          baseline, which ``reference`` names. Both tests use the task's ranking metric and view.
        - ``status``, ``stale``, ``audited``, ``published``, ``disqualified_on``, ``simulated``:
          caveats about the result and its task.
        - ``intervals``, ``machine``: the source of the prediction intervals, and the hardware.

    Raises
    ------
    ConfigurationError
        If an argument is unknown, or no selected result has one of `metrics` in the view.
    DataError
        If a record is damaged.

    Examples
    --------
    >>> import rulbench
    >>> results = rulbench.run(["sim-crack"], ["ridge", "boosting"])
    >>> print(rulbench.table("sim-crack")[["method", "value", "low", "high"]])
    >>> print(rulbench.table("sim-crack", metrics=["rmse", "mae"], format="latex"))
    """
    metrics = [metrics] if isinstance(metrics, str) else list(dict.fromkeys(metrics))
    require_choice("view", view, VIEWS)
    for metric in metrics:
        require_choice("metric", metric, METRICS)
    require_choice("format", format, [*TEXT_FORMATS, "csv"])
    require_choice("spread", str(spread), SPREAD_CAPTIONS)
    store = lookup.open_store(out)
    leaderboards = lookup.find_leaderboards(store, tasks)
    names = [lookup.find_method_name(store, leaderboards, method) for method in to_list(methods)]
    if not names:
        names = [entry.method for entry in rank_methods(leaderboards)]
        names += sorted(method for leaderboard in leaderboards for method in leaderboard.entries)
    for leaderboard in leaderboards:
        leaderboard.compute_statistics()
    paper_table = PaperTable(select_columns(leaderboards, metrics, view), [*dict.fromkeys(names)])
    if format in TEXT_FORMATS:
        return paper_table.to_text(TEXT_FORMATS[format], spread)
    return to_csv(paper_table.to_frame(), 6) if format else paper_table.to_frame()
