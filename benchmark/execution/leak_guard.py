"""Disqualification of a method that loads the test units of the task that evaluates it."""

import sys
from collections import Counter
from collections.abc import Callable, Hashable

from rulbench.core import Method
from rulbench.evaluation.fold_result import FoldResult, Status
from rulbench.execution.plugins import Plugin
from rulbench.execution.workers import RestartRequest
from rulbench.load_tracking import (
    UnitSignature,
    compute_signature,
    get_loaded_units,
    get_recorded_units,
)
from rulbench.task import Fleet

_loading_jobs: set[Hashable] = set()
"""In a worker: the methods and task of the jobs that have loaded data, and may have cached it."""


def call_and_list_loads[T](
    call: Callable[[], T], worker_key: Hashable | None
) -> tuple[T, set[UnitSignature]]:
    """Make a job's call, and also return the units that the job has loaded.

    `worker_key` identifies the methods and the task, and is None outside a worker. A job with
    another key could take data from a cache without loading it, so it gets a new worker.
    """
    if _loading_jobs - {worker_key}:
        raise RestartRequest
    result, loaded = call(), get_recorded_units()
    if loaded and worker_key is not None:
        _loading_jobs.add(worker_key)
    return result, loaded


def list_preloaded_units(plugin: Plugin[Method]) -> set[UnitSignature]:
    """List what a method has loaded in this process: in its constructor, or on import."""
    names = [*plugin.dependencies.user_files, *plugin.dependencies.installed_files]
    modules = sys.modules | (plugin.scope.modules if plugin.scope else {})
    specs = [getattr(modules.get(name), "__spec__", None) for name in names]
    return set().union(*map(get_loaded_units, [plugin.value, *plugin.fold_values, *specs]))


def check_loaded_units(loaded: set[UnitSignature], fleet: Fleet) -> FoldResult | None:
    """Return a disqualification if `loaded` includes a test unit of any fold."""
    leaked_ids = _find_leaked_ids(loaded, fleet) if loaded else []
    if not leaked_ids:
        return None
    reason = (
        f"it loads test units of this task ({len(leaked_ids)}, such as {leaked_ids[0]!r}), which "
        "reveals their lifetimes. Learn from the data that fit receives, or from other units"
    )
    return FoldResult(Status.DISQUALIFIED, reason)


def _find_leaked_ids(loaded: set[UnitSignature], fleet: Fleet) -> list[str]:
    """Match units by their first readings or, for a resampled copy, by their ids and lifetimes."""
    signatures = {unit.id: compute_signature(unit) for unit in fleet.units}
    tested = [signatures[name] for fold in fleet.folds for name in fold.test]
    # Readings that several units of this fleet share, such as all zeros, identify none of them.
    counts = Counter(signature.head_hash for signature in signatures.values())
    heads = {signature.head_hash for signature in loaded if counts[signature.head_hash] == 1}
    if leaked_ids := [signature.id for signature in tested if signature.head_hash in heads]:
        return leaked_ids
    # A few ids and lifetimes coincide by chance between unrelated fleets.
    lives = {signature[:2] for signature in loaded}
    failed = [signature for signature in tested if signature.life is not None]
    leaked_ids = [signature.id for signature in failed if signature[:2] in lives]
    return leaked_ids if 2 * len(leaked_ids) > len(failed) else []
