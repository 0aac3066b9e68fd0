"""Execution of the studies, which are versioned and replayed like the results of methods."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

from rulbench.evaluation.system_info import describe_machine
from rulbench.execution.jobs import Job
from rulbench.execution.runner import Runner
from rulbench.execution.selection import load_available_evaluators, select_tasks
from rulbench.execution.source_files import find_dependencies
from rulbench.execution.workers import WorkerFailure
from rulbench.log import logger, show_progress
from rulbench.papers.study_configs import StudyConfig
from rulbench.results.hashing import compute_hash
from rulbench.results.prediction_cache import has_source_changed, save_source_hash
from rulbench.results.records import StudyRecord
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store
from rulbench.task import Fold


@dataclass(eq=False)
class _Study:
    """A study with its loaded task, and the results of its calls so far."""

    config: StudyConfig
    evaluator: TaskEvaluator
    device: str
    results: dict[int, Any] = field(default_factory=dict)
    failure: str = ""

    @cached_property
    def folds(self) -> list[Fold]:
        test_id, folds = self.config.test_id, self.evaluator.fleet.folds
        return [fold for fold in folds if test_id is None or test_id in fold.test]

    @property
    def call_count(self) -> int:
        return len(self.config.calls) * len(self.folds)

    @property
    def input_hash(self) -> str:
        arguments = [list(call.values()) for call in self.config.calls]
        return compute_hash(self.evaluator.data_hash, arguments, self.device)

    @cached_property
    def source_hash(self) -> str:
        return find_dependencies([self.config.experiment.__module__]).installed_hash

    def build_job(self, index: int) -> Job[Any]:
        fold_index, call_index = divmod(index, len(self.config.calls))
        fleet, arguments = self.evaluator.fleet, self.config.calls[call_index]
        fold = self.folds[fold_index]
        data = fleet.get_training_data(fold, self.device, self.evaluator.goal)
        return Job(partial(self.config.experiment, data, fleet.get_test_units(fold), **arguments))


def update_studies(
    store: Store,
    runner: Runner,
    configs: Sequence[StudyConfig],
    force: bool = False,
    device: str = "cpu",
) -> tuple[dict[str, str], list[str]]:
    """Run the missing and stale studies. Return each one's status, and a message per failure."""
    plugins = select_tasks([config.task for config in configs])
    evaluators = {e.task.name: e for e in load_available_evaluators(plugins, store.directory)}
    studies = [_Study(c, evaluators[c.task], device) for c in configs if c.task in evaluators]
    reusable = {}
    for study in studies:
        stored = None if force else store.load_study(study.config.name)
        is_current = stored and not study.config.get_stale_reason(stored)
        if stored and is_current and stored.input_hash in (None, study.input_hash):
            reusable[study] = stored

    replays = [s for s in reusable if has_source_changed(store, s.config.name, s.source_hash)]
    for study in reusable.keys() - replays:  # So that a later edit triggers a replay.
        save_source_hash(store, study.config.name, study.source_hash)
    for study in _execute_calls(runner, dict.fromkeys(replays, 1), "replays"):
        if study.results[0] == reusable[study].results[0]:
            save_source_hash(store, study.config.name, study.source_hash)
        else:
            logger.info(f"study {study.config.name}: recomputing, since a replay differs.")
            del reusable[study]

    call_counts = {study: study.call_count for study in studies if study not in reusable}
    for study in _execute_calls(runner, call_counts, "studies"):
        results = [study.results[index] for index in range(study.call_count)]
        versions = study.config.collect_versions()
        record = StudyRecord(versions, study.input_hash, describe_machine(device), results)
        store.save_study(study.config.name, record)
        save_source_hash(store, study.config.name, study.source_hash)
    statuses = {config.name: "no data" for config in configs}
    for study in studies:
        statuses[study.config.name] = "kept" if study in reusable else "computed"
    return statuses, [f"study {s.config.name} failed: {s.failure}" for s in studies if s.failure]


def _execute_calls(runner: Runner, call_counts: dict[_Study, int], label: str) -> Iterator[_Study]:
    """Run the first `call_counts[study]` calls of each study. Yield it once they all succeed."""
    jobs = (
        ((study, index), study.build_job(index))
        for study, count in call_counts.items()
        for index in range(count)
        if not study.failure
    )
    job_count = sum(call_counts.values())
    for study in call_counts:
        study.results.clear()
    for (study, index), result in show_progress(runner.run_jobs(jobs), job_count, label):
        if isinstance(result, WorkerFailure):
            study.failure = study.failure or result.reason
            continue
        study.results[index] = json.loads(json.dumps(asdict(result)))
        if len(study.results) == call_counts[study]:
            yield study
