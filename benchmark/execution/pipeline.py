"""The flow of a run: plan, replay, execute, score, store."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rulbench.evaluation.fold_result import FitKey, FoldResult, Status
from rulbench.execution import replay
from rulbench.execution.fits import FitRequest, check_declined, execute_fits, list_fit_keys
from rulbench.execution.planner import Planner, ResultPlan, list_audit_keys
from rulbench.execution.runner import Runner
from rulbench.log import logger
from rulbench.results.hashing import find_changed_files
from rulbench.results.prediction_cache import save_source_hash, save_true_rul
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store
from rulbench.results.task_summary import build_task_record


def update_results(
    planner: Planner, runner: Runner, evaluators: Sequence[TaskEvaluator]
) -> list[str]:
    """Store an up-to-date result, or a failure, for each method on each task.

    Return the failures that no record shows, because a valid stored result was kept.
    """
    store, options = planner.store, planner.options
    updates = [_ResultUpdate(store, e, plan) for e in evaluators for plan in planner.plan_task(e)]
    for evaluator in evaluators:
        _save_task(planner, evaluator)

    replays = {request: update for update in updates if (request := update.plan_replay())}
    for request, _ in execute_fits(runner, [*replays], options.device, options.calibrate):
        if not request.missing_keys:
            replays[request].apply_replay(request)

    requests = {r: update for update in updates if (r := update.plan_fits(options.force))}
    for request, key in execute_fits(runner, [*requests], options.device, options.calibrate):
        requests[request].save_progress(request, key)
    return [message for update in updates for message in update.nonfatal_failures]


def _save_task(planner: Planner, evaluator: TaskEvaluator) -> None:
    store, method_names = planner.store, [plugin.name for plugin, _ in planner.identities]
    task = build_task_record(evaluator, store.load_task(evaluator.task.name))
    store.save_task(replace(task, evaluated_methods=[*task.evaluated_methods, *method_names]))
    save_true_rul(store, task, evaluator.points)
    if evaluator.installed:
        save_source_hash(store, task.name, planner.readers_hash)


@dataclass(eq=False)
class _ResultUpdate:
    """Carries out one plan. Each fit is cached as it arrives, so an interrupted run can resume."""

    store: Store
    evaluator: TaskEvaluator
    plan: ResultPlan
    has_failed: bool = False
    nonfatal_failures: list[str] = field(default_factory=list)

    def plan_replay(self) -> FitRequest | None:
        """Request the fits that decide whether the stored result or disqualification stands."""
        plan, evaluator = self.plan, self.evaluator
        if not plan.is_reusable and (declined := check_declined(plan.plugin, evaluator.fleet)):
            self._save_failure(None, declined)
            return None
        keys = replay.list_replay_keys(plan, evaluator) if plan.needs_replay else []
        if plan.is_disqualified:
            keys += [key for key in list_audit_keys(plan, evaluator) if key not in keys]
        return self._create_request(keys) if keys else None

    def apply_replay(self, request: FitRequest) -> None:
        """Discard whatever the replay refutes, and cache its fits."""
        plan = self.plan
        if request.failure:
            self._save_failure(*request.failure)
            return
        if difference := replay.compare_with_cache(plan, request):
            plan.cache.delete_fits()
        elif plan.stored and plan.is_reusable:
            difference = replay.compare_with_record(plan.stored, request, self.evaluator)
        if difference:
            logger.info(f"{self.label}: recomputing, since a replay differs: {difference}.")
            plan.is_stored_valid = plan.is_reusable = False
        for key, fit in request.fits.items():
            plan.cache.save_fit(key, fit)
        request.fits.clear()
        plan.first_cached = None

    def plan_fits(self, force: bool) -> FitRequest | None:
        """Request the fits that are neither stored nor cached, if there are any."""
        plan = self.plan
        if self.has_failed:
            return None
        if plan.is_reusable and (result := plan.update_metadata()):
            if result != plan.stored:
                self.store.save_result(self.evaluator.task.name, result)
            return None
        if force:
            plan.cache.delete_fits()
        keys = list_fit_keys(self.evaluator.fleet, plan.plugin.value, plan.seed_count)
        request = self._create_request(keys)
        request.fits = {key: fit for key in keys if (fit := plan.cache.load_fit(key))}
        if request.missing_keys:
            return request
        self._save_scores(request)
        return None

    def save_progress(self, request: FitRequest, key: FitKey) -> None:
        """Cache a new fit, and store the result once it is complete or has failed."""
        if find_changed_files(self.plan.result.file_hashes, self.store.directory):
            request.add_fit(key, FoldResult(Status.FAILED, "its code was edited during the run"))
        if request.failure:
            self._save_failure(*request.failure)
            return
        self.plan.cache.save_fit(key, request.fits[key])
        if not request.missing_keys:
            self._save_scores(request)

    def _create_request(self, keys: Sequence[FitKey]) -> FitRequest:
        return FitRequest(self.plan.plugin, self.evaluator.fleet, self.evaluator.goal, keys)

    def _save_scores(self, request: FitRequest) -> None:
        result = self.evaluator.score_fits(self.plan.result, request.group_fits_by_seed())
        self.store.save_result(self.evaluator.task.name, result)
        request.fits.clear()

    def _save_failure(self, key: FitKey | None, fit: FoldResult) -> None:
        """Store a failure, unless it would replace a valid result or a disqualification."""
        plan, message = self.plan, f"{self.label}: {fit.status}: {fit.reason}"
        self.has_failed = True
        if fit.status != Status.DISQUALIFIED and (plan.is_disqualified or plan.is_stored_valid):
            message += ". The stored result is kept."
            self.nonfatal_failures.append(message)
        else:
            result = replace(plan.result, status=fit.status, reason=fit.reason, failed_fit=key)
            result = replace(result, traceback=fit.traceback)
            self.store.save_result(self.evaluator.task.name, result)
        logger.warning(f"{message}\n{fit.traceback}".strip())

    @property
    def label(self) -> str:
        return f"{self.plan.plugin.name} on {self.evaluator.task.name}"
