"""The plan step: which stored results can be reused, and which need a replay. It writes nothing.

docs/results.md states the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rulbench.core import Method
from rulbench.evaluation.fold_result import FitKey, FoldResult, Status
from rulbench.evaluation.versions import SCORE_VERSION
from rulbench.execution.fits import get_unavailable_reason, list_fit_keys
from rulbench.execution.plugins import Plugin
from rulbench.execution.registry import load_installed_versions
from rulbench.execution.selection import apply_task_parameters, require_fold_count
from rulbench.execution.source_files import compute_readers_hash
from rulbench.log import logger
from rulbench.results.hashing import compute_hash
from rulbench.results.method_description import describe_method
from rulbench.results.overwrite_protection import require_same_source
from rulbench.results.prediction_cache import PredictionCache, has_source_changed
from rulbench.results.records import Attribution, MethodResult
from rulbench.results.scoring import TaskEvaluator, get_baseline_versions
from rulbench.results.staleness import get_stale_reason
from rulbench.results.store import Store
from rulbench.results.task_summary import TASK_FIELDS
from rulbench.task import Task

FULL_SEED_COUNT = 5


@dataclass(frozen=True)
class RunOptions:
    seed_count: int = 1
    device: str = "cpu"
    force: bool = False
    """Reuse nothing."""
    replay: bool = True
    methods_named: bool = True
    """Whether the user named the methods, rather than taking a suite's."""
    calibrate: bool = True


@dataclass(eq=False)
class ResultPlan:
    """What a run must do for one method on one task."""

    plugin: Plugin[Method]
    result: MethodResult
    """The method's current identity, with no metrics yet."""
    stored: MethodResult | None
    cache: PredictionCache
    seed_count: int
    is_stored_valid: bool = False
    """Whether `stored` is this method's result on this data. A replay may still refute it."""
    is_reusable: bool = False
    """Whether it also has enough seeds, and no rerun is forced."""
    needs_replay: bool = False
    first_cached: tuple[FitKey, FoldResult] | None = None
    """The cached fit that the replay must reproduce, if there is one."""

    @property
    def is_disqualified(self) -> bool:
        return self.stored is not None and self.stored.status == Status.DISQUALIFIED

    def update_metadata(self) -> MethodResult | None:
        """Return the stored result with the current metadata and file paths."""
        if self.stored is None or self.stored.published:
            return self.stored
        names = "note", "attribution", "description", "source_path", "file_hashes"
        return replace(self.stored, **{name: getattr(self.result, name) for name in names})


