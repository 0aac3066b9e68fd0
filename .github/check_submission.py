"""Check the commits of a pull request that submits a method. CONTRIBUTING.md states the rules."""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# The check of the files runs before anything is installed, and imports no submitted code.
lazy import rulbench
lazy from rulbench.cli.output import format_verdicts
lazy from rulbench.execution.planner import FULL_SEED_COUNT
lazy from rulbench.execution.selection import select_methods, select_suite_tasks
lazy from rulbench.results.store import Store

LEADERBOARDS = "leaderboards"
RECORD_PATTERN = f"{LEADERBOARDS}/records/[!_]*/[!_]*.json"
type Changes = dict[PurePosixPath, str]
"""Git's status letter for each changed path."""


def list_changes(base: str) -> Changes:
    command = ["git", "diff", "--name-status", "--no-renames", "-z", f"{base}...HEAD", "--"]
    fields = subprocess.check_output(command, encoding="utf-8").split("\0")[:-1]
    return dict(zip(map(PurePosixPath, fields[1::2]), fields[::2], strict=True))


def list_changed_records(changes: Changes) -> dict[PurePosixPath, str]:
    """Return the name of the method, with any variant, in each added or modified record."""
    paths = (path for path in changes if path.full_match(RECORD_PATTERN) and changes[path] != "D")
    return {path: json.loads(Path(path).read_bytes())["method"] for path in paths}


def list_added_files(changes: Changes, pattern: str) -> list[PurePosixPath]:
    return [path for path, status in changes.items() if status == "A" and path.full_match(pattern)]


def list_new_methods(changes: Changes) -> list[str]:
    """List the new methods by their golden files, of which the tests require one per method."""
    return [path.stem for path in list_added_files(changes, "tests/golden/*.json")]


def check_files(changes: Changes) -> Iterator[str]:
    """Require a branch that adds a method to add that method's own files, and nothing else."""
    allowed, names = list_added_files(changes, "methods/*.py"), list_new_methods(changes)
    if not allowed:
        return
    if not names:
        yield "tests/golden has no file for the new method: write it with `tox -e golden`"
    records = list_changed_records(changes)
    for name in names:
        # As in the store, a name with other characters becomes a slug that ends in a hash.
        slug = re.sub(r"[^a-z0-9-]+", "-", name.lower())
        stem = name if slug == name else f"{slug}-{'[0-9a-f]' * 8}"
        if not list_added_files(changes, gates := f"tests/gates/{stem}.json"):
            yield f"tests/gates has no file for {name}: write it with `tox -e regress`"
        patterns = [gates, f"tests/golden/{name}.json", f"methods/{name}.params.toml"]
        patterns += [f"{LEADERBOARDS}/records/_variants/{stem}.csv"]
        allowed += [path for pattern in patterns for path in list_added_files(changes, pattern)]
        for path, method in records.items():
            if method.partition(":")[0] == name and changes[path] == "A":
                allowed.append(path)
    for path in sorted(changes.keys() - allowed):
        yield f"{path} is not a new file of the submitted method: remove it from the branch"


def check_records(changes: Changes) -> Iterator[str]:
    """Require a new method's records to be complete, and every changed record to be reproduced."""
    for name in list_new_methods(changes):
        yield from check_completeness(name)
    names_by_stem = {task.stem: task.name for task in Store(LEADERBOARDS).load_tasks()}
    tasks_by_method = defaultdict(list)
    for path, method in list_changed_records(changes).items():
        tasks_by_method[method].append(names_by_stem.get(path.parent.name, path.parent.name))
    for method, tasks in tasks_by_method.items():
        verdicts = rulbench.verify_results(method, tasks, out=LEADERBOARDS)
        print(format_verdicts(verdicts), flush=True)
        for row in verdicts.query("result != 'ok'").itertuples():
            yield f"{row.method} on {row.task} is not verified: {row.detail}"


def check_completeness(name: str) -> Iterator[str]:
    """Require a result on every ranked task and seed, so that no poor one can be left out."""
    (plugin,), store = select_methods(name), Store(LEADERBOARDS)
    seed_count = FULL_SEED_COUNT if plugin.value.stochastic else 1
    for task in select_suite_tasks(full_suite=True):
        result = next((r for r in store.load_results(task.name) if r.method == name), None)
        if result is None:
            yield f"{name} has no record on {task.name}"
        elif result.published or not result.installed or result.source_path:
            yield f"the record of {name} on {task.name} does not come from methods/"
        elif result.status == "ok" and len(result.seeds) < seed_count:
            yield f"{name} has {len(result.seeds)} seeds on {task.name}, expected {seed_count}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="the commit that the branch will be merged into")
    parser.add_argument("--only", choices=["files", "data", "records"], help="run one step")
    options = parser.parse_args()
    if options.only == "data":
        for task in select_suite_tasks(full_suite=True):
            task.value.load()
        return
    changes = list_changes(options.base)
    problems = [*check_files(changes)] if options.only != "records" else []
    if options.only != "files" and not problems:
        problems = [*check_records(changes)]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
