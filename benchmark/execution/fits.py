"""The execute step: from requested fits to fold results, with no access to the store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from rulbench.core import EvaluationConfig, Method, Training, Unit
from rulbench.evaluation import protocol
from rulbench.evaluation.calibration import Calibration
from rulbench.evaluation.fold_result import FitKey, FoldResult, Status, build_failed_result
from rulbench.execution import leak_guard
from rulbench.execution.jobs import Job
from rulbench.execution.plugins import Plugin
from rulbench.execution.runner import Runner
from rulbench.execution.workers import WorkerFailure
from rulbench.load_tracking import UnitSignature
from rulbench.log import show_progress
from rulbench.serialization import PrePickled
from rulbench.task import Fleet

type JobResult = tuple[list[FoldResult], set[UnitSignature]]
"""Each method's fit, and the units that the methods loaded themselves."""


@dataclass(eq=False)
class FitRequest:
    """Some folds and seeds of one method on one fleet."""

    plugin: Plugin[Method]
    fleet: Fleet
    goal: EvaluationConfig
    keys: Sequence[FitKey]
    fits: dict[FitKey, FoldResult] = field(default_factory=dict)
    """The successful fits. A key that is here from the start is not fitted again."""
    failure: tuple[FitKey, FoldResult] | None = None
    """After a failure, the remaining fits are skipped."""
    life_scale: float = 1.0
    """A factor on the training lifetimes. One just above 1 tests the sensitivity to rounding."""

    @property
    def missing_keys(self) -> list[FitKey]:
        return [] if self.failure else [key for key in self.keys if key not in self.fits]

    def add_fit(self, key: FitKey, fit: FoldResult) -> bool:
        """Add a fit, and return whether it counts. Only a disqualification overrides a failure."""
        is_disqualified = self.failure and self.failure[1].status == Status.DISQUALIFIED
        if is_disqualified or (self.failure and fit.status != Status.DISQUALIFIED):
            return False
        if fit.status == Status.OK:
            self.fits[key] = fit
        else:
            self.failure = key, fit
        return True

    def group_fits_by_seed(self) -> dict[int, list[FoldResult]]:
        """Group the fits by seed, in the order of the folds."""
        by_seed = defaultdict(list)
        for key in sorted(self.keys):
            by_seed[key.seed].append(self.fits[key])
        return dict(by_seed)

    def find_calibration(self, fold: int) -> Calibration | None:
        """Find the fold's calibration, if another seed has already made the refits for it."""
        fits = (fit for key, fit in self.fits.items() if key.fold == fold)
        return next((fit.shared_calibration for fit in fits if fit.shared_calibration), None)


def list_fit_keys(fleet: Fleet, method: Method, seed_count: int) -> list[FitKey]:
    """List every fold on every seed. A deterministic method runs on seed 0 alone."""
    seeds = range(seed_count if method.stochastic else 1)
    return [FitKey(fold, seed) for seed in seeds for fold in range(len(fleet.folds))]


def get_unavailable_reason(plugin: Plugin[Method]) -> str | None:
    """Return what this computer lacks to run the method. It is the same for every task."""
    with plugin.enter_import_scope():
        return plugin.value.unavailable()


def check_declined(plugin: Plugin[Method], fleet: Fleet) -> FoldResult | None:
    """Return a failed result if the method cannot run on the fleet, or raises when it is asked."""
    try:
        with plugin.enter_import_scope():
            reason = plugin.value.declines(fleet.facts)
    except Exception as error:
        return build_failed_result(error)
    return FoldResult(Status.DECLINED, reason) if reason else None


def execute_fits(
    runner: Runner,
    requests: Sequence[FitRequest],
    device: str = "cpu",
    calibrate: bool = True,
) -> Iterator[tuple[FitRequest, FitKey]]:
    """Run the missing fits. Yield each request and key once the fit has been added to it."""
    options = protocol.ProtocolOptions(
        calibrate=calibrate, in_worker=not runner.debug, debug=runner.debug
    )

    @lru_cache(maxsize=1)
    def build_inputs(fleet: Fleet, goal: EvaluationConfig, fold: int, scale: float) -> list[Any]:
        split = fleet.folds[fold]
        training_data = _scale_lives(fleet.get_training_data(split, device, goal), scale)
        inputs = [training_data, protocol.get_test_histories(fleet, split)]
        return inputs if runner.debug else [PrePickled(value) for value in inputs]

    def build_jobs() -> Iterator[tuple[tuple[FitKey, list[FitRequest]], Job[JobResult]]]:
        for key, members in batches:
            if members := [request for request in members if not request.failure]:
                plugins = [request.plugin for request in members]
                first = members[0]
                data, histories = build_inputs(first.fleet, first.goal, key.fold, first.life_scale)
                call = partial(
                    protocol.evaluate_methods,
                    [plugin.get_fold_value(key.fold) for plugin in plugins],
                    data,
                    histories,
                    key.seed,
                    sorted({name for p in plugins for name in p.dependencies.libraries}),
                    options,
                    [request.find_calibration(key.fold) for request in members],
                )
                identity = id(first.fleet), *(plugin.name for plugin in plugins)
                worker_key = None if runner.debug else identity
                job = Job(partial(leak_guard.call_and_list_loads, call, worker_key), plugins)
                yield (key, members), job

    batches = _batch_by_family(requests)
    results = show_progress(runner.run_jobs(build_jobs()), len(batches), "fits")
    for (key, members), result in results:
        if isinstance(result, WorkerFailure):
            result = [FoldResult(Status.FAILED, result.reason)] * len(members), set()
        fits, loaded = result
        for request, fit in zip(members, fits, strict=True):
            units = loaded | leak_guard.list_preloaded_units(request.plugin)
            fit = leak_guard.check_loaded_units(units, request.fleet) or fit
            source_hash = request.plugin.dependencies.installed_hash
            if request.add_fit(key, replace(fit, source_hash=source_hash)):
                yield request, key


def _scale_lives(data: Training, scale: float) -> Training:
    def scale_units(units: tuple[Unit, ...]) -> tuple[Unit, ...]:
        return tuple(replace(unit, life=scale * unit.end) for unit in units)

    if scale == 1:
        return data
    return replace(data, train=scale_units(data.train), validation=scale_units(data.validation))


def _batch_by_family(requests: Sequence[FitRequest]) -> list[tuple[FitKey, list[FitRequest]]]:
    """Put the methods of a family into one job per fit, so that they can share work.

    The order is by fleet and then by seed, because later seeds reuse the first one's calibrations.
    """
    fleets = list(dict.fromkeys(request.fleet for request in requests))
    batches: dict[tuple[int, FitKey, object], list[FitRequest]] = defaultdict(list)
    for request in requests:
        family = request.plugin.value.family
        group = (family, request.plugin.scope, request.life_scale) if family else request
        for key in request.missing_keys:
            batches[fleets.index(request.fleet), key, group].append(request)
    order = sorted(batches, key=lambda batch: (batch[0], batch[1].seed))
    return [(batch[1], batches[batch]) for batch in order]