class Planner:
    """Compares the selected methods with the stored results."""

    def __init__(
        self, store: Store, plugins: Sequence[Plugin[Method]], options: RunOptions
    ) -> None:
        self.store, self.options = store, options
        self.installed_versions = load_installed_versions()
        self.identities: list[tuple[Plugin[Method], MethodResult]] = []
        # Slow methods come first, so that no worker is left with one at the end of a task.
        for plugin in sorted(plugins, key=lambda plugin: plugin.value.quick):
            if reason := get_unavailable_reason(plugin):
                logger.warning(f"Could not run {plugin.name}; stored results are kept. {reason}")
            else:
                self.identities.append((plugin, self._build_identity(plugin)))

    @cached_property
    def readers_hash(self) -> str:
        return compute_readers_hash()

    def plan_task(self, evaluator: TaskEvaluator) -> list[ResultPlan]:
        """Plan each method on a task. Refuse to replace the results of another file."""
        store, name, directory = self.store, evaluator.task.name, self.store.directory
        task = store.load_task(name)
        if task and task.data_hash != evaluator.data_hash:
            paths = task.source_path, evaluator.source_path, store.records_directory / task.stem
            require_same_source(f"the task {name}", *paths, directory)
        plans = self._plan_results(name, evaluator.data_hash)
        for plan in plans:
            stored, new = plan.stored, plan.result
            require_fold_count(plan.plugin, evaluator)
            if stored and _get_method_identity(stored) != _get_method_identity(new):
                paths = stored.source_path, new.source_path, store.get_result_path(name, new.method)
                require_same_source(f"the result of {new.method}", *paths, directory)
        return plans

    def can_skip_task(self, plugin: Plugin[Task]) -> bool:
        """Return whether a built-in task has nothing to run, so that its data need not be read."""
        task = self.store.load_task(plugin.name)
        if task is None or not plugin.is_built_in or not plugin.value.present():
            return False
        if (
            get_stale_reason(task.baseline, task, self.store.directory, self.installed_versions)
            or has_source_changed(self.store, task.name, self.readers_hash)
            or any(getattr(task, name) != getattr(plugin.value, name) for name in TASK_FIELDS)
        ):
            return False
        return all(
            plan.is_reusable and not plan.needs_replay and plan.update_metadata() == plan.stored
            for plan in self._plan_results(task.name, task.data_hash)
        )

    def _build_identity(self, plugin: Plugin[Method]) -> MethodResult:
        method = plugin.value
        return MethodResult(
            plugin.name,
            data_hash="",
            method_version=method.version,
            file_hashes=plugin.compute_file_hashes(self.store.directory),
            device=self.options.device,
            installed=plugin.installed,
            source_path=plugin.get_source_path(self.store.directory),
            attribution=Attribution(method.authors, method.citation, method.url),
            description=None if plugin.is_built_in else describe_method(method),
            note=method.note,
        )

    def _plan_results(self, task_name: str, data_hash: str) -> list[ResultPlan]:
        stored = {result.method: result for result in self.store.load_results(task_name)}
        plans = []
        for plugin, identity in self.identities:
            plugin = apply_task_parameters(plugin, task_name)
            new = replace(identity, data_hash=data_hash, parameters=plugin.parameters)
            plans.append(self._plan_result(task_name, plugin, new, stored.get(new.method)))
        return plans

    def _plan_result(
        self, task_name: str, plugin: Plugin[Method], new: MethodResult, stored: MethodResult | None
    ) -> ResultPlan:
        options = self.options
        seed_count = options.seed_count if plugin.value.stochastic else 1
        cache_key = compute_hash(_get_fit_identity(new))
        is_same_method = stored and _get_method_identity(stored) == _get_method_identity(new)
        if stored and plugin.value.stochastic and (is_same_method or options.force):
            seed_count = max(seed_count, len(stored.seeds))
        is_valid = is_reusable = False
        if stored and _get_fit_identity(stored) == _get_fit_identity(new):
            cache_key, is_valid = stored.cache_key, _has_current_scores(stored)
            is_reusable = is_valid and len(stored.seeds) >= seed_count and not options.force
        new = replace(new, cache_key=cache_key)
        cache = PredictionCache(self.store, task_name, new)
        plan = ResultPlan(plugin, new, stored, cache, seed_count, is_valid, is_reusable)
        is_published = is_reusable and stored and stored.published
        if options.replay and not (is_published or options.force):
            first_cached = cache.load_first_fit()
            if self._needs_replay(plan, first_cached):
                plan.needs_replay, plan.first_cached = True, first_cached
        return plan

    def _needs_replay(
        self, plan: ResultPlan, first_cached: tuple[FitKey, FoldResult] | None
    ) -> bool:
        if first_cached is None:
            return plan.is_reusable and (self.options.methods_named or not plan.plugin.is_built_in)
        is_source_unchanged = first_cached[1].source_hash == plan.plugin.dependencies.installed_hash
        return not (plan.plugin.is_built_in and is_source_unchanged)


def list_audit_keys(plan: ResultPlan, evaluator: TaskEvaluator) -> list[FitKey]:
    """List the fits that must pass the audit to lift a disqualification."""
    if plan.stored and plan.stored.failed_fit:
        fold, seed = plan.stored.failed_fit
        return [FitKey(min(fold, len(evaluator.fleet.folds) - 1), seed)]
    # An earlier release did not store which fit failed.
    return list_fit_keys(evaluator.fleet, plan.plugin.value, FULL_SEED_COUNT)


def _get_method_identity(result: MethodResult) -> tuple[object, ...]:
    """Return what identifies a method. The paths are left out, so its files may be moved."""
    return result.method_version, result.parameters, sorted(map(str, result.file_hashes.values()))


def _get_fit_identity(result: MethodResult) -> tuple[object, ...]:
    return *_get_method_identity(result), result.data_hash, result.device, result.fit_version


def _has_current_scores(result: MethodResult) -> bool:
    return (
        result.status == Status.OK
        and result.score_version == SCORE_VERSION
        and result.baseline_versions in ({}, get_baseline_versions())
    )
