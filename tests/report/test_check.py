"""`report --check`, and what a merge of two branches leaves in a results directory."""

import shutil
import subprocess

import pytest
from helpers.record_factories import LeaderboardBuilder
from typer.testing import CliRunner

from rulbench import ConfigurationError, DataError, rebuild
from rulbench.cli import app
from rulbench.commands import report


@pytest.fixture
def builder(store):
    builder = LeaderboardBuilder(store, evaluated_methods=["first"])
    builder.add_result("first", 1)
    rebuild(store.directory)
    return builder


def snapshot_tree(directory):
    return {path: path.stat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


def check_records(store):
    return rebuild(store.directory, check=True, records_only=True)


def test_check_and_html_write_nothing_in_the_results_directory(store, builder, monkeypatch):
    sites = []
    monkeypatch.setitem(vars(report), "write_site", lambda *arguments: sites.append(arguments))
    shutil.rmtree(store.cache_directory)
    before = snapshot_tree(store.directory)
    rebuild(store.directory, check=True)
    check_records(store)
    rebuild(store.directory, html="site")
    assert snapshot_tree(store.directory) == before
    (((leaderboard,), directory),) = sites
    assert leaderboard.ranked[0].beats_baseline and directory.name == "site"

    builder.add_result("second", 2)
    rebuild(store.directory, html="site")
    assert (store.directory / "methods/second.md").exists()


def test_records_only_ignores_outdated_pages(store, builder):
    builder.add_result("second", 2)
    before = snapshot_tree(store.directory)
    arguments = ["report", "--check", "--records-only", "--out", str(store.directory)]
    assert "valid and up to date" in CliRunner().invoke(app, arguments).output
    with pytest.raises(DataError, match=r"methods/second\.md does not match"):
        rebuild(store.directory, check=True)
    assert snapshot_tree(store.directory) == before
    with pytest.raises(ConfigurationError, match="add --check"):
        rebuild(store.directory, records_only=True)


def test_records_only_fails_on_a_stale_record(store, builder):
    builder.add_result("ridge", installed=True, method_version=0)
    with pytest.raises(DataError, match=r"^ridge on pumps is stale$"):
        check_records(store)


@pytest.mark.parametrize("name", ["pumps/first.json", "pumps/_task.json", "_papers/unused.json"])
def test_records_only_fails_on_a_damaged_record(store, builder, name):
    path = store.records_directory / name
    path.parent.mkdir(exist_ok=True)
    path.write_text('{"format": 3}')
    with pytest.raises(DataError, match=f"{path.name} is damaged"):
        check_records(store)


@pytest.mark.parametrize("name", ["pumps/copy.json", "no-such-task/first.json"])
def test_records_only_fails_on_a_misplaced_record(store, builder, name):
    path = store.records_directory / name
    path.parent.mkdir(exist_ok=True)
    shutil.copy(store.get_result_path("pumps", "first"), path)
    with pytest.raises(DataError, match=f"{path.name} is not named for its method"):
        check_records(store)


@pytest.mark.parametrize("name", ["pumps/first.json", "pumps/_task.json", "_variants/first.csv"])
def test_record_with_conflict_markers_is_reported_as_such(store, builder, name):
    path = store.records_directory / name
    first, _, rest = path.read_text().partition("\n")
    path.write_text(f"{first}\n<<<<<<< HEAD\n{rest}=======\n{rest}>>>>>>> other\n")
    with pytest.raises(DataError, match=f"{path.name} holds git's merge conflict markers"):
        rebuild(store.directory)


@pytest.mark.parametrize("has_common_pages", [True, False])
def test_report_rebuilds_pages_that_git_left_in_conflict(store, has_common_pages):
    def run_git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        command = ["git", *identity, *arguments]
        return subprocess.run(command, cwd=store.directory, capture_output=True, text=True).stdout

    def commit_method(name, bias):
        builder.add_result(name, bias)
        if has_common_pages or name != "common":
            rebuild(store.directory)
        run_git("add", "--all")
        run_git("commit", "--message", name)

    builder = LeaderboardBuilder(store)
    run_git("init", "--initial-branch", "main")
    commit_method("common", 3)
    run_git("branch", "other")
    commit_method("ours", 1)
    run_git("switch", "other")
    commit_method("theirs", 4)
    run_git("merge", "main")
    conflicts = set(run_git("diff", "--name-only", "--diff-filter=U").split())
    assert conflicts >= {"README.md", "results.csv", "figures/pumps.png", "methods/common.md"}

    check_records(store)
    assert set(rebuild(store.directory)["method"]) == {"common", "ours", "theirs"}
    rebuild(store.directory, check=True)
    assert not any(b"<<<<<<<" in (store.directory / name).read_bytes() for name in conflicts)
