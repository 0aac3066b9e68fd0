"""A submission, as CONTRIBUTING.md describes it, touches no file that another one does."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT / ".github/check_submission.py"
RUN = """
import rulbench
rulbench.run(methods=[{name!r}], all=True, out="leaderboards", records_only=True, debug=True)
"""
SUBMIT = f"""
import importlib, pathlib, shutil, rulbench
from helpers.golden import check_golden_file
from rulbench.execution.selection import select_methods

shutil.copy(rulbench.new("methods/{{name}}"), rulbench.methods.__path__[0])
check_golden_file(select_methods({{name!r}})[0].value, pathlib.Path("tests/golden"), update=True)
importlib.import_module("rulbench.commands.regress")._measure_time_ratios = lambda *_: ()
rulbench.regress([{{name!r}}], update=True, jobs=1)
{RUN}
"""


def run_git(directory, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *identity, *arguments], cwd=directory, text=True)


@pytest.fixture
def run_python(tmp_path):
    """A function that runs Python in a clone, with a copy of the package that has one task."""
    package = tmp_path / "site/rulbench"
    shutil.copytree(ROOT / "benchmark", package)
    shutil.copytree(ROOT / "methods", package / "methods")
    shutil.copytree(ROOT / "datasets/parts", package / "datasets/parts")
    (package / "datasets/__init__.py").touch()
    simulated = (ROOT / "datasets/simulated.py").read_text()
    (package / "datasets/simulated.py").write_text(f"{simulated}\nTASKS = TASKS[:1]\n")
    environment = os.environ | {"PYTHONPATH": f"{package.parent}{os.pathsep}{ROOT / 'tests'}"}

    def run_python(clone, *arguments):
        command = [sys.executable, "-P", *arguments]
        subprocess.run(command, cwd=clone, env=environment, check=True)

    return run_python


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_two_submissions_merge_without_conflict_and_are_both_ranked(tmp_path, run_python):
    main, names = tmp_path / "main", ["first-entry", "second_entry"]
    for directory in ("methods", "tests/golden"):
        (main / directory).mkdir(parents=True)
        (main / directory / ".keep").touch()
    run_python(main, "-c", RUN.format(name="constant"))
    for arguments in (("init", "-b", "main"), ("add", "-A"), ("commit", "-m", "Start")):
        run_git(main, *arguments)
    run_git(main, "tag", "base")
    for name in names:
        run_git(tmp_path, "clone", main, clone := tmp_path / name)
        run_python(clone, "-c", SUBMIT.format(name=name))
        run_git(clone, "add", "-A")
        run_git(clone, "commit", "-m", f"Add {name}")
    run_python(clone, SCRIPT, "origin/main")
    for name in names:
        run_git(main, "pull", "--no-rebase", "--no-edit", tmp_path / name)
    changes = run_git(main, "diff", "--name-status", "base", "HEAD").splitlines()
    assert [line[0] for line in changes] == ["A"] * 10
    run_python(main, "-m", "rulbench", "report", "--out", "leaderboards")
    results = pd.read_csv(main / "leaderboards/results.csv")
    assert set(results["method"]) == {"constant", *names} and results["stale"].isna().all()


@pytest.mark.parametrize(
    ("path", "status", "problem"),
    [
        ("methods/mine.params.toml", "A", None),
        ("leaderboards/records/crack/mine.json", "A", None),
        ("leaderboards/records/crack/ridge.json", "M", "is not a new file"),
        ("leaderboards/records/crack/other.json", "A", "is not a new file"),
        ("leaderboards/records/crack/_task.json", "M", "is not a new file"),
        ("leaderboards/crack.md", "M", "is not a new file"),
        ("methods/ridge.params.toml", "A", "is not a new file"),
        ("methods/ridge.py", "D", "is not a new file"),
        ("tests/gates/mine.json", "M", "has no file for mine"),
    ],
)
def test_submission_may_add_only_its_own_files(tmp_path, monkeypatch, path, status, problem):
    monkeypatch.chdir(tmp_path)
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(f'{{"method": "{Path(path).stem}"}}')
    own = "methods/mine.py", "tests/golden/mine.json", "tests/gates/mine.json"
    changes = dict.fromkeys(map(PurePosixPath, own), "A") | {PurePosixPath(path): status}
    problems = "\n".join(runpy.run_path(SCRIPT)["check_files"](changes))
    assert problem in problems if problem else not problems


def test_submission_must_have_every_ranked_task(tmp_path, monkeypatch):
    records = "leaderboards/records/sim-crack"
    shutil.copytree(ROOT / records, tmp_path / records)
    monkeypatch.chdir(tmp_path)
    problems = list(runpy.run_path(SCRIPT)["check_completeness"]("boosting"))
    assert "boosting has no record on sim-fleet" in problems
    assert not any("sim-crack" in problem for problem in problems)
