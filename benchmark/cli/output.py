"""Formatting of results for a terminal."""

from pathlib import Path
from typing import Any

import typer
lazy import pandas as pd
lazy from tabulate import tabulate

COMPARISON_TEMPLATE = """\
{task}: {metric} in view {view}
  {a}: {value_a:.4g}
  {b}: {value_b:.4g}
  difference: {difference:+.4g} (95% interval {low:+.4g} to {high:+.4g})
  p = {p:.4f} one-sided, and {p_two_sided:.4f} two-sided, by a paired permutation test
  {a} is lower in {a_lower} and higher in {b_lower} of {groups} independent groups
  {verdict}
  {notes}"""
VERIFICATION_SCOPE = """\
Checked, except where a row says otherwise: every metric in every view, the unit and fold losses,
the intervals, the plotted predictions, the seeds and parameters, and the audit.
Not checked: timings, attribution, and whether the method was designed without the test units.
The margin is how far the ranking metric could be wrong and go unnoticed."""


def format_table(rows: list[Any]) -> str:
    cells = [{key: f"{v:.5g}" if isinstance(v, float) else v for key, v in r.items()} for r in rows]
    return tabulate(cells, "keys", disable_numparse=True)


def format_comparisons(comparisons: pd.DataFrame) -> str:
    """Format the result of `rulbench.compare` as a paragraph per task."""
    rows = comparisons.to_dict("records")
    return "\n\n".join(COMPARISON_TEMPLATE.format_map(row).rstrip() for row in rows)


def format_verdicts(verdicts: pd.DataFrame) -> str:
    """Format the result of `rulbench.verify_results`, with what it does and does not show."""
    table = verdicts.assign(margin=verdicts["margin"].map("{:.2%}".format, na_action="ignore"))
    cells = table.astype(object).where(table.notna(), "")
    counts = verdicts["result"].value_counts()
    summary = (
        f"Stored results: {counts.get('ok', 0)} reproduced, {counts.get('FAILED', 0)} not "
        f"reproduced, {counts.get('skipped', 0)} skipped."
    )
    return f"{format_table(cells.to_dict('records'))}\n\n{VERIFICATION_SCOPE}\n{summary}"


def print_rankings(results: pd.DataFrame, out: Path | None) -> None:
    """Print the tasks' rankings, and exit with 1 if any of the run's methods failed."""
    print(results.attrs["rankings"])
    print(
        "\nGap to first is a 99% interval, from a paired test on the units. "
        "Unclear means that a difference could be chance."
    )
    if out:
        print(f"Leaderboards: {out / 'README.md'}")
    rows = results[results["status"].str.match("failed|disqualified")].to_dict("records")
    failures = ["{method} on {task}: {status}".format_map(row) for row in rows]
    if failures := failures + results.attrs["setbacks"]:
        print(*failures, sep="\n")
        raise typer.Exit(1)
