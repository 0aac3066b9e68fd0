"""The manual's examples run as written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import rulbench
from rulbench.execution.registry import load_method_registry
from rulbench.report.markdown import format_number
from rulbench.report.method_profile import MAINTAINERS
from rulbench.results.store import Store

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("leaderboards/*.md")]
MANUAL = ["your-method", "tuning", "your-data", "your-predictions", "next-month", "networks"]
MANUAL += ["interactive-leaderboard", "verifying"]


@pytest.mark.parametrize(
    "name", [*MANUAL, pytest.param("writing-a-paper", marks=pytest.mark.real_data)]
)
def test_examples_run(name, tmp_path):
    """A Python block that starts with `# NAME.py` is saved under that name; the rest are run."""
    text = (ROOT / f"docs/{name}.md").read_text()
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert blocks
    if name == "writing-a-paper":
        rulbench.load_task("cmapss-fd001")  # Skips without its files.
    for language, code in blocks:
        if saved := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / saved[1]).write_text(code)
            continue
        shell = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        subprocess.run([*shell, code], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_table_matches_leaderboards():
    """The table covers the maintainers' methods, so that a submission need not change it."""
    plugins = load_method_registry().plugins
    methods = [name for name, plugin in plugins.items() if plugin.value.authors == MAINTAINERS]
    results, store = pd.read_csv(ROOT / "leaderboards/results.csv"), Store(ROOT / "leaderboards")
    row = r"\(leaderboards/([\w-]+)\.md\) \|.*\| `(.+)`, (.+) \| `(.+)`, (.+) \| (.+) \|"
    rows = re.findall(row, (ROOT / "README.md").read_text("utf-8"))
    real = [record.name for record in store.load_tasks() if not record.simulated]
    assert sorted(task for task, *_ in rows) == sorted(real)
    for task, *cells in rows:
        record = store.load_task(task)
        view, metric = record.view, record.metric
        ranking = results.query("task == @task and view == @view and metric == @metric")
        errors = ranking.set_index("method")["value"].filter(methods)
        networks = errors.filter(regex="^dag|lstm|dcnn|tcn|transformer|chronos")
        best = [text for e in (errors, networks) for text in (e.idxmin(), format_number(e.min()))]
        assert cells == [*best, format_number(record.baseline.totals[view][metric][0])]
