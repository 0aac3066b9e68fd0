"""The rule for whether a stored result is stale, which needs no data and no fit."""

from dataclasses import dataclass, field
from pathlib import Path

from rulbench.evaluation.fold_result import Status
from rulbench.evaluation.versions import FIT_VERSION, SCORE_VERSION
from rulbench.results.hashing import find_changed_files
from rulbench.results.records import FileHashes, MethodResult, TaskRecord, get_base_name


@dataclass(frozen=True)
class InstalledVersions:
    """The `version` of each installed method and task, by name."""

    methods: dict[str, int] = field(default_factory=dict)
    tasks: dict[str, int] = field(default_factory=dict)
    parameters: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
    """By method and task: those in the parameter file beside an installed method."""


def get_stale_reason(
    result: MethodResult, task: TaskRecord, directory: Path, versions: InstalledVersions
) -> str:
    """Return why `result` is stale, or an empty string if it is up to date."""
    if result.status == Status.DISQUALIFIED:  # Only a passed audit lifts it.
        return ""
    if result.data_hash != task.data_hash:
        return "the task's data has changed"
    if result.fit_version != FIT_VERSION and result.audited:
        return "the protocol has changed"
    if result.score_version != SCORE_VERSION:
        return "the scoring has changed"
    stored: list[tuple[dict[str, int], str, int | None]]
    stored = [(versions.methods, *item) for item in result.baseline_versions.items()]
    if result.installed:
        stored.append((versions.methods, result.base_name, result.method_version))
    if task.installed:
        stored.append((versions.tasks, get_base_name(task.name), task.task_version))
    for installed, name, version in stored:
        if name not in installed:
            return f"{name} is not installed"
        if installed[name] != version:
            return f"{name} is now at version {installed[name]}"
    is_default_entry = result.installed and result.method == result.base_name
    if is_default_entry and result.parameters != versions.parameters.get(
        (result.method, task.name), {}
    ):
        return f"the parameter file of {result.method} has changed"
    return _describe_changed_file(task.file_hashes | result.file_hashes, directory)


def _describe_changed_file(file_hashes: FileHashes, directory: Path) -> str:
    for path in find_changed_files(file_hashes, directory):
        name = path.rpartition("/")[2]
        if file_hashes[path] is None:
            return f"an earlier release stored it with no hash of the bytes of {name}"
        return f"{name} has changed or is missing"
    return ""
